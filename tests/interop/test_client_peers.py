"""mcpkit's client against other people's servers, on each transport that they offer."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from mcpkit import Image, ProtocolError, RequestTimeoutError, ServerConfig, SyncClient
from mcpkit.client import Change
from tests.peers import free_port, mcp1_python, node_bin, node_env

HERE = Path(__file__).parent
PYTHON_PEERS = [
    (peer, transport)
    for peer in ("mcp1", "mcp2", "fastmcp")
    for transport in ("stdio", "streamable-http", "sse")
]


def until(check):
    deadline = time.monotonic() + 90
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def listening(command, port, transport, env=None):
    def up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            until(up)
            kind, path = ("sse", "sse") if transport == "sse" else ("http", "mcp")
            yield ServerConfig(transport=kind, url=f"http://127.0.0.1:{port}/{path}")
        finally:
            process.kill()


@pytest.fixture(params=PYTHON_PEERS, ids="-".join)
def python_peer(request):
    peer, transport = request.param
    python = mcp1_python() if peer == "mcp1" else sys.executable
    command = [python, str(HERE / "sdk_server.py"), peer, transport]
    if transport == "stdio":
        yield peer, transport, command
    else:
        port = free_port()
        with listening([*command, str(port)], port, transport) as config:
            yield peer, transport, config


def test_python_servers(python_peer):
    peer, transport, target = python_peer
    modern = peer != "mcp1" and transport != "sse"
    for era in ("auto", "legacy") if modern else ("auto",):
        options = {"era": era, "connect_timeout": 90, "on_elicit": lambda q: {"name": "Ada"}}
        with SyncClient(target, **options) as client:
            current = modern and era == "auto"
            assert client.protocol_version == ("2026-07-28" if current else "2025-11-25")
            assert (client.server_info.name, client.instructions) == ("peer", "Be kind.")
            use_every_feature(client)
            if not (peer == "fastmcp" and current):  # Its ctx.elicit needs the handshake era.
                assert client.call_tool("greet").text == "Hello, Ada"


def use_every_feature(client):
    client.ping()
    add = next(tool for tool in client.list_tools() if tool.name == "add")
    assert (add.description, add.input_schema["required"]) == ("Add two numbers.", ["a", "b"])
    assert client.call_tool("add", {"a": 2, "b": 3}).structured_content == {"total": 5}
    assert client.call_tool("fail").is_error
    steps = []
    client.call_tool("count", on_progress=steps.append)
    assert [(step.progress, step.total) for step in steps] == [(1, 3), (2, 3), (3, 3)]

    before = client.call_tool("history").text
    with pytest.raises(RequestTimeoutError):
        client.call_tool("hang", timeout=1)
    until(lambda: client.call_tool("history").text != before)

    assert [resource.uri for resource in client.list_resources()] == ["notes://index"]
    assert [t.uri_template for t in client.list_resource_templates()] == ["notes://note/{id}"]
    assert client.read_resource("notes://note/7")[0].text == "note 7"
    with pytest.raises(ProtocolError):
        client.read_resource("other://missing")
    (prompt,) = client.list_prompts()
    assert [(argument.name, argument.required) for argument in prompt.arguments] == [("id", True)]
    assert client.get_prompt("review", {"id": 7}).messages[0].content.text == "Review 7"


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request):
    node, program = node_bin("mcp-server-everything")
    command = [node, "--require", str(HERE / "loopback.cjs"), program, request.param]
    if request.param == "stdio":
        yield command
    else:
        port = free_port()
        with listening(command, port, request.param, node_env() | {"PORT": str(port)}) as config:
            yield config


def test_server_everything(everything, tmp_path):
    changes, steps, logged = [], [], threading.Event()
    with SyncClient(
        everything,
        connect_timeout=90,
        roots=[tmp_path],
        log_level="debug",
        on_change=changes.append,
        on_log=lambda message: logged.set(),
        on_elicit=lambda question: {"name": "Ada"},
        on_sample=lambda params: "Paris",
    ) as client:
        until(lambda: "get-roots-list" in [tool.name for tool in client.list_tools()])
        assert "5" in client.call_tool("get-sum", {"a": 2, "b": 3}).text
        blocks = client.call_tool("get-tiny-image").content
        assert [block.data[1:4] for block in blocks if isinstance(block, Image)] == [b"PNG"]
        arguments = {"duration": 0.2, "steps": 2}
        client.call_tool("trigger-long-running-operation", arguments, on_progress=steps.append)
        assert [step.progress for step in steps] == [1, 2]
        assert "Ada" in client.call_tool("trigger-elicitation-request").text
        assert "Paris" in client.call_tool("trigger-sampling-request", {"prompt": "?"}).text
        assert tmp_path.as_uri() in client.call_tool("get-roots-list").text
        assert client.get_prompt("simple-prompt").messages
        assert client.complete("department", "E", prompt="completable-prompt").values == [
            "Engineering"
        ]

        uri = client.list_resources()[0].uri
        assert client.read_resource(uri)[0].text
        client.subscribe(uri)
        client.call_tool("toggle-subscriber-updates")
        until(lambda: Change("resource", uri) in changes)
        client.call_tool("toggle-subscriber-updates")
        assert logged.wait(30)


@pytest.mark.parametrize(("peer", "version"), [("mcp2", "2026-07-28"), ("mcp1", "2025-11-25")])
def test_a_peer_that_starts_slowly_gets_its_best_revision(peer, version, monkeypatch):
    monkeypatch.setattr("mcpkit.client.channel.PROBE_SECONDS", 0.01)
    python = mcp1_python() if peer == "mcp1" else sys.executable
    with SyncClient([python, HERE / "sdk_server.py", peer, "stdio"], connect_timeout=90) as client:
        assert client.call_tool("add", {"a": 2, "b": 3}).structured_content == {"total": 5}
        assert client.protocol_version == version
