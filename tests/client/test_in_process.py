"""The client against mcpkit's own server: in process, and over a third party's transport."""

import anyio
import pytest

from mcpkit import Client, Context, Server, ServerConfig, SyncClient, ToolError, TransportError
from mcpkit.client import Change, LogMessage, Progress
from mcpkit.plugin import StreamConnection, Transport, serve_stream
from mcpkit.plugin.manager import Plugins
from tests.client.helpers import eventually

pytestmark = pytest.mark.anyio
both_eras = pytest.mark.parametrize("era", ["modern", "legacy"])


@pytest.fixture
def events():
    return []


@pytest.fixture
def server(events):
    async def lifespan():
        events.append("up")
        yield
        events.append("down")

    server = Server("notes", version="2", lifespan=lifespan, ttl_ms=60_000)

    @server.tool
    async def delete(ctx: Context) -> str:
        if not await ctx.confirm("Delete?"):
            raise ToolError("Not deleted.")
        await ctx.progress(1, 2, "Half")
        await ctx.log("Deleted")
        return "Done"

    @server.tool
    def crash() -> str:
        raise KeyError("hunter2")

    @server.tool
    async def hang() -> str:
        try:
            events.append("hanging")
            await anyio.sleep_forever()
        finally:
            events.append("cancelled")

    @server.resource("notes://{id}")
    def note(id: int) -> bytes:
        return bytes([id])

    return server


@both_eras
async def test_a_call_asks_reports_and_logs(server, events, era):
    async with Client(server, era=era, on_elicit=lambda question: False) as client:
        assert (client.server_info.name, client.server_info.version) == ("notes", "2")
        assert (await client.call_tool("delete")).is_error
        callbacks = {"on_progress": events.append, "on_log": events.append}
        result = await client.call_tool("delete", on_elicit=lambda question: True, **callbacks)
        assert result.text == "Done"
        assert (await client.read_resource("notes://7"))[0].data == b"\x07"
    assert events == ["up", Progress(1, 2, "Half"), LogMessage("info", "Deleted"), "down"]


@both_eras
async def test_the_original_exception_is_raised_only_on_request(server, era):
    async with Client(server, era=era) as client:
        result = await client.call_tool("crash")
        assert result.is_error
        assert "hunter2" not in result.text
    with pytest.raises(KeyError, match="hunter2"):
        async with Client(server, era=era, raise_exceptions=True) as client:
            await client.call_tool("crash")


@both_eras
async def test_cancelling_reaches_the_tool(server, events, era):
    async with Client(server, era=era) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "hang")
            await eventually(lambda: "hanging" in events)
            group.cancel_scope.cancel()
        await eventually(lambda: "cancelled" in events)


@both_eras
async def test_changes_arrive_and_the_callback_may_use_the_client(server, era):
    seen = {}

    async def changed(change):
        seen[change] = [tool.name for tool in await client.list_tools()]

    async with Client(server, era=era, on_change=changed) as client:
        before = [tool.name for tool in await client.list_tools()]

        @server.tool
        def extra() -> None: ...

        await eventually(lambda: seen)
        assert sorted(seen[Change("tools")]) == sorted([*before, "extra"])
        await client.subscribe("notes://7")
        server.resource_updated("notes://7")
        await eventually(lambda: Change("resource", "notes://7") in seen)


async def test_a_failing_lifespan_is_named():
    async def lifespan():
        raise OSError("No database")
        yield

    server = Server("notes", lifespan=lifespan)
    with pytest.raises(TransportError, match="lifespan raised OSError"):
        await Client(server).connect()
    with pytest.raises(TransportError, match="No database"):
        await Client(server, raise_exceptions=True).connect()


def test_the_blocking_twin(server, events):
    with SyncClient(server, on_elicit=lambda question: True) as client:
        assert client.call_tool("delete").text == "Done"
    assert events == ["up", "down"]


async def test_a_socket_transport_is_a_few_lines(server, project, monkeypatch):
    class Unix(Transport):
        name = "unix"

        async def connect(self, config, options):
            return StreamConnection(await anyio.connect_unix(config.options["path"]), options)

    monkeypatch.setattr(Plugins, "transport", lambda self, name: Unix())
    config = ServerConfig("notes", transport="unix", options={"path": "socket"})
    with pytest.raises(TransportError, match='"notes" cannot be reached'):
        await Client(config).connect()
    losses = []
    async with await anyio.create_unix_listener("socket") as listener:

        async def serve_one():
            async with await listener.accept() as stream:
                await serve_stream(server.endpoint, stream)

        client = Client(config, on_elicit=lambda question: True, on_disconnect=losses.append)
        async with anyio.create_task_group() as group:
            group.start_soon(serve_one)
            await client.connect()
            assert (await client.call_tool("delete")).text == "Done"
            group.cancel_scope.cancel()
    await eventually(lambda: losses)
    await client.close()
    assert str(losses[0]) == 'Server "notes" closed the connection.'
