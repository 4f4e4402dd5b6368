"""The server under load. `python subject.py [http]` serves it."""

import asyncio
import gc
import logging
import os
import subprocess
import sys
import threading
import time
from typing import Annotated

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from mcpkit import Context, Depends, Limits, Server, ToolError

limits = {"max_threads": 8, "max_message_bytes": 1 << 20, "max_listeners": 100}
server = Server("subject", limits=Limits(**limits))
held = set()
leaked = []


class Row(BaseModel):
    id: int
    name: str


class Table(BaseModel):
    rows: list[Row]


def holding():
    held.add(token := object())
    try:
        yield
    finally:
        held.remove(token)


Held = Annotated[None, Depends(holding)]


@server.tool
async def add(a: int, b: int) -> int:
    return a + b


@server.tool
def row(id: int, ctx: Context, _: Held) -> Row:
    ctx.progress(1)
    return Row(id=id, name=str(id))


@server.tool
def fail(n: int) -> str:
    raise ToolError(f"no {n}")


@server.tool
async def crash(n: int) -> str:
    raise KeyError("hunter2")


@server.tool
async def ask(n: int, ctx: Context, _: Held) -> str:
    return f"{await ctx.confirm(f'{n}?')} {await ctx.once(str, n)}"


@server.tool
async def hang(ctx: Context, _: Held) -> None:
    await ctx.progress(1)
    await asyncio.Event().wait()


@server.tool
def block(ctx: Context, _: Held) -> None:
    ctx.progress(1)
    while not ctx.cancelled:
        time.sleep(0.005)


@server.tool
def stuck(ctx: Context) -> None:
    ctx.progress(1)
    threading.Event().wait()


@server.tool
async def hoard(size: int, ctx: Context) -> None:
    await ctx.once(lambda: "x" * size)
    await ctx.confirm("Go on?")


@server.tool
async def total(numbers: list[int]) -> int:
    return sum(numbers)


@server.tool
async def size(table: Table) -> int:
    return len(table.rows)


@server.resource("numbers://{n}")
async def number(n: int) -> str:
    return str(n)


@server.tool(thread=False)
def leak(what: str) -> None:
    """For the test that the measures notice one."""
    if what == "blocks":
        leaked.extend([n] for n in range(20_000))
    elif what == "megabytes":
        leaked.append(b"x" * (40 << 20))
    elif what == "threads":
        for _ in range(40):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    elif what == "descriptors":
        leaked.extend(os.pipe())
    else:
        leaked.append(subprocess.Popen([sys.executable, "-c", ""]))


@server.tool(name="inside", thread=False)
def census() -> dict[str, int]:
    # pydantic keeps the last 16,384 short strings. Filling up would look like a leak.
    from_json(to_json([f"filler {n}" for n in range(100_000)]))
    gc.collect()
    return {"pid": os.getpid(), "blocks": sys.getallocatedblocks(), "held": len(held)}


if __name__ == "__main__":
    logging.getLogger("mcpkit.server").disabled = True  # Thousands of crashes are intended.
    if sys.argv[1:] == ["http"]:
        server.run("http", port=0, max_sessions=50)
    else:
        server.run()
