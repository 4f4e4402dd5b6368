"""Host, Origin, CORS and bearer tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit import DefinitionError, Server
from mcpkit.server.http.access import Access
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.refusals import Refusal
from tests.server.http.helpers import (
    about,
    call,
    handshake,
    legacy,
    modern,
    reply,
    sample,
    text,
)

ANN, BOB = ({"authorization": f"Bearer token-of-{name}"} for name in ("ann", "bob"))
METADATA = "/.well-known/oauth-protected-resource"


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:1", None, 200),
        ("[::1]:8000", "http://localhost:6274", 200),
        ("MCP.example.com", None, 200),
        ("other.example.com:8443", "https://other.example.com:8443", 200),
        ("mcp.example.com", "https://mcp.example.com", 200),
        ("mcp.example.com", "https://a.pages.example", 200),
        ("evil.example", None, 403),
        ("evil.example", "http://evil.example", 403),
        ("localhost.evil.example", None, 403),
        ("evilmcp.example.com", None, 403),
        ("localhost", "http://evil.example", 403),
        ("localhost", "null", 403),
        ("localhost", "http://localhost@evil.example", 403),
        ("mcp.example.com", "http://localhost", 403),
        ("mcp.example.com", "https://mcp.example.com:444", 403),
        ("mcp.example.com", "http://a.pages.example", 403),
        ("mcp.example.com", "https://evilpages.example", 403),
        ("localhost, evil.example", None, 400),
    ],
)
def test_hosts_and_origins(http, url, host, origin, status):
    for _ in range(2):  # The second time, a host may be remembered.
        response = http.post(url, **call("add", {"host": host, "origin": origin}, a=1, b=2))
        assert response.status_code == status


def test_a_refusal_names_the_setting(http, url):
    refusal = http.post(url, **call("add", {"host": "new.example:81"})).json()["error"]["message"]
    assert "public=['new.example']" in refusal


def test_cors_is_for_listed_origins_only(http, url):
    page = {"origin": "https://a.pages.example", "access-control-request-headers": "mcp-param-x"}
    granted = http.options(url, headers=page).headers
    assert granted["access-control-allow-origin"] == page["origin"]
    assert granted["access-control-allow-headers"] == "mcp-param-x"
    answered = http.post(url, **call("nothing", page)).headers
    assert answered["access-control-allow-origin"] == page["origin"]
    assert "mcp-session-id" in answered["access-control-expose-headers"]
    refused = http.options(url, headers={"origin": "http://localhost:3000"})
    assert refused.status_code == 403
    assert "access-control-allow-origin" not in refused.headers


@given(st.text("ab.:/@[]*, \\é", max_size=8), st.text("ab.:/@[]*, \\é#", max_size=8))
def test_no_other_host_passes_for_a_listed_one(before, after):
    host = f"{before}good.example{after}"
    exchange = Exchange({"headers": [(b"host", host.encode("latin-1"))]}, None, None, None)
    try:
        Access(["good.example"], None).check(exchange)
    except Refusal:
        assert before or after
    else:
        assert host.rstrip(".") == "good.example"


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"pubic": []}, "Did you mean 'public'"),
        ({"public": ["two words"]}, "host name"),
        ({"public": 5}, "host name"),
        ({"path": "mcp"}, "starts with '/'"),
        ({"auth": "secret"}, "an Auth"),
        ({"keep_alive": 0}, "above 0"),
        ({"stream_timeout": True}, "above 0"),
    ],
)
def test_bad_options(options, cure):
    with pytest.raises(DefinitionError, match=cure) as caught:
        Server("x").asgi(**options)
    assert "secret" not in str(caught.value)


@pytest.fixture(scope="module")
def guarded():
    with sample(auth=True) as server:
        yield server.url


def test_a_token_is_needed(http, guarded):
    advertised = f'resource_metadata="https://mcp.example.com{METADATA}/mcp"'
    for response in (http.post(guarded, **call("add")), http.get(guarded), http.delete(guarded)):
        assert response.status_code == 401
        assert response.headers["www-authenticate"] == f"Bearer {advertised}"
    wrong = http.post(guarded, **call("add", {"authorization": "Bearer guess"}))
    assert (wrong.status_code, "invalid_token" in wrong.headers["www-authenticate"]) == (401, True)
    assert about(http, guarded, ANN | {"host": "mcp.example.com"})["who"] == "ann"


@pytest.mark.parametrize("path", [METADATA, f"{METADATA}/mcp"])
def test_metadata_needs_no_token(http, guarded, path):
    response = http.get(guarded.removesuffix("/mcp") + path)
    assert response.json()["authorization_servers"] == ["https://login.example.com"]
    assert response.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize(
    ("method", "params"),
    [("tools/call", {"name": "write"}), ("resources/read", {"uri": "secret://page"})],
)
def test_a_missing_scope_is_a_challenge_in_both_eras(http, guarded, method, params):
    def both(token):
        yield http.post(guarded, **modern(method, headers=token, **params))
        yield http.post(
            guarded, **legacy(handshake(http, guarded, headers=token), method, **params)
        )

    for response in both(BOB):
        assert response.status_code == 403
        assert 'error="insufficient_scope", scope="write"' in response.headers["www-authenticate"]
    assert all("result" in reply(response) for response in both(ANN))


def test_lists_are_filtered_and_private(http, guarded):
    for token, allowed in ((ANN, True), (BOB, False)):
        result = reply(http.post(guarded, **modern("tools/list", headers=token)))["result"]
        assert ("write" in [tool["name"] for tool in result["tools"]]) is allowed
        assert result["cacheScope"] == "private"


def test_a_session_belongs_to_its_maker(http, guarded):
    session = handshake(http, guarded, headers=ANN)
    assert http.post(guarded, **legacy(session | BOB, "ping")).status_code == 404
    for method in ("GET", "DELETE"):
        assert http.request(method, guarded, headers=session | BOB).status_code == 404
    assert text(http.post(guarded, **legacy(session, "tools/call", name="write"))) == "written"
