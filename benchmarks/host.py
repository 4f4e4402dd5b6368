"""Time until every server's tools are ready: warm cache against cold, and beside FastMCP.

Run `python benchmarks/host.py`. It exits with 1 if the warm time is above the goal.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any
from unittest.mock import patch

import anyio

import mcpkit

TOOLS = 20
MANY, FEW = 50, 10
ROUNDS = 3
QUIET_PEER = {"FASTMCP_LOG_LEVEL": "ERROR", "FASTMCP_CHECK_FOR_UPDATES": "off"}
GOAL = 0.1


def serve() -> None:
    server = mcpkit.Server("subject")

    async def find(query: str, limit: int = 10, exact: bool = False) -> list[str]:
        """Find the records that match a query."""
        return [query]

    for number in range(TOOLS):
        server.tool(find, name=f"find_{chr(ord('a') + number)}")
    server.run()


def config(count: int) -> dict[str, Any]:
    entry = {"command": sys.executable, "args": [__file__, "serve"]}
    letters = "abcdefghij"
    return {"mcpServers": {f"s{letters[n // 10]}{letters[n % 10]}": entry for n in range(count)}}


async def ours(folder: Path, count: int, cold: bool) -> float:
    """From discovery to a full list, which for a warm cache is before the servers are up."""
    (path := folder / "mcp.json").write_text(json.dumps(config(count)))
    if cold:
        shutil.rmtree(folder / "cache", ignore_errors=True)
    began = perf_counter()
    async with mcpkit.Host.discover(folder, config=path, connect_timeout=300) as host:
        if cold:
            await host.wait()
        exported = host.tools.export("anthropic")
        seconds = perf_counter() - began
        assert len(exported) == count * TOOLS, host.errors
        assert not (await host.call(exported[0]["name"], {"query": "x"})).is_error
    return seconds


async def theirs(count: int) -> float:
    from fastmcp import Client

    began = perf_counter()
    async with Client(config(count)) as client:
        tools = await client.list_tools()
        seconds = perf_counter() - began
    assert len(tools) == count * TOOLS
    return seconds


async def _measure(folder: Path) -> dict[str, float]:
    # The contenders take turns, so that a change in load falls on both. The first round warms up.
    few = [(await ours(folder, FEW, True), await theirs(FEW)) for _ in range(ROUNDS + 1)][1:]
    many = [
        (await ours(folder, MANY, True), await ours(folder, MANY, False)) for _ in range(ROUNDS)
    ]
    return {
        "cold": median(cold for cold, _ in many),
        "warm": median(warm for _, warm in many),
        "mcpkit": median(first for first, _ in few),
        "fastmcp": median(second for _, second in few),
    }


def measure() -> dict[str, float]:
    """Seconds: "cold" and "warm" for 50 servers, and "mcpkit" and "fastmcp" for 10, both cold."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, QUIET_PEER, MCPKIT_HOME=folder),
    ):
        return anyio.run(_measure, Path(folder))


def main() -> int:
    found = measure()
    share, ratio = found["warm"] / found["cold"], found["fastmcp"] / found["mcpkit"]
    print(
        f"{MANY} servers, {MANY * TOOLS:,} tools: cold {found['cold']:.2f} s, "
        f"warm {found['warm']:.3f} s, which is {share:.1%} (goal: under {GOAL:.0%})"
    )
    print(
        f"{FEW} servers, cold: mcpkit {found['mcpkit']:.2f} s, "
        f"FastMCP {found['fastmcp']:.2f} s, ratio {ratio:.1f}"
    )
    return int(share >= GOAL)


if __name__ == "__main__":
    sys.exit(serve() if sys.argv[1:] else main())  # type: ignore[func-returns-value]
