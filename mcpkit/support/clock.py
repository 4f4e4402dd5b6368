"""Timeouts that cost no task each, and that stand still while a person is logging in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

import anyio

from mcpkit.support.loop import Background

current_clock: ContextVar[Clock | None] = ContextVar("current_clock", default=None)


class Timer:
    """Due after `seconds` with no `restart()` and no `holds`, and at `ceiling` in any case."""

    __slots__ = ("ceiling", "deadline", "expire", "holds", "seconds")

    def __init__(self, seconds: float, limit: float, expire: Callable[[], object]) -> None:
        now = monotonic()
        self.seconds = seconds
        self.deadline = now + seconds
        self.ceiling = now + (limit or seconds)
        self.expire = expire
        self.holds = 0

    def restart(self) -> None:
        self.deadline = monotonic() + self.seconds


class Clock:
    """Watches any number of timers with one task, which wakes only when one may be due."""

    def __init__(self) -> None:
        # True once it is closed, or its event loop has ended.
        self.ended = False
        self._timers: set[Timer] = set()
        self._pauses = 0
        self._paused_at = 0.0
        self._wake_at = inf
        self._nap = anyio.CancelScope()
        self._task = Background(self._run)

    def start(self, seconds: float, expire: Callable[[], object], limit: float = 0) -> Timer:
        timer = Timer(seconds, limit, expire)
        self._timers.add(timer)
        if timer.deadline < self._wake_at or timer.ceiling < self._wake_at:
            self._nap.cancel()
        return timer

    def stop(self, timer: Timer) -> None:
        self._timers.discard(timer)

    def close(self) -> None:
        self._task.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            self._paused_at = monotonic()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                for timer in self._timers:
                    timer.restart()
                    timer.ceiling += monotonic() - self._paused_at
                self._nap.cancel()

    async def _run(self) -> None:
        try:
            await self._watch()
        finally:
            self.ended = True

    async def _watch(self) -> None:
        while True:
            now = monotonic()
            self._wake_at = inf
            self._nap = anyio.CancelScope()
            for timer in () if self._pauses else list(self._timers):
                if timer.holds:
                    timer.restart()
                due = min(timer.deadline, timer.ceiling)
                if due <= now:
                    self._timers.discard(timer)
                    timer.expire()
                else:
                    self._wake_at = min(self._wake_at, due)
            with self._nap:
                await anyio.sleep(self._wake_at - now)


@contextmanager
def paused() -> Iterator[None]:
    """Stop the timeouts of the client on whose behalf this task runs, if there is one."""
    if clock := current_clock.get():
        with clock.paused():
            yield
    else:
        yield
