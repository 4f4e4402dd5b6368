"""No false alarms: what is reported of other people's servers is exactly what is true of them."""

import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from mcpkit import ServerConfig
from tests.check.helpers import check, messages, rules
from tests.interop.test_client_peers import HERE as INTEROP
from tests.interop.test_client_peers import listening
from tests.peers import NODE_PROJECT, free_port, mcp1_python, node, node_bin, node_env

pytestmark = pytest.mark.slow

ADD = [("add", {"a": 1, "b": 2})]
UNDOCUMENTED = {"missing-description", "missing-parameter-description", "missing-hints"}


@contextmanager
def serving(command, transport, env=None):
    if transport == "stdio":
        yield ServerConfig(command=command[0], args=command[1:])
    else:
        port = free_port()
        env = env and env | {"PORT": str(port)}
        with listening([*command, str(port)], port, transport, env) as config:
            yield config


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
@pytest.mark.parametrize("peer", ["mcp1", "mcp2", "fastmcp"])
def test_python_sdks(peer, transport):
    python = mcp1_python() if peer == "mcp1" else sys.executable
    with serving([python, str(INTEROP / "sdk_server.py"), peer, transport], transport) as config:
        report = check(config, calls=ADD)
    expected = set(UNDOCUMENTED)
    if peer == "mcp1" or transport == "sse":
        expected.add("handshake-only")
    assert rules(report) == expected, messages(report)
    assert report["counts"] == {"tools": 6, "resources": 1, "templates": 1, "prompts": 1}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_typescript_sdk(transport, monkeypatch):
    node_bin("mcp-server-everything")
    monkeypatch.chdir(NODE_PROJECT)
    source = Path(__file__).with_name("ts_server.mjs").read_text()
    with serving([node(), "--input-type=module", "-e", source], transport) as config:
        report = check(config, calls=ADD)
    # Its Origin check is a separate piece, which this server leaves out. On stdio it checks the
    # revision of a connection's first request only.
    expected = "origin-validation" if config.url else "version-validation"
    assert rules(report) == {expected}, messages(report)


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
def test_server_everything(transport):
    program, script = node_bin("mcp-server-everything")
    command = [program, "--require", str(INTEROP / "loopback.cjs"), script, transport]
    with serving(command, transport, node_env()) as config:
        report = check(config, calls=[("get-sum", {"a": 1, "b": 2})])
    assert rules(report) == {"handshake-only", "missing-parameter-description"}, messages(report)
    assert report["counts"]["tools"] > 10
