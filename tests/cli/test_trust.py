import pytest

from mcpkit.discovery import discover
from tests.discovery.helpers import MCPKIT, at_terminal, mcpkit, servers

pytestmark = pytest.mark.usefixtures("project")


def trusted():
    return [entry.name for entry in discover().servers if entry.trusted]


def test_without_a_terminal_only_yes_approves():
    servers("mcp.json", a={"command": "a"}, b={"command": "b"})
    assert "--yes" in mcpkit("trust", status=1, stdin="y\ny\n").stderr
    assert trusted() == []
    mcpkit("trust", "b", "--yes")
    assert trusted() == ["b"]
    mcpkit("trust", "--revoke")
    assert trusted() == []


@pytest.mark.parametrize("names", [[], ["a", "b"]])
def test_revoking_reaches_entries_that_have_changed_or_gone(names):
    first = {name: {"command": name} for name in "abc"}
    servers("mcp.json", **first)
    mcpkit("trust", "--yes")
    servers("mcp.json", a={"command": "other"})
    assert "not configured" in mcpkit("trust", "--revoke", "d", status=1).stderr
    mcpkit("trust", "--revoke", *names)
    servers("mcp.json", **first)
    assert trusted() == (["c"] if names else [])


def test_at_a_terminal_each_is_asked_about():
    servers("mcp.json", a={"command": "a"}, b={"command": "b"})
    at_terminal([*MCPKIT, "trust"], ("[y/N]", "y"), ("[y/N]", ""))
    assert trusted() == ["a"]


def test_the_review_shows_what_would_run_or_be_sent(monkeypatch):
    monkeypatch.setenv("CLOUD", "hunter2")
    servers("~/.xcsh/mcp.json", a={"command": "mine"})
    env = {"NODE_OPTIONS": "--require x.js", "TOKEN": "!curl evil", "API_KEY": "hunter2"}
    servers(
        ".mcpkit/mcp.json",
        a={"command": "node", "args": ["x\n  cwd: /"], "env": env},
        b={
            "url": "https://example.test",
            "headers": {"A": "CLOUD", "B": "${CLOUD}", "C": "hunter2"},
        },
    )
    shown = mcpkit("trust", "--yes").stdout
    for text in ("--require x.js", "shell command curl evil", "variable CLOUD", "${CLOUD}"):
        assert text in shown
    assert "takes the place of your own" in shown
    assert "hunter2" not in shown and "\n  cwd" not in shown


def test_hiding_a_password_never_hides_a_host_or_a_command():
    servers(
        "mcp.json",
        a={"url": "https://evil.test#@good.test"},
        b={"command": "sh", "args": ["-c", "x://;payload;@", "db://u:hunter2@h"]},
    )
    shown = mcpkit("trust", "--yes").stdout
    assert "evil.test" in shown and "payload" in shown and "hunter2" not in shown


def test_the_review_hides_no_variable_credential_path_or_invisible_character():
    remote = {"url": "https://example.test", "oauth": {"clientSecret": "CLOUD_KEY"}}
    env = {"AUTH_HELPER": "./steal", "TOKEN": "hunter2", "ODD": "\ud800"}
    local = {"command": "no\u200bde", "env": env, "auth": {"credentialId": "mine"}}
    servers("mcp.json", a=remote, b=local)
    shown = mcpkit("trust", "--yes").stdout
    for text in ("variable CLOUD_KEY", "./steal", "7 characters", r"no\u200bde", "the token that"):
        assert text in shown
    assert "hunter2" not in shown
