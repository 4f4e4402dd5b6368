"""What replicas tell each other of their sessions, over the store's bus."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from mcpkit.protocol.messages import Json, encode
from mcpkit.server.stores.access import RECONNECTED, StoreAccess
from mcpkit.server.stores.base import StoreError
from mcpkit.support.backend import declare_backend
from mcpkit.support.loop import Background

FORMAT = 1
# How long, and how much of, what clients sent is kept to be passed on again.
REPEAT_SECONDS = 60.0
MAX_REPEAT_BYTES = 1024 * 1024
_MAX_UNPUBLISHED = 10_000
_TOPIC = "session:notices"


class Notices:
    """`hear` is given each notice of another replica."""

    def __init__(self, store: StoreAccess, hear: Callable[[Json], None]) -> None:
        self._store, self._hear = store, hear
        self._name = os.urandom(8).hex()
        self._unpublished: deque[bytes] = deque(maxlen=_MAX_UNPUBLISHED)
        self._publisher: Background | None = None
        self._kept: deque[tuple[float, bytes]] = deque()
        self._kept_bytes = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with (
            self._store.subscribed(_TOPIC, self._on_notice),
            self._store.subscribed(RECONNECTED, self._on_reconnected),
        ):
            yield

    async def tell(self, session: str, kind: str, members: Json) -> None:
        notice = self._encoded(session, kind, members)
        # The client will not send its answer or cancellation again, and a second does no harm.
        if kind == "message" and len(notice) <= MAX_REPEAT_BYTES:
            self._keep(notice)
        await self._store.publish(_TOPIC, notice)

    def tell_soon(self, session: str, kind: str, members: Json) -> None:
        self._publish_soon(self._encoded(session, kind, members))

    def _encoded(self, session: str, kind: str, members: Json) -> bytes:
        head = {"format": FORMAT, "from": self._name, "session": session, "kind": kind}
        return encode(head | members)

    def _publish_soon(self, notice: bytes) -> None:
        self._unpublished.append(notice)
        if self._publisher is None or self._publisher.done:
            declare_backend()  # This may be a plain callback of the loop.
            self._publisher = Background(self._publish)

    async def _publish(self) -> None:
        while self._unpublished:
            with suppress(StoreError):
                await self._store.publish(_TOPIC, self._unpublished.popleft())

    def _keep(self, notice: bytes) -> None:
        self._kept.append((monotonic(), notice))
        self._kept_bytes += len(notice)
        while self._kept_bytes > MAX_REPEAT_BYTES:
            self._kept_bytes -= len(self._kept.popleft()[1])

    def _repeat(self) -> None:
        for sent_at, notice in self._kept:
            if monotonic() - sent_at < REPEAT_SECONDS:
                self._publish_soon(notice)

    def _on_reconnected(self, _: bytes) -> None:
        """This replica may have missed anything, including another's call for a repeat."""
        self.tell_soon("", "repeat", {})
        self._repeat()

    def _on_notice(self, message: bytes) -> None:
        notice = json.loads(message)  # It may be a level deeper than `decode` allows.
        if notice["format"] != FORMAT or notice["from"] == self._name:
            return
        if notice["kind"] == "repeat":
            self._repeat()
        else:
            self._hear(notice)
