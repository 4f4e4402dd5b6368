import anyio
import pytest
from pydantic import AnyUrl

from mcpkit import Limits, resource, tool
from tests.server.wire import cancel, modern, server_with, wire

pytestmark = pytest.mark.anyio

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


def first():
    pass


async def listen(client, id, **wanted):
    await client.send(modern(id, "subscriptions/listen", notifications=wanted))
    return await client.receive()


async def test_a_listener_hears_only_what_it_asked_for_until_a_graceful_end():
    server = server_with(first)
    wanted = {"toolsListChanged": True, "resourceSubscriptions": ["n://1"]}
    async with wire(server) as client:
        agreed = await listen(client, "l", **wanted)
        assert agreed["params"] == {"_meta": {SUBSCRIPTION: "l"}, "notifications": wanted}
        server.add(resource("n://2")(lambda: ""))
        server.resource_updated("n://2")
        await anyio.to_thread.run_sync(server.resource_updated, AnyUrl("n://1"))
        assert (await client.receive())["params"] == {"_meta": {SUBSCRIPTION: "l"}, "uri": "n://1"}
        for change, names in (
            (lambda: server.add(tool(lambda: 1, name="second")), ["first", "second"]),
            (lambda: server.remove(first), ["second"]),
            (lambda: server.remove("second"), []),
        ):
            change()
            assert (await client.receive())["method"] == "notifications/tools/list_changed"
            assert [each["name"] for each in (await client.result("tools/list"))["tools"]] == names
        await client.stream.send_eof()
        assert (await client.receive())["result"]["_meta"][SUBSCRIPTION] == "l"


async def test_listeners_have_a_limit_and_do_not_crowd_out_calls():
    server = server_with(first, limits=Limits(max_listeners=2, max_requests=1))
    async with wire(server) as client:
        for id in "ab":
            assert "params" in await listen(client, id)
        assert "limit of 2" in (await listen(client, "c"))["error"]["message"]
        await client.send(cancel("a"))
        await client.call("first")
        assert "params" in await listen(client, "d")


async def test_a_handshake_past_the_limit_of_listeners_is_refused_and_can_be_repeated():
    async with wire(first, limits=Limits(max_listeners=1)) as client:
        await listen(client, "a")
        client.legacy = True
        refusal = await client.error("initialize", protocolVersion="2025-11-25")
        assert "limit of 1" in refusal["message"]
        await client.send(cancel("a"))
        await client.result("ping")
        await client.initialize()


async def test_a_listener_that_does_not_read_stalls_nobody_and_gets_changes_merged():
    server = server_with(first)
    uri = "n://" + "x" * 8000
    async with wire(server) as slow, wire(server) as quick:
        for client in slow, quick:
            await listen(client, "l", resourceSubscriptions=[uri], toolsListChanged=True)
        for _ in range(600):
            server.resource_updated(uri)
            assert (await quick.receive())["params"]["uri"] == uri
        server.remove(first)
        backlog = 0
        while (await slow.receive())["method"] != "notifications/tools/list_changed":
            backlog += 1
    assert 0 < backlog < 300


async def test_a_legacy_client_subscribes_and_hears_of_list_changes():
    server = server_with(first)
    async with wire(server) as client:
        await client.initialize()
        await client.result("resources/subscribe", uri="n://1")
        server.resource_updated("n://1")
        assert (await client.receive())["params"] == {"uri": "n://1"}
        await client.result("resources/unsubscribe", uri="n://1")
        server.resource_updated("n://1")
        server.resources_changed()
        changed = {"jsonrpc": "2.0", "method": "notifications/resources/list_changed"}
        assert await client.receive() == changed
