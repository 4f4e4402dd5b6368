from mcpkit.discovery import discover
from tests.discovery.helpers import write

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
