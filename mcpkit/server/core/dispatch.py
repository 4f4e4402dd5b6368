"""The stateless core: from one request to one result, under revision 2026-07-28."""

from __future__ import annotations

from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_json

from mcpkit.errors import DefinitionError, McpkitError, ProtocolError, ToolError
from mcpkit.protocol.messages import Json, RequestId, encode, error_response, present
from mcpkit.protocol.names import (
    HANDSHAKE_METHODS,
    METHOD_NOT_FOUND,
    MODERN_VERSION,
    SERVER_INFO_KEY,
)
from mcpkit.server.core.access import Access, Visible
from mcpkit.server.core.changes import Changes
from mcpkit.server.core.extension import Extension, consult
from mcpkit.server.core.failures import Masking, as_protocol_error, failure
from mcpkit.server.core.feeds import Feeds
from mcpkit.server.core.limits import Limits
from mcpkit.server.core.methods import CAPABILITIES, Handler, Methods, UnknownName
from mcpkit.server.core.pages import Pages
from mcpkit.server.core.registry import Registry
from mcpkit.server.core.request import Caller, CallNext, Middleware, Request
from mcpkit.server.core.results import Result, decoded, members
from mcpkit.server.core.routes import RouteTable
from mcpkit.server.core.views import place_call
from mcpkit.support.text import quoted

# How much of a list is read to find the name that a caller meant.
MAX_SUGGESTION_PAGES = 20


class Dispatcher:
    """Takes a request through the middleware to its handler, and wraps what comes back."""

    def __init__(
        self,
        *,
        info: Json,
        instructions: str | None,
        cache_hints: Json,
        limits: Limits,
        masking: Masking,
        visible: Visible | None,
        legacy: bool,
        http_options: dict[str, Any],
    ) -> None:
        self.name: str = info["name"]
        self.info = info
        self.limits = limits
        self.max_message_bytes = limits.max_message_bytes
        self.max_requests = limits.max_requests
        self.shutdown_grace = limits.shutdown_grace
        self.legacy = legacy
        self.http_options = http_options
        self.routes = RouteTable()
        self.masking = masking
        self.discovery = present(
            supportedVersions=[MODERN_VERSION], capabilities=CAPABILITIES, instructions=instructions
        )
        self.changes = changes = Changes(limits.max_listeners)
        self.registry = registry = Registry(lambda method: changes.publish((method, None)))
        self.access = access = Access(registry, visible)
        self.feeds = Feeds(registry, changes, masking)
        self.extensions: list[Extension] = []
        self.middleware: list[Middleware] = []
        pages = Pages(registry, access, limits.page_size)
        self.handlers = Methods(
            self.discovery,
            cache_hints,
            registry,
            access,
            pages,
            self.feeds,
            changes,
            self.extensions,
            masking,
        ).handlers()
        self._chain: Handler = self._route
        self._closing = b',"resultType":"complete","_meta":%b}}' % encode({SERVER_INFO_KEY: info})

    def extend(self, extension: Extension) -> None:
        name, methods = type(extension).__name__, dict(extension.methods())
        for method, handler in methods.items():
            if method in self.handlers or method in HANDSHAKE_METHODS:
                raise DefinitionError(
                    f"The extension {name} cannot answer {method!r}: the server already does. "
                    "To change what a method does, use middleware."
                )
            if not callable(handler):
                raise DefinitionError(f"{name} must answer {method!r} with an async function.")
        for route in extension.routes():
            self.routes.add(route)
        self.http_options = {**extension.http, **self.http_options}
        self.extensions.append(extension)
        self.handlers |= {
            key: partial(consult, extension, self.masking, fn) for key, fn in methods.items()
        }

    def use(self, middleware: Middleware) -> None:
        self.middleware.append(middleware)
        chain: CallNext = self._route_decoded
        for layer in reversed(self.middleware):
            chain = partial(_enter, layer, chain)
        self._chain = chain

    def _route(self, request: Request) -> Awaitable[Result]:
        handler = self.handlers.get(request.method)
        if handler is None:
            raise ProtocolError(METHOD_NOT_FOUND, f"Method not found: {quoted(request.method)}.")
        return handler(request)

    async def _route_decoded(self, request: Request) -> Json:
        return decoded(await self._route(request))

    async def handle(self, request: Request) -> Result:
        """The result of a request. It raises ProtocolError, or whatever middleware does."""
        if request.method == "tools/call" and self.feeds.all:
            await place_call(request, self.registry, self.feeds)
        try:
            return await self._chain(request)
        except UnknownName as unknown:
            advice = await self._suggest(unknown, request)
            raise ProtocolError(unknown.code, unknown.message + advice) from None

    async def _suggest(self, unknown: UnknownName, request: Request) -> str:
        """Only a name that the caller's own list has, since middleware may hide some."""
        listing, names, page = unknown.listing, list[str](), Json()
        if not unknown.advice(list(self.registry.features[listing])):
            return ""
        with suppress(McpkitError):
            for _ in range(MAX_SUGGESTION_PAGES):
                params = present(cursor=page.get("nextCursor"))
                page = decoded(await self._chain(request.replace(f"{listing}/list", params)))
                names += [each["name"] for each in page.get(listing, ())]
                if "nextCursor" not in page:
                    break
        return unknown.advice(names)

    async def answer(self, message: Json, caller: Caller) -> bytes:
        """The encoded reply to a request. Only cancellation is raised."""
        request = None
        try:
            request = Request(message, caller)
            return self.complete(message["id"], await self.handle(request))
        except BaseException as error:
            outcome = self.recover(error, request)
        if isinstance(outcome, ProtocolError):
            return error_response(message["id"], outcome)
        return self.complete(message["id"], outcome)

    def recover(self, error: BaseException, request: Request | None) -> Json | ProtocolError:
        """The result or error for an exception from `handle`. Cancellation is raised again."""
        if isinstance(error, ProtocolError):
            return error
        if request is None:
            raise error
        if isinstance(error, ToolError) and request.method == "tools/call":
            return failure(str(error))
        label = f"Serving {quoted(request.method)}"
        return as_protocol_error(self.masking.explain(error, request, label, "Internal error."))

    def complete(self, id: RequestId, result: Result) -> bytes:
        """Wrap a success in its envelope, with `resultType` and the server's identity."""
        if not isinstance(result, dict):
            start = b'{"jsonrpc":"2.0","id":'
            return b"".join((start, to_json(id), b',"result":{', members(result), self._closing))
        meta = {**(result.get("_meta") or {}), SERVER_INFO_KEY: self.info}
        whole = {"resultType": "complete", **result, "_meta": meta}
        return encode({"jsonrpc": "2.0", "id": id, "result": whole})


async def _enter(layer: Middleware, call_next: CallNext, request: Request) -> Json:
    result: Json | None = await layer(request, call_next)
    if result is None:
        name = getattr(layer, "__name__", type(layer).__name__)
        raise DefinitionError(f"Middleware {name} returned nothing. Return what call_next gives.")
    return result
