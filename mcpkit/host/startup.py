"""How long to wait for servers that are starting, without waiting out one that never will."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

import anyio

PATIENCE_SECONDS = 3.0
# The wait as a whole lasts at most this many times the patience.
CEILING = 5


async def wait_for_starters(
    remaining: Callable[[], int], moved: Callable[[], anyio.Event], patience: float
) -> None:
    """Return when none remains, or after `patience` seconds with no sign of progress."""
    with anyio.move_on_after(patience * CEILING):
        before, deadline = remaining(), monotonic() + patience
        while count := remaining():
            if count < before:
                before, deadline = count, monotonic() + patience
            if monotonic() >= deadline:
                if not await _children_at_work():
                    return
                deadline = monotonic() + patience / 3
            with anyio.move_on_after(deadline - monotonic()):
                await moved().wait()


async def _children_at_work() -> bool:
    """A server that is short of processor time is not mute. Only Linux is asked."""
    for _ in range(4):
        children, running = set(), set()
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                stat = (entry / "stat").read_bytes()
                state, parent, _group, session = stat.rpartition(b")")[2].split()[:4]
                if int(parent) == os.getpid():
                    children.add(int(entry.name))
                if state in (b"R", b"D"):
                    running.add(int(session))
        if children & running:  # Each server leads a session, which its own children share.
            return True
        await anyio.sleep(0.02)
    return False
