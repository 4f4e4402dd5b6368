"""The protocol's own methods."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.apps import for_model
from mcpkit.protocol.messages import Json, notification
from mcpkit.protocol.names import INVALID_PARAMS, LIST_CHANGES, RESOURCE_UPDATED, SUBSCRIPTION_KEY
from mcpkit.server.core.access import Access
from mcpkit.server.core.changes import MAX_SUBSCRIPTIONS, Change, Changes
from mcpkit.server.core.extension import Extension, consult
from mcpkit.server.core.failures import Masking, not_found
from mcpkit.server.core.feature import Feature, Listing
from mcpkit.server.core.feeds import Feeds
from mcpkit.server.core.pages import Pages
from mcpkit.server.core.registry import Registry
from mcpkit.server.core.request import Request, caller_of, invalid_params, member
from mcpkit.server.core.results import Result
from mcpkit.server.core.views import by_model
from mcpkit.support.loop import Background
from mcpkit.support.text import quoted, suggestion

Handler = Callable[[Request], Awaitable[Result]]

# All are declared, since features can be added at run time and a handshake happens only once.
CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "prompts": {"listChanged": True},
    "completions": {},
    "logging": {},
}
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class UnknownName(ProtocolError):
    """No tool or prompt that the caller can see has this name."""

    def __init__(self, listing: Listing, name: str) -> None:
        super().__init__(INVALID_PARAMS, f"Unknown {listing[:-1]}: {quoted(name)}.")
        self.listing = listing
        self.name = name

    def advice(self, names: Collection[str]) -> str:
        """Which of `names` was meant. A mount or a gateway may have put a prefix before it."""
        ending = _letters(self.name[:200])
        longer = [n for n in names if ending and ending in map(_letters, _endings(n))]
        return f" Did you mean {longer[0]!r}?" if longer else suggestion(self.name, names)


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))


def _endings(name: str) -> list[str]:
    return [name[at + 1 :] for at, character in enumerate(name) if character == "_"]


@dataclass(repr=False, eq=False)
class Methods:
    """The handlers, and the parts of a server that they work on."""

    discovery: Json
    cache_hints: Json
    registry: Registry
    access: Access
    pages: Pages
    feeds: Feeds
    changes: Changes
    extensions: Sequence[Extension]
    masking: Masking

    def handlers(self) -> dict[str, Handler]:
        return {
            "server/discover": self._discover,
            "tools/list": partial(self._list, "tools"),
            "tools/call": partial(self._use, "tools"),
            "resources/list": partial(self._list, "resources"),
            "resources/templates/list": partial(self._list, "resourceTemplates"),
            "resources/read": self._read,
            "prompts/list": partial(self._list, "prompts"),
            "prompts/get": partial(self._use, "prompts"),
            "completion/complete": self._complete,
            "subscriptions/listen": self._listen,
        }

    def _hints(self, request: Request, varies: bool = False) -> Json:
        """What only some callers may see is private, whatever the server's setting."""
        private = varies or request.identity is not None
        return self.cache_hints | {"cacheScope": "private"} if private else self.cache_hints

    async def _discover(self, request: Request) -> Result:
        discovery = self.discovery | self._hints(request)
        for each in self.extensions:
            discovery = await consult(each, self.masking, each.declare, request, discovery)
        return discovery

    async def _list(self, listing: Listing, request: Request) -> Result:
        if not request.params.get("cursor"):
            await self.feeds.refresh(request)
        templates = self.registry.templates() if listing == "resources" else []
        if listers := [each for each in templates if each.lists]:
            for lister in listers:
                await self.feeds.ready(lister)
            page = await self.pages.resources(listers, request)
        else:
            page = self.pages.page(listing, request)
        hints = self._hints(request, bool(listers) or self.pages.varies(listing))
        scope = hints["cacheScope"].encode()
        return b'%b,"ttlMs":%d,"cacheScope":"%b"' % (page, hints["ttlMs"], scope)

    async def _find(
        self, request: Request, look_up: Callable[[str], Feature | None], key: str
    ) -> Feature | None:
        """The feature that a request names, if it exists for this caller."""
        if (feature := look_up(key)) is None:
            found = await self.feeds.find(request)
            feature = look_up(key) or found  # What was listed meanwhile has its proper guards.
        if feature is None or not self.access.shows(feature, request):
            return None
        self.access.require_scopes(feature, request)
        await self.feeds.ready(feature)
        return feature

    async def _use(self, listing: Listing, request: Request) -> Result:
        name = member(request.params, "name", str)
        feature = await self._find(request, self.registry.features[listing].get, name)
        if feature is None or (by_model.get() and not for_model(feature.definition)):
            raise UnknownName(listing, name)
        return await feature.call(request)

    async def _read(self, request: Request) -> Result:
        uri = member(request.params, "uri", str)
        if (feature := await self._find(request, self.registry.resource, uri)) is None:
            raise not_found(uri)
        for guard in self.access.guards_of(uri, feature):
            if not self.access.shows(guard, request):
                raise not_found(uri)
            self.access.require_scopes(guard, request)
        result = await feature.call(request)
        if self.access.hides(feature.listing) and isinstance(result, dict) and "contents" in result:
            return result | {"cacheScope": "private"}
        return result

    async def _complete(self, request: Request) -> Result:
        reference = member(request.params, "ref", dict)
        if reference.get("type") == "ref/prompt":
            name = member(reference, "name", str)
            if prompt := await self._find(request, self.registry.features["prompts"].get, name):
                return await prompt.complete(request)
            raise UnknownName("prompts", name)
        if reference.get("type") != "ref/resource":
            raise invalid_params('The "type" of "ref" must be "ref/prompt" or "ref/resource".')

        def look_up(uri: str) -> Feature | None:
            features = self.registry.features
            return features["resourceTemplates"].get(uri) or features["resources"].get(uri)

        uri = member(reference, "uri", str)
        if feature := await self._find(request, look_up, uri):
            return await feature.complete(request)
        raise invalid_params(f"Unknown resource template: {quoted(uri)}.")

    async def _readable(self, uris: list[object], request: Request) -> list[str]:
        named = [uri for uri in uris if type(uri) is str]
        if len(uris) > MAX_SUBSCRIPTIONS or len(named) < len(uris):
            raise invalid_params(f'"resourceSubscriptions" takes up to {MAX_SUBSCRIPTIONS} URIs.')
        readable = []
        for uri in named:
            if self.access.may_read(uri, request):
                readable.append(uri)
            if self.access.guards_resources:  # Matching a long URI takes milliseconds.
                await anyio.lowlevel.checkpoint()
        return readable

    async def _listen(self, request: Request) -> Result:
        wanted, caller = member(request.params, "notifications", dict), caller_of(request)
        agreed: Json = {flag: True for flag in LIST_CHANGES if member(wanted, flag, bool, False)}
        changes: list[Change] = [(LIST_CHANGES[flag], None) for flag in agreed]
        if uris := member(wanted, "resourceSubscriptions", list, None):
            agreed["resourceSubscriptions"] = uris = await self._readable(uris, request)
            changes += [(RESOURCE_UPDATED, uri) for uri in uris]
        grants = [
            (each, await consult(each, self.masking, each.grant, request, wanted))
            for each in list(self.extensions)
        ]
        for _, granted in grants:
            agreed |= granted
        meta = {SUBSCRIPTION_KEY: request.id}
        acknowledgement = notification(ACKNOWLEDGED, {"_meta": meta, "notifications": agreed})
        if caller.ended:
            caller.outbox.send(acknowledgement)
            return {"_meta": meta}
        with self.changes.listener(changes) as listener, ExitStack() as stack:
            caller.outbox.send(acknowledgement)
            caller.listeners.add(listener)
            stack.callback(caller.listeners.discard, listener)
            for extension, granted in grants:
                if granted:
                    stack.callback(Background(extension.deliver, request, granted, meta).cancel)
            await listener.deliver(caller.outbox, partial(self.access.may_hear, request), meta)
        return {"_meta": meta}
