"""Helps anyio tell which event loop is running."""

from __future__ import annotations

import sys

from mcpkit.support.loop import asyncio_loop


def declare_backend() -> None:
    """Say so in the current context, and in all that inherit from it, if asyncio is running.

    anyio asks sniffio when that is installed. Left alone, sniffio finds nothing in a plain
    callback of the loop, and finds trio in a context that was copied from a trio task.
    """
    if asyncio_loop() and (sniffio := sys.modules.get("sniffio")):
        sniffio.current_async_library_cvar.set("asyncio")
