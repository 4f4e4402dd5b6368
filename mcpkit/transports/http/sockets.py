"""Sockets for httpcore2, by its seam for network backends, that cost less than its own.

Its own write a request's head and body apart. That takes a second packet, and wakes the server for
a head that it cannot yet act on. They also set a timer for each step, even one that has no limit.
"""

from __future__ import annotations

import select
import sys
from collections.abc import Awaitable
from contextlib import suppress
from ssl import SSLContext
from typing import Any

import anyio
import httpcore2
import httpx2
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.tls import TLSStream

from mcpkit.transports.connection import STREAM_ERRORS


class Network(httpcore2.AsyncNetworkBackend):
    """It and its sockets raise httpx2's errors, which httpcore2 lets through."""

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *unused: Any, **options: Any
    ) -> _Socket:
        return await _opened(anyio.connect_tcp(host, port), timeout)


class _Socket(httpcore2.AsyncNetworkStream):
    """Holds what is written until the reply is asked for, which in HTTP/1.1 always comes next."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._raw = stream.extra(SocketAttribute.raw_socket)
        self._held: list[bytes] = []

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._held.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if timeout is None:
            return await self._send_and_receive(max_bytes)
        with anyio.move_on_after(timeout):
            return await self._send_and_receive(max_bytes)
        raise httpx2.ReadTimeout("timed out")

    async def _send_and_receive(self, max_bytes: int) -> bytes:
        if self._held:
            data, self._held = b"".join(self._held), []
            with suppress(*STREAM_ERRORS):  # A server may refuse, and hang up, half way.
                await self._stream.send(data)
        try:
            return await self._stream.receive(max_bytes)
        except anyio.EndOfStream:
            return b""
        except STREAM_ERRORS as error:
            raise httpx2.ReadError(str(error)) from error

    async def start_tls(
        self,
        ssl_context: SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> _Socket:
        # HTTP marks the end of a message itself, so few servers end TLS as the standard says.
        handshake = TLSStream.wrap(
            self._stream,
            server_side=False,
            hostname=server_hostname,
            ssl_context=ssl_context,
            standard_compatible=False,
        )
        try:
            return await _opened(handshake, timeout)
        except BaseException:
            await anyio.aclose_forcefully(self._stream)
            raise

    def get_extra_info(self, info: str) -> Any:
        """An idle connection that "is_readable" was closed by the server, and is not reused."""
        if info != "is_readable":
            return None
        if self._raw.fileno() < 0:
            return True
        if sys.platform == "win32":
            return bool(select.select([self._raw], [], [], 0)[0])
        watch = select.poll()  # Unlike select(), it takes descriptors above 1023.
        watch.register(self._raw, select.POLLIN)
        return bool(watch.poll(0))

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _opened(opening: Awaitable[ByteStream], timeout: float | None) -> _Socket:
    try:
        with anyio.move_on_after(timeout):
            return _Socket(await opening)
    except STREAM_ERRORS as error:
        raise httpx2.ConnectError(str(error)) from error
    raise httpx2.ConnectTimeout("timed out")
