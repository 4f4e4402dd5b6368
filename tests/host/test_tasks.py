import anyio
import pytest

from mcpkit import Client, Context, Host, ProtocolError, Server, ToolError
from mcpkit.client import Task
from mcpkit.host import CallResult, HostTask
from mcpkit.plugin import Policy
from mcpkit.server import Identity
from tests.client.helpers import eventually

pytestmark = pytest.mark.anyio
NO_TASKS = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}


@pytest.fixture
def server():
    server = Server("jobs")
    server.events = []

    @server.tool(task="required")
    async def build(ctx: Context) -> str:
        return "built" if await ctx.confirm("Go?") else "skipped"

    @server.tool(task="required")
    async def wait() -> str:
        server.events.append("started")
        try:
            await anyio.sleep(100)
        finally:
            server.events.append("cancelled")
        return "late"

    server.tool(lambda: "plain", name="plain")
    return server


async def test_a_host_follows_a_task_or_hands_back_its_handle(server):
    async with Host({"s": server}, on_elicit=lambda question: True) as host:
        assert (await host.call("mcp_s_build")).text == "built"
        assert isinstance(await host.start_tool("mcp_s_plain"), CallResult)
        task = await host.start_tool("mcp_s_build")
        result = await host.wait_task(HostTask(task.name, task.id))
        assert (result.text, result.tool) == ("built", "build")
        assert (await host.get_task(task)).status == "completed"
        await host.cancel_task(task := await host.start_tool("mcp_s_wait"))
        assert (await host.wait_task(task)).text.startswith("MCP error: ")


async def test_a_hosts_task_requests_take_call_options(server):
    tenants = {}

    async def note(request, call_next):
        tenants[request.method] = request.params["_meta"].get("tenant")
        return await call_next(request)

    async with Host({"s": server}, middleware=[note]) as host:
        task = await host.start_tool("mcp_s_wait")
        await host.get_task(task, meta={"tenant": "a"})
        await host.cancel_task(task, meta={"tenant": "b"})
    assert (tenants["tasks/get"], tenants["tasks/cancel"]) == ("a", "b")


async def test_the_gateway_hands_a_handle_to_its_caller_alone(server):
    front = Host({"s": server}).gateway(local_identity=Identity("ann"))
    async with Client(front, on_elicit=lambda question: True) as ann:
        task = await ann.start_tool("mcp_s_build")
        assert isinstance(task, Task) and (await ann.get_task(task.id)).id == task.id
        front.endpoint.local_identity = Identity("bob")
        async with Client(front) as bob:
            with pytest.raises(ProtocolError, match="no such task"):
                await bob.get_task(task.id)
        assert (await ann.wait_task(task.id)).text == "built"
        await ann.cancel_task((task := await ann.start_tool("mcp_s_wait")).id)
        with anyio.fail_after(30):
            while (await ann.get_task(task.id)).status != "cancelled":
                await anyio.sleep(0.01)


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_the_gateway_follows_for_a_client_without_the_extension(server, era):
    async with Client(Host({"s": server}).gateway(), era=era, on_elicit=lambda q: True) as client:
        assert (await client.start_tool("mcp_s_build", meta=NO_TASKS)).text == "built"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: client.call_tool("mcp_s_wait", meta=NO_TASKS))
            await eventually(lambda: server.events)
            await client.call_tool("mcp_s_plain")
            tasks.cancel_scope.cancel()
        await eventually(lambda: "cancelled" in server.events)


async def test_a_tasks_result_is_redacted_and_capped_like_a_calls(server, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3t-value")

    @server.tool(task="required")
    async def fail() -> str:
        raise ToolError("bad s3cr3t-value " + "x" * 100)

    async with Client(Host({"s": server}, max_result_chars=10).gateway()) as client:
        task = await client.start_tool("mcp_s_fail")
        text = (await client.wait_task(task.id)).text
    assert text.startswith("bad *** xx\n[Truncated: ")


async def test_call_gives_a_result_even_if_it_is_marked_as_a_task(server):
    class Mislabelling(Policy):
        async def call(self, call, call_next):
            return await call_next(call) | {
                "resultType": "task",
                "taskId": "1",
                "status": "working",
            }

    async with Host({"s": server}, policies=[Mislabelling()]) as host:
        assert (await host.call("mcp_s_plain")).text == "plain"


async def test_a_gateway_leaves_alone_a_task_id_that_is_a_servers_own_business():
    def close_ticket() -> None:
        raise ProtocolError(-32603, "Ticket 7 is locked.", {"taskId": "7"})

    (tracker := Server("tracker")).tool(close_ticket)
    async with Client(Host({"s": tracker}).gateway()) as client:
        with pytest.raises(ProtocolError, match="Ticket 7") as caught:
            await client.call_tool("mcp_s_close_ticket")
    assert caught.value.data == {"taskId": "7"}
