"""The cache, and the notifications that keep it and the caller up to date."""

import anyio
import httpx2
import pytest

from mcpkit import Client, ProtocolError
from mcpkit.client import Change
from tests.client.helpers import eventually, in_turn, scripted

pytestmark = pytest.mark.anyio
CHANGING = {"tools": {"listChanged": True}}


def tools(ttl=60_000, scope="private"):
    return lambda x: x.result(tools=[{"name": "a"}], ttlMs=ttl, cacheScope=scope)


def acknowledge(exchange):
    exchange.stream()
    meta = {"io.modelcontextprotocol/subscriptionId": exchange.message["id"]}
    params = {"_meta": meta, "notifications": exchange.params["notifications"]}
    exchange.event({"method": "notifications/subscriptions/acknowledged", "params": params})


def listen(exchange):
    acknowledge(exchange)
    exchange.hold()


@pytest.mark.parametrize(
    ("route", "options", "fetches"),
    [
        (tools(), {}, 1),
        (tools(), {"auth": "token"}, 1),
        (tools(), {"cache": False}, 2),
        (tools(0), {}, 2),
        (tools(-5), {}, 2),
        (tools(10), {}, 2),
        (tools(), {"auth": httpx2.Auth()}, 2),
        (tools(scope="public"), {"auth": httpx2.Auth()}, 1),
    ],
)
async def test_what_is_reused(route, options, fetches):
    with scripted({"tools/list": route}) as server:
        async with Client(server.url, **options) as client:
            (await client.list_tools())[0].raw["name"] = "spoilt"
            await anyio.sleep(0.03)
            assert (await client.list_tools())[0].name == "a"
        assert len(server.got("tools/list")) == fetches


async def test_the_cache_is_keyed_by_request_and_can_be_passed_by():
    def read(x):
        x.result(contents=[{"uri": x.params["uri"], "text": x.params["uri"]}], ttlMs=60_000)

    with scripted({"resources/read": read}) as server:
        async with Client(server.url) as client:
            assert [(await client.read_resource(uri))[0].text for uri in "aba"] == list("aba")
            await client.read_resource("a", meta={"traceparent": "1"})
            assert len(server.got("resources/read")) == 2
            await client.read_resource("a", meta={"tenant": "other"})
            await client.read_resource("a", refresh=True)
            assert len(server.got("resources/read")) == 4


async def test_a_change_ends_what_is_cached_even_with_no_callback():
    routes = {"tools/list": tools(), "subscriptions/listen": listen}
    with scripted(routes, capabilities=CHANGING) as server:
        async with Client(server.url) as client:
            await client.list_tools()
            server.got("subscriptions/listen")[0].event(
                {"method": "notifications/tools/list_changed"}
            )
            with anyio.fail_after(30):
                while len(server.got("tools/list")) < 2:
                    await client.list_tools()
                    await anyio.sleep(0.01)


async def test_a_reply_that_a_change_overtook_is_not_kept():
    def overtaken(x):
        x.stream()
        x.event({"method": "notifications/tools/list_changed"})
        x.event(x.envelope(result={"tools": [], "ttlMs": 60_000}))

    with scripted({"tools/list": in_turn(overtaken, tools())}) as server:
        async with Client(server.url) as client:
            assert [len(await client.list_tools()) for _ in range(2)] == [0, 1]


async def test_a_dropped_subscription_comes_back_and_reports_what_it_may_have_missed():
    changes = []
    routes = {"subscriptions/listen": in_turn(acknowledge, lambda x: x.reply(503), listen)}
    with scripted(routes, capabilities=CHANGING) as server:
        async with Client(server.url, on_change=changes.append) as client:
            await eventually(lambda: changes == [Change("tools")])
            await client.subscribe("n://1")
            stream = server.got("subscriptions/listen")[-1]
            wanted = {"toolsListChanged": True, "resourceSubscriptions": ["n://1"]}
            assert stream.params["notifications"] == wanted
            stream.event({"method": "notifications/resources/updated", "params": {"uri": "n://1"}})
            await eventually(lambda: Change("resource", "n://1") in changes)
            await client.unsubscribe("n://1")
            await eventually(lambda: len(server.hung_up) == 2)
        await eventually(lambda: len(server.hung_up) == 3)


async def test_a_refused_subscription_is_an_error():
    with scripted({"subscriptions/listen": lambda x: x.error(-32601, 404)}) as server:
        async with Client(server.url) as client:
            with pytest.raises(ProtocolError):
                await client.subscribe("n://1")


async def test_an_idle_session_that_expires_is_renewed_with_its_subscriptions():
    changes = []

    def stream(x):
        if x.headers["mcp-session-id"] == "s1" and server.got("resources/subscribe"):
            x.reply(404)
        else:
            x.stream()

    with scripted({"GET": stream}, modern=False) as server:
        async with Client(server.url, on_change=changes.append) as client:
            await client.subscribe("n://1")
            await eventually(lambda: changes == [Change("resource", "n://1")])
        sessions = [x.headers["mcp-session-id"] for x in server.got("resources/subscribe")]
        assert sessions == ["s1", "s2"]
