"""Sequential stdio calls: mcpkit's client beside the official one, against the same server.

Run `python benchmarks/client.py`. It exits with 1 if the ratio is below the goal.
"""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from statistics import median
from time import perf_counter
from typing import Any

import anyio

import mcpkit

CALLS = 1000
ROUNDS = 7
GOAL = 5.0


def serve() -> None:
    server = mcpkit.Server("adder")

    @server.tool
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    server.run()


async def rate(call: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> float:
    """Calls a second."""
    began = perf_counter()
    for number in range(CALLS):
        result = await call("add", {"a": number, "b": 1})
        assert result.content[0].text == str(number + 1)
    return CALLS / (perf_counter() - began)


async def measure() -> dict[str, float]:
    import mcp

    arguments = [__file__, "serve"]
    parameters = mcp.StdioServerParameters(command=sys.executable, args=arguments)
    async with (
        mcpkit.Client([sys.executable, *arguments]) as ours,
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


def main() -> int:
    figures = anyio.run(measure)
    print(f"mcpkit client    {figures['mcpkit']:8,.0f} calls/s")
    print(f"official client  {figures['official']:8,.0f} calls/s")
    print(f"ratio            {figures['ratio']:8.1f} (goal: {GOAL:g})")
    return int(figures["ratio"] < GOAL)


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        sys.exit(main())
