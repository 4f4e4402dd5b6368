"""`mcpkit plugins`, and its `install` and `uninstall`."""

from __future__ import annotations

from typing import Any

import click

from mcpkit.cli import output
from mcpkit.errors import ConfigError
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


@plugins_command.command("install")
@click.argument("targets", nargs=-1, required=True, metavar="NAME|PATH|URL...")
@click.option("--editable", "-e", is_flag=True, help="Use a folder in place, so edits take effect.")
def install_command(targets: tuple[str, ...], editable: bool) -> None:
    """Install plugins beside this mcpkit.

    Its own plugins (a name such as cursor, or all) come from where mcpkit came from.
    """
    from mcpkit.project.installer import rebuilding_command
    from mcpkit.project.plugins import install

    if output.can_prompt():
        output.note("Installing...")
    installed = install(targets, editable=editable)
    for plugin in installed:
        output.result(f"Installed {plugin.name} {plugin.version}.")
    if command := rebuilding_command():
        output.note(f"`{command}` drops plugins, so install them again after it.")
    failures = [
        f"{plugin.name} does not load: {plugin.error}. "
        f"Repair it, or run `mcpkit plugins uninstall {plugin.name}`."
        for plugin in installed
        if plugin.error
    ]
    if failures:
        raise ConfigError("\n".join(failures))


@plugins_command.command("uninstall")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def uninstall_command(names: tuple[str, ...]) -> None:
    """Uninstall plugins. The name all stands for mcpkit's own."""
    from mcpkit.project.plugins import uninstall

    removed = uninstall(names)
    for name in removed:
        output.result(f"Uninstalled {name}.")
    if not removed:
        output.note("None of mcpkit's own plugins is installed.")
