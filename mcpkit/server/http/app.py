"""The ASGI app: checks, routing, and the choice of era."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Unpack
from urllib.parse import quote

from mcpkit.errors import DefinitionError, HttpError, ProtocolError
from mcpkit.protocol.bulk import parse_bounded
from mcpkit.protocol.messages import Json, MessageError, encode
from mcpkit.protocol.names import MODERN_VERSION
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Caller, Identity, Request
from mcpkit.server.core.routes import HttpRequest, Route
from mcpkit.server.http import binding, plain, stateless
from mcpkit.server.http.access import Access
from mcpkit.server.http.binding import MODERN_HEADER, Agreements
from mcpkit.server.http.caller import HttpCaller
from mcpkit.server.http.exchange import Exchange, Interrupted, Receive, Scope, Send
from mcpkit.server.http.expiry import while_authorized
from mcpkit.server.http.hosting import Backing, Hosting
from mcpkit.server.http.old_sse import SESSION_PARAMETER, OldSse
from mcpkit.server.http.options import HttpOptions, Settings
from mcpkit.server.http.refusals import Refusal
from mcpkit.server.http.sessions import Sessions
from mcpkit.server.legacy.peer import is_modern, no_handshake
from mcpkit.support.endpoints import origin_of

if TYPE_CHECKING:
    from mcpkit.server.auth.guard import Guard

_ANY_ORIGIN = ((b"access-control-allow-origin", b"*"),)
_BOTH = b"application/json, text/event-stream"


class App:
    """A server as an ASGI app, on asyncio or trio. `server.asgi()` makes one."""

    def __init__(
        self, endpoint: Dispatcher, backing: Backing, /, **options: Unpack[HttpOptions]
    ) -> None:
        self._endpoint = endpoint
        self._settings = settings = Settings.of(endpoint.http_options, options)
        for extension in endpoint.extensions:
            settings.require(extension.http, type(extension).__name__)
        self._guard = guard = settings.guard
        self._access = Access(settings.public, guard.resource if guard else None)
        self._hosting = Hosting(endpoint, backing, self._services)
        self._sessions: Sessions = Sessions(endpoint, settings, self._hosting)
        self._path = settings.path.rstrip("/")
        self._paths = {self._path or "/", f"{self._path}/"}
        self._documents = guard.metadata_paths if guard else frozenset()
        self._has_sessions = endpoint.legacy and not settings.stateless
        self._old_sse = OldSse(endpoint, settings, self._hosting) if settings.sse else None
        self._methods = b"GET, POST, DELETE" if self._has_sessions else b"POST"
        self._agreements = Agreements(endpoint)
        if settings.sse and not endpoint.legacy:
            raise DefinitionError("Clients of the old SSE transport need Server(legacy=True).")

    @asynccontextmanager
    async def _services(self) -> AsyncIterator[None]:
        verifier = self._guard.running() if self._guard else nullcontext()
        async with verifier, self._sessions.running():
            yield

    @property
    def path(self) -> str:
        """Where the endpoint is."""
        return self._path or "/"

    def lifespan(self, _app: object = None) -> AbstractAsyncContextManager[None]:
        """Run the server's lifespan; on leaving, let calls finish. Fits `FastAPI(lifespan=)`."""
        return self._hosting.lifespan()

    def attach(self, app: Any) -> None:
        """Serve from a FastAPI or Starlette app, as part of its routes and its lifespan.

        Args:
            app: The outermost app. It also gets the routes that the server has by now.

        Raises:
            DefinitionError: It is an app of another framework.
        """
        router = getattr(app, "router", None)
        if router is None or not hasattr(router, "lifespan_context"):
            raise DefinitionError(
                "attach takes a FastAPI or Starlette app. In another framework, route the path "
                "to this app, and serve inside `async with mcp_app.lifespan():`."
            )
        for route in reversed(list(self._endpoint.routes)):
            methods = [*route.methods, "OPTIONS"]
            router.add_route(route.path, self, methods, include_in_schema=False)
            router.routes.insert(0, router.routes.pop())
        for path in sorted(self._paths | self._documents):
            router.add_route(path, self, include_in_schema=False)
            router.routes.insert(0, router.routes.pop())  # Ahead of any catch-all.
        theirs = router.lifespan_context

        @asynccontextmanager
        async def both(app: object) -> AsyncIterator[object]:
            async with theirs(app) as state, self.lifespan():
                yield state

        router.lifespan_context = both

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            if scope["type"] == "lifespan":
                await self._hosting.speak_lifespan(receive, send)
            else:
                await send({"type": "websocket.close"})
            return
        if self._settings.root_path and not scope.get("root_path"):
            scope = {**scope, "root_path": self._settings.root_path}
        exchange = Exchange(scope, receive, send, self._settings)
        self._hosting.exchanges.add(exchange)
        try:
            if scope["path"] in self._paths or not await self._serve_elsewhere(exchange):
                await self._serve_endpoint(exchange)
        except Refusal as refusal:
            await exchange.refuse(self._under_root(refusal, scope))
        except Interrupted:
            await exchange.refuse(exchange.farewell)
        finally:
            self._hosting.exchanges.discard(exchange)
            exchange.close()

    async def _serve_endpoint(self, exchange: Exchange) -> None:
        method, headers, hosting = exchange.scope["method"], exchange.headers, self._hosting
        self._access.check(exchange)
        if method == "OPTIONS":
            return await _preflight(exchange, self._methods)
        if not hosting.ready:
            await hosting.start_unasked()
        caller = HttpCaller(exchange)
        if self._guard is not None:
            caller.identity = await exchange.run(_authenticate, self._guard, exchange, caller)
        if method != "POST":
            return await self._serve_bodiless(exchange, caller)
        old_sse = self._old_sse if self._old_sse and SESSION_PARAMETER in caller.query else None
        if headers.get(b"accept") != _BOTH and not old_sse:
            binding.negotiate(exchange)
        message = await self._read(exchange)
        if old_sse:
            return await old_sse.take(exchange, message, caller)
        if exchange.id is None:
            return await self._accept(exchange, message, caller)
        modern = headers.get(b"mcp-protocol-version") == MODERN_HEADER
        if (not modern or message["method"] == "initialize") and self._is_legacy(message):
            return await self._serve_legacy(exchange, message, caller)
        request = self._agreements.check(message, caller, headers, modern)
        if request.method == "subscriptions/listen":
            # Listeners have a limit of their own, and do not count as calls.
            binding.require_stream(exchange)
            hosting.listen_until(exchange, caller.end)
            with while_authorized(self._guard, caller, caller.end):
                reply = await exchange.run(self._answer, request)
        else:
            reply = await exchange.run(hosting.counted, message, self._answer, request)
        return await exchange.reply(reply)

    async def _read(self, exchange: Exchange) -> Json:
        kind = exchange.headers.get(b"content-type", b"")
        if kind.partition(b";")[0].strip().lower() != b"application/json":
            raise Refusal(415, "Send Content-Type: application/json.")
        limit = self._endpoint.max_message_bytes
        try:
            message = parse_bounded(await exchange.body(limit, self._hosting.arriving), limit)
        except MessageError as error:
            exchange.id = error.id
            raise Refusal(400, error) from None
        if "method" in message:
            exchange.id = message.get("id")
        return message

    async def _answer(self, request: Request) -> bytes:
        try:
            return self._endpoint.complete(request.id, await self._endpoint.handle(request))
        except BaseException as error:
            outcome = self._endpoint.recover(error, request)
        if isinstance(outcome, ProtocolError):
            raise binding.refusal_for(outcome, self._guard)
        return self._endpoint.complete(request.id, outcome)

    def _is_legacy(self, message: Json) -> bool:
        if is_modern(message):
            return False
        if message["method"] == "initialize" and not self._endpoint.legacy:
            raise Refusal(400, no_handshake())
        return self._endpoint.legacy

    async def _serve_legacy(self, exchange: Exchange, message: Json, caller: Caller) -> None:
        if self._has_sessions:
            return await self._sessions.answer(exchange, message, caller)
        reply = await stateless.answer(exchange, message, caller, self._endpoint, self._sessions)
        return await exchange.reply(reply)

    async def _accept(self, exchange: Exchange, message: Json, caller: Caller) -> None:
        if self._has_sessions and b"mcp-session-id" in exchange.headers:
            await self._sessions.accept(message, caller)
        elif "method" not in message:
            raise Refusal(400, "A response needs a session. Answer with inputResponses instead.")
        await exchange.reply(b"", 202)

    async def _serve_bodiless(self, exchange: Exchange, caller: Caller) -> None:
        method = exchange.scope["method"]
        in_session = self._has_sessions and b"mcp-session-id" in exchange.headers
        if in_session and method == "DELETE":
            return await self._sessions.delete(exchange, caller)
        if method != "GET" or not (in_session or self._old_sse):
            advice = f"This is an MCP endpoint. POST a request of revision {MODERN_VERSION} to it."
            raise Refusal(405, advice, ((b"allow", self._methods if in_session else b"POST"),))
        binding.negotiate(exchange)
        binding.require_stream(exchange)
        await exchange.body(self._endpoint.max_message_bytes, self._hosting.arriving)
        with while_authorized(self._guard, caller, exchange.interrupt):
            if in_session or not self._old_sse:
                return await self._sessions.stream(exchange, caller)
            return await self._old_sse.stream(exchange, caller, "".join(_split(exchange.scope)))

    def _under_root(self, refusal: Refusal, scope: Scope) -> Refusal:
        """An app below the site's root gets no well-known path, so its challenges name its own."""
        root = scope.get("root_path", "").rstrip("/")
        if self._guard and self._documents and root:
            usual = self._guard.metadata_url
            own = f"{origin_of(usual)}{quote(root)}{min(self._documents, key=len)}"
            refusal.headers = tuple(
                (name, value.replace(usual.encode(), own.encode()))
                for name, value in refusal.headers
            )
        return refusal

    async def _serve_elsewhere(self, exchange: Exchange) -> bool:
        """Serve a path other than the endpoint's; False if it is the endpoint's after all."""
        scope = exchange.scope
        root, inner = _split(scope)
        if inner in self._paths:
            return False
        routes = self._endpoint.routes.matching(inner or "/")
        is_document = scope["path"] in self._documents or inner in self._documents
        if is_document or inner == self._settings.health:  # Which no catch-all route hides.
            routes = [(route, values) for route, values in routes if not values]
        if routes:
            await self._serve_route(exchange, routes)
            return True
        if root and inner in ("", "/"):
            return False
        if self._guard is not None and is_document:
            document = self._guard.metadata()
            exchange.extra = _ANY_ORIGIN
        elif inner == self._settings.health:
            # Probes come by address, and learn nothing: there is no Host check, and no token.
            if not self._hosting.ready:
                await self._hosting.start_unasked()
            document = {"status": "ok"}
        else:
            raise Refusal(404, f"Nothing is here. The MCP endpoint is {root}{self.path}.")
        if scope["method"] == "OPTIONS":
            await _preflight(exchange, b"GET, HEAD")
        elif scope["method"] in ("GET", "HEAD"):
            await exchange.reply(encode(document))
        else:
            raise Refusal(405, "Use GET here.", ((b"allow", b"GET, HEAD"),))
        return True

    async def _serve_route(
        self, exchange: Exchange, routes: list[tuple[Route, dict[str, Any]]]
    ) -> None:
        method, hosting = exchange.scope["method"], self._hosting
        # A browser asks first, with no token, whether it may use a method.
        asked = exchange.headers.get(b"access-control-request-method", b"").decode("latin-1")
        wanted = asked if (preflight := method == "OPTIONS" and asked) else method
        route, values = next((each for each in routes if wanted in each[0].methods), routes[0])
        if route.any_origin:
            self._access.check_host(exchange)
            exchange.extra = _ANY_ORIGIN
        elif route.path != self._settings.health or b"origin" in exchange.headers:
            self._access.check(exchange)
        if wanted not in route.methods:
            allowed = ", ".join(sorted({each for other, _ in routes for each in other.methods}))
            raise Refusal(405, f"Use {allowed} here.", ((b"allow", allowed.encode()),))
        if preflight:
            return await _preflight(exchange, ", ".join(route.methods).encode())
        if not hosting.ready:
            await hosting.start_unasked()
        caller = HttpCaller(exchange)
        if self._guard is not None and route.auth:
            caller.identity = await exchange.run(_authenticate, self._guard, exchange, caller)
        body = await exchange.body(route.max_body_bytes, hosting.arriving, "max_body_bytes")
        request = HttpRequest(exchange.scope, caller.headers, values, caller.identity, body)
        with hosting.visits:
            return await plain.answer(exchange, route, request)


def _split(scope: Scope) -> tuple[str, str]:
    """The prefix that the app is served under, and the path below it. A proxy may cut the first."""
    path, root = scope["path"], scope.get("root_path", "").rstrip("/")
    return root, path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path


async def _authenticate(guard: Guard, exchange: Exchange, caller: Caller) -> Identity:
    exchange.extra += guard.reply_headers()
    caller.key_header = guard.key_header
    try:
        return await guard.admit(
            caller.headers, exchange.scope["method"], "".join(_split(exchange.scope))
        )
    except HttpError as error:
        raise Refusal.of(error) from None


async def _preflight(exchange: Exchange, methods: bytes) -> None:
    wanted = exchange.headers.get(b"access-control-request-headers", b"")
    headers = (
        (b"access-control-allow-methods", methods),
        (b"access-control-allow-headers", wanted or b"*"),
        (b"access-control-max-age", b"600"),
    )
    await exchange.reply(b"", 200, headers)
