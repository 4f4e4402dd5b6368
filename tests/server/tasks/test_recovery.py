"""Tasks across replicas, restarts, deaths and outages."""

import json
import sys
import time
from functools import partial

import anyio
import pytest

from mcpkit import Client, Context, Host, Limits, ProtocolError, Server, tool
from mcpkit.plugin import StoreError
from mcpkit.server import Identity
from mcpkit.server.functions.replay import digest
from mcpkit.server.stores.sqlite import SqliteStore
from mcpkit.server.tasks.ledger import Ledger
from mcpkit.server.tasks.record import Task
from tests.server.stores.services import Redis, eventually, until
from tests.server.tasks.helpers import EXTENSIONS, answer, settled, start, tasking
from tests.server.wire import CAPABILITIES, YES, Process, modern, server_with, text

pytestmark = pytest.mark.anyio

QUICK = Limits(shutdown_grace=0.05)
GET = SqliteStore.get


def holder(label, events, name="hold", **options):
    async def hold(release: bool = False) -> str:
        events.append(label)
        try:
            await anyio.sleep(0 if release else 999)
        finally:
            events.append("ended")
        return label

    return tool(hold, name=name, task=True, **options)


async def test_any_replica_goes_on_after_a_question(store_url):
    def replica(label):
        @tool(task=True)
        async def ask(ctx: Context) -> str:
            began = await ctx.once(lambda: label)
            return f"{began} {await ctx.confirm('Sure?', key='sure')} {label}"

        return tasking(ask, store=store_url)

    async with replica("a") as a:
        await settled(a, id := await start(a, "ask"))
    async with replica("b") as b:
        await answer(b, id, sure=YES)
        assert text((await settled(b, id))["result"]) == "a True b"


async def test_any_replica_can_cancel(store_url):
    events = []
    async with tasking(holder("a", events), store=store_url) as a:
        id = await start(a, "hold")
        await eventually(lambda: events)
        async with tasking(holder("b", events), store=store_url) as b:
            await b.result("tasks/cancel", taskId=id)
            await eventually(lambda: events == ["a", "ended"])


@pytest.mark.parametrize("differs", ["name", "tool", "nothing, on the default store"])
async def test_an_idle_stranger_leaves_a_queued_task_alone(store_url, differs):
    events, strangers = [], []
    options = {"store": store_url if differs in ("name", "tool") else None}
    options["limits"] = Limits(max_running_tasks=1, shutdown_grace=0.05)
    stranger = Server("stranger" if differs == "name" else "test", **options)
    stranger.add(holder("stranger", strangers, name := "other" if differs == "tool" else "hold"))
    async with tasking(holder("mine", events), **options) as mine, tasking(stranger) as theirs:
        first, queued = await start(mine, "hold"), await start(mine, "hold", release=True)
        # Its own task is younger, so it would have taken the other first.
        await settled(theirs, await start(theirs, name, release=True))
        assert strangers == ["stranger", "ended"]
        await mine.result("tasks/cancel", taskId=first)
        assert text((await settled(mine, queued))["result"]) == "mine"


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_shutdown_fails_a_task_or_hands_it_on(store_url, idempotent):
    events = []
    async with tasking(
        holder("a", events, idempotent=idempotent), store=store_url, limits=QUICK
    ) as a:
        id = await start(a, "hold")
        await eventually(lambda: events)
    assert events == ["a", "ended"]
    successor = tool(lambda: "b", name="hold", task=True)
    async with tasking(successor, store=store_url) as b:
        task = await settled(b, id)
    if idempotent:
        assert text(task["result"]) == "b"
    else:
        assert task["status"] == "failed" and "shut down" in task["error"]["message"]


async def test_a_shutdown_lets_a_short_task_finish(store_url):
    began = []

    @tool(task=True)
    async def short() -> str:
        began.append(1)
        await anyio.sleep(0.2)
        return "done"

    async with tasking(short, store=store_url) as client:
        id = await start(client, "short")
        await eventually(lambda: began)
    async with tasking(short, store=store_url) as client:
        assert text((await settled(client, id))["result"]) == "done"


async def test_a_living_process_keeps_a_task_beyond_its_lease():
    @tool(task=True, thread=False)
    def stall() -> str:
        time.sleep(0.3)  # No heartbeat can run meanwhile.
        return "done"

    async with tasking(stall, limits=Limits(task_lease=0.05)) as client:
        assert text((await settled(client, await start(client, "stall")))["result"]) == "done"


async def test_a_result_outlasts_an_outage(tmp_path):
    began, finish = anyio.Event(), anyio.Event()

    @tool(task=True)
    async def work() -> str:
        began.set()
        await finish.wait()
        return "done"

    with Redis(tmp_path) as redis:
        async with tasking(work, store=redis.url, limits=Limits(task_lease=0.2)) as client:
            id = await start(client, "work")
            await began.wait()
            redis.stop()
            finish.set()
            assert "unavailable" in (await client.error("tasks/get", taskId=id))["message"]
            await anyio.sleep(0.3)
            redis.start()
            assert text((await settled(client, id))["result"]) == "done"


async def test_a_lease_that_lapsed_in_an_outage_is_not_taken_for_a_death(tmp_path):
    events, url = [], f"sqlite:///{tmp_path}/s.db"
    options = {"store": url, "limits": Limits(task_lease=999, shutdown_grace=0.05)}
    other = server_with(holder("b", events), **options)

    def outage(_):
        raise StoreError("down")

    async with tasking(holder("a", events), **options) as a:
        id = await start(a, "hold")
        await eventually(lambda: events)
        store = other.endpoint.store
        with pytest.raises(StoreError):
            await store.call(outage)
        key, record = f"{store.prefix}task:{id}", await store.get(f"task:{id}")
        queue = json.loads(record)["queue"]
        assert await store.call(lambda raw: raw.swap(key, record, record, 999, queue, 0))
        async with tasking(other) as b:
            await settled(b, await start(b, "hold", release=True))
            assert (await b.result("tasks/get", taskId=id))["status"] == "working"


async def orphan(server):
    """Store a task of `hold` as a process that has died would leave it, and return its id."""
    ledger, now = Ledger(server.endpoint.store, Limits()), time.time()
    times = {"created": now, "updated": now, "since": now, "due": now, "expires": now + 999}
    fields = {"id": "0" * 32, "tool": "hold", "queue": ledger.queue("hold"), "run": "dead"}
    await ledger.create(Task(owner=digest([]), idempotent=False, **fields, **times), {})
    return fields["id"]


async def test_a_death_is_noticed_although_the_bus_is_refused(tmp_path, caplog, monkeypatch):
    """A user of Redis 7 has no channels unless it is given them."""
    monkeypatch.setattr("mcpkit.server.stores.access.CALM_SECONDS", 999)
    with Redis(tmp_path, "--user", "app", "on", ">word", "~*", "+@all") as redis:
        url = f"redis://app:word@127.0.0.1:{redis.port}"
        server = server_with(holder("a", []), limits=Limits(task_lease=2), store=url)
        id = await orphan(server)
        async with tasking(server) as client:
            assert "process died" in (await settled(client, id))["error"]["message"]
    (logged,) = [each.message for each in caplog.records if each.name == "mcpkit.store"]
    assert "no permissions" in logged


async def test_a_damaged_record_holds_up_no_other_task(store_url):
    server = server_with(holder("a", []), store=store_url)
    queue = Ledger(server.endpoint.store, Limits()).queue("hold")
    await server.endpoint.store.call(lambda raw: raw.enqueue(queue, "damaged", b"{", 999, 9))
    id = await orphan(server)
    async with tasking(server) as client:
        assert "process died" in (await settled(client, id))["error"]["message"]


async def test_an_answer_as_deep_as_a_message_may_be_is_kept(store_url):
    @tool(task=True)
    async def ask(ctx: Context) -> bool:
        return await ctx.confirm("Sure?", key="one") and await ctx.confirm("Really?", key="two")

    async with tasking(ask, store=store_url) as client:
        await settled(client, id := await start(client, "ask"))
        await answer(client, id, one=YES | {"extra": json.loads("[" * 197 + "]" * 197)})
        await settled(client, id)
        await answer(client, id, two=YES)
        assert text((await settled(client, id))["result"]) == "true"


SCRIPT = """
import os, anyio
from mcpkit import Context, Limits, Server

server = Server("mortal", limits=Limits(task_lease=0.5, task_attempts=2))

def note(word):
    with open("log", "a") as log:
        log.write(word + " ")

async def work(ctx: Context) -> str:
    await ctx.once(note, "step")
    note("run")
    await ctx.progress(1, message=f"pid {os.getpid()}")
    while not os.path.exists("finish"):
        await anyio.sleep(0.01)
    return "done"

server.tool(work, name="fragile", task=True)
server.tool(work, name="sturdy", task=True, idempotent=True)
server.tool(lambda: "kept", name="quick", task=True)
server.run()
"""


def ask(process, method, **params):
    process.send(modern(1, method, {CAPABILITIES: {"extensions": EXTENSIONS}}, **params))
    return process.receive()["result"]


def wait_for(process, id, wanted):
    def found():
        task = ask(process, "tasks/get", taskId=id)
        return wanted in (task["status"], task.get("statusMessage")) and task

    return until(found)


@pytest.fixture
def launch(project):
    """Leaving its `with` block kills the process."""
    return partial(Process, [sys.executable, "-c", SCRIPT], project)


def test_after_a_kill_results_remain_and_tasks_fail_or_resume(launch, project):
    with launch() as first:
        names = ("quick", "fragile", "sturdy")
        quick, fragile, sturdy = (ask(first, "tools/call", name=name)["taskId"] for name in names)
        wait_for(first, quick, "completed")
        wait_for(first, fragile, f"pid {first.child.pid}")
        wait_for(first, sturdy, f"pid {first.child.pid}")
    (project / "finish").touch()
    with launch() as second:
        assert text(ask(second, "tasks/get", taskId=quick)["result"]) == "kept"
        assert "process died" in wait_for(second, fragile, "failed")["error"]["message"]
        assert text(wait_for(second, sturdy, "completed")["result"]) == "done"
    assert sorted((project / "log").read_text().split()) == ["run"] * 3 + ["step"] * 2


def test_a_task_is_not_tried_for_ever(launch):
    with launch() as first:
        id = ask(first, "tools/call", name="sturdy")["taskId"]
        wait_for(first, id, f"pid {first.child.pid}")
    with launch() as second:
        wait_for(second, id, f"pid {second.child.pid}")
    with launch() as third:
        assert "process died" in wait_for(third, id, "failed")["error"]["message"]


@pytest.mark.needs("signals")
def test_sigterm_records_the_end_of_a_task(launch):
    with launch() as first:
        id = ask(first, "tools/call", name="fragile")["taskId"]
        wait_for(first, id, f"pid {first.child.pid}")
        first.child.terminate()
        assert first.child.wait(60) == 0
    with launch() as second:
        assert "shut down" in ask(second, "tasks/get", taskId=id)["error"]["message"]


@pytest.mark.parametrize(
    ("arrives", "gateways"),
    [("in time", 0), ("late", 0), ("unknown", 0), ("unknown", 1), ("unknown", 2), ("denied", 0)],
)
async def test_a_start_whose_write_was_not_answered_runs_only_if_its_caller_has_the_id(
    arrives, gateways, tmp_path, monkeypatch
):
    enqueue, held, events = SqliteStore.enqueue, [], []

    def unanswered(store, *arguments):
        held.append(partial(enqueue, store, *arguments))
        if arrives == "in time":
            held.pop()()
        if arrives in ("unknown", "denied"):
            monkeypatch.setattr(SqliteStore, "get", down)
        raise StoreError("The answer was lost.")

    def down(store, key):
        raise StoreError("down")

    monkeypatch.setattr(SqliteStore, "enqueue", unanswered)
    server = server_with(holder("ran", events), store=f"sqlite:///{tmp_path}/s.db")
    for _ in range(gateways):
        server = Host({"s": server}).gateway()
    async with tasking(server) as client:
        [hold] = (await client.result("tools/list"))["tools"]
        reply = await client.reply("tools/call", name=hold["name"], arguments={"release": True})
        monkeypatch.setattr(SqliteStore, "get", GET)
        told = reply.get("result") or reply["error"].get("data") or {}
        assert ("taskId" in told) == (arrives != "late")
        id = told.get("taskId") or json.loads(held[0].args[3])["id"]
        assert arrives != "unknown" or f" {id} " in reply["error"]["message"]
        if arrives == "denied":
            assert "Unknown task" in (await client.error("tasks/get", taskId=id))["message"]
        for write in held:
            write()
        await settled(client, id)
    assert ("ran" in events) == (arrives in ("in time", "unknown"))


async def test_only_its_owner_settles_a_task_that_is_in_doubt(tmp_path):
    server, id = server_with(holder("ran", []), store=f"sqlite:///{tmp_path}/s.db"), "a" * 32
    store, call = server.endpoint.store, json.dumps({"identity": {"subject": "owner"}}).encode()
    async with Client(server, identity=Identity("stranger")) as stranger:
        await store.put(f"call:{id}", call, 60)
        with pytest.raises(ProtocolError, match="Unknown task"):
            await stranger.get_task(id)
        assert await store.get(f"call:{id}") == call
        async with Client(server, identity=Identity("owner")) as owner:
            with pytest.raises(ProtocolError, match="Unknown task"):
                await owner.get_task(id)
        assert await store.get(f"call:{id}") is None
