"""Runs the caller's callbacks for the events that belong to no call."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any

from mcpkit.client.inputs import invoke
from mcpkit.support.loop import Background
from mcpkit.transports.connection import FLUSH_SECONDS, log

MAX_QUEUED_EVENTS = 10_000

Callback = Callable[[Any], object]


async def notify(callback: Callback, event: object) -> None:
    try:
        await invoke(callback, event)
    except Exception:
        log.exception("A callback failed on a %s", type(event).__name__)


class Callbacks:
    """Runs callbacks in order, apart from the reader, so that they may use the client."""

    def __init__(self) -> None:
        self._queue: deque[tuple[Callback, object]] = deque(maxlen=MAX_QUEUED_EVENTS)
        # Kept apart, so that a flood of log lines can neither push out nor delay a change.
        self._merged: OrderedDict[object, Callback] = OrderedDict()
        self._task: Background | None = None
        self._ends_at = inf

    def put(self, callback: Callback, event: object, *, merge: bool = False) -> None:
        """With `merge`, an equal event that is still waiting stands for this one too."""
        if merge:
            self._merged[event] = callback
            if len(self._merged) > MAX_QUEUED_EVENTS:
                self._merged.popitem(last=False)
        else:
            self._queue.append((callback, event))
        if self._task is None:
            self._task = Background(self._run)

    def close(self) -> None:
        """Give what is waiting a moment, and drop the rest."""
        self._ends_at = min(self._ends_at, monotonic() + FLUSH_SECONDS)

    async def _run(self) -> None:
        try:
            while (self._merged or self._queue) and monotonic() < self._ends_at:
                if self._merged:
                    event, callback = self._merged.popitem(last=False)
                    await notify(callback, event)
                if self._queue:
                    await notify(*self._queue.popleft())
        finally:
            self._task = None
