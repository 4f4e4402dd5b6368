"""`mcpkit plugins install` and `uninstall`."""

from __future__ import annotations

import click

from mcpkit.cli import output
from mcpkit.errors import ConfigError


@click.command("install")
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


@click.command("uninstall")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def uninstall_command(names: tuple[str, ...]) -> None:
    """Uninstall plugins. The name all stands for mcpkit's own."""
    from mcpkit.project.plugins import uninstall

    removed = uninstall(names)
    for name in removed:
        output.result(f"Uninstalled {name}.")
    if not removed:
        output.note("None of mcpkit's own plugins is installed.")
