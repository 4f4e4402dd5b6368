"""The one controller behind `/mcp`, the shell and the command line."""

from __future__ import annotations

import getopt
import shlex
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio.to_thread

from mcpkit.client import Client
from mcpkit.credentials.store import CredentialStore
from mcpkit.discovery import listing, writer
from mcpkit.discovery.options import entry_from_options
from mcpkit.errors import ConfigError, McpkitError, ProtocolError, TransportError
from mcpkit.host.fleet import Fleet
from mcpkit.host.link import Link
from mcpkit.host.secrets import credential_id, is_remote
from mcpkit.support.text import printable, quoted, shorten, suggestion

# How long `test` waits for a server's resources, and for its prompts.
LIST_SECONDS = 2.0
_LISTS: dict[str, list[Callable[[Client], Awaitable[object]]]] = {
    "resources": [Client.list_resources, Client.list_resource_templates],
    "prompts": [Client.list_prompts],
}
_ADD_OPTIONS = ("url", "transport", "token", "env", "header", "timeout", "scope")
_REPEATED = {"--env": "env", "-e": "env", "--header": "headers", "-H": "headers"}
# Each command's arguments, its options, and what it does.
COMMANDS: dict[str, tuple[str, tuple[str, ...], str]] = {
    "list": ("", (), "Show every server and its state."),
    "add": ("NAME --url URL | NAME -- COMMAND...", _ADD_OPTIONS, "Add a server."),
    "remove": ("NAME", ("scope",), "Remove a server (also: rm)."),
    "enable": ("NAME", ("scope",), "Turn a server on."),
    "disable": ("NAME", ("scope",), "Turn a server off."),
    "test": ("[NAME]", (), "Connect to a server, or to all, and report."),
    "reauth": ("NAME", (), "Log in to a server again."),
    "unauth": ("NAME", (), "Forget a server's credentials."),
    "reload": ("", (), "Read the config again and reconnect every server."),
    "help": ("", (), "Show this."),
}


def split(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None


def columns(rows: list[list[str]]) -> str:
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def attributed(server: str, text: str) -> str:
    return text if f'"{server}"' in text else f'Server "{server}": {text}'


async def _answers(link: Link) -> bool:
    """Whether a connection still works: over HTTP, only a request shows that."""
    try:
        with suppress(ProtocolError):  # A server that does not know "ping" has still answered.
            await link.use(Client.ping)
    except TransportError:
        return False
    return True


async def _serves(client: Client, kind: str) -> bool:
    """Many servers declare a kind of which they have none. Failing a list, their word counts."""
    if kind not in client.capabilities:
        return False
    with anyio.move_on_after(LIST_SECONDS), suppress(McpkitError):
        for fetch in _LISTS[kind]:
            if await fetch(client):
                return True
        return False
    return True


class Controller:
    """Each command returns what to show, or raises what went wrong."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._program = fleet.shared.program

    async def run(self, line: str) -> str:
        words = split(line)
        if words[:1] in (["/mcp"], ["mcp"]):
            del words[0]
        verb, *words = words or ["help"]
        verb = "remove" if verb == "rm" else verb
        if verb not in COMMANDS:
            cure = suggestion(verb, COMMANDS) or f" Try `{self._program} help`."
            raise ConfigError(f"There is no command {quoted(verb)}.{cure}")
        usage, known, _ = COMMANDS[verb]
        cut = words.index("--") if "--" in words else len(words)
        try:
            short = "e:H:" if verb == "add" else ""
            pairs, names = getopt.gnu_getopt(words[:cut], short, [f"{one}=" for one in known])
            fewest = int(usage.startswith("NAME"))
            if not fewest <= len(names) <= bool(usage) or (words[cut:] and verb != "add"):
                raise getopt.GetoptError("wrong number of arguments")
        except getopt.GetoptError as error:
            text = f"Usage: {self._program} {verb} {usage}".rstrip()
            raise ConfigError(f"{error.msg[0].upper()}{error.msg[1:]}. {text}") from None
        options: dict[str, Any] = {"command": words[cut + 1 :]} if verb == "add" else {}
        for flag, value in pairs:
            if many := _REPEATED.get(flag):
                options.setdefault(many, []).append(value)
            else:
                options[flag[2:]] = value
        return printable(await getattr(self, verb)(*names, **options))

    async def help(self) -> str:
        rows = [[f"{self._program} {verb} {u}", text] for verb, (u, _, text) in COMMANDS.items()]
        return f"{columns(rows)}\nOptions of add: {', '.join(f'--{o}' for o in _ADD_OPTIONS)}."

    async def list(self) -> str:
        await self._fleet.refresh()
        links, found = self._fleet.links, self._fleet.sources.found
        if not links:
            return f"No servers are configured. Add one with `{self._program} add`."
        headings = list(listing.HEADINGS if found else listing.HEADINGS[:3])
        given = [[name, "", link.config.transport] for name, link in links.items()]
        rows = [[*headings[:2], "TOOLS", *headings[2:]]]
        for name, state, *rest in listing.listing_rows(found) if found else given:
            link = links[name]
            tools = "" if link.tools is None or state == "shadowed" else str(len(link.tools))
            rows.append([name, state if state == "shadowed" else link.state, tools, *rest])
        failures = [str(one.error) for one in links.values() if one.error and one.usable]
        failures += [one.withheld for one in links.values() if one.withheld]
        warnings = self._warnings()
        if any(link.state == "untrusted" for link in links.values()):
            warnings += ("Untrusted servers will not start. Review them with `mcpkit trust`.",)
        return "\n".join([columns(rows), *failures, *warnings])

    def _warnings(self) -> tuple[str, ...]:
        return tuple(f"Warning: {text}" for text in self._fleet.warnings)

    async def add(self, name: str, scope: Any = "project", **options: Any) -> str:
        entry, token = entry_from_options(**options), options.get("token")
        if token == "-":
            raise ConfigError("Give the token itself. Only `mcpkit add` reads it from stdin.")
        return await self.add_entry(name, entry, token, scope)

    async def add_entry(
        self, name: str, entry: dict[str, Any], token: str | None, scope: Any
    ) -> str:
        return await self._edit(name, partial(writer.add_server, name, entry, token=token), scope)

    async def remove(self, name: str, scope: Any = None) -> str:
        return await self._edit(name, partial(writer.remove_server, name), scope)

    async def enable(self, name: str, scope: Any = None) -> str:
        return await self._edit(name, partial(writer.set_enabled, name, True), scope)

    async def disable(self, name: str, scope: Any = None) -> str:
        return await self._edit(name, partial(writer.set_enabled, name, False), scope)

    def place(self) -> dict[str, Any]:
        """The `project` and the `config` file that changes are written to."""
        where = self._fleet.sources.where
        if where is None:
            raise ConfigError("This host has no config files to change. Use Host.discover().")
        return {"project": where["project"], "config": where["config"]}

    async def _edit(self, name: str, write: Callable[..., str], scope: Any) -> str:
        done = await anyio.to_thread.run_sync(partial(write, scope=scope, **self.place()))
        return "\n".join([done, *await self._apply(name)])

    async def _apply(self, name: str, renew: bool = False) -> tuple[str, ...]:
        """Put a change into effect, and say what has become of the server."""
        await self._fleet.refresh([name] if renew else ())
        link = self._fleet.links.get(name)
        if link is None or not link.usable:
            return ()
        link.start()
        await link.settled()
        tools = count(len(link.tools or ()), "tool")
        return (str(link.error or link.withheld or f'Connected to "{name}", which has {tools}.'),)

    async def reload(self) -> str:
        await self._fleet.reload()
        links = [link for link in self._fleet.links.values() if link.expected]
        connected = sum(link.state == "connected" for link in links)
        summary = f"{connected} of {count(len(links), 'server')} connected"
        errors = [attributed(name, text) for name, text in self._fleet.errors.items()]
        heading = f"Reloaded: {summary}, {count(len(self._fleet.tools), 'tool')}."
        return "\n".join([heading, *errors, *self._warnings()])

    async def _usable(self, name: str) -> Link:
        await self._fleet.refresh()
        link = self._fleet.link(name)
        if link.error and not link.usable:
            raise ConfigError(str(link.error))
        return link

    async def test(self, name: str | None = None) -> str:
        if name is None:
            return (await self.test_all())[0]
        await self._renew_stale([await self._usable(name)])
        return await self._report(self._fleet.link(name))

    async def test_all(self) -> tuple[str, bool]:
        """A report on every enabled server, and whether all of them work."""
        await self._fleet.refresh()
        await self._renew_stale(self._fleet.links.values())
        links = [link for link in self._fleet.links.values() if link.expected]
        for link in links:
            link.start()
        reports, working = [], 0
        for link in links:
            await link.settled()
            try:
                if link.error:  # To ask a failed server would start it once more.
                    raise link.error
                reports.append(await self._report(link))
                working += 1
            except McpkitError as error:
                reports.append(attributed(link.name, str(error)))
        summary = f"{working} of {count(len(links), 'server')} connected."
        if not links:
            summary = f"No servers are enabled. Add one with `{self._program} add`."
        return "\n".join([*reports, *self._warnings(), summary]), working == len(links)

    async def _renew_stale(self, links: Iterable[Link]) -> None:
        stale = []

        async def check(link: Link) -> None:
            if link.state == "failed" or (link.client and not await _answers(link)):
                stale.append(link.name)

        async with anyio.create_task_group() as group:
            for link in links:
                group.start_soon(check, link)
        if stale:
            await self._fleet.refresh(stale)

    async def _report(self, link: Link) -> str:
        name = link.name
        client = await link.ready()
        if link.withheld:
            raise ConfigError(link.withheld)
        info, tools = client.server_info, [tool.name for tool in link.tools or ()]
        kinds = [kind for kind in _LISTS if await _serves(client, kind)]
        lines = [
            f'Connected to "{name}" ({link.config.transport}, MCP {client.protocol_version}).',
            f"  Server: {shorten(' '.join(f'{info.name} {info.version}'.split()))}",
            f"  {count(len(tools), 'tool')}: {shorten(' '.join(', '.join(tools).split()), 400)}",
            *([f"  It also serves {' and '.join(kinds)}."] if kinds else ()),
        ]
        return link.secrets.redactor.text("\n".join(line.rstrip(": ") for line in lines))

    async def reauth(self, name: str) -> str:
        from mcpkit.credentials.entries import log_in

        link = await self._usable(name)
        if not is_remote(link.config):
            raise ConfigError(
                f'Server "{name}" has no URL to log in to. Give it its secrets under "env".'
            )
        link.ask_for_inputs()
        config = await link.secrets.resolve(link.config, link.entry)
        try:
            await log_in(config)
        except McpkitError as error:
            raise link.secrets.redactor.error(error) from None
        return "\n".join([f'Logged in to "{name}".', *await self._apply(name, renew=True)])

    async def unauth(self, name: str) -> str:
        await self._fleet.refresh()
        link = self._fleet.link(name)
        if link.state in ("untrusted", "invalid"):  # It could name another server's credential.
            raise ConfigError(str(link.error))
        if "${input:" in (link.config.url or ""):  # The login is stored under the whole URL.
            link.ask_for_inputs()
        id = credential_id(link.config)
        if not await anyio.to_thread.run_sync(CredentialStore().delete, id):
            return f'No credentials are stored for "{name}".'
        sharing = [n for n, one in self._fleet.links.items() if credential_id(one.config) == id]
        # Afterwards, since the old connection may have been writing its cache.
        for fresh in await self._fleet.refresh(sharing):
            if fresh.name in sharing:
                fresh.forget_tools()
        return f'Removed the credentials of "{name}".'
