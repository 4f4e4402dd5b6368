"""`mcpkit openapi`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from mcpkit import Server

F = TypeVar("F", bound=Callable[..., Any])


def _credentials(_ctx: object, _param: object, pairs: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        scheme, _, variable = pair.partition("=")
        # The message leaves the word out, in case it is the secret itself.
        if not (scheme and (secret := os.environ.get(variable))):
            raise click.BadParameter(
                "write SCHEME=VARIABLE, with the name of an environment variable that is set."
            )
        try:
            found[scheme] = json.loads(secret) if secret.lstrip().startswith("{") else secret
        except ValueError:
            found[scheme] = secret
    return found


def _headers(_ctx: object, _param: object, lines: tuple[str, ...]) -> dict[str, str]:
    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise click.BadParameter(f"set the environment variable {found[1]}.")
        return os.environ[found[1]]

    parts = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in parts):
        raise click.BadParameter("write 'Name: value'.")
    return {name.strip(): re.sub(r"\$\{(\w+)\}", variable, value) for name, _, value in parts}


def _pattern(flag: str, option: str, help: str) -> Callable[[F], F]:
    return click.option(flag, option, metavar="PATTERN", multiple=True, help=help)


@click.command("openapi")
@click.argument("spec")
@click.option("--base-url", metavar="URL", help="Call this in place of the document's server.")
@click.option(
    "--credential",
    "credentials",
    metavar="SCHEME=VARIABLE",
    multiple=True,
    callback=_credentials,
    help="Take a security scheme's secret from this environment variable.",
)
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
    help="Send this with every request. ${VARIABLE} comes from the environment.",
)
@_pattern("--tag", "tags", "Offer only operations with this tag.")
@_pattern("--method", "methods", "Offer only operations with this method.")
@_pattern("--path", "paths", "Offer only operations on this path, such as '/pets/*'.")
@_pattern("--name", "names", "Offer only the tool or operation of this name.")
@_pattern("--exclude", "exclude", "Leave out this tag, method, path or name.")
@click.option("--read-only", is_flag=True, help="Offer only methods that change nothing.")
@click.option("--search", is_flag=True, help="Show only a search tool and a call tool.")
@click.option("--allow-refs", is_flag=True, help="Follow references to other files and URLs.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="How long a call may take.  [default: 60]",
)
@click.option(
    "--max-response-bytes",
    metavar="BYTES",
    type=click.IntRange(1),
    help="How much of an answer is read.  [default: 2 MiB]",
)
@click.option("--list", "only_list", is_flag=True, help="Print the tools, and do not serve.")
@click.option("--transport", default="stdio", show_default=True, help="stdio, http, or a plugin's.")
@click.option("--host", help="The address to listen on.  [default for http: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port.  [default for http: 8000]")
def openapi_command(spec: str, only_list: bool, transport: str, **flags: Any) -> None:
    """Serve an OpenAPI document as tools.

    SPEC is the path or URL of a Swagger 2.0 or OpenAPI 3 document, in JSON or YAML.
    """
    from mcpkit_openapi.source import server_for

    given = {name: value for name, value in flags.items() if value is not None}
    address = {name: given.pop(name) for name in ("host", "port") if name in given}
    if address and transport == "stdio":
        raise click.UsageError(f"stdio takes no {' or '.join(address)}. Add --transport http.")
    server = server_for(spec, **given)
    if only_list:
        _print_tools(server)
    else:
        server.run(transport, **address)


def _print_tools(server: Server) -> None:
    from mcpkit import SyncClient

    with SyncClient(server) as client:
        for tool in client.list_tools():
            summary = (tool.description or "").partition("\n")[0]
            click.echo(f"{tool.name}  {''.join(filter(str.isprintable, summary))}")
