"""Starting and stopping, state keys, workers and reloading."""

import json
import os
import signal
import sys
from urllib.parse import urlsplit

import anyio
import pytest

from mcpkit import Client, DefinitionError
from mcpkit.server.launch.loader import load_server
from tests.peers import MCPKIT, ROOT, free_port, run_cli
from tests.server.http.helpers import (
    PROGRESS,
    SAMPLE,
    about,
    call,
    handshake,
    legacy,
    messages,
    modern,
    raw,
    refuses_connections,
    reply,
    running,
    sample,
    seen,
    text,
    until,
)

NUMBER = """
from mcpkit import tool

@tool
def number() -> int:
    return {}
"""


def under_uvicorn(app="app = build()[0].asgi()"):
    code = (
        f"import uvicorn; from tests.server.http.sample import build; {app}; "
        f"uvicorn.run(app, port={free_port()})"
    )
    return running([sys.executable, "-c", code], cwd=ROOT)


def mounted():
    return under_uvicorn(
        "from starlette.applications import Starlette; app = Starlette(); "
        "app.mount('/', build(lifespan=None)[0].asgi())"
    )


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (sample, 0),
        (lambda: sample("--workers", 2), 0),
        (under_uvicorn, -signal.SIGTERM),
        (mounted, -signal.SIGTERM),
    ],
    ids=["run", "workers", "uvicorn", "mounted"],
)
@pytest.mark.needs("signals")
def test_sigterm_lets_calls_finish_and_closes_listeners(http, tmp_path, start, status):
    listen, file = modern("subscriptions/listen", notifications={}), tmp_path / "go"
    with start() as server:
        url = server.url.removesuffix("/mcp") + "/mcp"
        with (
            http.stream("POST", url, **listen) as listener,
            http.stream("GET", url, headers=handshake(http, url)) as changes,
            http.stream("POST", url, **call("wait_for", meta=PROGRESS, file=str(file))) as waiting,
        ):
            server.process.terminate()
            until(lambda: refuses_connections(url))
            file.touch()
            assert text(waiting) == "found"
            assert "result" in reply(listener)
            assert list(messages(changes)) == []
        assert server.process.wait(60) == status
        assert "cleaned up" in server.log or start is mounted
        assert "Traceback" not in server.log


def test_waiting_calls_under_plain_uvicorn(http):
    """With sniffio loaded, anyio finds no event loop in uvicorn's plain callbacks."""
    with under_uvicorn("import sniffio; app = build()[0].asgi()") as server:
        url = server.url + "/mcp"
        with http.stream("POST", url, **call("threaded", meta=PROGRESS)) as stream:
            assert next(messages(stream))["params"]["progress"] == 1
        until(lambda: seen(http, url, "left thread"))
        with raw(url, call("hold", name="a")):
            until(lambda: seen(http, url, "began a"))
        until(lambda: seen(http, url, "left a"))
    assert "Traceback" not in server.final_log


@pytest.mark.needs("signals")
def test_a_stuck_call_gets_an_error_after_the_grace(http):
    with sample(limits={"shutdown_grace": 0.1}) as server:
        with http.stream("POST", server.url, **call("hold", meta=PROGRESS, name="a")) as stuck:
            server.process.send_signal(signal.SIGINT)
            assert "shut down before" in reply(stuck)["error"]["message"]
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("flags", [(), ("--workers", 2)])
def test_a_port_in_use(url, project, flags):
    (project / "s.py").write_text(NUMBER.format(1))
    done = run_cli("run", "s.py", "--transport", "http", "--port", urlsplit(url).port, *flags)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "already in use" in done.stderr


def test_a_worker_that_exits_while_starting_is_reported_with_its_status(project):
    (project / "s.py").write_text("import os\nos._exit(3)\n")
    done = run_cli("run", "s.py", "--transport", "http", "--port", 0, "--workers", 2)
    assert (done.returncode, "ended with status 3" in done.stderr) == (1, True)


@pytest.mark.parametrize("flags", [(), ("--workers", 2)])
def test_run_does_not_drop_the_auth_of_a_file_s_own_start(project, flags):
    (project / "s.py").write_text(
        "from mcpkit import Server\n"
        "from mcpkit.server.auth import Auth, StaticTokens\n"
        "server = Server('s')\n"
        "if __name__ == '__main__':\n"
        "    server.run('http', auth=Auth(StaticTokens({'t' * 32: 'me'})))\n"
    )
    done = run_cli("run", "s.py", "--transport", "http", "--port", 0, *flags)
    assert done.returncode == 1
    assert "line 5, gives auth" in done.stderr


@pytest.mark.parametrize(
    "start",
    [
        "Server('s').run('http', auth=auth)",
        "Server('s', http={'auth': auth}).run('http')",
        "FastMCP().http_app(auth=auth)",
        "asyncio.run(FastMCP().run_async('http', auth=auth))",
    ],
)
def test_run_does_not_drop_the_auth_of_a_server_that_it_cannot_see(project, monkeypatch, start):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (project / "guarded-inside.py").write_text(
        f"from mcpkit import Server, tool\n@tool\ndef f(): ...\ndef main(auth): {start}\n"
    )
    with pytest.raises(DefinitionError, match="line 4, gives auth"):
        load_server("guarded-inside.py", "http")
    assert load_server("guarded-inside.py").name == "guarded-inside"


@pytest.mark.parametrize(
    ("flags", "status", "cure"),
    [
        ("--port 1", 2, "--transport http"),
        ("--workers 2", 2, "--transport http"),
        ("--transport http --option x", 2, "KEY=VALUE"),
        ("--transport http --option endpoint=/x", 2, "KEY=VALUE"),
        ("--transport http --option sock=3", 1, "listening socket"),
        ("--transport http --host localhost --option public=5", 1, "host name"),
        ("--transport http --port 0 --option pth=/x", 1, "Did you mean 'path'"),
        ("--transport http --port 0 --option keep-alive=no --workers 2", 1, "above 0"),
    ],
)
def test_wrong_usage(project, flags, status, cure):
    (project / "s.py").write_text(NUMBER.format(1))
    done = run_cli("run", "s.py", *flags.split())
    assert (done.returncode, done.stderr.count(cure)) == (status, 1), done.stderr


PLUGIN = """
from mcpkit.plugin import Transport, hookimpl

class Echo(Transport):
    name = "echo"

    async def serve(self, endpoint, **options):
        print(options)

@hookimpl
def mcpkit_transports():
    return [Echo()]
"""


def test_options_reach_a_plugins_transport(project):
    (project / "s.py").write_text(NUMBER.format(1))
    (project / "echo_plugin.py").write_text(PLUGIN)
    (info := project / "echo_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: echo-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mcpkit]\necho = echo_plugin\n")
    flags = "--transport echo --port 5 --option queue-name=a=b --option sizes=[1,2]"
    done = run_cli("run", "s.py", *flags.split(), env=os.environ | {"PYTHONPATH": str(project)})
    assert done.stdout == "{'queue_name': 'a=b', 'sizes': [1, 2], 'port': 5}\n", done.stderr


def test_a_crash_under_reload_answers_the_call(project):
    (project / "s.py").write_text(NUMBER.format("__import__('os')._exit(3)"))
    done = run_cli("run", "s.py", "--reload", input=json.dumps(call("number")["json"]) + "\n")
    assert "has stopped" in json.loads(done.stdout)["error"]["message"]


def ask_then_answer(http, asking, answering):
    request = {"capabilities": {"elicitation": {}}, "name": "confirm"}
    asked = reply(http.post(asking, **modern("tools/call", **request)))["result"]
    yes = {
        key: {"action": "accept", "content": {"confirm": True}} for key in asked["inputRequests"]
    }
    request |= {"inputResponses": yes, "requestState": asked["requestState"]}
    return http.post(answering, **modern("tools/call", **request))


def test_a_question_is_answered_only_where_the_key_is_shared(http, url):
    key = {"MCPKIT_STATE_KEY": os.urandom(16).hex()}
    with sample(env=key) as one, sample("--option", "path=/two", env=key) as two:
        assert two.url.endswith("/two")
        assert text(ask_then_answer(http, one.url, two.url)) == "yes"
        assert "MCPKIT_STATE_KEY" in reply(ask_then_answer(http, one.url, url))["error"]["message"]


@pytest.mark.needs("signals")
def test_workers_share_state_and_are_replaced(http):
    with sample("--workers", 2) as server:
        url, first = server.url, about(http, server.url)["pid"]
        session = handshake(http, url)
        for _ in range(10):
            assert text(ask_then_answer(http, url, url)) == "yes"
        os.kill(first, signal.SIGKILL)
        server.logged("A worker ended")
        pids = set()

        def two_answer():
            result = reply(http.post(url, **legacy(session, "tools/call", name="about")))["result"]
            pids.add(result["structuredContent"]["pid"])
            return len(pids) == 2

        until(two_answer)
        server.process.kill()
        until(lambda: refuses_connections(url))


def test_workers_on_a_free_port_leave_no_store_behind(http, home):
    with sample("--workers", 2) as server:
        handshake(http, server.url)
        (store,) = home.rglob("*.db")
    assert not store.parent.exists()


def test_reload_over_http(http, project):
    (file := project / "s.py").write_text(NUMBER.format(1))
    with running([*MCPKIT, "run", file, "--transport", "http", "--port", 0, "--reload"]) as server:

        def number():
            return text(http.post(server.url, **call("number")))

        assert number() == "1"
        file.write_text(NUMBER.format("("))
        server.logged("SyntaxError.*last working version")
        assert number() == "1"
        file.write_text(NUMBER.format(2))
        until(lambda: number() == "2")


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_reload_keeps_a_stdio_connection(project, era):
    (file := project / "s.py").write_text(NUMBER.format(1))
    changes, lost, lines = [], [], []

    async def until(condition):
        with anyio.fail_after(60):
            while not condition():
                await anyio.sleep(0.02)

    async def main():
        hooks = {
            "on_change": changes.append,
            "on_disconnect": lost.append,
            "on_stderr": lines.append,
        }
        async with Client([*MCPKIT, "run", str(file), "--reload"], era=era, **hooks) as client:
            assert (await client.call_tool("number")).text == "1"
            file.write_text(NUMBER.format("("))
            await until(lambda: any("last working version" in line for line in lines))
            assert (await client.call_tool("number")).text == "1"
            for number in (2, 3):
                changes.clear()
                file.write_text(NUMBER.format(number))
                await until(lambda: len(changes) >= 3)
                assert (await client.call_tool("number")).text == str(number)
            assert not lost

    anyio.run(main)


def test_reload_of_a_file_that_cannot_start():
    done = run_cli("run", f"{SAMPLE}:missing", "--reload")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no Server named 'missing'" in done.stderr
