"""200,000 mixed calls. `pytest -m slow -s tests/robustness` prints what was measured."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from random import Random

import anyio
import pytest

from mcpkit import Client, Host
from tests.robustness.drivers import Pipes, Sockets, measure_at
from tests.robustness.load import SLACK, SUBJECT, Call, assert_flat, measure, mix, risen
from tests.server.http.helpers import running
from tests.server.wire import Process

BATCH = 500
# The share of each soak that passes before the first measurement.
WARM_UP = 4


def soak(test):
    return pytest.mark.slow(pytest.mark.timeout(900)(test))


def batches(calls):
    """Each batch, and whether the warm-up ends with it."""
    rng, total = Random(calls), calls // BATCH
    return ((mix(rng, BATCH), index == total // WARM_UP) for index in range(total))


@contextmanager
def http_subject():
    with running([*SUBJECT, "http"]) as server:
        yield server.url
    assert "Traceback" not in server.final_log, server.final_log


@soak
@pytest.mark.parametrize(("era", "calls"), [("modern", 80_000), ("legacy", 50_000)])
def test_raw_pipes(tmp_path, era, calls):
    with Process(SUBJECT, tmp_path) as process:
        pipes, rng = Pipes(process, era == "legacy"), Random(0)
        pipes.measure()
        for batch, warm in batches(calls):
            pipes.run(batch, rng)
            if warm:
                before = pipes.measure()
        assert_flat(f"stdio, {era}", before, pipes.measure)
        pipes.finish()
        assert process.stderr == ""


@soak
def test_raw_http_with_disconnects():
    with http_subject() as url, ThreadPoolExecutor(4) as pool:

        def run(batch, index):
            Sockets(url, legacy=index % 2).run(batch[index::4])

        for batch, warm in batches(30_000):
            list(pool.map(partial(run, batch), range(4)))
            if warm:
                before = measure_at(url)
        assert_flat("HTTP, both eras", before, partial(measure_at, url))


async def in_parallel(batch, perform):
    """Make the calls, eight at a time. An endless one is cancelled once it has started."""

    async def lane(calls):
        for call in calls:
            with anyio.CancelScope() as scope:
                await perform(call, (lambda _: scope.cancel()) if call.endless else None)

    async with anyio.create_task_group() as group:
        for index in range(8):
            group.start_soon(lane, batch[index::8])


async def measure_through(client):
    return measure((await client.call_tool("inside")).structured_content)


def soak_client(target, label, era, calls, backend):
    async def perform(call, on_progress):
        call.check(await client.request(*call.request, on_progress=on_progress))

    client = Client(target, era=era, on_elicit=lambda question: True)
    with (
        anyio.from_thread.start_blocking_portal(backend) as portal,
        portal.wrap_async_context_manager(client),
    ):
        measure_server = partial(portal.call, measure_through, client)
        for batch, warm in batches(calls):
            portal.call(in_parallel, batch, perform)
            if warm:
                server, own = measure_server(), measure()
        # How many connections an HTTP client's pool holds depends on its last moments.
        slack = SLACK if isinstance(target, list) else SLACK | {"descriptors": 10}
        assert_flat(f"{label}, {era}: server", server, measure_server, slack)
        assert_flat(f"{label}, {era}: client", own, measure, slack)


@soak
@pytest.mark.parametrize(("era", "backend"), [("modern", "trio"), ("legacy", "asyncio")])
def test_client_on_stdio(era, backend):
    soak_client(SUBJECT, "Client on stdio", era, 12_000, backend)


@soak
@pytest.mark.parametrize(("era", "backend"), [("modern", "asyncio"), ("legacy", "trio")])
def test_client_on_http(era, backend):
    with http_subject() as url:
        soak_client(url, "Client on HTTP", era, 3000, backend)


@soak
def test_host_whose_servers_are_killed():
    """Only a call that was open on the killed server may fail, and it must not hang."""
    names = ["one", "two", "three", "four"]
    host = Host(dict.fromkeys(names, SUBJECT), on_elicit=lambda question: True, cache=False)
    lost = []

    async def pid_of(name):
        return (await host.call(f"mcp_{name}_inside")).structured_content["pid"]

    async def run(batch, victim):
        pid = victim and await pid_of(victim)

        async def perform(call, on_progress):
            if victim and call is batch[BATCH // 2]:
                os.kill(pid, signal.SIGKILL)
            name = names[call.n % len(names)]
            if call.kind in ("list", "read"):
                call = Call("add", call.n)
            params = call.request[1]
            tool = f"mcp_{name}_{params['name']}"
            result = await host.call(tool, params["arguments"], on_progress=on_progress)
            if result.error is None:
                call.check(result.raw)
            else:
                assert name == victim, result.text
                lost.append(call)

        await in_parallel(batch, perform)
        assert not victim or await pid_of(victim) != pid

    children = measure()["children"]
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(host),
    ):
        portal.call(host.wait)
        for index, (batch, warm) in enumerate(batches(10_000)):
            portal.call(run, batch, None if index % 2 else names[index // 2 % len(names)])
            if warm:
                before = measure()
        assert_flat(f"Host, with 10 kills that cost {len(lost)} calls", before, measure)
    assert 0 < len(lost) <= 10 * 8
    assert measure()["children"] == children


def test_the_measures_notice_each_kind_of_leak(tmp_path):
    with Process(SUBJECT, tmp_path) as process:
        pipes = Pipes(process, legacy=False)
        for what in sorted(SLACK.keys() - {"held"}):
            before = pipes.measure()
            process.call("leak", what=what)
            assert what in risen(before, pipes.measure())


def test_the_driver_notices_a_doubled_reply(tmp_path):
    with Process(SUBJECT, tmp_path) as process:
        pipes = Pipes(process, legacy=False)
        pipes.run(mix(Random(0), BATCH), Random(0))
        process.send(again := pipes._start(Call("add", 1)))
        pipes.run([], Random(0))
        process.send(again)
        with pytest.raises(AssertionError, match="a second reply"):
            pipes.finish()
