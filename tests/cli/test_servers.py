import json
import subprocess
import sys

import pytest

from tests.discovery.helpers import at_terminal, mcpkit, servers, write
from tests.interop.test_client_peers import HERE, listening
from tests.peers import free_port, mcp1_python

pytestmark = pytest.mark.usefixtures("project")


def test_json_shows_entries_as_written_without_env_or_headers(monkeypatch):
    monkeypatch.setenv("T", "hunter2")
    mine = servers(
        "~/.mcpkit/mcp.json", a={"command": "a", "args": ["${T}"], "env": {"K": "hunter2"}}
    )
    theirs = servers(
        "mcp.json", a={"url": "https://example.test/${T}", "headers": {"H": "hunter2"}}
    )
    common = {"name": "a", "enabled": True}
    assert json.loads(mcpkit("list", "--json").stdout) == {
        "servers": [
            common
            | {"transport": "stdio", "command": "a", "args": ["${T}"], "url": None}
            | {"trusted": True, "provider": "mcpkit", "scope": "user", "path": str(mine)}
        ],
        "shadowed": [
            common
            | {"transport": "http", "command": None, "args": [], "url": "https://example.test/${T}"}
            | {"trusted": False, "provider": "mcp-json", "scope": "project", "path": str(theirs)}
        ],
        "warnings": [],
    }


def test_the_table_hides_secrets_and_escapes_and_runs_nothing(project):
    args = ["--api-key", "hunter2", "TOKEN=hunter2", "postgres://u:hunter2@db/x"]
    entries = {
        "a\x1b[2J": {"command": "touch", "args": args, "env": {"A": "!touch ran"}},
        "b": {"url": "https://example.test/?k=hunter2"},
        "c": {},
    }
    servers("mcp.json", **entries)
    done = mcpkit("list")
    assert [line.split()[1] for line in done.stdout.splitlines()[1:]] == ["untrusted"] * 2 + [
        "invalid"
    ]
    assert "mcpkit trust" in done.stderr and "Invalid server config" in done.stderr
    shown = done.stdout + mcpkit("list", "--trust-all").stdout
    assert "hunter2" not in shown and "\x1b" not in shown
    assert [path.name for path in project.iterdir()] == ["mcp.json"]


def test_a_missing_plugin_is_pointed_out(monkeypatch):
    servers(".cursor/mcp.json", a={"command": "a"})
    write(".vscode/settings.json", {"editor.tabSize": 2})
    assert "cursor" in mcpkit("list").stdout
    monkeypatch.setenv("MCPKIT_PLUGINS", "")
    listed = json.loads(mcpkit("list", "--json").stdout)
    (warning,) = listed["warnings"]
    assert listed["servers"] == [] and "mcpkit plugins install cursor" in warning


def test_list_imports_nothing_heavy():
    servers("mcp.json", a={"command": "a"})
    command = [sys.executable, "-X", "importtime", "-m", "mcpkit", "list"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"pydantic", "anyio", "asyncio", "rich", "httpx2", "tomlkit", "filelock"}


def test_inputs_are_asked_for_once_and_passwords_are_not_echoed():
    inputs = [
        {"id": "k", "password": True, "description": "Key"},
        {"id": "p", "options": ["x", "y"]},
    ]
    entry = {"command": "a", "args": ["${input:k}", "${input:p}", "${input:k}"]}
    write("c.json", {"servers": {"a": entry}, "inputs": inputs})
    script = (
        "from mcpkit.cli.sources import terminal_inputs; from mcpkit.discovery import discover;"
        "found = discover(config='c.json', inputs=terminal_inputs());"
        "print('-'.join(found.servers[0].config.args).upper())"
    )
    screen = at_terminal([sys.executable, "-c", script], ("a: Key:", "hunter2"), ("(x, y):", "y"))
    assert "HUNTER2-Y-HUNTER2" in screen and "hunter2" not in screen


@pytest.mark.slow
def test_a_bare_url_is_listed_as_http_and_still_reaches_an_sse_server():
    port = free_port()
    command = [mcp1_python(), str(HERE / "sdk_server.py"), "mcp1", "sse", str(port)]
    with listening(command, port, "sse") as config:
        servers("~/.gemini/settings.json", old={"url": config.url})
        assert json.loads(mcpkit("list", "--json").stdout)["servers"][0]["transport"] == "http"
        listed = json.loads(mcpkit("tools", "--json").stdout)
    assert listed["tools"] and listed["errors"] == {}


def test_piped_columns_line_up_after_a_long_command(project):
    servers("mcp.json", long={"command": "x" * 90}, short={"command": "x"})
    heading, *rows = mcpkit("list").stdout.splitlines()
    assert [row.index("mcp-json") for row in rows] == [heading.index("PROVIDER")] * 2


def test_a_typed_path_may_start_at_a_home_or_at_an_unknown_users(project):
    servers("~/mine.json", mine={"command": "x"})
    assert "mine" in mcpkit("list", "--config=~/mine.json", "--project", ".").stdout
    assert "does not exist" in mcpkit("tools", "~no-such-user/x.py", status=1).stderr
    assert "Cannot read" in mcpkit("call", "t", "--file", "k=~no-such-user/x", status=2).stderr
