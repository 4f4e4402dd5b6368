"""The table of commands. A command's module is imported only when it runs."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module

import click

from mcpkit._version import __version__
from mcpkit.cli import output
from mcpkit.cli.options import debug_option
from mcpkit.support.text import quoted, suggestion

# Section, then each command's name, its module under mcpkit.cli, and its summary.
# The module names the command `<name>_command`.
_SECTIONS = {
    "Write a server or a plugin": [
        ("new", "new", "Start a server or a plugin from a template."),
        ("run", "run", "Serve a Python file."),
        ("check", "check", "Check a server against the protocol and for quality."),
        ("pack", "pack", "Build a bundle of a project, with mcpkit inside."),
        ("install", "install", "Register a server in another tool's config."),
    ],
    "Manage configured servers": [
        ("list", "servers", "Show every configured server and where it came from."),
        ("add", "edit", "Add a server."),
        ("remove", "edit", "Remove a server (also: rm)."),
        ("enable", "edit", "Turn a server on."),
        ("disable", "edit", "Turn a server off."),
        ("trust", "trust", "Review and approve a project's servers."),
        ("pin", "pins", "Record servers' tools, and withhold what changes."),
        ("diff", "pins", "Show what pinned servers have changed."),
        ("test", "operate", "Connect to a server, or to all, and report."),
        ("reauth", "operate", "Log in to a server again."),
        ("unauth", "operate", "Forget a server's credentials."),
        ("token", "credentials", "Set or rotate a server's token, from a prompt or stdin."),
        ("inputs", "credentials", "Store answers for a server's ${input:...} values."),
        ("credentials", "credentials", "Show what is stored, or move it to another store."),
        ("shell", "shell", "Manage servers and call tools interactively."),
        ("gateway", "gateway", "Serve all configured servers as one."),
        ("daemon", "daemon", "Look at or stop the daemon behind `gateway --shared`."),
        ("logs", "logs", "Show what servers were asked, and what they did."),
        ("adopt", "adopt", "Move an editor's servers behind the gateway, or back."),
    ],
    "Use servers": [
        ("tools", "use", "List tools."),
        ("search", "use", "Find tools by what they do."),
        ("describe", "use", "Show a tool's definition."),
        ("call", "use", "Call a tool."),
        ("read", "use", "Read a resource."),
        ("prompt", "use", "Get a prompt."),
        ("plugins", "plugins", "List, install and uninstall plugins."),
    ],
}
_MODULES = {name: module for rows in _SECTIONS.values() for name, module, _ in rows}
_ALIASES = {"rm": "remove"}


def _offer_debug(command: click.Command) -> click.Command:
    if not any("--debug" in parameter.opts for parameter in command.params):
        command.params.append(debug_option())
    if isinstance(command, click.Group):
        for child in command.commands.values():
            _offer_debug(child)
    return command


def _plugin_commands() -> dict[str, click.Command]:
    from mcpkit.plugin.manager import plugins

    offered = [command for _, command in plugins().collect("mcpkit_commands")]
    for failure in plugins().failures():  # It may be why a command is missing.
        output.warning(failure)
    named = {c.name: c for c in offered if isinstance(c, click.Command) and c.name}
    return {name: c for name, c in named.items() if name not in _MODULES | _ALIASES}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _ALIASES.get(cmd_name, cmd_name)
        if name in _MODULES:
            module = import_module(f"mcpkit.cli.{_MODULES[name]}")
            return _offer_debug(getattr(module, f"{name}_command"))
        if name in (added := _plugin_commands()):
            return _offer_debug(added[name])
        if (cure := suggestion(name, [*_MODULES, *added])) and not ctx.resilient_parsing:
            ctx.fail(f"No such command {quoted(name)}.{cure}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, _, summary in rows])
        if added := _plugin_commands():
            with formatter.section("From plugins"):
                formatter.write_dl([(name, c.get_short_help_str()) for name, c in added.items()])


@_offer_debug
@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcpkit")
def app() -> None:
    """Write, discover and call Model Context Protocol servers."""
    if sys.stdin is None:  # It was closed, and its number would go to the next file opened.
        sys.stdin = open(os.devnull)  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A result is not lost for one character that the encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
