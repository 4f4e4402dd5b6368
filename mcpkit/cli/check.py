"""`mcpkit check`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcpkit.check.report import RULES, Report
from mcpkit.check.run import Check
from mcpkit.check.target import find_target
from mcpkit.cli import output
from mcpkit.cli.hosting import Stoppable
from mcpkit.cli.options import Duration, as_typed
from mcpkit.cli.sources import as_wrong_usage, source_options, terminal_inputs
from mcpkit.cli.targets import header_option
from mcpkit.discovery import Entry
from mcpkit.discovery.options import parse_headers
from mcpkit.host.controls.sandbox import confined
from mcpkit.host.secrets import Commands, Secrets, is_remote
from mcpkit.protocol.messages import Json, MessageError, decode
from mcpkit.support.text import printable, quoted, suggestion

TIMEOUT = 30.0
MAX_TIMEOUT = 3600.0


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["is_command"] = "--" in args
        return super().parse_args(ctx, args)


def _call(text: str) -> tuple[str, Json]:
    name, brace, rest = text.partition("{")
    try:
        arguments = decode((brace + rest).encode(errors="replace")) if brace else {}
    except MessageError:
        name = ""
    if not name.strip():
        raise click.UsageError("""--call takes a tool's name and a JSON object: 'add {"a": 1}'.""")
    return name.strip(), arguments


def _rule(text: str) -> str:
    if text == "unreachable":
        raise click.UsageError("unreachable cannot be ignored: it means that nothing was checked.")
    if text not in RULES:
        raise click.UsageError(
            printable(f"There is no rule {quoted(text)}.{suggestion(text, RULES)}")
        )
    return text


@click.command("check", cls=_Command)
@click.argument("target", nargs=-1, required=True, metavar="TARGET | -- COMMAND...")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave a rule out.")
@click.option(
    "--call", "calls", multiple=True, metavar="'NAME {JSON}'", help="Call a tool, and check it."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--timeout",
    type=Duration(),
    help=f"For start-up and for each reply, such as 2m. Default: {TIMEOUT:g}s.",
)
@header_option
@source_options
@click.pass_context
def check_command(
    ctx: click.Context,
    /,
    target: tuple[str, ...],
    strict: bool,
    as_json: bool,
    config: Path | None,
    trust_all: bool,
    **options: Any,
) -> None:
    """Check a server against the protocol and for quality.

    TARGET is a Python file, a URL, a configured name or a command. No tool is called
    unless --call names it. The exit status is 1 if an error is found.
    """
    ignored, calls = list(map(_rule, options["ignore"])), list(map(_call, options["calls"]))
    with as_wrong_usage():
        headers = parse_headers(options["headers"])
    if (options["timeout"] or 0) > MAX_TIMEOUT:
        raise click.UsageError("--timeout may be 1h at most.")
    found = find_target(
        target,
        is_command=ctx.meta["is_command"],
        locate=as_typed,
        config=config,
        trust_all=trust_all,
    )
    entry = None
    if isinstance(found, Entry):
        entry = found.resolved(terminal_inputs()) if found.unanswered else found
        assert entry.config
        found = entry.config
    if headers and not is_remote(found):
        raise click.UsageError("--header is for a URL, and the target is a command.")
    server = replace(found, headers={**found.headers, **headers})
    timeout = options["timeout"] or max(TIMEOUT, server.connect_timeout or 0, server.timeout or 0)
    secrets = Secrets(Commands(), output.warning)
    report = Report(ignored, secrets.redactor.text)

    async def main() -> None:
        ready = confined(await secrets.resolve(server, entry))
        auth = await secrets.http_auth(ready) if is_remote(ready) else None
        await Check(ready, report, timeout, auth, calls).run()

    Stoppable().run(main)
    if as_json:
        output.result_json(report.to_json())
    else:
        output.result(report.to_text())
    sys.exit(1 if report.count("error") or (strict and report.count("warning")) else 0)
