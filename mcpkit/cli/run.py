"""`mcpkit run`."""

from __future__ import annotations

import json
from typing import Any

import click

from mcpkit.cli.options import debugging

# Parameters of the functions that options pass through.
_NOT_OPTIONS = ("self", "target", "transport", "endpoint")


def _parsed(_ctx: object, _param: object, pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        key = key.replace("-", "_")
        if not (equals and key.isidentifier()) or key in _NOT_OPTIONS or key.startswith("_"):
            raise click.BadParameter("write KEY=VALUE, where KEY is an option of the transport.")
        try:
            options[key] = json.loads(text)
        except (ValueError, RecursionError):
            options[key] = text
    return options


def transport_options(
    transport: str,
    options: dict[str, Any],
    host: str | None,
    port: int | None,
    public: tuple[str, ...],
    stateless: bool = False,
) -> dict[str, Any]:
    """What `--option` gives, with the options that have flags of their own."""
    flags = {
        "host": host,
        "port": port,
        "public": list(public) or None,
        "stateless": stateless or None,
    }
    options = options | {name: value for name, value in flags.items() if value is not None}
    if transport == "stdio" and options:
        raise click.UsageError(f"stdio takes no {' or '.join(options)}. Add --transport http.")
    return options


@click.command("run")
@click.argument("file")
@click.option(
    "--transport", default="stdio", show_default=True, help="stdio, http, sse, or a plugin's."
)
@click.option("--host", help="The address to listen on.  [default for http: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port.  [default for http: 8000]")
@click.option(
    "--public",
    metavar="NAME",
    multiple=True,
    help="A host name that the server is reached by, or the origin of a page that may call it.",
)
@click.option(
    "--option",
    "options",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parsed,
    help="An option of the transport. VALUE is JSON, or else text.",
)
@click.option("--stateless", is_flag=True, help="Serve handshake-era clients with no session.")
@click.option("--reload", is_flag=True, help="Restart when a Python file beside FILE changes.")
@click.option("--workers", type=click.IntRange(1, 256), help="Serve HTTP from this many processes.")
def run_command(file: str, transport: str, reload: bool, workers: int | None, **flags: Any) -> None:
    """Serve FILE: its Server, or else its decorated functions.

    FILE may be a module, such as shop.app. FILE:NAME picks a Server, or a function that makes one.
    """
    options = transport_options(transport, **flags)
    if workers and transport != "http":
        raise click.UsageError("--workers needs --transport http.")
    debug = debugging()
    if reload and transport == "stdio":
        from mcpkit.server.launch.stdio import run_reloading

        run_reloading(file, debug)
    elif reload or (workers or 1) > 1:
        from mcpkit.server.launch.workers import run_workers

        run_workers(file, transport, options, workers or 1, reload, debug)
    else:
        from mcpkit.server.launch.loader import run_file

        run_file(file, transport, **options)
