"""Sequential stdio calls: mcpkit's client beside the official one, against the same server.

Run `python benchmarks/client.py`. It exits with 1 if the ratio is below the goal against the bare
server, where the time is the clients' own. An mcpkit server adds the same time to both.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable
from statistics import median
from time import perf_counter
from typing import Any

import anyio
from pydantic_core import from_json, to_json

import mcpkit

CALLS = 500
ROUNDS = 21
GOAL = 5.0


def serve() -> None:
    server = mcpkit.Server("adder")

    @server.tool
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    server.run()


def serve_bare() -> None:
    """The same tool with no framework, so that nearly all of the time is the client's."""
    schema = {"type": "object"}
    tool = {"name": "add", "inputSchema": schema, "outputSchema": {"type": "integer"}}
    fixed: dict[str, Any] = {
        "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
        "tools/list": {"tools": [tool]},
    }
    for line in sys.stdin.buffer:
        request = from_json(line)
        if request["method"] == "tools/call":
            total = sum(request["params"]["arguments"].values())
            result = {"content": [{"type": "text", "text": str(total)}], "structuredContent": total}
        else:
            result = {**fixed[request["method"]], "ttlMs": 0, "cacheScope": "public"}
        result["resultType"] = "complete"
        os.write(1, to_json({"jsonrpc": "2.0", "id": request["id"], "result": result}) + b"\n")


async def rate(call: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> float:
    """Calls a second."""
    began = perf_counter()
    for number in range(CALLS):
        result = await call("add", {"a": number, "b": 1})
        assert result.content[0].text == str(number + 1)
    return CALLS / (perf_counter() - began)


async def compare(server: list[str]) -> dict[str, float]:
    import mcp

    parameters = mcp.StdioServerParameters(command=sys.executable, args=server)
    async with (
        mcpkit.Client([sys.executable, *server]) as ours,
        mcp.Client(mcp.stdio_client(parameters)) as theirs,
    ):
        # The clients take turns, so that a change in load falls on both. The first round warms up.
        rounds = [
            (await rate(ours.call_tool), await rate(theirs.call_tool)) for _ in range(ROUNDS + 1)
        ][1:]
    return {
        "mcpkit": median(first for first, _ in rounds),
        "official": median(second for _, second in rounds),
        "ratio": median(first / second for first, second in rounds),
    }


def measure() -> dict[str, dict[str, float]]:
    """By server: the calls a second of "mcpkit" and of the "official" client, and their "ratio"."""
    return {name: anyio.run(compare, [__file__, name]) for name in SERVERS}


def main() -> int:
    found = measure()
    print(f"Server  mcpkit calls/s  official calls/s  ratio (goal: {GOAL:g})")
    for name, row in found.items():
        print(f"{name:6}  {row['mcpkit']:14,.0f}  {row['official']:16,.0f}  {row['ratio']:5.1f}")
    return int(found["bare"]["ratio"] < GOAL)


SERVERS = {"mcpkit": serve, "bare": serve_bare}

if __name__ == "__main__":
    sys.exit(SERVERS[sys.argv[1]]() if sys.argv[1:] else main())
