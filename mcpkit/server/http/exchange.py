"""One HTTP request and its response: JSON if there is nothing to stream, else events.

The ASGI server's task does all the reading and writing. An author's code runs beside it, in a task
and a context that are the request's own, so nothing that it sets can stick to the connection.
"""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable, MutableMapping
from math import inf
from time import monotonic
from typing import Any, TypeAlias, TypeVar

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import RequestId, error_response
from mcpkit.protocol.names import INTERNAL_ERROR
from mcpkit.server.http.options import Settings
from mcpkit.server.http.refusals import HeaderPairs, Refusal, busy
from mcpkit.support.loop import Background, Promise, spawn

T = TypeVar("T")
Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]

# Senders wait, or drop notifications, while this much has yet to be written.
MAX_UNSENT_BYTES = 256 * 1024
# A client that takes nothing for this long counts as gone.
STALL_SECONDS = 30.0
# Most work is over before anything need watch for a disconnect.
_UNWATCHED_SECONDS = 0.02
_JSON = (b"content-type", b"application/json")
_STREAM = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
)
_CLOSE: HeaderPairs = ((b"connection", b"close"),)
# A body may be this large without drawing on the `Allowance`.
_SMALL_BYTES = 64 * 1024


class Interrupted(Exception):
    """The work was stopped by `Exchange.interrupt`."""


class Allowance:
    """The bytes that all the large bodies still arriving may hold between them."""

    def __init__(self, size: int) -> None:
        self.left = size


def _too_large(limit: int, setting: str) -> Refusal:
    cure = f"Send less, or raise the server's {setting}."
    return Refusal(413, f"The message is larger than {limit:,} bytes. {cure}")


def event(message: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % message


class Exchange:
    """Also the `Outbox` of its request. Its other async methods are for the ASGI server's task."""

    id: RequestId | None = None
    extra: HeaderPairs = ()
    takes_json = takes_stream = True
    # Whether a disconnect stops the work; and what ends a stream that has no end of its own.
    cancels = True
    end_listening: Callable[[], object] | None = None
    # What a stream starts with, and when it must close for the client to resume it.
    prelude = b""
    closes_at = inf
    streaming = gone = delivered = False
    # What an interrupted request is answered with.
    farewell: Refusal | None = None
    _body_read = _replied = _interrupted = _working = False
    _stoppable: anyio.CancelScope | None = None
    _sending: anyio.CancelScope | None = None
    _watcher: Background | None = None
    _news: Promise[None] | None = None
    _room: anyio.Event | None = None
    _unsent: bytearray | None = None

    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings) -> None:
        self.scope = scope
        self._receive = receive
        self._send = send
        self._settings = settings
        self._context = contextvars.copy_context()
        self.headers: dict[bytes, bytes] = dict(pairs := scope["headers"])
        if len(self.headers) != len(pairs):
            # Joined, a repeated header matches nothing, so no proxy can have read it another way.
            values: dict[bytes, list[bytes]] = {}
            for name, value in pairs:
                values.setdefault(name, []).append(value)
            self.headers = {
                name: (b"; " if name == b"cookie" else b", ").join(each)
                for name, each in values.items()
            }

    async def body(
        self, limit: int, allowance: Allowance, setting: str = "max_message_bytes"
    ) -> bytes:
        declared = self.headers.get(b"content-length", b"")
        if declared.isdigit() and int(declared[:20]) > limit:
            raise _too_large(limit, setting)
        parts: list[bytes] = []
        size = drawn = 0
        seconds = self._settings.body_timeout
        try:
            with self._stop_with(anyio.move_on_after(seconds)):
                while not self._body_read:
                    part = await self._receive()
                    if part["type"] != "http.request":
                        self.gone = True
                        raise Interrupted
                    parts.append(data := part.get("body", b""))
                    if (size := size + len(data)) > limit:
                        raise _too_large(limit, setting)
                    self._body_read = not part.get("more_body")
                    if size > _SMALL_BYTES and not self._body_read:
                        allowance.left -= size - drawn
                        drawn = size
                        if allowance.left < 0:
                            raise busy("The server is taking in too many large requests.")
            if self._body_read:
                return b"".join(parts)
        finally:
            allowance.left += drawn
            parts.clear()  # A refusal's traceback would keep them.
        if self._interrupted:
            raise Interrupted
        raise Refusal(408, f"The request did not arrive in {seconds:g} s.", _CLOSE)

    def _stop_with(self, scope: anyio.CancelScope) -> anyio.CancelScope:
        if self._interrupted:
            raise Interrupted
        self._stoppable = scope
        return scope

    async def run(self, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Run `work` in a task of its own, in this request's context, and send its events.

        Raises Interrupted if `interrupt`, which respects shields, has stopped it.
        """
        scope = self._stop_with(anyio.CancelScope())
        outcome: Promise[T] = Promise()
        self._working = True
        self._task = spawn(self._context, self._work, scope, outcome, work, args)
        try:
            if not self._unsent:
                await self._await_news(_UNWATCHED_SECONDS)
            if self._working:
                await self._follow()
        except (Exception, anyio.get_cancelled_exc_class()):
            scope.cancel()
            with anyio.CancelScope(shield=True):
                while self._working:
                    await self._await_news(STALL_SECONDS)
            raise
        if outcome.done:
            return await outcome.wait()
        if self._interrupted:
            raise Interrupted
        # An author's code has cancelled its own task.
        raise Refusal(200, ProtocolError(INTERNAL_ERROR, "The server cancelled this request."))

    async def _work(
        self,
        scope: anyio.CancelScope,
        outcome: Promise[T],
        work: Callable[..., Awaitable[T]],
        args: tuple[Any, ...],
    ) -> None:
        try:
            with scope:
                outcome.resolve(await work(*args))
        except Exception as error:
            outcome.fail(error)
        finally:
            self._working = False
            self._tell()

    def _await_news(self, seconds: float) -> Awaitable[None]:
        self._news = Promise()
        return self._news.wait_at_most(seconds)

    def _tell(self) -> None:
        if self._news is not None:
            self._news.resolve(None)

    async def _follow(self) -> None:
        """Send events as they come. Silence turns the response into a stream, to keep it open."""
        if self._body_read and self._watcher is None and not self._replied:
            self._watcher = Background(self._watch)
        spoke_at = monotonic()
        while self._working:
            due = min(spoke_at + self._settings.keep_alive, self.closes_at) - monotonic()
            if self.gone or self._replied or not (self._body_read and self.takes_stream):
                await self._await_news(STALL_SECONDS)
            elif due > 0 and not self._unsent:
                await self._await_news(due)
            elif monotonic() < self.closes_at:
                await self._flush(more=True)
                spoke_at = monotonic()
            else:
                await self._flush(more=False)
                self._lose()

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            await anyio.sleep(0.1)
        self._lose()

    def interrupt(self, farewell: Refusal | None = None) -> None:
        """Stop the work, and have `farewell` sent in place of its reply."""
        if not self._interrupted:
            self._interrupted, self.farewell = True, farewell
            if self._stoppable is not None:
                self._stoppable.cancel()

    def close_early(self) -> None:
        self.closes_at = 0
        self._tell()

    def close(self) -> None:
        """The ASGI call is over."""
        self._replied, self._unsent = True, None
        if self._room is not None:
            self._room.set()
        if self._watcher is not None:
            self._watcher.cancel()

    def _lose(self) -> None:
        """Nothing more can be sent."""
        self.gone, self._unsent = True, None
        if self._room is not None:
            self._room.set()
        # Cancelled while it ends a response, an ASGI server may leave the connection unusable.
        if self._sending is not None and not self._sending.shield:
            self._sending.cancel()
        if self.cancels and not self._replied:
            self.interrupt()

    @property
    def full(self) -> bool:
        return self._unsent is not None and len(self._unsent) > MAX_UNSENT_BYTES

    def send(self, message: bytes) -> None:
        self.write(event(message))

    async def drain(self) -> None:
        while self.full:
            if self._room is None or self._room.is_set():
                self._room = anyio.Event()
            await self._room.wait()

    def write(self, events: bytes) -> None:
        if self.takes_stream and not (self.gone or self._replied):
            if self._unsent is None:
                self._unsent = bytearray()
            self._unsent += events
            self._tell()

    @property
    def needs_stream(self) -> bool:
        return self.streaming or bool(self._unsent) or not self.takes_json

    async def _flush(self, more: bool) -> bool:
        """Send what has been written, or else a comment. False if the client is lost."""
        data, self._unsent = bytes(self._unsent or b""), None
        if self._room is not None:
            self._room.set()
        try:
            with anyio.move_on_after(STALL_SECONDS, shield=not more) as self._sending:
                if not self.streaming:
                    self.streaming, data = True, self.prelude + data
                    await self._start(200, [*_STREAM, *self.extra])
                body = data or (b":\n\n" if more else b"")
                await self._send({"type": "http.response.body", "body": body, "more_body": more})
                return True
        except OSError:  # How some servers report a disconnect.
            pass
        self._lose()
        return False

    def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> Awaitable[None]:
        return self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def end_stream(self, last: bytes = b"") -> None:
        """Write what is left, and end the response. `delivered` then says whether that worked."""
        if not (self.gone or self._replied):
            self._replied = True
            self._unsent = (self._unsent or bytearray()) + last
            self.delivered = await self._flush(more=False)
            self.gone = True

    async def reply(self, body: bytes, status: int = 200, headers: HeaderPairs = ()) -> None:
        """End the response with JSON: as its last event, if it has become a stream."""
        if self.streaming or (status == 200 and (self._unsent or not self.takes_json)):
            await self.end_stream(body and event(body))
        else:
            await self.respond(status, (_JSON, *headers) if body else headers, body)

    async def respond(self, status: int, headers: HeaderPairs, body: bytes) -> None:
        """Send a whole response, with its length."""
        if self.gone or self._replied:
            return
        self._replied = True
        pairs = [*headers, *self.extra]
        if status in (204, 304):
            body = b""
        else:
            pairs.append((b"content-length", b"%d" % len(body)))
        try:
            await self._start(status, pairs)
            await self._send({"type": "http.response.body", "body": body})
        except OSError:
            self.gone = True

    async def hand_over(self, app: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        """Let an ASGI app send the response."""

        async def send(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                self._replied = True
                message = {**message, "headers": [*message.get("headers", ()), *self.extra]}
            await self._send(message)

        if self._watcher is not None:
            self._watcher.cancel()
        with self._stop_with(anyio.CancelScope()):
            return await app(self.scope, self._receive, send)
        raise Interrupted

    async def refuse(self, refusal: Refusal | None) -> None:
        """Send an error; or, for a request that was cancelled, a stream with nothing in it."""
        if refusal is None:
            self.prelude = b""
            await self.end_stream()
        else:
            await self.reply(
                error_response(self.id, refusal.error), refusal.status, refusal.headers
            )
