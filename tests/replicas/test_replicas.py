"""Three replicas and Redis behind nginx, which is configured as docs/deployment.md says."""

import re
import socket
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from mcpkit import Client, McpkitError, ProtocolError, TransportError
from tests.peers import MCPKIT, ROOT
from tests.server.stores.services import (
    PASSWORD,
    PATIENCE,
    Redis,
    Service,
    eventually,
    program,
    until,
)

pytestmark = pytest.mark.anyio

NAMES = {"a", "b", "c"}
RUN = [*MCPKIT, "run", Path(__file__).with_name("replica.py"), "--transport", "http"]
ANSWERS = [f"Question {number}!" for number in range(3)]


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def nginx(folder, port, replica_ports):
    page = (ROOT / "docs/deployment.md").read_text()
    site = re.search(r'```nginx title="mcp.conf"\n(.*?)```', page, re.DOTALL)[1]
    site, listens = re.subn(r"listen \S+;", f"listen 127.0.0.1:{port};", site)
    ports = iter(replica_ports)
    site, servers = re.subn(r"server \S+:\d+", lambda _: f"server 127.0.0.1:{next(ports)}", site)
    assert (listens, servers) == (1, 3)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{site}}}"
    )
    argv = [program("nginx", "nginx-light"), "-p", folder, "-e", "stderr", "-c", "nginx.conf"]
    return Service(argv, port, folder / "nginx.log")


@contextmanager
def deployed(folder):
    with Redis(folder) as redis, ExitStack() as stack:
        front, *ports = free_ports(4)
        proxy, replicas = nginx(folder, front, ports), {}
        shared = {"MCPKIT_STORE": redis.url, "MCPKIT_STATE_KEY": "k" * 32}
        for name, port in zip(sorted(NAMES), ports, strict=True):
            env = shared | {"REPLICA": name}
            replicas[name] = Service([*RUN, "--port", port], port, folder / f"{name}.log", env)
            stack.callback(replicas[name].stop)
            replicas[name].launch()
        for replica in replicas.values():
            until(replica.ready)
        with proxy:
            yield SimpleNamespace(url=f"http://127.0.0.1:{front}/mcp", redis=redis, **replicas)
    for replica in replicas.values():
        assert PASSWORD not in replica.log and "Traceback" not in replica.log, replica.log


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def doomed_site(tmp_path):
    with deployed(tmp_path) as running:
        yield running


@asynccontextmanager
async def connected(site, era="modern", **options):
    def reply(question):
        return {"value": question.message + "!"}

    async with Client(site.url, era=era, on_elicit=reply, **options) as client:
        yield client


async def replicas_of(client, name, **arguments):
    return {(await client.call_tool(name, arguments)).text for _ in range(6)}


async def running_on(client, id):
    with anyio.fail_after(PATIENCE):
        while not (message := (await client.get_task(id)).raw.get("statusMessage")):
            await anyio.sleep(0.05)
    return message.removeprefix("on ")


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_calls_go_round(site, era):
    async with connected(site, era) as client:
        assert await replicas_of(client, "where") == NAMES


async def test_each_round_of_questions_is_served_by_another_replica(site):
    async with connected(site) as client:
        result = (await client.call_tool("interview")).structured_content
    assert result["answers"] == ANSWERS
    assert set(result["replicas"]) == NAMES


async def test_a_handshake_era_clients_answers_find_the_replica_that_asked(site):
    async with connected(site, "legacy") as client:
        for _ in range(3):
            assert (await client.call_tool("interview")).structured_content["answers"] == ANSWERS


async def test_tasks_are_polled_answered_and_cancelled_anywhere(site, tmp_path):
    async with connected(site) as client:
        assert (await client.call_tool("interview_task")).structured_content["answers"] == ANSWERS
        task = await client.start_tool("fragile", {"gate": str(tmp_path / "never")})
        await running_on(client, task.id)
        await client.cancel_task(task.id)
        assert {(await client.get_task(task.id)).status for _ in NAMES} == {"cancelled"}


async def hears_every_replica(client, changes):
    """Each change has its own URI, so that one replica's cannot pass for another's."""
    uris = [f"board://{number}" for number in range(12)]
    for uri in uris:
        await client.subscribe(uri)
    touched = {uri: (await client.call_tool("touch", {"uri": uri})).text for uri in uris}
    assert set(touched.values()) == NAMES
    await eventually(lambda: {change.uri for change in changes} >= set(uris))


@pytest.mark.parametrize("era", ["modern", "legacy"])
async def test_a_subscriber_hears_of_changes_on_every_replica(site, era):
    changes = []
    async with connected(site, era, on_change=changes.append) as client:
        await hears_every_replica(client, changes)


async def test_every_acknowledged_task_ends_although_a_replica_is_killed(doomed_site, tmp_path):
    site, gate, tools = doomed_site, tmp_path / "gate", {}

    async def submit(client, name, count):
        for _ in range(count):
            with suppress(TransportError):  # It was on its way to the dying replica.
                tools[(await client.start_tool(name, {"gate": str(gate)})).id] = name

    async with connected(site) as client:
        await submit(client, "fragile", 9)
        await submit(client, "sturdy", 9)
        victims = {id for id in tools if await running_on(client, id) == "b"}
        assert {tools[id] for id in victims} == {"fragile", "sturdy"}
        async with anyio.create_task_group() as load:
            for name in ("fragile", "sturdy") * 3:
                load.start_soon(submit, client, name, 20)
            await eventually(lambda: len(tools) >= 50)
            site.b.kill()
        gate.touch()
        outcomes = {}
        for id in tools:
            try:
                outcomes[id] = (await client.wait_task(id, max_timeout=PATIENCE)).text
            except ProtocolError as error:
                assert "process died" in error.message and tools[id] == "fragile"
                outcomes[id] = "failed"
    assert len(outcomes) > 100
    assert set(outcomes.values()) == {"a", "c", "failed"}
    assert all((outcomes[id] == "failed") == (tools[id] == "fragile") for id in victims)


async def test_without_redis_calls_go_on_and_tasks_fail_until_it_returns(doomed_site, tmp_path):
    site, arguments, changes = doomed_site, {"gate": str(tmp_path / "gate")}, []
    async with connected(site) as client, connected(site, "legacy") as old:
        task = await client.start_tool("fragile", arguments)
        runner = await running_on(client, task.id)
        site.redis.stop()
        (tmp_path / "gate").touch()

        assert await replicas_of(client, "where") == NAMES
        assert (await client.call_tool("interview")).structured_content["answers"] == ANSWERS
        for _ in NAMES:
            with pytest.raises(McpkitError, match="store is unavailable"):
                await client.start_tool("fragile", arguments)
        with pytest.raises(McpkitError, match="store is unavailable"):
            await client.get_task(task.id)

        site.redis.start()
        assert (await client.wait_task(task.id)).text == runner
        for _ in NAMES:
            assert (await client.call_tool("fragile", arguments)).text in NAMES
        assert await replicas_of(old, "where") == NAMES
    async with connected(site, on_change=changes.append) as client:
        await hears_every_replica(client, changes)


async def test_workers_need_no_redis(tmp_path):
    (port,), changes = free_ports(1), []
    site = SimpleNamespace(url=f"http://127.0.0.1:{port}/mcp")
    workers = Service([*RUN, "--port", port, "--workers", 2], port, tmp_path / "log")
    with workers:
        async with connected(site, on_change=changes.append) as client:
            await client.subscribe("board://1")
            task, seen = await client.start_tool("interview_task"), set()
            with anyio.fail_after(PATIENCE):
                while len(seen) < 2:
                    changes.clear()
                    async with connected(site) as another:
                        seen.add((await another.call_tool("touch", {"uri": "board://1"})).text)
                        await another.get_task(task.id)
                    await eventually(lambda: changes)
    with workers:
        async with connected(site) as client:
            assert (await client.wait_task(task.id)).structured_content["answers"] == ANSWERS
