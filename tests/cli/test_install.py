import json
import sys
from pathlib import Path

import pytest

from mcpkit import ConfigError, SyncClient
from mcpkit.discovery import discover
from mcpkit.discovery.install import install
from tests.discovery.helpers import mcpkit, write

TOOLS = ["claude", "claude-desktop", "cursor", "vscode", "codex", "gemini"]
TOOLS += ["opencode", "windsurf", "zed", "cline", "roo", "kilo", "qwen", "antigravity", "junie"]
TOOLS += ["lmstudio", "copilot", "kiro", "amazonq", "amp", "goose", "continue"]


@pytest.fixture
def notes(project):
    return write(
        "my notes.py", "from mcpkit import tool\n@tool\ndef count() -> int:\n    return 7\n"
    )


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("scope", [None, "project"])
def test_each_tool_reads_back_what_was_installed(tool, scope, notes):
    if scope and tool in ("claude-desktop", "windsurf", "cline", "lmstudio", "goose"):
        with pytest.raises(ConfigError, match="no file of project scope"):
            install(notes, tool, scope=scope)
        return
    install(Path(notes.name), tool, scope=scope, env={"K": "v"})
    found = discover()
    (entry,) = found.servers
    assert (entry.name, entry.scope, found.warnings) == ("my-notes", scope or "user", [])
    assert (entry.config.command, entry.config.args[-1]) == (sys.executable, str(notes))
    assert entry.config.env == {"K": "v"}
    assert "already installed" in install(notes, tool, scope=scope, env={"K": "v"})


def test_the_entry_starts_from_any_folder(notes, tmp_path):
    mcpkit("install", notes.name, "--into", "cursor")
    write(tmp_path / "other/mcpkit.py", "raise SystemExit('the wrong mcpkit')")
    with SyncClient(discover(tmp_path / "other").servers[0].config) as client:
        assert [tool.name for tool in client.list_tools()] == ["count"]


@pytest.mark.parametrize(
    "tool, text",
    [
        ("cursor", '/* mine */{"mcpServers":{"n":{"url":"hunter2"},"o":{"url":"hunter2"}}}'),
        ("codex", '# mine\n[mcp_servers.n]\nurl="hunter2"\n[mcp_servers.o]\nurl="hunter2"'),
        ("codex", '# mine\nmcp_servers = {n = {url="hunter2"}, o = {url="hunter2"}}'),
        ("codex", '# mine\nmcp_servers.n.url="hunter2"\nmcp_servers.o.url="hunter2"\nk=1'),
    ],
    ids=["json", "tables", "inline", "dotted"],
)
@pytest.mark.parametrize("name", ["n", "new"])
def test_other_entries_are_kept_and_never_shown(tool, text, name, notes):
    path = write("~/.codex/config.toml" if tool == "codex" else "~/.cursor/mcp.json", text)
    with pytest.raises(ConfigError, match="already exists"):
        install(notes, tool, name="n")
    options = {"name": name, "replace": True, "env": {"API_KEY": "hunter2"}}
    diff = install(notes, tool, dry_run=True, **options)
    assert json.dumps(str(notes)) in diff and "hunter2" not in diff and path.read_text() == text
    install(notes, tool, **options)
    found = discover()
    assert found.find("o").config.url == "hunter2" and "mine" in path.read_text()
    assert found.find(name).config.command == sys.executable


def test_the_cure_for_a_missing_plugin_or_a_typo(notes, monkeypatch):
    assert "'cursor'?" in mcpkit("install", notes.name, "--into", "cursr", status=1).stderr
    monkeypatch.setenv("MCPKIT_PLUGINS", "")
    said = mcpkit("install", notes.name, "--into", "claude-desktop", status=1).stderr
    assert "`mcpkit plugins install claude`" in said


@pytest.mark.parametrize("option", ["--env", "--name"])
def test_a_malformed_option_is_wrong_usage(option, project):
    mcpkit("install", str(write("s.py", "")), "--into", "cursor", option, "a b", status=2)


def test_a_dry_run_shows_a_yaml_files_entry_as_yaml(project):
    (project / "notes.py").touch()
    shown = mcpkit("install", "notes.py", "--into", "goose", "--dry-run").stdout
    assert "+extensions:\n+  notes:\n+    name: notes\n" in shown
