"""`mcpkit plugins`, and its `install` and `uninstall`."""

from __future__ import annotations

from typing import Any

import click

from mcpkit.cli import output
from mcpkit.errors import ConfigError
from mcpkit.plugin.manager import HOOKS, plugins

_KINDS = [hook.removeprefix("mcpkit_") for hook in HOOKS]


@click.group("plugins", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def plugins_command(ctx: click.Context, as_json: bool) -> None:
    """List the installed plugins, with what each provides and each provider's priority."""
    if ctx.invoked_subcommand:
        return
    described = _describe()
    if as_json:
        output.result_json({"plugins": described})
        return
    rows = [[p["distribution"], p["version"], _provided(p), p["error"] or ""] for p in described]
    output.table(["PLUGIN", "VERSION", "PROVIDES", "ERROR"], rows)


def _describe() -> list[dict[str, Any]]:
    offered = {kind: plugins().collect(f"mcpkit_{kind}") for kind in _KINDS}
    return [
        {
            "name": info.name,
            "distribution": info.distribution,
            "version": info.version,
            **{
                kind: [_named(kind, one) for owner, one in offered[kind] if owner is info]
                for kind in _KINDS
            },
            "error": info.error,
        }
        for info in plugins().installed()
    ]


def _named(kind: str, thing: object) -> str | dict[str, Any]:
    """An extension goes by its id, and a policy by its class."""
    name = str(getattr(thing, "name", "") or getattr(thing, "id", "") or type(thing).__name__)
    if kind == "providers":
        return {"name": name, "priority": getattr(thing, "priority", None)}
    return name


def _provided(plugin: dict[str, Any]) -> str:
    names = {kind: plugin[kind] for kind in _KINDS}
    names["providers"] = [f"{one['name']} ({one['priority']})" for one in plugin["providers"]]
    parts = (f"{kind.replace('_', ' ')}: {', '.join(some)}" for kind, some in names.items() if some)
    return "; ".join(parts)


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
