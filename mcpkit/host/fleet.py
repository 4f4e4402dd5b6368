"""A host's servers as a set: loading them, naming their tools, and finding a tool by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import anyio

from mcpkit.client import Change, Tool
from mcpkit.discovery.entry import Entry
from mcpkit.errors import ConfigError, McpkitError, ProtocolError
from mcpkit.host.link import Link, Shared
from mcpkit.host.naming import Namer, unused
from mcpkit.host.redaction import log
from mcpkit.host.startup import wait_for_starters
from mcpkit.host.tools import HostTool
from mcpkit.protocol.names import INVALID_PARAMS
from mcpkit.support.text import quoted, suggestion
from mcpkit.transports.config import ServerConfig


class Fleet:
    def __init__(self, shared: Shared, call: Callable[..., Any]) -> None:
        self.shared = shared
        self.links: dict[str, Link] = {}
        self.tools: dict[str, HostTool] = {}
        self.namer = Namer(())
        self.collisions: dict[str, list[str]] = {}
        # Told whenever `tools` has been replaced.
        self.watchers: list[Callable[[], None]] = []
        self.call = call
        self._named: dict[str, tuple[list[Tool], list[HostTool]]] = {}
        self._warned: set[str] = set()
        self.moved = anyio.Event()
        self._leaving: set[Link] = set()
        shared.watchers.append(self._link_changed)

    async def load(
        self, sources: Mapping[str, Entry | ServerConfig], renew: Iterable[str] = ()
    ) -> list[Link]:
        """Keep the servers that are unchanged and not in `renew`. Returns the new, unstarted."""
        old = self.links
        renew = {*renew, *(name for name, link in old.items() if link.outdated)}
        self.links = {
            name: old[name]
            if name in old and name not in renew and _same(old[name].source, source)
            else Link(name, source, self.shared)
            for name, source in sources.items()
        }
        fresh = [link for name, link in self.links.items() if old.get(name) is not link]
        usable = [name for name, link in self.links.items() if link.usable]
        namer = Namer(usable, self.shared.options.get("keep_digits", False))
        if namer != self.namer:
            self.namer, self._named = namer, {name: ([], []) for name in self._named}
        for name, link in old.items():
            if (new := self.links.get(name)) is not link:
                if new and new.tools is None and _same(link.source, new.source):
                    new.tools = link.tools  # They stay on offer while it reconnects.
                self._leaving.add(link)
                link.stop()
        self._link_changed()
        # A server may hold a port or a lock that its successor needs.
        for link in list(self._leaving):
            await link.stopped()
            self._leaving.discard(link)
        return fresh

    def _link_changed(self, link: Link | None = None, change: Change | None = None) -> None:
        if change is not None:
            return
        self.moved.set()
        self.moved = anyio.Event()
        offered = {name: one.tools for name, one in sorted(self.links.items()) if one.tools}
        before = self._named
        self._named = {}
        for name, tools in offered.items():
            known = before.get(name)
            self._named[name] = known if known and known[0] is tools else self._name(name, tools)
        # Not for a list that is only cached, or each command would warn of every server.
        live = [self.collisions[name] for name in offered if self.links[name].client]
        texts = [text for warnings in live for text in warnings]
        for text in texts:
            if text not in self._warned:
                log.warning("%s", text)
        self._warned.update(texts)
        if self._named == before:
            return
        table: dict[str, HostTool] = {}
        for _, named in self._named.values():
            for tool in named:
                tool.name = unused(tool.name, table)
                table[tool.name] = tool
        self.tools = table  # In one step, since a SyncHost's user reads it from another thread.
        for watcher in self.watchers:
            watcher()

    def _name(self, server: str, tools: list[Tool]) -> tuple[list[Tool], list[HostTool]]:
        names, self.collisions[server] = self.namer.name(server, [tool.name for tool in tools])
        provider = self.links[server].provider
        return tools, [HostTool(names[one.name], server, provider, one, self.call) for one in tools]

    def link(self, name: str) -> Link:
        if name not in self.links:
            cure = suggestion(name, self.links) or f" `{self.shared.program} list` shows them all."
            raise ConfigError(f'Server "{name}" is not configured.{cure}')
        return self.links[name]

    async def wait_for_starters(self, patience: float, *, cached_too: bool = False) -> None:
        def remaining() -> int:
            starting = [link for link in self.links.values() if link.state == "connecting"]
            return sum(cached_too or link.tools is None for link in starting)

        await wait_for_starters(remaining, lambda: self.moved, patience)

    async def find(self, name: str) -> tuple[HostTool, Link]:
        """A tool as its server defines it now. Only servers that could offer it are started."""
        known = self.tools.get(name)
        if known and (link := self.links[known.server]).state == "connected":
            return known, link
        failure = None
        for server in [known.server] if known else self.namer.candidates(name):
            try:
                if (link := self.link(server)).client:
                    await link.relist()  # It may not have said yet that it has a new tool.
                await link.ready()
            except McpkitError as error:
                if self.links.get(server, link) is not link:  # A reload has replaced it.
                    return await self.find(name)
                failure = failure or error
            if tool := self.tools.get(name):
                return tool, self.links[tool.server]
        if failure:
            raise failure
        self.refuse_unusable(name)
        cure = next((f" Did you mean {n!r}?" for n, t in self.tools.items() if t.tool == name), "")
        cure = cure or suggestion(name, self.tools) or " Names are mcp_<server>_<tool>."
        raise ProtocolError(INVALID_PARAMS, f"Unknown tool: {quoted(name)}.{cure}")

    def refuse_unusable(self, name: str) -> None:
        """Say why, if a name belongs to a server that may not start."""
        for link in map(self.link, Namer(self.links).candidates(name)[:1]):
            if not link.usable:
                raise ConfigError(str(link.error))


def _same(old: Entry | ServerConfig, new: Entry | ServerConfig) -> bool:
    if isinstance(old, Entry) and isinstance(new, Entry):
        keys = ("config", "enabled", "trusted", "problem", "provider", "indirect_values")
        return all(getattr(old, key) == getattr(new, key) for key in keys)
    return old == new
