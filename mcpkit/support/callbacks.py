"""For code that may be called from a bare loop callback, where anyio finds no event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from mcpkit.support.loop import asyncio_loop

_running: set[asyncio.Task[None]] = set()


def call_in_task(fn: Callable[[], object]) -> None:
    """Call `fn` now if that is inside a task, and otherwise soon, in one."""
    loop = asyncio_loop()
    if loop is None or asyncio.current_task(loop) is not None:
        fn()
        return

    async def call() -> None:
        fn()

    _running.add(task := loop.create_task(call()))
    task.add_done_callback(_running.discard)
