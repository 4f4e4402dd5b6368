"""`mcpkit plugins`."""

from __future__ import annotations

from typing import Any

import click

from mcpkit.cli import output, plugin_install
from mcpkit.plugin.manager import plugins

_NAMED = ("transports", "stores", "commands")


@click.group("plugins", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def plugins_command(ctx: click.Context, as_json: bool) -> None:
    """List the installed plugins, with what each provides."""
    if ctx.invoked_subcommand:
        return
    described = _describe()
    if as_json:
        output.result_json({"plugins": described})
        return
    rows = [
        [
            plugin["distribution"],
            plugin["version"],
            ", ".join(f"{one['name']} ({one['priority']})" for one in plugin["providers"]),
            *(", ".join(plugin[kind]) for kind in _NAMED),
            plugin["error"] or "",
        ]
        for plugin in described
    ]
    headings = "PLUGIN", "VERSION", "PROVIDERS (PRIORITY)", *map(str.upper, _NAMED), "ERROR"
    output.table(headings, rows)


plugins_command.add_command(plugin_install.install_command)
plugins_command.add_command(plugin_install.uninstall_command)


def _describe() -> list[dict[str, Any]]:
    offered = {kind: plugins().collect(f"mcpkit_{kind}") for kind in ("providers", *_NAMED)}
    return [
        {
            "name": info.name,
            "distribution": info.distribution,
            "version": info.version,
            "providers": [
                {"name": getattr(one, "name", "?"), "priority": getattr(one, "priority", None)}
                for owner, one in offered["providers"]
                if owner is info
            ],
            **{
                kind: [getattr(one, "name", "?") for owner, one in offered[kind] if owner is info]
                for kind in _NAMED
            },
            "error": info.error,
        }
        for info in plugins().installed()
    ]
