"""Revision 2026-07-28 over a real socket."""

import json

import pytest

from mcpkit.protocol.names import VERSION_KEY
from tests.server.http.helpers import (
    BASE,
    PROGRESS,
    about,
    call,
    messages,
    modern,
    raw,
    reply,
    seen,
    text,
    until,
)


@pytest.mark.parametrize("suffix", ["", "/"])
def test_a_call_with_nothing_to_stream_is_json(http, url, suffix):
    response = http.post(url + suffix, **call("add", a=1, b=2))
    assert (response.status_code, response.headers["content-type"]) == (200, "application/json")
    assert text(response) == "3"
    assert "mcp-session-id" not in response.headers


def test_progress_makes_a_stream(http, url):
    response = http.post(url, **call("count", meta=PROGRESS))
    assert response.headers["content-type"] == "text/event-stream"
    assert response.headers["x-accel-buffering"] == "no"
    *steps, last = messages(response)
    assert [step["params"]["progress"] for step in steps] == [1, 2, 3]
    assert last["result"]["content"][0]["text"] == "counted"


def test_a_call_that_logs_and_never_waits_makes_a_stream(http, url):
    meta = {"io.modelcontextprotocol/logLevel": "error"}
    for _ in range(2):
        log, last = messages(http.post(url, **call("chatter", meta=meta)))
        assert (log["params"]["data"], last["id"]) == ("loud", 1)


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("application/json", "application/json"),
        ("*/*, text/event-stream;q=0", "application/json"),
        ("text/event-stream", "text/event-stream"),
        ("*/*", "text/event-stream"),
    ],
)
def test_the_reply_is_of_a_kind_that_the_client_takes(http, url, accept, kind):
    response = http.post(url, **call("count", {"accept": accept}, PROGRESS))
    assert (response.headers["content-type"], text(response)) == (kind, "counted")


def test_a_silent_call_is_kept_alive(http, url):
    with http.stream("POST", url, **call("hold", name="silent")) as response:
        lines = response.iter_lines()
        assert next(lines) == ":"
        http.post(url, **call("release", name="silent"))
        assert "released" in "".join(lines)


@pytest.mark.parametrize(
    ("request_", "status", "code"),
    [
        (call("add", {"mcp-method": None}), 400, -32020),
        (call("add", {"mcp-method": "TOOLS/CALL"}), 400, -32020),
        (call("add", {"mcp-name": None}), 400, -32020),
        (call("add", {"mcp-name": "about"}), 400, -32020),
        (call("add", {"mcp-name": "=?base64?!?="}), 400, -32020),
        (call("add", {"mcp-protocol-version": None}), 400, -32020),
        (call("add", {"mcp-protocol-version": "2025-11-25"}), 400, -32020),
        (call("add", meta={VERSION_KEY: "2099-01-01"}), 400, -32020),
        (call("add", {"mcp-protocol-version": "2099"}, {VERSION_KEY: "2099"}), 400, -32022),
        (call("add", meta={"progressToken": []}), 400, -32602),
        (call("route", region="eu"), 400, -32020),
        (call("route", {"mcp-param-region": "us"}, region="eu"), 400, -32020),
        (call("route", {"mcp-param-region": "us"}), 400, -32020),
        (call("route", {"mcp-param-region": "é".encode()}, region="Ã©"), 400, -32020),
        (call("route", {"mcp-param-shard": "1_0"}, shard=10), 400, -32020),
        (call("route", {"mcp-param-shard": str(2**53)}, shard=2**53 + 1), 400, -32020),
        (call("route", {"mcp-param-fast": "1"}, fast=True), 400, -32020),
        (call("confirm"), 400, -32021),
        (call("nothing"), 200, -32602),
        (call("write"), 403, -31403),
        (modern("ping"), 404, -32601),
        (modern("initialize"), 404, -32601),
        (call("add", {"content-type": "text/plain"}), 415, -32600),
        (call("add", {"accept": "text/html"}), 406, -32600),
        (modern("subscriptions/listen", headers={"accept": "application/json"}), 406, -32600),
        ({"content": b"{", "headers": BASE}, 400, -32700),
        ({"content": b"", "headers": BASE}, 400, -32700),
        ({"json": [], "headers": BASE}, 400, -32600),
        ({"json": {"jsonrpc": "2.0", "id": 1, "result": {}}, "headers": BASE}, 400, -32600),
    ],
)
def test_errors_have_their_status(http, url, request_, status, code):
    response = http.post(url, **request_)
    assert (response.status_code, reply(response)["error"]["code"]) == (status, code)


@pytest.mark.parametrize(
    ("headers", "arguments"),
    [
        ({"mcp-param-region": "=?base64?w6k=?="}, {"region": "é"}),
        ({"mcp-param-region": ""}, {"region": ""}),
        ({"mcp-param-shard": "42.0", "mcp-param-fast": "false"}, {"shard": 42, "fast": False}),
        ({"mcp-name": "=?base64?cm91dGU=?=", "mcp-param-other": "x"}, {"region": None}),
        ({"content-type": "Application/JSON; charset=utf-8", "mcp-session-id": "old"}, {}),
    ],
)
def test_headers_that_agree(http, url, headers, arguments):
    assert text(http.post(url, **call("route", headers, **arguments))) == "routed"


def test_headers_that_once_agreed_are_checked_against_each_body(http, url):
    good = call("add", a=1, b=2)
    for other in (call("about"), modern("tools/call"), modern("prompts/get", name="add")):
        assert text(http.post(url, **good)) == "3"
        response = http.post(url, json=other["json"], headers=good["headers"])
        assert reply(response)["error"]["code"] == -32020
    http.post(url, **modern("tools/call"))
    assert http.post(url, **call("add", {"mcp-name": None})).status_code == 400


def test_a_repeated_header_agrees_with_nothing(http, url):
    request = call("add", a=1, b=2)
    headers = [("mcp-name", "about"), *request["headers"].items()]
    assert http.post(url, json=request["json"], headers=headers).status_code == 400


def test_other_methods_and_paths(http, url):
    note = http.post(url, json={"jsonrpc": "2.0", "method": "notifications/x"}, headers=BASE)
    assert (note.status_code, note.content) == (202, b"")
    for method in ("GET", "DELETE", "PUT"):
        response = http.request(method, url)
        assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert "/mcp" in http.post(url + "x", **call("add")).json()["error"]["message"]
    health = http.get(url.replace("/mcp", "/health"), headers={"host": "10.1.2.3"})
    assert (health.status_code, health.json()) == (200, {"status": "ok"})


def test_a_function_sees_the_headers(http, url):
    assert about(http, url, {"X-Tenant": "blue"})["headers"]["x-tenant"] == "blue"


def test_a_body_has_a_size_limit(http, url):
    big = json.dumps(call("add", a="x" * 200_000)["json"]).encode()
    for content in (big, iter([big[:60_000], big[60_000:]])):
        response = http.post(url, content=content, headers=BASE)
        assert response.status_code == 413
        assert "max_message_bytes" in response.text
    with raw(url, call("add"), b"", 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_may_come_in_parts(http, url):
    request = call("add", a=1, b=2)
    body = json.dumps(request["json"]).encode()
    parts = (body[start : start + 7] for start in range(0, len(body), 7))
    assert text(http.post(url, content=parts, headers=request["headers"])) == "3"


def test_a_body_has_a_deadline(tight):
    with raw(tight, call("add"), b"{", 50) as connection:
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("meta", [None, PROGRESS])
def test_a_disconnect_cancels_the_call(http, url, meta):
    name = f"dropped {bool(meta)}"
    with raw(url, call("hold", meta=meta, name=name)):
        until(lambda: seen(http, url, f"began {name}"))
    until(lambda: seen(http, url, f"left {name}"))
    assert not seen(http, url, f"finished {name}")


def test_a_slow_reader_holds_back_only_its_own_call(http, url):
    before = seen(http, url, "counted")
    with raw(url, call("count", meta=PROGRESS, to=5000, size=50_000)):
        counts = [before]

        def stalled():
            counts.append(seen(http, url, "counted"))
            return len(counts) > 5 and counts[-1] == counts[-5] > before

        until(stalled)
        assert counts[-1] - before < 1000


def test_listening(http, url):
    wanted = {"resourceSubscriptions": ["a://1"]}
    with http.stream("POST", url, **modern("subscriptions/listen", notifications=wanted)) as stream:
        heard = messages(stream)
        assert next(heard)["params"]["notifications"] == wanted
        http.post(url, **call("touch", uri="a://2"))
        http.post(url, **call("touch", uri="a://1"))
        assert next(heard)["params"]["uri"] == "a://1"


def test_calls_are_bounded_and_listeners_do_not_count(http, tight):
    with http.stream("POST", tight, **modern("subscriptions/listen", notifications={})):
        with http.stream("POST", tight, **call("hold", meta=PROGRESS, name="a")) as held:
            assert held.status_code == 200
            refused = http.post(tight, **call("add", a=1, b=2))
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        until(lambda: http.post(tight, **call("add", a=1, b=2)).status_code == 200)
