"""`mcpkit tools`, `search`, `describe`, `call`, `read` and `prompt`, which the shell runs too."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
import click

from mcpkit.cli import attachments, output, terminal, values
from mcpkit.cli.describing import description
from mcpkit.cli.hosting import host_options, run_host
from mcpkit.cli.options import Duration, F, TypedPath, json_on_stdin
from mcpkit.cli.targets import direct_target, header_option
from mcpkit.client import Client, LogMessage, Progress
from mcpkit.errors import ConfigError
from mcpkit.host import Host, HostTool, Tools
from mcpkit.host.commands import attributed, count
from mcpkit.host.host import fleet_of
from mcpkit.host.link import Link
from mcpkit.host.lookup import find_prompt, find_resource
from mcpkit.host.results import describe
from mcpkit.protocol.messages import Json, optional
from mcpkit.search.finding import chosen_ranker
from mcpkit.support.endpoints import is_url
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted, shorten, suggestion
from mcpkit.transports.config import ServerConfig

NO_TOOL = "Give a tool's name after the target. `mcpkit tools` lists them."
_TEXT = {"type": "string"}
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_args_option = click.option("--args", metavar="JSON", help="Arguments as an object. - reads stdin.")
_file_option = click.option(
    "--file", "files", multiple=True, metavar="KEY=PATH", help="A value from a file. - is stdin."
)
_timeout_option = click.option(
    "--timeout", type=Duration(), help="How long the server may stay silent, such as 30s or 2m."
)


def argument_options(command: F) -> F:
    return _args_option(_file_option(command))


def _listing_options(command: F) -> F:
    return _json_option(header_option(host_options(command)))


def _request_options(command: F) -> F:
    return _timeout_option(_listing_options(command))


@asynccontextmanager
async def _connecting(host: Host) -> AsyncIterator[None]:
    """Names the servers that are being waited for, once that takes a while."""

    async def report() -> None:
        while True:
            await anyio.sleep(0.5)
            if names := [name for name, link in fleet_of(host).links.items() if link.pending]:
                terminal.status(f"Waiting for {', '.join(names)}")

    reporter = Background(report)
    try:
        yield
    finally:
        reporter.cancel()
        terminal.clear_status()


def _reporting(link: Link, timeout: float | None) -> dict[str, Any]:
    redacted, shown = link.secrets.redactor.text, -1.0

    def on_progress(event: Progress) -> None:
        nonlocal shown
        text = redacted(terminal.progress_text(event))
        if sys.stderr.isatty():
            terminal.status(text)
        elif shown < 0 or anyio.current_time() - shown > 1 or event.progress == event.total:
            shown = anyio.current_time()
            output.note(text)

    def on_log(event: LogMessage) -> None:
        terminal.clear_status()
        output.note(redacted(terminal.log_text(event)))

    return {"on_progress": on_progress, "on_log": on_log, "timeout": timeout}


async def _find(host: Host, name: str, server: str | None) -> tuple[HostTool, Link]:
    """A tool by the name that the host gives it or, with `server`, by its own name too."""
    fleet = fleet_of(host)
    async with _connecting(host):
        if server is not None:
            await fleet.link(server).ready()
            own = {tool.tool: tool.name for tool in host.tools if tool.server == server}
            if name not in own and name not in own.values():
                cure = suggestion(name, own) or f" It has: {shorten(', '.join(own)) or 'none'}."
                raise ConfigError(f'Server "{server}" has no tool {quoted(name)}.{cure}')
            name = own.get(name, name)
        return await fleet.find(name)


async def tools(
    host: Host,
    server: str | None = None,
    as_json: bool = False,
    search: Callable[[Tools], Tools] | None = None,
    sole: str | None = None,
) -> int:
    """Here and below, `sole` is the server's name if the host was made for one target."""
    server = server or sole
    async with _connecting(host):
        await host.wait(*filter(None, [server]))
    offered = host.tools
    if search:  # In a thread, so that Ctrl-C ends the wait for a ranker's model.
        offered = await anyio.to_thread.run_sync(search, offered, abandon_on_cancel=True)
    shown = [tool for tool in offered if server in (None, tool.server)]
    errors = {name: text for name, text in host.errors.items() if server in (None, name)}
    if server and host.servers[server].state == "disabled":
        errors[server] = host.servers[server].reason or ""
    if as_json:
        keys = ("name", "server", "tool", "description")
        rows = [{k: getattr(t, k) for k in keys} | {"inputSchema": t.input_schema} for t in shown]
        output.result_json({"tools": rows, "errors": errors})
    elif shown:
        summaries = [shorten(t.description.strip().partition("\n")[0], 100) for t in shown]
        cells = [
            [t.tool if sole else t.name, f"{t.tokens:,}", text]
            for t, text in zip(shown, summaries, strict=True)
        ]
        output.table(["NAME", "TOKENS", "DESCRIPTION"], cells)
        cost, sources = sum(t.tokens for t in shown), len({t.server for t in shown})
        output.result(
            f"{count(len(shown), 'tool')} from {count(sources, 'server')}: about {cost:,} tokens."
        )
    elif search and host.tools:
        output.note("No tool matches. Try other words.")
    elif not errors:
        cure = f"No servers are configured. Add one with `{fleet_of(host).shared.program} add`."
        output.note("There are no tools." if host.servers else cure)
    for name, text in () if as_json else errors.items():
        output.note(attributed(name, text))
    for text in () if server else host.warnings:
        if not text.startswith('Server "'):  # Those are said when it starts, or are its error.
            output.warning(text)
    answered = any(status.state == "connected" for status in host.servers.values())
    return int(bool(errors) and bool(server or not (answered or as_json)))


async def show_definition(
    host: Host, name: str, tool: str | None = None, as_json: bool = False, sole: str | None = None
) -> None:
    found, _ = await _find(host, tool or name, name if tool else sole)
    if as_json:
        output.result_json({**found.raw, "name": found.name})
    else:
        output.result(description(found))


async def call(
    host: Host,
    name: str,
    words: Sequence[str] = (),
    args: str | None = None,
    files: Sequence[str] = (),
    save: Path | None = None,
    as_json: bool = False,
    timeout: float | None = None,
    sole: str | None = None,
) -> int:
    server = sole
    if name in host.servers and words and "=" not in words[0]:
        server, name, *words = name, *words
    tool, link, arguments = await typed_call(host, server, name, words, args, files)
    if save:
        attachments.prepare_folder(save)
    result = await host.call(tool.name, arguments, **_reporting(link, timeout))
    terminal.clear_status()
    if result.error:
        output.note(result.text)
    elif as_json:
        output.result_json(
            link.secrets.redactor.value(result.raw) if result.is_error else result.raw
        )
    else:
        (output.note if result.is_error else output.result)(result.text)
    media = list(attachments.binary_parts(result.content))
    if save:
        for data, mime_type in media:
            output.note(f"Saved {attachments.save(data, mime_type, save, tool.tool)}")
    elif media and not as_json and sys.stderr.isatty():
        output.note("To keep images and other files, add --save DIR.")
    return int(result.is_error)


async def typed_call(
    host: Host,
    server: str | None,
    name: str,
    words: Sequence[str],
    args: str | None,
    files: Sequence[str],
) -> tuple[HostTool, Link, Json]:
    """The tool and the arguments that a command line means."""
    given, pairs = values.parse_words(words, args)
    contents = _read_files(files, pairs)
    tool, link = await _find(host, name, server)
    schema = tool.input_schema
    values.check_keys([*pairs, *contents], optional(tool.raw, "inputSchema", dict) or {})
    return tool, link, given | values.typed(pairs, schema) | values.from_files(contents, schema)


def _read_files(files: Sequence[str], pairs: dict[str, list[str]]) -> dict[str, list[bytes]]:
    contents = attachments.read_files(files)
    for key in contents.keys() & pairs.keys():
        raise click.UsageError(f"{quoted(key)} is given both as a value and with --file.")
    return contents


async def read(
    host: Host,
    target: str,
    uri: str | None = None,
    as_json: bool = False,
    timeout: float | None = None,
    sole: str | None = None,
) -> None:
    fleet = fleet_of(host)
    if sole and target != sole and uri is None:
        target, uri = sole, target
    if uri is None and target in host.servers:
        await _list_resources(host, fleet.link(target), as_json)
        return
    async with _connecting(host):
        link = fleet.link(target) if uri else await find_resource(fleet, target)
        await link.ready()
    options = _reporting(link, timeout)
    parts = await link.use(lambda client: client.read_resource(uri or target, **options))
    terminal.clear_status()
    if as_json:
        output.result_json({"contents": [part.to_wire() for part in parts]})
    for part in () if as_json else parts:
        if isinstance(part.data, str):
            output.result(part.data.removesuffix("\n"))
        elif sys.stdout.isatty():
            output.result(f"{describe(part)} Redirect the output to save it.")
        else:
            click.echo(part.data, nl=False)


async def _list_resources(host: Host, link: Link, as_json: bool) -> None:
    async with _connecting(host):
        fixed = await link.use(Client.list_resources)
    templates = await link.use(Client.list_resource_templates)
    lists: Json = {
        "resources": [one.raw for one in fixed],
        "resourceTemplates": [one.raw for one in templates],
    }
    if as_json:
        output.result_json(lists)
        return
    rows = [[one.uri, one.name, one.mime_type or ""] for one in fixed]
    rows += [[one.uri_template, one.name, one.mime_type or ""] for one in templates]
    output.table(["URI", "NAME", "TYPE"], rows)


async def prompt(
    host: Host,
    name: str,
    words: Sequence[str] = (),
    args: str | None = None,
    files: Sequence[str] = (),
    as_json: bool = False,
    timeout: float | None = None,
    sole: str | None = None,
) -> None:
    original = None
    if name in host.servers and words and "=" not in words[0]:
        original, *words = words
    given, pairs = values.parse_words(words, args)
    given |= values.from_files(_read_files(files, pairs), {"additionalProperties": _TEXT})
    async with _connecting(host):
        if name in host.servers:
            await (link := fleet_of(host).link(name)).ready()
        else:
            link, original = await find_prompt(fleet_of(host), name)
    if original is None:
        if given or pairs:
            raise ConfigError(f'"{name}" is a server. Give the name of a prompt after it.')
        await _list_prompts(link, as_json)
        return
    arguments = given | {key: texts[-1] for key, texts in pairs.items()}
    options = _reporting(link, timeout)
    result = await link.use(lambda client: client.get_prompt(original, arguments, **options))
    terminal.clear_status()
    if as_json:
        output.result_json(result.raw)
    else:
        output.result("\n\n".join(f"{m.role}: {describe(m.content)}" for m in result.messages))


async def _list_prompts(link: Link, as_json: bool) -> None:
    found = await link.use(Client.list_prompts)
    if as_json:
        output.result_json({"prompts": [one.raw for one in found]})
        return
    rows = []
    for one in found:
        takes = " ".join(a.name if a.required else f"[{a.name}]" for a in one.arguments)
        rows.append([one.name, takes, shorten(one.description or "", 100)])
    output.table(["NAME", "ARGUMENTS", "DESCRIPTION"], rows)


def _run(
    work: Callable[..., Awaitable[int | None]],
    config: Path | None,
    trust_all: bool,
    target: ServerConfig | None = None,
    **given: Any,
) -> None:
    if given.get("args") == "-":
        given["args"] = json_on_stdin()
    work = partial(work, sole=target and target.name, **given)
    run_host(work, config, trust_all, target=target, borrow=True)


def _run_on(first: str, work: Callable[..., Awaitable[int | None]], given: dict[str, Any]) -> None:
    """Run a command whose `first` parameter may be a target in place of a name."""
    if target := direct_target(given[first], given["config"], given.pop("headers")):
        given[first] = target.name
    if target and work in (call, show_definition):
        word = given.get("tool") or next(iter(given.get("words", ())), "=")
        if "=" in word:
            raise click.UsageError(NO_TOOL)
    _run(partial(work, **{first: given.pop(first)}), target=target, **given)


@click.command("tools")
@click.argument("server", required=False, metavar="[SERVER]")
@_listing_options
def tools_command(**given: Any) -> None:
    """List the tools of every server, or of one, and what their definitions cost in tokens.

    SERVER is a configured name, a Python file, a module or a URL.
    """
    _run_on("server", tools, given)


@click.command("describe")
@click.argument("name", metavar="[SERVER] NAME")
@click.argument("tool", required=False, metavar="")
@_listing_options
def describe_command(**given: Any) -> None:
    """Show a tool's whole description, its arguments and what it returns."""
    _run_on("name", show_definition, given)


@click.command("search")
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1), default=10, help="The most to show. Default: 10.")
@click.option("--ranker", metavar="NAME", help="Default: $MCPKIT_SEARCH, or keywords.")
@_json_option
@host_options
def search_command(words: Sequence[str], limit: int, ranker: str | None, **given: Any) -> None:
    """Find the tools of every server that best serve WORDS, best first."""
    best = partial(Tools.search, query=" ".join(words), limit=limit, ranker=chosen_ranker(ranker))
    _run(tools, search=best, **given)


@click.command("call")
@click.argument("name", metavar="[SERVER] NAME")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@argument_options
@click.option(
    "--save",
    type=TypedPath(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep the result's images, sounds and binary resources here.",
)
@_request_options
def call_command(**given: Any) -> None:
    """Call a tool: mcp_<server>_<tool>, or SERVER and the tool's own name.

    SERVER is a configured name, a Python file, a module or a URL. Each value is read as the type
    that the tool declares for it.
    """
    _run_on("name", call, given)


@click.command("read")
@click.argument("target", metavar="[SERVER]")
@click.argument("uri", required=False)
@_request_options
def read_command(**given: Any) -> None:
    """Read a resource. With SERVER alone, list its resources; with URI alone, find its server."""
    if is_url(given["target"]) and not (given["uri"] or given["headers"]):
        with suppress(ConfigError):  # It may be a configured server's resource, and not a server.
            _run(partial(read, target=given["target"]), **_without(given, "target", "headers"))
    _run_on("target", read, given)


def _without(given: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key not in keys}


@click.command("prompt")
@click.argument("name", metavar="[SERVER] NAME")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@argument_options
@_request_options
def prompt_command(**given: Any) -> None:
    """Get a prompt: SERVER NAME, or mcp_<server>_<prompt>. With SERVER alone, list them."""
    _run_on("name", prompt, given)
