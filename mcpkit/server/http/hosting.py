"""The app's life inside an ASGI server: starting, the requests in flight, and stopping."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
)
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import anyio

from mcpkit.errors import McpkitError
from mcpkit.protocol.messages import Json
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.lifespan import Lifespan
from mcpkit.server.http.exchange import Allowance, Exchange, Receive, Send
from mcpkit.server.http.refusals import RETRY_SOON, Refusal, busy
from mcpkit.support.loop import Background
from mcpkit.support.signals import before_exit_signals
from mcpkit.transports.base import NEXT_REQUEST_SECONDS

if TYPE_CHECKING:
    from mcpkit.server.stores.access import StoreAccess

T = TypeVar("T")

log = logging.getLogger("mcpkit.http")

_NO_LIFESPAN = (
    "Use `server.asgi().attach(app)`, on the outermost app, in place of `app.mount(...)`: FastAPI "
    "and Starlette do not run a mounted app's lifespan, and this server has one. "
    "In another framework, serve inside `async with mcp_app.lifespan():`."
)
# How long interrupted requests get to tidy up and say so.
_LAST_SECONDS = 1.0
# Bodies that are still arriving may hold as much as this many of the largest messages.
MAX_ARRIVING_BODIES = 16


class Backing(Protocol):
    """What the app needs of a server, beside its dispatcher."""

    @property
    def has_lifespan(self) -> bool: ...

    @property
    def store_url(self) -> str | None: ...

    @property
    def store(self) -> StoreAccess: ...

    def running(self) -> AbstractAsyncContextManager[None]: ...


class Slots:
    """Entering takes one of `limit`, or raises a Refusal."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._taken = 0

    def __enter__(self) -> None:
        if self._taken >= self._limit:
            raise busy(f"The server has its limit of {self._limit:,} {self._what}.")
        self._taken += 1

    def __exit__(self, *error: object) -> None:
        self._taken -= 1


class Hosting:
    def __init__(
        self,
        endpoint: Dispatcher,
        backing: Backing,
        service: Callable[[], AbstractAsyncContextManager[object]],
    ) -> None:
        self.backing = backing
        self.ready = False
        self.exchanges: set[Exchange] = set()
        self.calls = Slots(endpoint.max_requests, "calls")
        # Apart, so that visitors with no token cannot crowd out calls.
        self.visits = Slots(endpoint.max_requests, "requests for its routes")
        self.arriving = Allowance(
            min(endpoint.max_requests, MAX_ARRIVING_BODIES) * endpoint.max_message_bytes
        )
        self._endpoint = endpoint
        # Shared, so that it lasts while any of several ASGI servers has this app.
        self._service = Lifespan(None, None)
        self._service.services.append(service)
        self._users = 0
        self._stopped = False
        self._starting: anyio.Event | None = None
        self._ending_until = 0.0

    def calls_for(self, message: Json) -> AbstractContextManager[None]:
        """A ping asks whether a busy server is alive, so it needs no slot."""
        return nullcontext() if message["method"] == "ping" else self.calls

    async def counted(self, message: Json, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        """For `Exchange.run`. The slot is free once the work ends, however slow its client is."""
        with self.calls_for(message):
            return await work(*args)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with self._running():
            try:
                yield
            finally:
                if self._users == 1:
                    self._stopped = True
                    with anyio.CancelScope(shield=True):
                        await self._drain()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # ASGI servers wait for open responses before they end the lifespan, and announce
            # nothing. So only their signals say that it is time to close the endless streams.
            stack.enter_context(before_exit_signals(self._end_streams))
            await stack.enter_async_context(self.backing.running())
            await stack.enter_async_context(self._service.running())
            self._users += 1
            self.ready, self._stopped, self._ending_until = True, False, 0.0
            try:
                yield
            finally:
                self._users -= 1
                if not self._users:
                    self.ready = False

    async def speak_lifespan(self, receive: Receive, send: Send) -> None:
        """ASGI's lifespan protocol."""
        await receive()
        try:
            async with self.lifespan():
                await send({"type": "lifespan.startup.complete"})
                await receive()
        except McpkitError as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    async def start_unasked(self) -> None:
        """A request has come with no lifespan event. That will do if no clean-up is at stake."""
        if self._stopped:
            raise Refusal(503, "The server is shutting down. Try again.", RETRY_SOON)
        if self.backing.has_lifespan:
            log.error(_NO_LIFESPAN)
            raise Refusal(500, _NO_LIFESPAN)
        if self._starting is None or self._starting.is_set():
            self._starting = anyio.Event()
            Background(self._hold, self._starting)
        await self._starting.wait()
        if not self.ready:
            raise Refusal(500, "The server could not start. Its log has the details.")

    async def _hold(self, started: anyio.Event) -> None:
        try:
            async with self._running():
                started.set()
                await anyio.sleep_forever()
        finally:
            started.set()

    def listen_until(self, exchange: Exchange, end: Callable[[], object]) -> None:
        """Note how to end a stream that would otherwise hold up a shutdown for ever."""
        if monotonic() < self._ending_until:
            raise Refusal(503, "The server is shutting down. Try again.", RETRY_SOON)
        exchange.end_listening = end

    def _end_streams(self) -> None:
        self._ending_until = monotonic() + self._endpoint.shutdown_grace + _LAST_SECONDS
        for exchange in list(self.exchanges):
            if exchange.end_listening is not None:
                exchange.end_listening()

    async def _drain(self) -> None:
        self._end_streams()
        with anyio.move_on_after(self._endpoint.shutdown_grace):
            while self.exchanges:
                await self._until_idle()
                # A stream that began before the stop did not say that it was its connection's last.
                await anyio.sleep(NEXT_REQUEST_SECONDS)
        farewell = Refusal(500, "The server shut down before this request finished.")
        for exchange in list(self.exchanges):
            exchange.interrupt(farewell)
        with anyio.move_on_after(_LAST_SECONDS):
            await self._until_idle()

    async def _until_idle(self) -> None:
        while self.exchanges:
            await anyio.sleep(0.01)
