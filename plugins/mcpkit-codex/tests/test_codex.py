from mcpkit.discovery import approve, discover, revoke
from tests.discovery.helpers import configs, write

CONFIG = """
[mcp_servers.a]
url = "https://example.test"
bearer_token_env_var = "T"
http_headers = { A = "1" }
env_http_headers = { B = "T" }
tool_timeout_sec = 1.5
enabled = false
enabled_tools = ["x"]
disabled_tools = ["y"]
oauth.client_id = "i"
"""


def test_a_remote_server_in_a_moved_home(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.setenv("T", "t")
    write(tmp_path / "config.toml", CONFIG)
    config = discover().servers[0].config
    assert config.headers == {"A": "1", "B": "t", "Authorization": "Bearer t"}
    assert (config.timeout, config.enabled, config.oauth) == (1.5, False, {"clientId": "i"})
    assert (config.allow_tools, config.deny_tools) == (["x"], ["y"])


def test_a_partial_project_entry_amends_the_users(project):
    user = (f'[mcp_servers.{name}]\ncommand = "x"\nenv.A = "1"\n' for name in "abc")
    write("~/.codex/config.toml", "".join(user))
    write(".codex/config.toml", '[mcp_servers]\na.enabled = false\nb.enabled = true\nc.env.B = "2"')
    found = discover()
    states = {entry.name: (entry.enabled, entry.trusted) for entry in found.servers}
    assert states == {"a": (False, False), "b": (True, True), "c": (True, False)}
    assert found.warnings == []
    assert configs()["c"].env == {"A": "1", "B": "2"}


def test_an_entry_that_cannot_be_read_costs_only_itself(project):
    text = f'[mcp_servers]\na = {{command = "a", args = [0x{"f" * 5000}]}}\nb.command = "b"'
    write(".codex/config.toml", text)
    assert list(configs()) == ["b"]


def test_a_server_gets_only_the_variables_that_codex_passes(project, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("FAR", "x")
    names = '["REGION", "UNSET", {name = "FAR", source = "remote"}]'
    write(
        "~/.codex/config.toml",
        f'[mcp_servers]\na = {{command = "a", env_vars = {names}}}\nb.command = "b"',
    )
    a, b = configs().values()
    assert a.env["REGION"] == "north" and not {"UNSET", "FAR"} & {*a.env}
    assert not a.inherit_env and not b.inherit_env and "REGION" not in b.env


def test_the_nearest_file_wins_and_approval_holds_in_subfolders(project):
    write(".git/HEAD", "")
    write(".codex/config.toml", '[mcp_servers]\na.command = "root"\nb.command = "root"')
    write("sub/.codex/config.toml", '[mcp_servers]\na.command = "sub"')
    write("sub/deep/file", "")
    approve(discover().servers)
    found = discover("sub/deep")
    assert (found.find("a").written["command"], found.find("a").trusted) == ("sub", False)
    assert found.find("b").config.cwd == str(project)
    revoke("b", project="sub/deep")
    assert not discover().find("b").trusted
