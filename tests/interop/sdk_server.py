"""One server on three peers' APIs: `python sdk_server.py {mcp1,mcp2,fastmcp} TRANSPORT [PORT]`."""

import sys

import anyio
from pydantic import BaseModel

peer, transport, *rest = sys.argv[1:]
address = {"host": "127.0.0.1", "port": int(rest[0])} if rest else {}
if peer == "mcp1":
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("peer", instructions="Be kind.", log_level="ERROR", **address)
elif peer == "mcp2":
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("peer", instructions="Be kind.", log_level="ERROR")
else:
    from fastmcp import Context, FastMCP

    server = FastMCP("peer", instructions="Be kind.")

events = []


class Sum(BaseModel):
    total: int


class Name(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int) -> Sum:
    """Add two numbers."""
    return Sum(total=a + b)


@server.tool()
def fail() -> str:
    raise ValueError("no")


@server.tool()
async def count(ctx: Context) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3)
        await anyio.sleep(0.02)
    return "counted"


@server.tool()
async def hang(ctx: Context) -> str:
    try:
        await ctx.report_progress(0)
        await anyio.sleep(100)
    finally:
        events.append("cancelled")
    return "late"


@server.tool()
def history() -> str:
    return ",".join(events)


if peer == "mcp2":
    from typing import Annotated

    from mcp.server.mcpserver import Elicit, Resolve

    def who() -> Elicit[Name]:
        return Elicit("Who?", Name)

    @server.tool()
    def greet(answer: Annotated[Name, Resolve(who)]) -> str:
        return f"Hello, {answer.name}"
else:

    @server.tool()
    async def greet(ctx: Context) -> str:
        return f"Hello, {(await ctx.elicit('Who?', Name)).data.name}"


@server.resource("notes://index")
def index() -> str:
    return "all notes"


@server.resource("notes://note/{id}")
def note(id: str) -> str:
    return f"note {id}"


@server.prompt()
def review(id: int) -> str:
    return f"Review {id}"


quiet = {"show_banner": False, "log_level": "ERROR"} if peer == "fastmcp" else {}
server.run(transport, **quiet, **({} if peer == "mcp1" else address))
