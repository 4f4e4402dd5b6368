from tests.discovery.helpers import configs, servers


def test_a_bare_url_is_sse_for_cline_alone(project):
    entry = {"url": "https://example.test", "timeout": 60, "autoApprove": ["x"]}
    servers("~/.cline/data/settings/cline_mcp_settings.json", cline=entry)
    servers(".roo/mcp.json", roo=entry | {"disabledTools": ["y"]})
    assert [(c.transport, c.timeout, c.allow_tools, c.deny_tools) for c in configs().values()] == [
        ("http", 60, None, ["y"]),
        ("sse", 60, None, []),
    ]
