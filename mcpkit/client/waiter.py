"""How a caller waits for news of its request, at the least cost that its event loop allows."""

from __future__ import annotations

import asyncio
from collections.abc import Generator
from typing import Any, TypeAlias

import anyio

from mcpkit.support.loop import asyncio_loop


class _TrioFuture:
    def __init__(self) -> None:
        self._event = anyio.Event()
        self.done = self._event.is_set

    def set_result(self, result: None) -> None:
        self._event.set()

    def __await__(self) -> Generator[Any, None, None]:
        return self._event.wait().__await__()


Waiter: TypeAlias = "asyncio.Future[None] | _TrioFuture"


def new_waiter() -> Waiter:
    loop = asyncio_loop()
    return loop.create_future() if loop else _TrioFuture()


def wake(waiter: Waiter | None, *, now: bool = False) -> None:
    """With `now`, the task that waits may run before this returns, up to its next wait.

    That saves a turn of the loop and its system call, a good part of the cost of a request.
    """
    if waiter is None or waiter.done():
        return
    # asyncio has no public way to ask who waits. Without this one, the task is woken as usual.
    waiting = getattr(waiter, "_callbacks", None) if now else None
    if waiting and isinstance(waiter, asyncio.Future) and not asyncio.current_task():
        [(resume, context)] = waiting
        waiter.remove_done_callback(resume)
        waiter.set_result(None)
        context.run(resume, waiter)
    else:
        waiter.set_result(None)
