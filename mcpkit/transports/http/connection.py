"""Bounds on what a client may do with a connection, which uvicorn does not set.

A `Gate` is an asyncio protocol that stands in front of uvicorn's and passes everything on. It
knows uvicorn's only as a protocol, and learns of requests as an ASGI app does.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, MutableMapping
from importlib.util import find_spec
from typing import Any, cast

from uvicorn.protocols.http.auto import AutoHTTPProtocol

from mcpkit.transports.base import NEXT_REQUEST_SECONDS

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 32
# How long a server that is stopping waits for a new connection's request.
FIRST_REQUEST_SECONDS = 1.0

_STATE_KEY = "mcpkit.connection"
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r\n]*", re.IGNORECASE)
_ADVICE = b"A request's line and headers may take up to %d bytes. Send fewer." % MAX_HEAD_BYTES
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: text/plain\r\n"
    b"content-length: %d\r\nconnection: close\r\n\r\n%b" % (len(_ADVICE), _ADVICE)
)

AsgiApp = Callable[[MutableMapping[str, Any], Any, Any], Awaitable[None]]


class Gate(asyncio.Protocol):
    """Knows when a connection is idle. uvicorn's h11 protocol needs no more than that."""

    transport: asyncio.Transport
    leaving = False

    def __init__(self, gates: set[Gate], *, app_state: dict[str, Any], **rest: Any) -> None:
        self._gates = gates
        # Each request's scope gets a copy of the state, which leads `gated` back here.
        inner = cast("Any", AutoHTTPProtocol)(app_state={**app_state, _STATE_KEY: self}, **rest)
        self._inner: asyncio.Protocol = inner
        self._begun = 0
        self._serving: set[asyncio.Task[Any]] = set()
        self._last_seen: tuple[int, int] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        self._gates.add(self)
        self._inner.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._gates.discard(self)
        self._inner.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def begin(self, task: asyncio.Task[Any]) -> None:
        self._begun += 1
        self._serving.add(task)

    def end(self, task: asyncio.Task[Any]) -> None:
        self._serving.discard(task)
        if self.leaving:
            self.leave()

    @property
    def idle(self) -> bool:
        return not self._serving

    def leave(self) -> None:
        """Make the next response the last, and close unless a request comes soon.

        To close at once would lose one that is on its way, and its client could not tell if it ran.
        """
        self.leaving = True
        if self.idle:
            seconds = NEXT_REQUEST_SECONDS if self._begun else FIRST_REQUEST_SECONDS
            asyncio.get_running_loop().call_later(seconds, self._close_if_still, self._begun)

    def _close_if_still(self, begun: int) -> None:
        if begun == self._begun:
            self.transport.close()

    def drop_if_idle(self) -> None:
        """Drop a client that has sent no whole head, or taken no reply, since the last call."""
        unsent = self.transport.get_write_buffer_size()
        now = (self._begun, unsent) if unsent or self.idle else None
        if now is not None and now == self._last_seen:
            self.transport.abort()
        self._last_seen = now


class _HttptoolsGate(Gate):
    """uvicorn's httptools protocol holds a head of any size, and any number of requests.

    A second parser, which asks only where each part ends, costs about a microsecond.
    """

    def __init__(self, gates: set[Gate], **arguments: Any) -> None:
        import httptools

        super().__init__(gates, **arguments)
        self._parser = httptools.HttpRequestParser(self)
        self._malformed = httptools.HttpParserError
        self._upgrading = httptools.HttpParserUpgrade
        # What may come before a head ends or some of a body does. Trailers count too.
        self._room = MAX_HEAD_BYTES
        self._heads = self._messages = 0
        self._deaf = False

    def on_headers_complete(self) -> None:
        self._heads += 1
        self._room = MAX_HEAD_BYTES

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES

    def on_message_complete(self) -> None:
        self._messages += 1

    def data_received(self, data: bytes) -> None:
        if self._heads == self._messages:
            # httptools skips the body of a request that offers HTTP/2, as Java's clients do.
            end = data.find(b"\r\n\r\n")
            if offer := _UPGRADE.search(data, 0, end):
                data = data[: offer.start()] + data[offer.end() :]
        while data and not self._deaf and not self.transport.is_closing():
            part, data = data[: self._room], data[self._room :]
            self._room -= len(part)
            try:
                self._parser.feed_data(part)
            except self._upgrading:
                return self.transport.close()
            except self._malformed:
                pass  # uvicorn will say so, unless it follows the last request.
            if self._heads - self._begun > MAX_PIPELINED:
                return self.transport.abort()
            self._inner.data_received(part)
            if not self._room:
                self._deaf = True
                self._hang_up()
        return None

    def _hang_up(self) -> None:
        """A request in front of the head that is too large still gets its reply."""
        if self._heads > self._messages:
            self.transport.close()
        elif self._heads == self._begun and self.idle and not self.transport.is_closing():
            self.transport.write(_TOO_LARGE)
            self.transport.close()

    def end(self, task: asyncio.Task[Any]) -> None:
        super().end(task)
        if self._deaf:
            self._hang_up()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._heads > self._begun:  # uvicorn tells only the last request of the line.
            for task in self._serving:
                task.cancel()


def gate_class() -> type[Gate]:
    return _HttptoolsGate if find_spec("httptools") else Gate


def gated(app: AsgiApp) -> AsgiApp:
    """`app`, telling each connection's gate of its requests, and its client of the last."""

    async def serve(scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        gate: Gate = scope["state"].pop(_STATE_KEY)
        task = cast("asyncio.Task[Any]", asyncio.current_task())

        def relay(message: dict[str, Any]) -> Any:
            if gate.leaving and message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), (b"connection", b"close")]
                message = {**message, "headers": headers}
            return send(message)

        gate.begin(task)
        try:
            await app(scope, receive, relay)
        except asyncio.CancelledError:
            if not gate.transport.is_closing():
                raise
        finally:
            gate.end(task)

    return serve
