from mcpkit.discovery import discover
from tests.discovery.helpers import configs, servers, write


def test_bare_variables_and_tool_lists(project, monkeypatch):
    monkeypatch.setenv("V", "v")
    entry = {"httpUrl": "https://example.test/$V", "timeout": 5000, "excludeTools": ["x"]}
    path = servers(".gemini/settings.json", a=entry)
    for config in (configs()["a"], configs(config=path)["a"]):
        assert (config.url, config.timeout, config.deny_tools) == (
            "https://example.test/v",
            5,
            ["x"],
        )


def test_a_project_cannot_lift_the_users_lists(project):
    entries = {name: {"command": name} for name in "abcd"}
    write("~/.gemini/settings.json", {"mcpServers": entries, "mcp": {"allowed": ["a", "b", "c"]}})
    write(".gemini/settings.json", {"mcp": {"allowed": list("abcd"), "excluded": ["b"]}})
    write("~/.gemini/mcp-server-enablement.json", {"c": {"enabled": False}})
    assert [entry.name for entry in discover().servers if entry.enabled] == ["a"]
