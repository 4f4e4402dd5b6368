from mcpkit.discovery import discover
from tests.discovery.helpers import configs, write


def test_the_three_shapes_and_timeouts_in_seconds(project):
    entries = {
        "old": {"source": "custom", "command": {"path": "a", "args": ["b"]}, "settings": {}},
        "remote": {"url": "https://example.test", "timeout": 5},
        "extension": {"settings": {}},
    }
    write(".zed/settings.json", {"context_servers": entries})
    write("{config}/zed/settings.json", {"context_server_timeout": 90})
    assert [(c.command, c.timeout) for c in configs().values()] == [("a", 90), (None, 5)]
    assert "only Zed can start" in discover().find("extension").problem
