"""A host's servers, as a source of one server."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import anyio

from mcpkit._version import __version__
from mcpkit.client.types import each
from mcpkit.errors import DefinitionError, McpkitError, ProtocolError
from mcpkit.gateway.approvals import Approval, UnansweredError
from mcpkit.gateway.crossing import Crossing
from mcpkit.gateway.features import cut, tool_definition
from mcpkit.gateway.greeting import client_capabilities, instructions
from mcpkit.gateway.offerings import Offerings
from mcpkit.gateway.passages import Passages
from mcpkit.gateway.relay import Relay, UnsentError, for_client
from mcpkit.gateway.replies import follows_changes
from mcpkit.gateway.sole import SoleClient
from mcpkit.gateway.strict import sound_block
from mcpkit.host.fleet import Fleet
from mcpkit.host.link import Link
from mcpkit.host.naming import unused
from mcpkit.host.tools import HostTool, search_text
from mcpkit.host.watch import follow_config
from mcpkit.protocol.apps import for_model, implies_views, shows_views
from mcpkit.protocol.messages import Json
from mcpkit.protocol.names import INVALID_PARAMS, TASKS_EXTENSION
from mcpkit.search.ranker import ToolText
from mcpkit.server.core.extension import Extension
from mcpkit.server.core.limits import Limits
from mcpkit.server.core.raw import RawPrompt, RawResource, RawTool
from mcpkit.server.core.request import Request, invalid_params, member
from mcpkit.server.core.source import Source
from mcpkit.server.search import SearchLayer, ToolSearch, searching
from mcpkit.server.server import Server, endpoint_of
from mcpkit.server.tasks.extension import TASK_METHODS
from mcpkit.support.loop import Background

# How long after the start a list is held back for slow servers, if its client may never ask again.
FIRST_LIST_SECONDS = 8.0
# How long after the start a greeting is held back, for instructions that are not cached.
GREETING_SECONDS = 1.5
# How long servers are left unstarted, so that they can be told what the only client can do.
MEETING_SECONDS = 2.0
# Many clients read only the first page of a list.
PAGE_SIZE = 10_000


class Gateway(Source, Extension):
    """As an extension, it passes on the servers' tasks and other extensions."""

    id = TASKS_EXTENSION

    def __init__(self, fleet: Fleet, search: bool | ToolSearch, options: dict[str, Any]) -> None:
        options = {"name": "mcpkit-gateway", "version": __version__, **options}
        self._single = options.pop("single_client", False)
        limits = options.get("limits") or Limits()
        if isinstance(limits, Limits) and limits.page_size == Limits.page_size:
            options["limits"] = replace(limits, page_size=PAGE_SIZE)
        own = options.get("extensions", ())
        if not (isinstance(own, Sequence) and all(isinstance(one, Extension) for one in own)):
            raise DefinitionError("A gateway's extensions must be a list of Extension objects.")
        self._passages = Passages(own)
        options["extensions"] = [self, *own]
        self.server = Server(**{"cache_scope": "private", **options})
        self._fleet, self._search = fleet, search
        self._endpoint = endpoint_of(self.server)
        self._relay = Relay(self._endpoint, fleet.link, lambda: fleet.guarded)
        access = self._endpoint.access
        self._offerings = Offerings(
            fleet, self._relay, self._passages, self._publish, self.resource_updated, access
        )
        self._crossing = Crossing(fleet, self._relay, self._passages, self._offerings)
        # What each server with views last called its tools, before any policy.
        self._view_tools: dict[str, set[str]] = {}
        self._tools: list[RawTool] = []
        self._starters: Background | None = None
        # Whether the servers' start waits for the first request.
        self._deferred = False
        self._began = 0.0

        shared = fleet.shared
        shared.serving = True
        shared.stray_input = self._relay.stray
        shared.options.setdefault("log_level", "debug")  # Each client's own level is applied here.
        self._host_options = dict(shared.options)
        self._declare_to_servers(None)
        if search:
            self.server.use(SearchLayer(search, self._search_text))

    async def declare(self, request: Request, discovery: Json) -> Json:
        self._meet(request)
        await self._await_instructions()
        if text := instructions(discovery.get("instructions"), self._fleet):
            discovery = discovery | {"instructions": text}
        discovery = await super().declare(request, discovery)
        for extension in self._passages.extensions.values():
            discovery = await extension.declare(request, discovery)
        mark = {"experimental": self._fleet.shared.identity.capability}
        return discovery | {"capabilities": discovery["capabilities"] | mark}

    async def _await_instructions(self) -> None:
        with anyio.move_on_after(self._began + GREETING_SECONDS - monotonic()):
            while self._fleet.starting(cached_too=False):
                await self._fleet.moved.wait()

    def methods(self) -> Mapping[str, Callable[[Request], Awaitable[Json]]]:
        passed = dict.fromkeys(self._passages.methods, self._pass_on)
        return {**passed, **dict.fromkeys(TASK_METHODS, self._task_request)}

    async def _pass_on(self, request: Request) -> Json:
        self._meet(request)
        await self._settle(live=True)
        if self._offerings.guarded:
            await self._offerings.catch_up("resources")
        return await self._crossing.answer(request)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Serving begins at once; it is the first lists that wait for the servers."""
        fleet, link_watchers = self._fleet, self._fleet.shared.watchers
        own, tasks = not fleet.is_open, list[Background]()
        fleet.watchers.append(self._tools_changed)
        link_watchers.append(self._offerings.link_changed)
        self._relay.sole = SoleClient(fleet, self._relay.held) if self._single else None
        self._starters, self._deferred = None, own and self._single
        try:
            if own:
                await fleet.begin(start=not self._deferred)
                fleet.entered = True
                tasks.append(Background(follow_config, fleet))
            if self._deferred:
                tasks.append(Background(self._start_unmet))
            else:
                self._start()
            self._tools_changed()
            for link in fleet.links.values():
                self._offerings.link_changed(link, None)
            yield
        finally:
            fleet.watchers.remove(self._tools_changed)
            link_watchers.remove(self._offerings.link_changed)
            self._relay.held.close()
            for task in filter(None, (self._starters, *tasks)):
                task.cancel()
            if own:
                await fleet.close()

    def _declare_to_servers(self, sole: Request | None) -> None:
        declared = client_capabilities(self._host_options, self._passages, sole)
        self._fleet.options["capabilities"] = declared

    def _meet(self, request: Request) -> None:
        if self._relay.sole:
            self._relay.sole.meet(request)
            self._start(request)

    async def _start_unmet(self) -> None:
        await anyio.sleep(MEETING_SECONDS)
        self._start()

    def _start(self, first: Request | None = None) -> None:
        if self._starters is None:
            if self._deferred:
                self._declare_to_servers(first)
                self._fleet.start_afresh()
            self._began, self._starters = monotonic(), Background(self._fleet.await_starters, True)

    def _publish(self, others: Sequence[RawResource | RawPrompt]) -> None:
        self.offer([*self._tools, *others])

    def _tools_changed(self) -> None:
        self._note_views()
        self._tools = [self._raw(tool) for tool in self._fleet.tools.values()]
        self._offerings.rebuild()  # Prompts are named as tools are.

    def _raw(self, tool: HostTool) -> RawTool:
        limited = "max_result_chars" in self._fleet.options
        definition = self._offerings.entry(tool.server, "tools", tool_definition(tool, limited))
        return RawTool(definition, partial(self._call, tool.name))

    def _note_views(self) -> None:
        """A view stays open while its server is down, so that server's names stay known."""
        for server, link in self._fleet.links.items():
            if (listed := link.offer.known) and any(map(implies_views, listed)):
                self._view_tools[server] = {tool["name"] for tool in listed}
            elif listed is not None:
                self._view_tools.pop(server, None)

    async def renamed(self, name: str) -> list[str]:
        namer = self._fleet.namer
        if namer.candidates(name):
            return []
        await self._settle(live=False)
        self._note_views()
        offered = {one.server: one.name for one in self._fleet.tools.values() if one.tool == name}
        return [
            offered.get(server) or self._withheld_name(server, name)
            for server, names in self._view_tools.items()
            if name in names and server in self._fleet.links
        ]

    def _withheld_name(self, server: str, tool: str) -> str:
        """A name whose call is refused with the reason, and which no other tool has."""
        link = self._fleet.links[server]
        name = link.offer.name_of(tool) if link.offer.listed else f"mcp_{server}_{tool}"
        return unused(name, self._fleet.tools)

    async def _settle(self, live: bool, patient: bool = True) -> None:
        """Wait for the first start of the servers; unless `live`, not for those in the cache."""
        self._start()
        assert self._starters
        limit = self._began + (FIRST_LIST_SECONDS if patient else 0)
        while self._fleet.starting(live) and not (self._starters.done and monotonic() > limit):
            with anyio.move_on_after(0.1):
                await self._fleet.moved.wait()

    def _search_text(self, definition: Json) -> ToolText | None:
        """A tool as its own server wrote it. The gateway's own tools stay in the list."""
        tool = self._fleet.tools.get(definition["name"])
        return search_text(tool) if tool else None

    async def refresh(self, request: Request) -> None:
        self._meet(request)
        kind = request.method.partition("/")[0]
        if self._search and kind == "tools" and not searching.get():
            return
        await self._settle(
            live=kind != "tools", patient=searching.get() or not follows_changes(request)
        )
        await self._offerings.catch_up(kind, refetch=True)

    async def find(self, request: Request) -> RawTool | RawResource | None:
        """A client has named what is not listed, perhaps only because its server is slow."""
        self._meet(request)
        params, addresses = request.params, self._offerings.addresses
        if request.method == "tools/call":
            try:
                tool, _ = await self._fleet.find(params["name"])
            except McpkitError as error:
                if isinstance(error, ProtocolError) and error.code == INVALID_PARAMS:
                    return None  # The host's advice may name a tool that this caller cannot see.
                raise for_client(error, request) from None
            return self._raw(tool)
        uri = params["uri"] if request.method == "resources/read" else None
        if uri is None or not addresses.knows(uri):
            completing = request.method == "completion/complete"
            named = "name" in params["ref"] if completing else uri is None
            await self._settle(live=True)
            await self._offerings.catch_up("prompts" if named else "resources", not completing)
        place = addresses.resolve(uri) if uri is not None else None
        if place is None:
            return None
        await self._offerings.await_list(place[0])
        return RawResource({"uri": addresses.usual(*place)}, self._offerings.read)

    def followed(self, uris: frozenset[str]) -> None:
        self._offerings.subscriptions.follow(uris)

    async def _call(self, name: str, request: Request) -> Json:
        self._meet(request)
        arguments = member(request.params, "arguments", dict, {})

        async def send(arguments: Json) -> Json:
            # So that a client hears of the changes that its own next call makes.
            await self._offerings.await_subscriptions(link.name)
            return await self._relay.forward(link, request, name=tool.tool, arguments=arguments)

        try:
            tool, link = await self._fleet.find(name)
            if not (shows_views(request.capabilities) or for_model(tool.raw)):
                raise invalid_params(f"{name} is only for views, which this client does not show.")
            yes = Approval(request, self._endpoint)
            result = await self._fleet.run(tool, link, arguments, send, yes.ask, yes.resumed)
        except UnansweredError as question:
            return question.result
        except UnsentError:
            if self._fleet.has_replaced(link):
                return await self._call(name, request)
            raise
        except McpkitError as error:
            raise for_client(error, request) from None
        if result.get("resultType") not in ("task", "input_required"):
            self._finish(link, result)
        return result

    def _finish(self, link: Link, result: Json) -> None:
        result["content"] = each(sound_block, result.get("content"), "content block", link.label)
        if "isError" in result:
            result["isError"] = bool(result["isError"])
        self._offerings.addresses.readdress(link.name, result["content"])
        result |= self._offerings.readdressed(link.name, "tools/call", result)
        if limit := self._fleet.options.get("max_result_chars"):
            cut(result, limit)

    def _task_request(self, request: Request) -> Awaitable[Json]:
        return self._relay.task_request(request, self._finish)
