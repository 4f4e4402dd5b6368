"""The gateway's resources and prompts: lists, reads and completions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from mcpkit.client import Change, Client
from mcpkit.errors import McpkitError, ProtocolError
from mcpkit.gateway.addresses import Addresses
from mcpkit.gateway.jobs import Job
from mcpkit.gateway.passages import Passages
from mcpkit.gateway.relay import Relay, for_client
from mcpkit.gateway.strict import sound, sound_completion, sound_contents, sound_messages
from mcpkit.gateway.subscriptions import Subscriptions
from mcpkit.host.fleet import Fleet
from mcpkit.host.link import Link
from mcpkit.host.naming import unused
from mcpkit.host.redaction import log
from mcpkit.protocol import names
from mcpkit.protocol.messages import Json, optional
from mcpkit.server.core.access import Access
from mcpkit.server.core.failures import not_found
from mcpkit.server.core.raw import RawPrompt, RawResource
from mcpkit.server.core.request import Request

# How long requests wait, together, for one server's first list, and for a later one.
FIRST_FETCH_SECONDS = 5.0
REFETCH_SECONDS = 2.0
_LISTS: dict[str, dict[str, Any]] = {
    "prompts": {"prompts": Client.list_prompts},
    "resources": {
        "resources": Client.list_resources,
        "resourceTemplates": Client.list_resource_templates,
    },
}


class Offerings:
    def __init__(
        self,
        fleet: Fleet,
        relay: Relay,
        passages: Passages,
        publish: Callable[[list[RawResource | RawPrompt]], None],
        updated: Callable[[str], None],
        access: Access,
    ) -> None:
        self._access = access
        self.addresses = Addresses(passages.schemes)
        self._passages = passages
        self._fleet, self._relay, self._publish = fleet, relay, publish
        self.subscriptions = Subscriptions(fleet, self.addresses, updated, bool(access.visible))
        self._lists: dict[str, dict[str, list[Json]]] = {}
        self._clients: dict[str, Client] = {}
        self._jobs: dict[tuple[str, str], Job] = {}

    def link_changed(self, link: Link, change: Change | None) -> None:
        if change is None:
            if link.client and self._clients.get(link.name) is not link.client:
                self._clients[link.name] = link.client
                for kind in _LISTS:
                    self._jobs.pop((link.name, kind), None)  # That was the old connection's.
                    self._job(link.name, kind).begin(FIRST_FETCH_SECONDS)
                # Not only after the lists, or the next call's updates are lost.
                self.subscriptions.reconnected(link.name)
            elif link.tools is None and link.name in self._lists:
                del self._lists[link.name]
                self.rebuild()
        elif change.uri is None:
            self._job(link.name, change.kind).begin(REFETCH_SECONDS)
        else:
            self.subscriptions.updated(link.name, change.uri)

    def _job(self, server: str, kind: str) -> Job:
        async def work() -> None:
            link = self._fleet.links.get(server)
            if link and kind == "tools":
                await link.relist(refresh=False)
            elif link and link.client:
                await self._fetch(kind, server, link.client)

        return self._jobs.setdefault((server, kind), Job(work))

    async def _fetch(self, kind: str, server: str, client: Client) -> None:
        found = {}
        for listing, fetch in _LISTS[kind].items():
            try:
                items = await fetch(client) if kind in client.capabilities else []
                found[listing] = [sound(item.raw, name=item.name) for item in items]
            except McpkitError as error:
                log.info('Server "%s" did not list its %s: %s', server, listing, error)
        known = self._lists.get(server, {})
        if client.connected and known | found != known:
            self._lists[server] = known | found
            self.rebuild()
        if kind == "resources":
            self.subscriptions.align()

    async def catch_up(self, kind: str, refetch: bool = False) -> None:
        """Wait for the work under way. Some servers never say that a list has changed."""
        jobs = {link: self._job(name, kind) for name, link in self._fleet.links.items()}
        for link, job in jobs.items() if refetch else ():
            if link.client and _may_be_stale(link.client, kind) and not job.running:
                job.begin(REFETCH_SECONDS)
        for job in jobs.values():
            await job.wait()

    def rebuild(self) -> None:
        usable = [name for name, link in self._fleet.links.items() if link.usable]
        lists = {name: self._lists.get(name, {}) for name in usable}
        self.addresses.update(lists)
        resources: list[RawResource] = []
        prompts: dict[str, RawPrompt] = {}
        for server, found in lists.items():
            for listing, key in (("resources", "uri"), ("resourceTemplates", "uriTemplate")):
                for raw in found.get(listing, ()):
                    uri = self.addresses.public(server, raw[key])
                    shown = self.entry(server, listing, raw) | {key: uri}
                    reference = {"type": "ref/resource", "uri": raw[key]}
                    complete = partial(self._complete, server, reference)
                    resources.append(RawResource(shown, self.read, complete))
        for server in sorted(lists):
            raws = {raw["name"]: raw for raw in lists[server].get("prompts", ())}
            for original, name in self._fleet.namer.name(server, raws)[0].items():
                name = unused(name, prompts)
                get = partial(self._get_prompt, server, original)
                complete = partial(self._complete, server, {"type": "ref/prompt", "name": original})
                shown = self.entry(server, "prompts", raws[original]) | {"name": name}
                prompts[name] = RawPrompt(shown, get, complete)
        self._publish([*resources, *prompts.values()])

    def readdressed(self, server: str, method: str, result: Json) -> Json:
        """A result in which the URIs that extensions have added lead to `server`."""
        public = partial(self.addresses.public, server)
        return self._passages.rewrite(method, "result", result, public)

    def entry(self, server: str, listing: str, definition: Json) -> Json:
        """The same for one entry of a list."""
        method = f"{listing.replace('resourceTemplates', 'resources/templates')}/list"
        entry: Json = self.readdressed(server, method, {listing: [definition]})[listing][0]
        return entry

    def may_read(self, request: Request, uri: str) -> bool:
        """False if a guard closes `uri`, or the URI by which the same resource is listed."""
        spellings, place = {uri}, self.addresses.resolve(uri)
        if place and self.addresses.resolve(usual := self.addresses.usual(*place)) == place:
            spellings.add(usual)
        return all(self._access.may_read(each, request) for each in spellings)

    @property
    def guarded(self) -> bool:
        return self._access.guards_resources

    async def await_subscriptions(self, server: str) -> None:
        """Until a server's first list has come, no followed URI is known to be one of its own."""
        if self.subscriptions.wanted and "resources" not in self._lists.get(server, {}):
            await self._job(server, "resources").wait()
        await self.subscriptions.confirmed(server)

    async def await_list(self, server: str) -> None:
        """Guards go by what a server lists, so its unlisted URIs wait for its first list."""
        await self._relay.connected(self._fleet.link(server))
        await self._job(server, "resources").wait()

    async def read(self, request: Request) -> Json:
        uri = request.params["uri"]
        server, theirs = self.addresses.resolve(uri) or (None, "")
        if server is None or server not in self._fleet.links:
            raise not_found(uri)
        # A template that names the server also matches what that server lists under a plain URI.
        if uri != theirs and not self.may_read(request, uri):
            raise not_found(uri)
        result = await self._relay.forward(self._fleet.links[server], request, uri=theirs)
        if "contents" not in result:
            return result
        parts = sound_contents(result["contents"], theirs, self._fleet.link(server).label)
        for part in parts if theirs != uri else ():
            part["uri"] = self.addresses.qualified(server, part["uri"])
        result["contents"] = parts
        result = self.readdressed(server, request.method, result)
        private = {"cacheScope": "private"}
        return {"ttlMs": 0, **private, **result, **(private if request.identity else {})}

    async def _get_prompt(self, server: str, name: str, request: Request) -> Json:
        result = await self._relay.forward(link := self._fleet.link(server), request, name=name)
        if result.get("resultType") == "input_required":
            return result
        messages = sound_messages(result.get("messages"), link.label)
        result = sound(result, messages=messages)
        self.addresses.readdress(server, [message.get("content") for message in messages])
        return self.readdressed(server, request.method, result)

    async def _complete(self, server: str, reference: Json, request: Request) -> Json:
        params = {**request.params, "ref": reference}
        try:
            link = self._fleet.link(server)
            return sound_completion(await link.use(lambda c: c.request(request.method, params)))
        except McpkitError as error:
            if isinstance(error, ProtocolError) and error.code == names.METHOD_NOT_FOUND:
                return {"completion": {"values": []}}
            raise for_client(error) from None


def _may_be_stale(client: Client, kind: str) -> bool:
    if kind != "tools":
        return kind in client.capabilities
    # Clients wait for this list as they start, so only a server that relies on its ttlMs is asked.
    announced = (optional(client.capabilities, kind, dict) or {}).get("listChanged")
    return client.protocol_version == names.MODERN_VERSION and not announced
