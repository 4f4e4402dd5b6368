"""What `run("http")` does about the bytes on a connection, before they are a request."""

import asyncio
import json
import re
import socket
import sys
import time
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest

from mcpkit import Server
from mcpkit.transports.http.connection import MAX_HEAD_BYTES, MAX_PIPELINED
from tests.peers import ROOT
from tests.server.http.helpers import (
    PROGRESS,
    call,
    handshake,
    legacy,
    raw,
    refuses_connections,
    running,
    sample,
    seen,
    text,
    until,
    wire,
)

HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
CHUNKED = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
CHUNKED += b"transfer-encoding: chunked\r\n\r\n"


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), 60)


def response_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def rest_of(connection):
    """What comes before the server hangs up."""
    data = b""
    with suppress(ConnectionResetError):
        while part := connection.recv(1 << 16):
            data += part
    return data


def test_a_head_has_a_size_limit(url):
    def head(size):
        return (HEALTH[:-2] + b"x: ").ljust(size - 4, b"a") + b"\r\n\r\n"

    with connect(url) as connection:
        for _ in range(3):
            connection.sendall(head(MAX_HEAD_BYTES))
            assert response_on(connection)[0] == 200
        connection.sendall(head(MAX_HEAD_BYTES + 1)[:-1])
        assert response_on(connection)[0] == 431


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"a"),
        (HEALTH[:-2], b"x: y\r\n"),
        (CHUNKED + b"0\r\n", b"x: y\r\n"),
        (CHUNKED + b"0\r\nx: ", b"y"),
    ],
    ids=["target", "headers", "trailers", "one trailer"],
)
def test_nothing_but_a_body_may_go_on_and_on(url, start, filler):
    with connect(url) as connection:
        with suppress(ConnectionError):
            connection.sendall(start + filler * (3 * MAX_HEAD_BYTES))
        assert rest_of(connection)[:12] in (b"", b"HTTP/1.1 431")


def test_a_body_in_tiny_chunks_is_no_head(url):
    request = call("add", a=1, b=2)
    body = json.dumps(request["json"]).encode().ljust(MAX_HEAD_BYTES + 1)
    head = wire(request, b"").replace(b"content-length: 0", b"transfer-encoding: chunked")
    with connect(url) as connection:
        connection.sendall(head + b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
        assert response_on(connection)[0] == 200


def test_an_offer_of_http2_is_declined_and_the_body_read(url):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AA"}
    with connect(url) as connection:
        for number in range(2):
            connection.sendall(wire(call("add", offer, a=number, b=2)))
            status, body = response_on(connection)
            assert (status, json.loads(body)["result"]["structuredContent"]) == (200, number + 2)
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\n\r\n")
        assert rest_of(connection) == b""


def test_pipelined_requests_are_answered(url):
    with connect(url) as connection:
        connection.sendall(HEALTH * (MAX_PIPELINED - 1) + HEALTH[:-2] + b"connection:close\r\n\r\n")
        assert rest_of(connection).count(b"200 OK") == MAX_PIPELINED


def test_a_call_can_ask_for_its_connection_to_close(url):
    with connect(url) as connection:
        connection.sendall(wire(call("add", {"connection": "close"}, a=1, b=2)))
        head, _, body = rest_of(connection).partition(b"\r\n\r\n")
    assert b"connection: close" in head
    assert json.loads(body)["result"]["structuredContent"] == 3


@pytest.mark.parametrize(
    ("headers", "after"),
    [
        ({"connection": "upgrade", "upgrade": "h2c"}, HEALTH.replace(b"1.1", b"1.0") + HEALTH),
        ({"connection": "close"}, b"a" * 2 * MAX_HEAD_BYTES),
        ({}, b"GET /".ljust(2 * MAX_HEAD_BYTES, b"a")),
    ],
    ids=["after an upgrade", "much after a last request", "too large a head"],
)
def test_what_follows_a_call_does_not_cost_it_its_reply(url, headers, after):
    with connect(url) as connection:
        connection.sendall(wire(call("count", headers, pause=0.1)) + after)
        assert b'"counted"' in rest_of(connection)


def test_pipelined_requests_are_bounded(url):
    with connect(url) as connection:
        connection.sendall(wire(call("hold", name="in front")) + HEALTH * MAX_PIPELINED)
        assert b'"ok"' not in rest_of(connection)


def test_a_disconnect_reaches_a_call_with_a_request_behind_it(http, tight):
    with raw(tight, call("hold", meta=PROGRESS, name="ahead")) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        connection.sendall(HEALTH)
    until(lambda: http.post(tight, **call("about")).status_code == 200)
    assert seen(http, tight, "left ahead")


def test_a_proxy_on_loopback_may_name_the_client(http):
    with sample(env={"SAMPLE_ACCESS_LOG": "1"}) as server:
        for headers in ({}, {"x-forwarded-for": "192.0.2.7"}):
            old = legacy(handshake(http, server.url) | headers, "tools/call", name="about")
            for request in (call("about", headers), old):
                http.post(server.url, **request)
    addresses = re.findall('"tools/call".*"address": "(.*?)"', server.final_log)
    assert addresses == ["127.0.0.1"] * 2 + ["192.0.2.7"] * 2


def retimed(parser, **seconds):
    """The sample server, with other values for its fixed times."""
    code = f"""
import sys
if {parser == "h11"}:
    sys.modules["httptools"] = None
from mcpkit.server.http import hosting
from mcpkit.transports.http import connection, server
from tests.server.http.sample import build
for module in (hosting, connection, server):
    vars(module).update({seconds})
build()[0].run("http", port=0)
"""
    return running([sys.executable, "-c", code], cwd=ROOT)


@pytest.mark.parametrize("parser", ["httptools", "h11"])
def test_idle_and_stalled_connections_are_dropped(http, parser):
    with (
        retimed(parser, IDLE_SECONDS=1) as server,
        http.stream("POST", server.url, **call("hold", meta=PROGRESS, name="a")) as held,
        raw(server.url, call("count", meta=PROGRESS, to=10**6, size=50_000)),
        connect(server.url) as dawdler,
        connect(server.url) as idler,
    ):
        dawdler.sendall(b"POST /mcp HTTP/1.1\r\nHost: local")
        idler.sendall(HEALTH)
        assert rest_of(dawdler) == b""
        assert rest_of(idler).startswith(b"HTTP/1.1 200")
        # Well before the stream would give up on its reader by itself.
        until(lambda: seen(http, server.url, "left count"), seconds=25)
        http.post(server.url, **call("release", name="a"))
        assert text(held) == "released"


def stop(server):
    server.process.terminate()
    until(lambda: refuses_connections(server.url))


def assert_serves_a_last_call(connection):
    connection.sendall(wire(call("add", a=1, b=2)))
    head, _, body = rest_of(connection).partition(b"\r\n\r\n")
    assert b"connection: close" in head.lower()
    assert json.loads(body)["result"]["structuredContent"] == 3


@pytest.mark.parametrize("parser", ["httptools", "h11"])
@pytest.mark.parametrize("used", [False, True], ids=["first request", "later request"])
@pytest.mark.needs("signals")
def test_a_request_that_crosses_a_stop_is_served(http, parser, used):
    times = {"FIRST_REQUEST_SECONDS": 60, "NEXT_REQUEST_SECONDS": 60 if used else 0}
    with retimed(parser, **times) as server, connect(server.url) as connection:
        if used:
            connection.sendall(HEALTH)
            assert response_on(connection)[0] == 200
        handshake(http, server.url)  # Connections are accepted in order, so ours has been.
        stop(server)
        assert_serves_a_last_call(connection)
        assert server.process.wait(60) == 0


@pytest.mark.needs("signals")
def test_a_request_that_follows_a_stream_across_a_stop_is_served(tmp_path):
    request = call("wait_for", meta=PROGRESS, file=str(file := tmp_path / "go"))
    with (
        retimed("httptools", NEXT_REQUEST_SECONDS=3) as server,
        raw(server.url, request) as connection,
    ):
        (stream := HTTPResponse(connection)).begin()
        stop(server)
        time.sleep(0.1)  # With each pause, a server that does not wait gets further.
        file.touch()
        assert b'"found"' in stream.read()
        time.sleep(0.1)
        assert_serves_a_last_call(connection)
        assert server.process.wait(60) == 0


@pytest.mark.needs("signals")
def test_silent_connections_do_not_keep_a_server_from_stopping():
    with sample() as server, connect(server.url) as unused, connect(server.url) as used:
        used.sendall(HEALTH)
        assert response_on(used)[0] == 200
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert rest_of(unused) == rest_of(used) == b""
    assert "cleaned up" in server.final_log


def test_a_second_cancellation_leaves_no_connection_open():
    async def main():
        listener = socket.create_server(("127.0.0.1", 0))
        address = listener.getsockname()
        serving = asyncio.create_task(Server("s").serve("http", sock=listener))
        unused, writer = await asyncio.open_connection(*address)
        used, other = await asyncio.open_connection(*address)
        other.write(HEALTH)
        await used.readuntil(b"}")
        while serving.cancel():
            await asyncio.sleep(0)
        for reader in (unused, used):
            assert await asyncio.wait_for(reader.read(), 60) == b""
        writer.close()
        other.close()

    asyncio.run(main())
