import threading
from functools import partial

import anyio
import pytest

from mcpkit import Server
from mcpkit.plugin import StoreError
from mcpkit.server.stores import access
from tests.server.stores.services import PASSWORD, Redis, eventually
from tests.server.wire import modern, wire

pytestmark = pytest.mark.anyio


async def listen(client, *uris):
    wanted = {"toolsListChanged": True, "resourceSubscriptions": list(uris)}
    await client.send(modern("l", "subscriptions/listen", notifications=wanted))
    await client.receive()


async def next_uri(client):
    return (await client.receive())["params"].get("uri")


async def test_changes_reach_the_replicas_once_and_no_other_server(store_url):
    a, b, stranger = (Server(name, store=store_url) for name in ("s", "s", "stranger"))
    async with wire(a) as near, wire(b) as far, wire(stranger) as outsider:
        for client in (near, far, outsider):
            await listen(client, "x://1", "x://2")
        await anyio.to_thread.run_sync(a.resource_updated, "x://1")
        assert [await next_uri(near), await next_uri(far)] == ["x://1"] * 2
        b.resource_updated("x://2")
        assert [await next_uri(near), await next_uri(far)] == ["x://2"] * 2
        a.tool(lambda: 1, name="new")
        assert (await far.receive())["method"] == "notifications/tools/list_changed"
        stranger.resource_updated("x://2")
        assert await next_uri(outsider) == "x://2"


async def test_a_message_that_cannot_be_sent_or_read_costs_only_itself(store_url):
    a, b = Server("s", store=store_url), Server("s", store=store_url)
    async with wire(a) as near, wire(b) as far:
        await near.result("server/discover")  # Only a running server passes changes on.
        await listen(far, "x://1")
        await a.endpoint.store.publish("changes", b"not JSON")
        a.resource_updated("x://\udcff")  # As Python reads a file's name that is not UTF-8.
        a.resource_updated("x://1")
        assert await next_uri(far) == "x://1"


async def test_a_server_starts_without_redis_and_makes_up_for_the_outage(tmp_path, caplog):
    service = Redis(tmp_path)
    a, b = Server("s", store=service.url), Server("s", store=service.url)
    async with wire(a) as near, wire(b) as far:
        await near.result("server/discover")
        await listen(far, "x://1")
        a.resource_updated("x://1")
        await eventually(lambda: "The store is unavailable: Redis" in caplog.text)
        with service:
            while await next_uri(far) != "x://1":
                pass
    assert PASSWORD not in caplog.text


async def test_while_the_store_hangs_one_call_waits_and_the_rest_fail_at_once(monkeypatch):
    monkeypatch.setattr(access, "STALL_SECONDS", -1)
    store, waiting, back = access.StoreAccess(None, "s"), threading.Event(), threading.Event()

    def time_out(_):
        raise StoreError("timed out")

    with pytest.raises(StoreError):
        await store.call(time_out)
    async with anyio.create_task_group() as group:
        group.start_soon(store.call, lambda _: waiting.set() or back.wait(60))
        await eventually(waiting.is_set)
        with pytest.raises(StoreError, match="unavailable"):
            await store.get("k")
        back.set()
    async with anyio.create_task_group() as group:
        for key in "abc":
            group.start_soon(store.put, key, b"v", 99)
    assert await store.get("c") == b"v"
    await store.close()


async def test_each_cause_of_an_outage_is_logged_once_and_then_its_end(monkeypatch, caplog):
    store = access.StoreAccess(None, "s")

    def refuse(cause, _):
        raise StoreError(cause)

    monkeypatch.setattr(access, "CALM_SECONDS", 999)
    for cause in ("full", "full", "gone"):
        with pytest.raises(StoreError):
            await store.call(partial(refuse, cause))
        await store.get("k")
    monkeypatch.setattr(access, "CALM_SECONDS", -1)
    await store.get("k")
    await store.close()
    assert [message.split()[-1] for message in caplog.messages] == ["full", "gone", "again"]
