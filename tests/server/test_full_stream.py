"""One connection's requests: each apart from the rest, and heard when every slot is taken."""

import asyncio
import json
import random

import anyio
import pytest

from mcpkit import Limits
from mcpkit.protocol import bulk
from mcpkit.protocol.bulk import decode_bounded
from mcpkit.protocol.messages import MessageError
from mcpkit.transports.streams import server as streams
from tests.server.wire import cancel, modern, wire


async def hang() -> None:
    await anyio.sleep_forever()


async def size(text: str = "", rows: list[dict] | None = None) -> int:
    return len(rows or text)


@pytest.mark.anyio
@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_no_two_requests_share_a_task(era):
    coroutines = []

    async def note() -> None:
        coroutines.append(anyio.get_current_task().coro)

    async with wire(note) as client:
        if era == "legacy":
            await client.initialize()
        for _ in range(3):
            await client.call("note")
    assert len(set(coroutines)) == 3


def serving_tasks():
    return [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "_serve_next"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_task_that_stands_by_can_be_cancelled_and_ends_with_the_connection(anyio_backend):
    async with wire(size) as client:
        await client.call("size")
        await anyio.wait_all_tasks_blocked()
        [spare] = serving_tasks()
        spare.cancel()
        assert (await client.call("size", text="ab"))["structuredContent"] == 2
        await anyio.wait_all_tasks_blocked()
        assert len(serving_tasks()) == 1
    assert serving_tasks() == []


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_running_function_meets_no_task_that_stands_by(anyio_backend):
    released = asyncio.Event()

    async def count_new_tasks() -> int:
        before = asyncio.all_tasks()
        await released.wait()
        return len(asyncio.all_tasks() - before)

    async with wire(count_new_tasks, size) as client:
        await client.send(modern("first", "tools/call", name="count_new_tasks"))
        await anyio.wait_all_tasks_blocked()
        await client.call("size")
        released.set()
        assert (await client.receive())["result"]["structuredContent"] == 0


@pytest.mark.anyio
async def test_a_cancellation_is_heard_behind_more_input_than_can_wait(monkeypatch):
    monkeypatch.setattr(streams, "JAM_SECONDS", 0.05)
    large = {"name": "size", "arguments": {"text": "x" * 400_000}}
    async with wire(hang, size, limits=Limits(max_requests=1)) as client:
        await client.send(modern("first", "tools/call", name="hang"))
        await client.send(*(modern(id, "tools/call", **large) for id in range(5)), cancel("first"))
        replies = {(reply := await client.receive())["id"]: reply for _ in range(5)}
    assert ["result" in replies[id] for id in range(5)] == [True] * 3 + [False] * 2
    assert replies[4]["error"]["code"] == -31429


@pytest.mark.anyio
async def test_input_is_only_held_back_while_calls_are_finishing():
    large = {"name": "size", "arguments": {"text": "x" * 400_000}}
    async with wire(size, limits=Limits(max_requests=1)) as client:
        await client.send(*(modern(id, "tools/call", **large) for id in range(12)))
        replies = [await client.receive() for _ in range(12)]
    assert [(each["id"], "result" in each) for each in replies] == [(n, True) for n in range(12)]


@pytest.mark.anyio
async def test_a_full_server_answers_pings_and_takes_listeners():
    async with wire(hang, limits=Limits(max_requests=1, shutdown_grace=0.01)) as client:
        await client.send(
            *(modern(id, "tools/call", name="hang") for id in range(2)),
            {"jsonrpc": "2.0", "id": "ping", "method": "ping"},
            modern("listen", "subscriptions/listen", notifications={}),
        )
        assert (await client.receive())["id"] == "ping"
        assert (await client.receive())["method"] == "notifications/subscriptions/acknowledged"


@pytest.mark.anyio
async def test_a_message_of_too_many_objects_is_refused():
    async with wire(size) as client:
        arguments = {"rows": [{}] * 600_000}
        error = await client.error("tools/call", name="size", arguments=arguments)
        assert "524,288 objects and arrays" in error["message"]
        assert (await client.call("size", text='\\"{[' * 600_000))["structuredContent"] == 2_400_000


def test_only_real_containers_count(monkeypatch):
    monkeypatch.setattr(bulk, "MAX_CONTAINERS", 3000)
    chance = random.Random(1)
    texts = ["".join(chance.choices('"\\{[é\n', k=chance.randrange(9))) for _ in range(2000)]
    value = [*texts, *[[]] * 2999]
    assert len(decode_bounded(json.dumps(value).encode())) == len(value)
    with pytest.raises(MessageError, match="objects and arrays"):
        decode_bounded(json.dumps([*value, {}]).encode())
