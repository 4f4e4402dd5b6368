from mcpkit.discovery import discover
from tests.discovery.helpers import configs, write


def test_version_1_is_found_up_to_the_git_root(project, monkeypatch):
    monkeypatch.setenv("V", "v")
    (project / ".git").mkdir()
    write("sub/unrelated", "")
    write("key", "k\n")
    entry = {"type": "local", "command": ["a", "{env:V}"], "environment": {"K": "{file:key}"}}
    write("opencode.jsonc", {"mcp": {"a": entry}, "tools": {"a_rm*": False, "b*": False}})
    assert not discover("sub").servers[0].trusted
    config = configs(project="sub")["a"]
    assert (config.args, config.env, config.deny_tools) == (["v"], {"K": "k"}, ["rm*"])


def test_version_2(project):
    entry = {"type": "remote", "url": "https://example.test", "disabled": True}
    write("{config}/opencode/opencode.json", {"mcp": {"timeout": {}, "servers": {"a": entry}}})
    assert [(c.name, c.transport, c.enabled) for c in configs().values()] == [("a", "http", False)]
    assert discover().warnings == []


def test_a_bad_entry_is_reported(project):
    write("opencode.json", {"mcp": {"a": {"comand": ["a"]}}})
    assert [entry.name for entry in discover().invalid] == ["a"]
