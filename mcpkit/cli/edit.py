"""`mcpkit add`, `remove`, `enable` and `disable`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mcpkit.cli import output
from mcpkit.cli.sources import as_wrong_usage, config_option, scope_option
from mcpkit.discovery import writer
from mcpkit.discovery.options import entry_from_options, parse_env, parse_headers
from mcpkit.discovery.provider import Scope


class _Add(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """In `add -- npx server`, the first word belongs to the command and is not the name."""
        after = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args)
        if after and [ctx.params["name"], *(ctx.params["command"] or ())] == after:
            ctx.params.update(name=None, command=tuple(after))
        return rest


@click.command("add", cls=_Add)
@click.argument("name", required=False)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--url", help="The server's address, instead of a command.")
@click.option("--transport", metavar="TYPE", help="With --url: http (the default) or sse.")
@click.option("--token", help="A bearer token, kept in the credential store. - reads stdin.")
@click.option("--env", "-e", multiple=True, metavar="KEY=VALUE", help="For the command.")
@click.option(
    "--header", "-H", "headers", multiple=True, metavar='"NAME: VALUE"', help="For the URL."
)
@click.option("--timeout", metavar="MS", help="Milliseconds, or a time such as 30s.")
@scope_option("Which of mcpkit's files to write. Default: project.")
@config_option
def add_command(name: str | None, scope: Scope | None, config: Path | None, **options: Any) -> None:
    """Add a server: NAME -- COMMAND..., or NAME --url URL. With neither, it asks."""
    if options["token"] == "-":
        options["token"] = sys.stdin.readline().strip()
    if output.can_prompt() and not (options["command"] or options["url"] or options["token"]):
        name = name or _ask("Name", writer.check_name)
        options |= _ask_connection(options)
        if not (scope or config):
            choice = click.Choice[Scope](["project", "user"])
            scope = click.prompt("Scope", "project", type=choice, err=True)
    if name is None and output.can_prompt():
        name = _ask("Name", writer.check_name)
    if name is None:
        raise click.UsageError("Give NAME -- COMMAND..., or NAME --url URL.")
    with as_wrong_usage():
        writer.check_name(name)
        entry = entry_from_options(**options)
    token = options["token"]
    output.result(
        writer.add_server(name, entry, token=token, scope=scope or "project", config=config)
    )


def _ask(question: str, check: Callable[[str], object], *, optional: bool = False) -> str:
    def checked(text: str) -> str:
        with as_wrong_usage():
            if text or not optional:
                check(text)
        return text

    default = "" if optional else None
    answer: str = click.prompt(question, default, show_default=False, value_proc=checked, err=True)
    return answer


def _ask_many(question: str, parse: Callable[[list[str]], object]) -> list[str]:
    question += " (Enter for no more)"
    return list(iter(lambda: _ask(question, lambda text: parse([text]), optional=True), ""))


def _connection(text: str) -> dict[str, Any]:
    from mcpkit.host.commands import split

    words = split(text)
    return {"url": words[0]} if len(words) == 1 and "://" in words[0] else {"command": words}


def _ask_connection(given: dict[str, Any]) -> dict[str, Any]:
    answers = _connection(_ask("Command or URL", lambda t: entry_from_options(**_connection(t))))
    if "command" in answers:
        return answers | {"env": given["env"] or _ask_many("Variable as KEY=VALUE", parse_env)}
    likely = "sse" if answers["url"].rstrip("/").endswith("/sse") else "http"
    choice = click.Choice(["http", "sse"])
    transport = given["transport"] or click.prompt("Transport", likely, type=choice, err=True)
    question = "Bearer token (Enter for none)"
    token = click.prompt(question, "", hide_input=True, show_default=False, err=True).strip()
    headers = given["headers"] or _ask_many("Header as Name: value", parse_headers)
    return answers | {"transport": transport, "token": token or None, "headers": headers}


@click.command("remove")
@click.argument("name")
@scope_option("Which of mcpkit's files to remove it from. Default: the first that has it.")
@config_option
def remove_command(name: str, scope: Scope | None, config: Path | None) -> None:
    """Remove a server from mcpkit's own config, with the token that was stored for it."""
    output.result(writer.remove_server(name, scope=scope, config=config))


def _switch(verb: str, summary: str) -> click.Command:
    @click.command(verb, help=f"{summary} Another tool's file is never changed.")
    @click.argument("name")
    @scope_option("Which of mcpkit's files records it. Default: the server's own scope.")
    @config_option
    def command(name: str, scope: Scope | None, config: Path | None) -> None:
        output.result(writer.set_enabled(name, verb == "enable", scope=scope, config=config))

    return command


enable_command = _switch("enable", "Turn a server on.")
disable_command = _switch("disable", "Turn a server off.")
