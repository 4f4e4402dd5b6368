"""Tasks in the store. Every change is a compare-and-swap, so any replica may make it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, decode, encode
from mcpkit.protocol.names import BUSY, INTERNAL_ERROR
from mcpkit.server.core.limits import Limits
from mcpkit.server.stores.access import StoreAccess
from mcpkit.server.stores.base import StoreError
from mcpkit.server.tasks.record import Task

MAX_CONFLICTS = 100


class Stored(NamedTuple):
    task: Task
    # What `task` was read from, and the store must still hold for a change to count.
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> Stored:
        # Not `decode`: a record nests answers and results deeper than a message may be.
        fields = json.loads(data)
        # Older code skips the fields that a newer replica has added.
        known = {k: v for k, v in fields.items() if k in Task.__dataclass_fields__}
        return cls(Task(**known), data)


def topic(id: str) -> str:
    """Where a task's status is published, whenever what a client sees of it has changed."""
    return f"task:{id}"


class Ledger:
    def __init__(self, store: StoreAccess, limits: Limits) -> None:
        self.store = store
        self.limits = limits
        self._own_queue = f"{store.prefix}process:{os.urandom(8).hex()}"

    def queue(self, tool: str) -> str:
        """Replicas share a queue for each tool, so none takes work that it cannot do.

        Processes that merely have the same name and home may be configured differently, so on
        the default store each has a queue of its own.
        """
        return f"{self.store.prefix}queue:{tool}" if self.store.shared else self._own_queue

    def _key(self, id: str) -> str:
        return f"{self.store.prefix}task:{id}"

    async def create(self, task: Task, call: Json) -> None:
        """`call` never changes, and may be large, so it has a record of its own."""
        ttl, limit = 2 * self.limits.task_ttl, self.limits.max_tasks
        key, data = self._key(task.id), encode(vars(task))
        await self.store.put(f"call:{task.id}", encode(call), ttl)
        try:
            queued = await self.store.call(lambda s: s.enqueue(task.queue, key, data, ttl, limit))
        except StoreError:
            if await self._arrived(task):
                return
            raise
        if not queued:
            await self.store.delete(f"call:{task.id}")
            raise ProtocolError(
                BUSY, f"The server has its limit of {limit:,} unfinished tasks. Try later."
            )

    async def _arrived(self, task: Task) -> bool:
        """Settle a write whose answer was lost. After False the task cannot run, come what may."""
        with suppress(StoreError):
            if await self.store.get(f"task:{task.id}") is not None:
                return True
            await self.withdraw(task.id)
            if await self.store.get(f"task:{task.id}") is None:
                return False
            # It came just now, and may or may not have read its call first.
        raise ProtocolError(
            INTERNAL_ERROR,
            "The server's store failed while the task was being queued, so it may yet run. "
            f"Ask after the task {task.id} before you start it again.",
            {"taskId": task.id},
        ) from None

    async def withdraw(self, id: str) -> None:
        """If this task is queued after all, it finds no call to make."""
        await self.store.delete(f"call:{id}")

    async def call_of(self, id: str) -> Json | None:
        data = await self.store.get(f"call:{id}")
        return None if data is None else decode(data)

    async def claim(self, tools: Iterable[str], count: int) -> list[bytes]:
        queues, lease = sorted({self.queue(tool) for tool in tools}), self.limits.task_lease
        claimed = await self.store.call(lambda store: store.claim(queues, count, lease))
        return [data for _, data in claimed]

    async def change(self, id: str, edit: Callable[[Task], object]) -> Task | None:
        """The task after `edit`, which may run several times and may change nothing."""
        for _ in range(MAX_CONFLICTS):
            data = await self.store.get(f"task:{id}")
            if data is None:
                return None
            stored = Stored.of(data)
            if await self.try_change(stored, edit):
                return stored.task
        raise StoreError("The task is changing too fast to be updated. Try again.")

    async def try_change(self, stored: Stored, edit: Callable[[Task], object]) -> bool:
        """False if someone else has changed the task since it was read."""
        task, old = stored
        was_final, updated = task.final, task.updated
        edit(task)
        if was_final or (new := encode(vars(task))) == old:
            return True
        now, ttl = time.time(), self.limits.task_ttl
        delay = None
        if task.final:
            task.expires = now + ttl
            new = encode(vars(task))
        else:
            delay, ttl = max(task.due - now, 0), ttl + max(task.expires - now, 0)
        key = self._key(task.id)
        if not await self.store.call(lambda s: s.swap(key, old, new, ttl, task.queue, delay)):
            return False
        with suppress(StoreError):  # Polls, heartbeats and expiry make up for these.
            if task.updated != updated:
                await self.store.publish(topic(task.id), task.status.encode())
            if task.final:
                await self.store.delete(f"call:{task.id}")
        return True
