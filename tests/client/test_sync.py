import gc
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest

from mcpkit import Client, McpkitError, ServerConfig, SyncClient, SyncHost, TransportError
from tests.client.helpers import eventually, gone, raw


def test_the_twins_have_the_same_members():
    public = {name for name in dir(Client) if not name.startswith("_")}
    assert public == {name for name in dir(SyncClient) if not name.startswith("_")}
    assert not any(inspect.iscoroutinefunction(getattr(SyncClient, name)) for name in public)


def test_one_process_serves_many_threads_and_nothing_is_left():
    with SyncClient(raw()) as client, ThreadPoolExecutor(4) as pool:
        pid = json.loads(client.call_tool("env").text)["pid"]
        results = pool.map(lambda n: client.call_tool("echo", {"n": n}), range(40))
        assert [json.loads(result.text)["n"] for result in results] == list(range(40))
    assert gone(pid)
    with pytest.raises(TransportError, match="was closed"):
        client.call_tool("echo")


def test_no_thread_outlives_a_client():
    def loops():
        return {thread for thread in threading.enumerate() if thread.name == "mcpkit"}

    before = loops()
    with pytest.raises(TransportError, match="not found"):
        SyncClient(["/no/such/program"]).connect()
    with SyncClient(raw()):
        assert loops() - before
    assert not loops() - before


def test_a_forgotten_client_takes_its_server_with_it():
    client = SyncClient(raw())
    client.connect()
    pid = json.loads(client.call_tool("freeze").text)
    del client
    gc.collect()
    anyio.run(eventually, lambda: gone(pid))


@pytest.mark.anyio
@pytest.mark.parametrize("manner", ["modern", "errors"])
async def test_it_works_inside_a_loop_and_from_its_own_callbacks(manner):
    def answer(question):
        return json.loads(client.call_tool("echo", {"name": "Ada"}).text)

    async def would_deadlock(question):
        return answer(question)

    with SyncClient(raw(manner), on_elicit=answer) as client:
        assert "Ada" in client.call_tool("ask").text
        with pytest.raises(McpkitError, match="async callback"):
            client.call_tool("ask", on_elicit=would_deadlock)


def test_closing_from_another_thread_ends_a_waiting_call():
    started = threading.Event()
    with ThreadPoolExecutor(1) as pool, SyncClient(raw()) as client:
        arguments = {"times": 1, "pause": 100}
        call = pool.submit(client.call_tool, "tick", arguments, on_progress=lambda _: started.set())
        assert started.wait(30)
    assert isinstance(call.exception(), McpkitError)


def test_closing_a_hosts_client_leaves_the_other_servers_running():
    with SyncHost({"a": raw(), "b": raw()}, patience=30) as host:
        other = host.client("b")
        pid = json.loads(other.call_tool("env").text)["pid"]
        host.client("a").close()
        assert json.loads(other.call_tool("env").text)["pid"] == pid


def test_a_config_may_hold_paths(tmp_path):
    command, *args = raw()
    config = ServerConfig(command=Path(command), args=[Path(arg) for arg in args], cwd=tmp_path)
    with SyncHost({"a": config}, patience=30) as host:
        assert json.loads(host.client("a").call_tool("env").text)["cwd"] == str(tmp_path)
