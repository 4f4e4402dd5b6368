"""The time that a gateway adds to a stdio call, beside FastMCP's proxy.

Run `python benchmarks/gateway.py`. It exits with 1 if the share is above the goal.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

import anyio

import mcpkit

CALLS = 200
ROUNDS = 7
QUIET_PEER = {"FASTMCP_LOG_LEVEL": "ERROR", "FASTMCP_CHECK_FOR_UPDATES": "off"}
GOAL = 1 / 3
ERAS = ("modern", "legacy")


async def serve() -> None:
    server = mcpkit.Server("adder")

    @server.tool
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    await server.serve()


async def proxy() -> None:
    """Given a connected client it keeps one session, instead of opening one for each call."""
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    async with Client(StdioTransport(sys.executable, [__file__, "serve"])) as backend:
        await create_proxy(backend).run_stdio_async(show_banner=False, log_level="ERROR")


async def round_trip(client: mcpkit.Client, tool: str) -> float:
    times = []
    for number in range(CALLS):
        began = perf_counter()
        result = await client.call_tool(tool, {"a": number, "b": 1})
        times.append(perf_counter() - began)
        assert result.text == str(number + 1), result.text
    return median(times)


async def _measure(config: Path, era: str) -> dict[str, float]:
    routes = {
        "direct": ([__file__, "serve"], "add"),
        "mcpkit": (["-m", "mcpkit", "gateway", "--config", str(config)], "mcp_adder_add"),
        "fastmcp": ([__file__, "proxy"], "add"),
    }
    async with AsyncExitStack() as stack:
        clients = {}
        for name, (args, _) in routes.items():
            client = mcpkit.Client([sys.executable, *args], era=era, connect_timeout=120)
            clients[name] = await stack.enter_async_context(client)
        # The routes take turns, so that a change in load falls on all. The first round warms up.
        rounds = [
            {name: await round_trip(clients[name], tool) for name, (_, tool) in routes.items()}
            for _ in range(ROUNDS + 1)
        ][1:]
    added = {
        name: median(times[name] - times["direct"] for times in rounds)
        for name in ("mcpkit", "fastmcp")
    }
    return {"direct": median(times["direct"] for times in rounds), **added}


def measure() -> dict[str, dict[str, float]]:
    """By the client's era, in seconds: the "direct" call, and what "mcpkit" and "fastmcp" add."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, QUIET_PEER, MCPKIT_HOME=folder),
    ):
        entry = {"command": sys.executable, "args": [__file__, "serve"]}
        (config := Path(folder, "mcp.json")).write_text(
            json.dumps({"mcpServers": {"adder": entry}})
        )
        return {era: anyio.run(_measure, config, era) for era in ERAS}


def main() -> int:
    print(f"Client  direct µs  mcpkit adds µs  FastMCP adds µs  share (goal: under {GOAL:.0%})")
    shares = []
    for era, found in measure().items():
        direct, ours, theirs = (seconds * 1e6 for seconds in found.values())
        shares.append(ours / theirs)
        print(f"{era:6}  {direct:9,.0f}  {ours:14,.0f}  {theirs:15,.0f}  {shares[-1]:5.1%}")
    return int(max(shares) >= GOAL)


if __name__ == "__main__":
    sys.exit(anyio.run({"serve": serve, "proxy": proxy}[sys.argv[1]]) if sys.argv[1:] else main())
