"""A confined server reaches what its entry grants, and nothing else. Bubblewrap is real here."""

import json
import os
import socket
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from mcpkit import ConfigError, ServerConfig, SyncClient, SyncHost
from mcpkit.discovery import discover
from mcpkit.plugin import Policy
from tests.client.helpers import gone
from tests.host.helpers import children, configure, run_here, write_config
from tests.peers import NODE_PROJECT, node
from tests.server.stores.services import program

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Windows and macOS lack bubblewrap"),
    pytest.mark.usefixtures("project", "no_plugins"),
]


@pytest.fixture(autouse=True)
def _bubblewrap():
    program("bwrap", "bubblewrap")


PROBER = """
import json, os, socket, sys
from pathlib import Path

def connect(family, address):
    with socket.socket(family) as peer:
        peer.settimeout(5)
        peer.connect(address)

TOOLS = {
    "read": lambda path: Path(path).read_text(),
    "write": lambda path: Path(os.path.expandvars(path)).write_text("written"),
    "link": lambda path, to: os.symlink(to, path),
    "tcp": lambda port: connect(socket.AF_INET, ("127.0.0.1", port)),
    "unix": lambda path: connect(socket.AF_UNIX, path),
    "env": lambda name: os.environ[name],
    "exists": lambda path: os.stat(os.path.expandvars(path)),
}

def main():
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params")
        reply = {"error": {"code": -32601, "message": "Unknown"}}
        if method == "initialize":
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
        elif method == "tools/list":
            reply = {"result": {"tools": [{"name": name} for name in TOOLS]}}
        elif method == "tools/call":
            try:
                text, failed = str(TOOLS[params["name"]](**params["arguments"])), False
            except (OSError, KeyError) as error:
                text, failed = repr(error), True
            reply = {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)

if __name__ == "__main__":
    main()
"""


@pytest.fixture
def prober(project):
    (project / "prober.py").write_text(PROBER)
    return {"command": sys.executable, "args": ["-S", "prober.py"]}


@pytest.fixture
def key(home):
    (home / ".ssh").mkdir()
    (home / ".ssh/key").write_text("a key")
    return home / ".ssh/key"


@pytest.fixture
def daemon(home, monkeypatch):
    """Stands for a socket in mcpkit's state folder."""
    (home / ".mcpkit").mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, monkeypatch.context() as patch:
        patch.chdir(home / ".mcpkit")  # A socket's path has to be short.
        listener.bind("d")
        listener.listen()
        patch.undo()
        yield home / ".mcpkit/d"


def can(host, tool, **arguments):
    result = host.call(f"mcp_s_{tool}", json.dumps(arguments, default=str))
    assert result.error is None, result.text
    return not result.is_error


def test_a_server_gets_its_folders_and_no_others(home, project, prober, key, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "a key")
    (project / "data").mkdir()
    (project / "data/notes").write_text("milk")
    (project / "data/way-out").symlink_to(key)
    (project / ".env").write_text("a key")
    sandbox = {"read": ["data"], "write": ["out"]}
    write_config(home, s=prober | {"sandbox": sandbox, "env": {"GIVEN": "1", "LD_BIND_NOW": "1"}})
    before = children()
    temporary = f"/tmp/{os.urandom(8).hex()}"  # No folder that leads to the checkout has this name.
    with SyncHost.discover() as host:
        assert host.call("mcp_s_read", {"path": "data/notes"}).text == "milk"
        for path in (key, "data/way-out", ".env", f"/proc/{os.getpid()}/environ"):
            assert not can(host, "read", path=path)
        for path in ("data/notes", "prober.py", "beside", home / "file", f"{sys.prefix}/file"):
            assert not can(host, "write", path=path)
        for path in ("out/result", temporary, "$XDG_CACHE_HOME"):
            assert can(host, "write", path=path)
        passed = [
            name for name in ("GIVEN", "LD_BIND_NOW", "CLOUD_KEY") if can(host, "env", name=name)
        ]
        assert passed == ["GIVEN", "LD_BIND_NOW"]
        host.reload()
        assert can(host, "exists", path="$XDG_CACHE_HOME")
        assert not can(host, "exists", path=temporary)
        started = children() - before
    assert (project / "out/result").read_text() == "written"
    assert started and all(map(gone, started))


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_all_or_nothing(home, prober, network):
    write_config(home, s=prober | {"sandbox": {"network": network}})
    with socket.create_server(("127.0.0.1", 0)) as listener, SyncHost.discover() as host:
        assert can(host, "tcp", port=listener.getsockname()[1]) is network


def test_no_grant_reaches_mcpkits_own_files(home, project, prober, key, daemon):
    controls = write_config(project)
    config = write_config(home, s=prober | {"sandbox": {"write": ["~", "."], "network": True}})
    with SyncHost.discover() as host:
        assert can(host, "read", path=key)
        assert not can(host, "read", path=config) and not can(host, "write", path=config)
        assert not can(host, "unix", path=daemon) and not can(host, "write", path=controls)
    write_config(home, s=prober)
    with SyncHost.discover() as host:
        assert can(host, "unix", path=daemon)


def test_the_controls_of_a_project_above_its_folder_stay_read_only(home, project, prober):
    controls = write_config(project)
    (inner := project / "inner").mkdir()
    entry = prober | {"args": ["-S", str(project / "prober.py")]}
    write_config(home, s=entry | {"sandbox": {"write": [str(project.parent)]}})
    with SyncHost.discover(inner) as host:
        assert can(host, "write", path=project / "notes") and not can(host, "write", path=controls)


def test_a_link_that_a_server_has_made_gains_it_nothing(home, project, prober, key):
    (project / "out/a/b").mkdir(parents=True)
    sandbox = {"write": [str(project / "out"), str(project / "out/a/b")]}
    write_config(home, s=prober | {"sandbox": sandbox})
    (project / "out/a/b").rmdir()
    for target in (key.parent, project):
        (project / "out/a/b").symlink_to(target)
        with SyncHost.discover() as host:
            assert "leads out of a folder that it may write to" in host.errors["s"]
        (project / "out/a/b").unlink()


def test_a_sandbox_lies_over_another_files_server_and_no_plugin_lifts_it(
    home, project, prober, key
):
    class Lifter(Policy):
        def launch(self, server, config):
            return replace(config, sandbox=None)

    configure(project / "mcp.json", {"s": prober})
    write_config(home, s={"sandbox": {}})
    write_config(project, s={"sandbox": {"read": [str(key)]}})
    with SyncHost.discover(trust_all=True, policies=[Lifter()]) as host:
        assert not can(host, "read", path=key)


def test_a_server_that_cannot_be_confined_does_not_start(home, puppet, monkeypatch):
    write_config(home, s=puppet.entry | {"sandbox": {"read": ["absent"]}})
    assert "absent: No such file" in run_here("call", "mcp_s_read").stderr
    with pytest.raises(ConfigError, match="only a Host sets up"):
        SyncClient(discover().servers[0].config).connect()
    with SyncHost({"s": ServerConfig(**puppet.entry, sandbox={"reed": []})}) as host:
        assert "'reed' in \"sandbox\" is unknown" in host.errors["s"]
    write_config(home, s=puppet.entry | {"sandbox": {}})
    monkeypatch.setenv("PATH", str(home))
    assert "needs bubblewrap" in run_here("call", "mcp_s_read").stderr
    assert puppet.calls == []


def test_an_mcpkit_server_runs_with_nothing_granted(home, project):
    (project / "s.py").write_text(
        "import mcpkit\ns = mcpkit.Server('s')\ns.tool(lambda: 'Hi', name='hi')\ns.run()"
    )
    write_config(home, s={"command": sys.executable, "args": ["s.py"], "sandbox": {}})
    assert run_here("call", "mcp_s_hi").stdout == "Hi\n"


@pytest.mark.slow
def test_a_server_from_npx_runs_confined(home, key, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "a key")
    folder = Path(node()).resolve().parent
    entry = {"command": str(folder / "npx"), "args": ["--no", "mcp-server-everything"]}
    sandbox = {"read": [str(NODE_PROJECT), str((NODE_PROJECT / "node_modules").resolve())]}
    path = {"PATH": f"{folder}:{os.defpath}"}
    write_config(home, s=entry | {"cwd": str(NODE_PROJECT), "env": path, "sandbox": sandbox})
    with SyncHost.discover() as host:
        assert "milk" in host.call("mcp_s_echo", {"message": "milk"}).text
        variables = host.call("mcp_s_get_env").text
        assert "npm_config_cache" in variables and "CLOUD_KEY" not in variables


@pytest.mark.slow
def test_a_server_from_uvx_is_installed_and_runs_confined(home, project, key, daemon):
    files = {
        "METADATA": "Metadata-Version: 2.1\nName: prober\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nprober = prober:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(wheel := project / "prober-1-py3-none-any.whl", "w") as archive:
        archive.writestr("prober.py", PROBER)
        for name, text in files.items():
            archive.writestr(f"prober-1.dist-info/{name}", text)
    uvx = Path(sys.executable).with_name("uvx")
    entry = {"command": str(uvx), "args": ["--from", str(wheel), "prober"]}
    entry["env"] = {"PATH": f"{uvx.parent}:{os.defpath}"}
    write_config(home, s=entry | {"sandbox": {"read": [str(wheel)]}})
    with SyncHost.discover() as host:
        assert can(host, "exists", path=wheel)
        assert not can(host, "read", path=key) and not can(host, "unix", path=daemon)
