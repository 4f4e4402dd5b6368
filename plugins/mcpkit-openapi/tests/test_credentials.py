"""Where secrets go, and where they do not."""

import json
import logging
from base64 import b64encode

import pytest
from mcpkit_openapi import OpenAPI

from mcpkit import ConfigError, Server, SyncClient

SECRET = "s3cret/Value+1"
SCHEMES = {
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
}


@pytest.fixture
def secured(describe):
    def document(*choices, **operation):
        security = [dict.fromkeys(choice.split(), ("read",)) for choice in choices]
        return describe(operation, security=security, components={"securitySchemes": SCHEMES})

    return document


def echo(status):
    return lambda seen: (status, {}, {"target": seen.target, "headers": dict(seen.headers)})


@pytest.mark.parametrize(
    ("scheme", "header", "sent"),
    [
        ("header", "x-key", SECRET),
        ("query", None, "/x?key=s3cret%2FValue%2B1"),
        ("cookie", "cookie", f"sid={SECRET}"),
        ("bearer", "authorization", f"Bearer {SECRET}"),
        ("oauth", "authorization", f"Bearer {SECRET}"),
        ("basic", "authorization", "Basic " + b64encode(f"me:{SECRET}".encode()).decode()),
    ],
)
def test_each_scheme_is_sent_and_never_shown(
    connect, secured, service, caplog, scheme, header, sent
):
    caplog.set_level(logging.INFO)
    secret = f"me:{SECRET}" if scheme == "basic" else SECRET + "\n"
    client = connect(secured(scheme), credentials={scheme: secret})
    for status in (200, 401):
        service.routes["/x"] = echo(status)
        text = client.call_tool("op").text
        assert (service.last.headers[header] if header else service.last.target) == sent
        assert "[redacted]" in text and "s3cret" not in text and sent not in text
    assert "HTTP Request" in caplog.text and "s3cret" not in caplog.text


def test_only_what_the_operation_asks_for_is_sent(connect, secured, service):
    given = {"header": SECRET, "query": SECRET, "bearer": SECRET}
    connect(secured("bearer cookie", "header query"), credentials=given).call_tool("op")
    assert "x-key" in service.last.headers and "key=" in service.last.target
    assert "authorization" not in service.last.headers
    connect(secured("header", security=[]), credentials=given).call_tool("op")
    assert "s3cret" not in f"{service.last.headers}{service.last.target}"


def test_a_model_cannot_see_or_replace_a_credential(connect, secured, service):
    places = {"x-key": "header", "X-Tenant": "header", "key": "query", "filter": "query"}
    declared = [{"name": name, "in": place} for name, place in places.items()]
    client = connect(secured("query", parameters=declared), headers={"x-tenant": "ours"})
    assert [*client.list_tools()[0].input_schema["properties"]] == ["filter"]
    assert client.call_tool("op", {"filter": {"key": "mine"}}).is_error
    service.routes["/x"] = 401, {}, b""
    assert "configure a credential for 'query'" in client.call_tool("op").text


def test_no_redirect_takes_a_credential_away(connect, secured, service, elsewhere):
    service.routes["/x"] = lambda seen: (307, {"location": elsewhere.url + seen.target}, b"")
    result = connect(secured("query"), credentials={"query": SECRET}).call_tool("op")
    assert f"{elsewhere.url}/x?key=[redacted] is not followed" in result.text
    assert not elsewhere.requests


def test_cookies_are_not_kept_between_calls(connect, describe, service):
    service.routes["/x"] = 200, {"set-cookie": "session=1"}, b""
    client = connect(describe())
    client.call_tool("op"), client.call_tool("op")
    assert "cookie" not in service.last.headers


def test_client_credentials_are_fetched_once_and_renewed(connect, secured, service):
    tokens = iter(["first-token", "second-token"])
    service.routes["/token"] = lambda _: (200, {}, {"access_token": next(tokens)})
    client = connect(
        secured("oauth"), credentials={"oauth": {"clientId": "a", "clientSecret": "bcd"}}
    )
    client.call_tool("op"), client.call_tool("op")
    assert [each.target for each in service.requests] == ["/token", "/x", "/x"]
    assert service.requests[0].body == b"grant_type=client_credentials&scope=read"
    service.routes["/x"] = lambda seen: (401 if "first" in str(seen.headers) else 200, {}, b"")
    assert not client.call_tool("op").is_error
    assert service.last.headers["authorization"] == "Bearer second-token"
    service.routes["/x"], service.routes["/token"] = (
        (401, {}, b""),
        (400, {}, {"error": "invalid_client"}),
    )
    assert "no access token: HTTP 400, 'invalid_client'" in client.call_tool("op").text


def test_headers_reach_a_document_only_at_its_own_service(describe, service, elsewhere):
    def guarded(seen):
        return (200, {}, describe()) if "authorization" in seen.headers else (401, {}, b"")

    service.routes["/doc"] = elsewhere.routes["/doc"] = guarded
    service.routes["/moved"] = 302, {"location": elsewhere.url + "/doc"}, b""
    headers = {"Authorization": SECRET}
    assert not OpenAPI(service.url + "/doc", headers=headers).warnings
    for url, base in (
        (elsewhere.url + "/doc?k=s3cret", service.url),
        (service.url + "/moved", None),
    ):
        with pytest.raises(ConfigError, match="HTTP 401") as caught:
            OpenAPI(url, headers=headers, base_url=base)
        assert "s3cret" not in str(caught.value)
    assert not any("authorization" in each.headers for each in elsewhere.requests)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"credentials": {"other": SECRET}}, "Its schemes are 'header'"),
        ({"credentials": {"header": SECRET + "\r\nX: 1"}}, "one line"),
        ({"credentials": {"header": {"clientId": SECRET}}}, "must be text"),
        ({"credentials": {"oauth": {"clientId": SECRET}}}, "clientSecret"),
        ({"headers": {f"Bearer {SECRET}": "x"}}, "name"),
        ({"base_url": f"example.com/{SECRET}"}, "must be whole"),
    ],
)
def test_mistakes_are_named_without_the_secret(secured, options, words):
    with pytest.raises(ConfigError, match=words) as caught:
        OpenAPI(secured("header"), **options)
    assert "s3cret" not in json.dumps(str(caught.value))


def test_a_key_stays_out_of_the_log_when_another_client_has_left(secured, caplog):
    caplog.set_level(logging.INFO)
    server = Server("api")
    server.add(OpenAPI(secured("query"), credentials={"query": SECRET}))
    with SyncClient(server) as first:
        first.call_tool("op")
        with SyncClient(server) as second:
            second.call_tool("op")
        assert not first.call_tool("op").is_error
    assert caplog.text.count("HTTP Request") == 3 and "s3cret" not in caplog.text


def test_unusable_network_settings_are_named_without_the_secret(
    connect, describe, service, tmp_path, monkeypatch
):
    proxy = "me:s3cret@127.0.0.1:1"
    with pytest.raises(ConfigError, match="check proxy") as caught:
        OpenAPI(service.url, proxy=proxy)
    text = connect(describe(), proxy=proxy).call_tool("op").text
    assert "check proxy" in text and "s3cret" not in text + str(caught.value)
    with pytest.raises(ConfigError, match="Cannot read the certificates"):
        OpenAPI(describe(), verify=tmp_path / "lost.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "lost.pem"))
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        OpenAPI(service.url)
