"""A stdio server's first replies, which may leave before its event loop starts."""

import select
import signal
import sys

import pytest

from mcpkit import ConfigError, Server
from tests.server.wire import Process, line, modern, text

# It runs once there is input, and starts its loop once the file "go" exists.
SERVER = """
import anyio, os, select, sys, time
from mcpkit import Server, tool
from mcpkit.server import opening

def run(*arguments, start=anyio.run, **options):
    while not os.path.exists("go"):
        time.sleep(0.01)
    start(*arguments, **options)

anyio.run = run

def lifespan():
    server.add(tool(lambda: 1, name="late"))
    yield

async def hide(request, call_next):
    return await call_next(request) | {"tools": []}

class Late(Server):
    async def serve(self, transport):
        next(lifespan())
        await super().serve(transport)

kind = sys.argv[1]
make = Late if kind == "subclass" else Server
server = make("s", lifespan=lifespan if kind == "lifespan" else None)
size = 10**6 if kind in ("large", "stalled") else 1
opening._STALL_MS = 1 if kind == "stalled" else 60_000
if kind == "unsendable":
    server.endpoint.instructions = "\\ud800"
server.add(tool(lambda: "pong", name="ping", description="x" * size))
server.add(tool(lambda: 1, name="secret", scopes="admin"))
if kind == "middleware":
    server.use(hide)
if kind == "mount":
    server.mount(Server("inner", lifespan=lifespan))
select.select([0], [], [])
server.run()
"""
LIST, DISCOVER = modern(1, "tools/list"), modern(0, "server/discover")
PING = modern(2, "tools/call", name="ping")


@pytest.fixture
def start(tmp_path):
    def start(kind="plain", held=False):
        if not held:
            (tmp_path / "go").touch()
        return Process([sys.executable, "-c", SERVER, kind], tmp_path, cwd=tmp_path)

    return start


def names(reply):
    return [each["name"] for each in reply["result"]["tools"]]


@pytest.mark.parametrize("first", [LIST, DISCOVER, {**LIST, "params": {}}])
def test_an_early_reply_is_the_one_that_the_loop_would_give(start, tmp_path, first):
    with start(held=True) as server:
        server.send(first)
        early = server.receive()
        (tmp_path / "go").touch()
        assert text(server.call("ping")) == "pong"
        server.send(first)
        assert server.finish() == [early]


@pytest.mark.parametrize(
    ("kind", "listed"),
    [
        ("plain", ["ping"]),
        ("large", ["ping"]),
        ("lifespan", ["late", "ping"]),
        ("mount", ["late", "ping"]),
        ("subclass", ["late", "ping"]),
        ("middleware", []),
    ],
)
def test_the_first_list_is_whole_and_respects_the_author_s_code(start, kind, listed):
    with start(kind) as server:
        server.send(LIST)
        assert names(server.receive()) == listed
        assert server.finish() == []


@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (line(DISCOVER) + line(LIST) + line(PING), [0, 1, 2]),
        (line(LIST) + line(PING)[:-1], [1, 2]),
        (line(PING), [2]),
        (line(LIST)[:-1], [1]),
        (b"{\n", [None]),
        (line({"jsonrpc": "2.0", "method": "tools/list"}), []),
        (b"", []),
    ],
)
def test_no_first_input_is_lost_or_answered_twice(start, data, ids):
    with start() as server:
        server.child.stdin.write(data)
        assert [reply.get("id") for reply in server.finish()] == ids
        assert server.child.returncode == 0


def test_a_host_may_write_much_before_it_reads_a_large_list(start):
    with start("stalled") as server:
        server.send(LIST)
        assert select.select([server.child.stdout], [], [], 60)[0]
        server.send({**PING, "padding": "x" * 10**6})
        listed, called = server.finish()
        assert (names(listed), text(called["result"])) == (["ping"], "pong")


def test_a_reply_that_cannot_be_encoded_costs_only_that_request(start):
    with start("unsendable") as server:
        server.send(DISCOVER)
        assert server.receive()["error"]["code"] == -32603
        assert text(server.call("ping")) == "pong"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_between_the_reply_and_the_loop_ends_it_in_good_order(start, tmp_path, number):
    with start("large", held=True) as server:
        server.send(LIST)
        assert names(server.receive()) == ["ping"]
        server.child.send_signal(number)
        (tmp_path / "go").touch()
        assert server.rest() == []
        assert (server.child.returncode, server.stderr) == (0, "")


@pytest.mark.parametrize(("backend", "cure"), [("uvloop", '"asyncio" or'), ("trio", "Install it")])
def test_a_backend_that_cannot_run_is_refused_before_any_reply(monkeypatch, backend, cure):
    monkeypatch.setitem(sys.modules, "trio", None)
    with pytest.raises(ConfigError, match=cure):
        Server("notes").run(backend=backend)
