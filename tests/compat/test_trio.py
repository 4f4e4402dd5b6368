"""Under trio everything works but questions, which say so."""

import httpx2
import pytest
from starlette.responses import PlainTextResponse

from mcpkit import Client
from mcpkit.compat import Context, FastMCP

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "trio"


async def later(value):
    return value


async def test_plain_functions_may_return_coroutines():
    mcp = FastMCP(run_in_thread=True)
    mcp.tool(lambda: later("tea"), name="stock")
    mcp.custom_route("/health", ["GET"])(lambda request: later(PlainTextResponse("up")))
    async with Client(mcp) as client:
        assert (await client.call_tool("stock")).text == "tea"
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(mcp.asgi())) as http:
        assert (await http.get("http://localhost/health")).text == "up"


async def test_a_client_that_takes_questions_can_call_tools():
    mcp, events = FastMCP(), []
    mcp.tool(lambda: "tea", name="stock")

    @mcp.tool
    async def order(ctx: Context):
        events.append("charged")
        await ctx.elicit("Sure?")

    async with Client(mcp, on_elicit=lambda question: {}) as client:
        assert (await client.call_tool("stock")).text == "tea"
        assert "a question needs asyncio" in (await client.call_tool("order")).text
    assert events == ["charged"]
