"""Passes on the methods of extensions: to the server that a URI names, or else to all."""

from __future__ import annotations

from functools import partial
from time import monotonic

import anyio

from mcpkit.client.client import MAX_ITEMS, MAX_PAGES
from mcpkit.errors import McpkitError, TransportError
from mcpkit.gateway.offerings import Offerings
from mcpkit.gateway.passages import Passages
from mcpkit.gateway.relay import Relay
from mcpkit.host.fleet import Fleet
from mcpkit.host.link import Link
from mcpkit.host.redaction import log
from mcpkit.protocol.messages import Json, extensions_of, optional
from mcpkit.server.core.failures import not_found
from mcpkit.server.core.request import Request, invalid_params
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted

# How long a request to all servers waits for each.
GATHER_SECONDS = 5.0
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class Crossing:
    def __init__(
        self, fleet: Fleet, relay: Relay, passages: Passages, offerings: Offerings
    ) -> None:
        self._fleet, self._relay = fleet, relay
        self._passages, self._offerings = passages, offerings
        self._addresses = offerings.addresses
        # Requests that were not answered in time. Nobody waits for that server again meanwhile.
        self._overdue: dict[str, Background] = {}

    async def answer(self, request: Request) -> Json:
        routed = self._passages.is_routed(request.method)
        result = await (self._route(request) if routed else self._gather(request))
        for key in self._passages.arrays(request.method) if self._offerings.guarded else ():
            if isinstance(entries := result.get(key), list):
                result[key] = [each for each in entries if self._may_see(request, {key: [each]})]
        return result

    def _may_see(self, request: Request, part: Json) -> bool:
        """Whether every resource that a part of a result names is open to the caller."""
        uris: list[str] = []

        def note(uri: str) -> str:
            uris.append(uri)
            return uri

        self._passages.rewrite(request.method, "result", part, note)
        return all(self._offerings.may_read(request, uri) for uri in uris)

    def _speakers(self, method: str) -> list[Link]:
        """The connected servers that declare a method's extension, unless a policy bars them."""
        id = self._passages.methods[method]
        return [
            link
            for link in self._fleet.links.values()
            if link.client and not link.withheld and id in extensions_of(link.client.capabilities)
        ]

    async def _route(self, request: Request) -> Json:
        method, servers = request.method, set[str]()

        def theirs(uri: str) -> str:
            if not self._offerings.may_read(request, uri):
                raise not_found(uri)
            place, speakers = self._addresses.resolve(uri), self._speakers(method)
            if place is None and len(speakers) != 1:
                raise invalid_params(
                    f"{quoted(uri)} does not lead to one server. Use a URI from the gateway's list."
                )
            server, uri = place or (speakers[0].name, uri)
            servers.add(server)
            return uri

        params = self._passages.rewrite(method, "params", request.params, theirs)
        if len(servers) != 1:
            raise invalid_params(f"{method} needs a URI, and may name those of only one server.")
        link = await self._relay.connected(self._fleet.link(servers.pop()))
        if link not in self._speakers(method):
            raise invalid_params(f"{link.label} has that URI, but does not offer {method}.")
        result = await self._relay.forward(link, request.replace(params=params))
        readdressed = self._readdressed(link, method, result)  # Also learns whose its URIs are.
        # A client that used the server's own spelling expects it back.
        if params != request.params:
            result = readdressed
        return {"ttlMs": 0, **result, "cacheScope": "private"}

    def _readdressed(self, link: Link, method: str, result: Json) -> Json:
        public = partial(self._addresses.public, link.name)
        return self._passages.rewrite(method, "result", result, public)

    async def _gather(self, request: Request) -> Json:
        """The arrays in all servers' results, joined in one page."""
        if request.params.get("cursor"):
            raise invalid_params('That "cursor" is not from this list. Start again without one.')
        found: dict[str, Json] = {}

        async def fetch(link: Link) -> None:
            try:
                found[link.name] = await self._all_pages(link, request)
            except McpkitError as error:
                log.warning("%s is left out of %s: %s", link.label, request.method, error)

        self._overdue = {name: job for name, job in self._overdue.items() if not job.done}
        links = [one for one in self._speakers(request.method) if one.name not in self._overdue]
        jobs, limit = (
            {link: Background(fetch, link) for link in links},
            monotonic() + GATHER_SECONDS,
        )
        joined: Json = {key: [] for key in self._passages.arrays(request.method)}
        for link, job in jobs.items():
            with anyio.move_on_after(limit - monotonic()):
                await job.wait()
            if not job.done:
                self._overdue[link.name] = job
                log.warning("%s is slow, and so is left out of %s.", link.label, request.method)
            _join(joined, found.get(link.name, {}))
        return joined | _UNCACHED

    async def _all_pages(self, link: Link, request: Request) -> Json:
        joined: Json = {}
        params, cursors = request.params, set[str]()
        while len(cursors) < MAX_PAGES and sum(map(len, joined.values())) <= MAX_ITEMS:
            page = await self._relay.forward(link, request.replace(params=params))
            if page.get("resultType") == "input_required":
                raise TransportError("It asked a question, which a request to all servers cannot.")
            _join(joined, self._readdressed(link, request.method, page))
            if not (cursor := optional(page, "nextCursor", str)) or cursor in cursors:
                return joined
            cursors.add(cursor)
            params = params | {"cursor": cursor}
        raise TransportError(f"It has over {MAX_PAGES:,} pages or {MAX_ITEMS:,} entries.")


def _join(joined: Json, result: Json) -> None:
    for key, value in result.items():
        if isinstance(value, list):
            joined.setdefault(key, []).extend(value)
