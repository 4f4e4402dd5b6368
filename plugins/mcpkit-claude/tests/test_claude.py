from mcpkit.discovery import discover
from tests.discovery.helpers import configs, servers, write


def test_local_beats_project_beats_user_beats_desktop(project):
    (project / ".git").mkdir()
    (project / "sub").mkdir()
    local = {"mcpServers": {"a": {"command": "local"}}, "history": ["x" * 1000] * 8000}
    other = {"mcpServers": {"b": {"command": "other"}}}
    projects = {str(project): local, "/elsewhere": other}
    write("~/.claude.json", {"projects": projects, "mcpServers": {"a": {"command": "user"}}})
    servers(".mcp.json", a={"command": "project"})
    servers("{app}/Claude/claude_desktop_config.json", a={"command": "desktop"})
    found = discover()
    assert [(e.written["command"], e.trusted) for e in (*found.servers, *found.shadowed)] == [
        ("local", True),
        ("project", False),
        ("user", True),
        ("desktop", True),
    ]
    assert discover("sub").servers[0].config.command == "local"


def test_settings_turn_things_off_and_never_approve(project):
    servers(".mcp.json", a={"command": "a", "timeout": 60}, b={"command": "b"}, c={"command": "c"})
    settings = {"enableAllProjectMcpServers": True, "disabledMcpjsonServers": ["b"]}
    write(".claude/settings.json", settings | {"permissions": {"deny": ["mcp__a__rm", "mcp__c"]}})
    write("~/.claude.json", {"projects": {str(project): {"disabledMcpServers": ["c"]}}})
    assert not any(entry.trusted or entry.indirect_values for entry in discover().servers)
    assert [(c.enabled, c.deny_tools, c.timeout) for c in configs().values()] == [
        (True, ["rm"], None),
        (False, [], None),
        (False, ["*"], None),
    ]


def test_the_config_folder_can_move(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    servers(tmp_path / ".claude.json", a={"command": "a"})
    assert discover().servers[0].scope == "user"
