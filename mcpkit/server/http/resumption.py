"""The events of a handshake-era call, kept so that its client can reconnect and go on."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import anyio

from mcpkit.server.http.exchange import MAX_UNSENT_BYTES, Exchange, event

# How long the reply to a call waits for its client to come back.
RESUME_SECONDS = 60.0
_RETRY_MS = 500

# Takes events for a resumed stream, and whether they end with the reply. None ends it without.
Write: TypeAlias = Callable[[bytes, bool | None], None]


def priming(stream: str, seen: int) -> bytes:
    """An empty event, which gives a client of 2025-11-25 a place to resume from."""
    return b"id: %b-%d\nretry: %d\ndata:\n\n" % (stream.encode(), seen, _RETRY_MS)


class Tape:
    """A call's outbox. It keeps the newest events, which include any question and the reply."""

    def __init__(self, first: Exchange) -> None:
        self.name = os.urandom(8).hex()
        self.delivered = anyio.Event()
        self._first = first
        self._resumed: Write | None = None
        self._kept: deque[tuple[int, bytes]] = deque()
        self._size = self._count = 0
        self._finished = False

    @property
    def full(self) -> bool:
        return self._first.full

    async def drain(self) -> None:
        await self._first.drain()

    def send(self, message: bytes) -> None:
        self._count += 1
        numbered = b"id: %b-%d\n%b" % (self.name.encode(), self._count, event(message))
        while self._size > MAX_UNSENT_BYTES:
            self._size -= len(self._kept.popleft()[1])
        self._kept.append((self._count, numbered))
        self._size += len(numbered)
        if self._resumed is None:
            self._first.write(numbered)
        else:
            self._resumed(numbered, self._finished)

    def resume(self, seen: int, write: Write) -> None:
        self._first.close_early()
        self.close()
        self._resumed = write
        write(b"".join(data for number, data in self._kept if number > seen), self._finished)

    def close(self) -> None:
        if self._resumed is not None and not self.delivered.is_set():
            self._resumed(b"", None)

    async def finish(self, reply: bytes) -> None:
        """Send the reply, and wait a while if the client has yet to come back for it."""
        self._finished = True
        self.send(reply)
        first = self._first
        await first.end_stream()
        if self._resumed or (first.streaming and not first.delivered):
            with anyio.move_on_after(RESUME_SECONDS):
                await self.delivered.wait()
