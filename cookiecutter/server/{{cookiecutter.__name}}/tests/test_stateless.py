{# Not valid Python, so that installers leave no bytecode in the template. -#}
"""The stateless contract: no request depends on an earlier one, so any replica can answer it."""

from typing import Any

import pytest
from mcpkit import {% if not cookiecutter.legacy %}McpkitError, {% endif %}ProtocolError, SyncClient

from {{ cookiecutter.__module }}.server import server

# Add a row for each read-only feature that you write.
REQUESTS: list[tuple[str, dict[str, Any]]] = [
    ("server/discover", {}),
    ("tools/list", {}),
    ("tools/call", {"name": "count_words", "arguments": {"text": "one two two"}}),
    ("resources/read", {"uri": "guide://brevity"}),
    ("prompts/get", {"name": "shorten", "arguments": {"text": "one two two"}}),
]


def connect() -> SyncClient:
    return SyncClient(server, era="modern", cache=False, raise_exceptions=True)


@pytest.mark.parametrize(("method", "params"), REQUESTS)
def test_an_answer_does_not_depend_on_earlier_requests(method: str, params: dict[str, Any]) -> None:
    with connect() as fresh:
        first = fresh.request(method, params)
    with connect() as used:
        for earlier in REQUESTS:
            used.request(*earlier)
        assert used.request(method, params) == first
    assert first["resultType"] == "complete"
    assert not first.get("isError")


def test_each_request_is_checked_on_its_own() -> None:
    with connect() as client:
        assert client.list_tools()
        with pytest.raises(ProtocolError, match="clientCapabilities"):
            client.list_tools(meta={"io.modelcontextprotocol/clientCapabilities": None})
        assert client.list_tools()
{%- if not cookiecutter.legacy %}


def test_a_handshake_is_refused() -> None:
    with pytest.raises(McpkitError, match="2026-07-28"), SyncClient(server, era="legacy"):
        pass
{%- endif %}
