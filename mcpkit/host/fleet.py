"""A host's servers as a set: loading them, finding a tool by name, and calling it.

`Host`, the gateway and the commands all work through this, so the same policies hold for each.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import anyio

from mcpkit.client import Change, Tool
from mcpkit.errors import ConfigError, McpkitError, ProtocolError, ToolError
from mcpkit.host.approval import Ask, ask_program, ask_user
from mcpkit.host.controls.chain import policies_for
from mcpkit.host.controls.profiles import Profile
from mcpkit.host.link import Link
from mcpkit.host.naming import Namer, unused
from mcpkit.host.policies import Send
from mcpkit.host.redaction import log
from mcpkit.host.secrets import Commands
from mcpkit.host.shared import Shared
from mcpkit.host.sources import Source, Sources
from mcpkit.host.startup import wait_for_starters
from mcpkit.host.tools import HostTool, Tools
from mcpkit.plugin.policy import ToolCall
from mcpkit.protocol.apps import for_model
from mcpkit.protocol.messages import Json
from mcpkit.protocol.names import INVALID_PARAMS
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted, suggestion


class Fleet:
    """The servers of `sources`. `call` is what calling a `HostTool` does."""

    def __init__(self, sources: Sources, options: dict[str, Any], call: Callable[..., Any]) -> None:
        self.sources, self.options, self.call = sources, options, call
        self.shared: Shared[Link] = Shared(options)
        self.profile: Profile | None = None
        self.is_open = False
        # Whether changes are news yet. Those made while a host is being entered are not.
        self.entered = False
        self.links: dict[str, Link] = {}
        self.tools: dict[str, HostTool] = {}
        # Told whenever `tools` has been replaced.
        self.watchers: list[Callable[[], None]] = []
        self.moved = anyio.Event()
        self._named: dict[str, tuple[list[Tool], list[HostTool]]] = {}
        self._warned: dict[str, dict[str, None]] = {}
        self._leaving: set[Link] = set()
        self.shared.watchers.append(self._link_changed)

    @property
    def namer(self) -> Namer:
        return self.shared.namer

    @property
    def offered(self) -> Tools:
        """What a model may be offered. `tools` also has those that are only for views."""
        return Tools(tool for tool in self.tools.values() if for_model(tool.raw))

    @property
    def guarded(self) -> bool:
        """Whether a call may need approval, so that a later round must prove it had a first."""
        return "on_approve" in self.options or self.shared.policies.asks

    @property
    def errors(self) -> dict[str, str]:
        """Why each enabled server that offers no tools does not."""
        return {
            name: link.status.reason or ""
            for name, link in self.links.items()
            if (link.tools is None or link.offer.error) and link.expected
        }

    @property
    def warnings(self) -> list[str]:
        """What was wrong with config files, secrets and names, without stopping a server."""
        texts = list(self.sources.found.warnings if self.sources.found else ())
        for name, link in self.links.items():
            own = [f'Server "{name}": {text}' for text in link.secrets.warnings]
            # Those begin with the entry's own, which discovery has reported already.
            texts += own[len(link.entry.warnings) if link.entry and self.sources.found else 0 :]
            texts += link.offer.notes
        if self.profile and self.links and not self.errors:
            texts += self.profile.unmatched([link.offer for link in self.links.values()])
        return texts

    async def begin(self, start: bool = True) -> None:
        """Open, and begin to start the servers, unless that is left to `start_afresh`."""
        self.shared.policies = policies_for(
            self.sources, self.options.get("policies", ()), self.profile
        )
        self.sources.forget()
        self.is_open = True
        self.shared.commands = Commands()  # The last opening may have had another event loop.
        sources = self.sources.read(self.shared.inputs)
        if self.profile:
            self.profile.check()
        fresh = await self._load(sources)
        self._start(fresh if start else ())

    def start_afresh(self) -> None:
        """Start the servers, after a change to what the host declares to them."""
        for link in self.links.values():
            if link.state == "idle":
                link.recall()
                link.review()
        self._link_changed()
        self._start(list(self.links.values()))

    async def close(self) -> None:
        self.is_open = self.entered = False
        for link in self._leaving:
            link.stop()
        await self._load({})

    def require_open(self) -> None:
        if not self.is_open:
            raise McpkitError("The host is not open. Use it in a `with` block, or call connect().")

    async def refresh(self, renew: Iterable[str] = ()) -> list[Link]:
        """Read the config again, and reconnect `renew` in any case. Returns the new links."""
        self.require_open()
        renew = {*renew}
        renew |= {link.name for link in list(self.links.values()) if await link.is_outdated()}
        self.require_open()  # It may have been closed meanwhile.
        fresh = await self._load(self.sources.read(self.shared.inputs), renew)
        self._start(fresh)
        return fresh

    def _start(self, links: Iterable[Link]) -> None:
        lazy = self.options.get("lazy")
        for link in links:
            if link.expected and (not lazy or (lazy is True and link.tools is None)):
                link.start()

    async def reload(self) -> None:
        """Read the config again, run each `!command` again, and reconnect every server."""
        self.shared.commands = Commands()
        started = [name for name, link in self.links.items() if link.state != "idle"]
        for link in await self.refresh(self.links):
            if link.name in started and link.expected:
                link.start()
        await self.await_starters(cached_too=True)

    def _link_for(self, name: str, source: Source, old: Link | None) -> Link:
        wanted = not self.profile or self.profile.may_offer(name)
        if old and old.wanted == wanted and old.adopt(source):
            return old
        return Link(name, source, self.shared, wanted)

    def _namer_for(self, servers: Iterable[str]) -> Namer:
        return Namer(servers, self.options.get("keep_digits", False))

    async def _load(self, sources: Mapping[str, Source], renew: Container[str] = ()) -> list[Link]:
        old = self.links
        self.links = {
            name: self._link_for(name, source, None if name in renew else old.get(name))
            for name, source in sources.items()
        }
        namer = self._namer_for(name for name, link in self.links.items() if link.usable)
        if namer != self.namer:
            self.shared.namer, self._named = namer, {name: ([], []) for name in self._named}
        for name, link in self.links.items():
            if name in old and old[name] is not link:
                link.succeed(old[name])
            link.review()
        fresh = [link for name, link in self.links.items() if old.get(name) is not link]
        for name, link in old.items():
            if self.links.get(name) is not link:
                self._leaving.add(link)
                link.stop(finish_calls=self.is_open and name not in renew)
                if link.draining:
                    Background(self._see_off, link)
        self._link_changed()
        # A server may hold a port or a lock that its successor needs.
        for link in [link for link in self._leaving if not link.draining]:
            await self._see_off(link)
        return fresh

    async def _see_off(self, link: Link) -> None:
        await link.stopped()
        self._leaving.discard(link)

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
            self._named[name] = (
                known if known and self._holds(name, known) else self._name(name, tools)
            )
        self._warn()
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

    def _warn(self) -> None:
        # Not for a list that is only cached, or each command would warn of every server.
        for link in [link for link in self.links.values() if link.client]:
            # A gateway's user has no `errors` to look at.
            refusal = link.withheld if self.shared.serving else None
            texts = dict.fromkeys(filter(None, [refusal, *link.offer.notes]))
            for text in texts:
                if text not in self._warned.get(link.name, ()):
                    log.warning("%s", text)
            self._warned[link.name] = texts

    def _holds(self, server: str, named: tuple[list[Tool], list[HostTool]]) -> bool:
        link = self.links[server]
        return named[0] is link.tools and named[1][0].provider == link.provider

    def _name(self, server: str, tools: list[Tool]) -> tuple[list[Tool], list[HostTool]]:
        name_of, provider = self.links[server].offer.name_of, self.links[server].provider
        return tools, [HostTool(name_of(t.name), server, provider, t, self.call) for t in tools]

    def link(self, name: str) -> Link:
        if name not in self.links:
            cure = suggestion(name, self.links) or f" `{self.shared.program} list` shows them all."
            raise ConfigError(f'Server "{name}" is not configured.{cure}')
        return self.links[name]

    def starting(self, cached_too: bool) -> int:
        """How many servers are connecting; unless `cached_too`, only those with no tools yet."""
        connecting = [link for link in self.links.values() if link.state == "connecting"]
        return sum(cached_too or link.tools is None for link in connecting)

    async def await_starters(self, cached_too: bool = False, patience: float | None = None) -> None:
        """Wait for the servers that are `starting`, by default with the host's own patience."""
        patience = self.options["patience"] if patience is None else patience
        await wait_for_starters(lambda: self.starting(cached_too), lambda: self.moved, patience)

    async def find(self, name: str) -> tuple[HostTool, Link]:
        """A tool as its server defines it now. Only servers that could offer it are started."""
        known = self.tools.get(name)
        if known and (link := self.links[known.server]).state == "connected":
            return known, link
        failure = None
        servers = [known.server] if known else self.namer.candidates(name)
        for server in [one for one in servers if self.links[one].wanted]:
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
        raise self._refusal(name)

    def _refusal(self, name: str) -> McpkitError:
        links = [self.links[server] for server in self.namer.candidates(name)]
        for link in links:
            if why := link.withheld or link.offer.why_withheld(name):
                link.report("refused", why, name=name)
                return ToolError(f"{name} is withheld. {why}")
        for link in links[:1]:
            link.report("refused", "No such tool is on offer.", name=name)
        known = {tool.name: tool.tool for tool in self.offered}
        cure = next((f" Did you mean {n!r}?" for n, own in known.items() if own == name), "")
        cure = cure or suggestion(name, known) or " Names are mcp_<server>_<tool>."
        return ProtocolError(INVALID_PARAMS, f"Unknown tool: {quoted(name)}.{cure}")

    def refuse_unusable(self, name: str) -> None:
        """Say why, if a name belongs to a server that may not start."""
        owners = self._namer_for(self.links).candidates(name)
        if owners and not (link := self.links[owners[0]]).usable:
            raise ConfigError(str(link.error))

    def has_replaced(self, link: Link) -> bool:
        """Whether an edit has put another in its place, which should get its unsent calls."""
        return self.is_open and self.links.get(link.name, link) is not link

    async def run(
        self,
        tool: HostTool,
        link: Link,
        arguments: Json,
        send: Send,
        ask: Ask | None = None,
        resumed: bool = False,
    ) -> Json:
        """The one way to call what `find` has found: approval, the policies, and then `send`.

        Args:
            send: Takes the arguments as the policies leave them, and returns the result. It
                names the tool to `link.use`, which checks that it is still on offer.
            ask: Puts a question to the user, where that can be done.
            resumed: It is a later round of a call, for which `send` demands proof if `guarded`.
        """
        call = ToolCall(
            server=link.offer,
            name=tool.name,
            tool=tool.tool,
            definition=tool.raw,
            arguments=arguments,
            resumed=resumed,
        )
        if self.guarded and not resumed:
            await self._approve(tool, link, call, ask)
        return await self.shared.policies.call(call, send)

    async def _approve(self, tool: HostTool, link: Link, call: ToolCall, ask: Ask | None) -> None:
        try:
            if question := self.shared.policies.question(call):
                await ask_user(tool.name, question, ask)
            if on_approve := self.options.get("on_approve"):
                await ask_program(on_approve, tool, call.arguments)
        except McpkitError as error:
            link.report("refused", str(error), name=tool.name)
            raise
