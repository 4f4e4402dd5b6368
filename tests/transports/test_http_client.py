import logging
import socket

import anyio
import httpx2
import pytest

from mcpkit import (
    AuthError,
    Client,
    ConfigError,
    HttpError,
    RequestTimeoutError,
    ServerConfig,
    TransportError,
)
from mcpkit.support.clock import paused
from tests.client.helpers import eventually, in_turn, scripted, self_signed

pytestmark = pytest.mark.anyio
OK = {"content": [{"type": "text", "text": "ok"}]}


def ok(exchange):
    exchange.result(**OK)


@pytest.mark.parametrize("modern", [True, False])
async def test_giving_up_is_said_as_each_era_asks(modern):
    begun = []
    route = {"tools/call": lambda x: (x.stream(), begun.append(x), x.hold())}
    with scripted(route, modern=modern) as server:
        async with Client(server.url) as client, anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "slow")
            await eventually(lambda: begun)
            group.cancel_scope.cancel()
        await eventually(lambda: server.hung_up)
        assert len(server.got("notifications/cancelled")) == (0 if modern else 1)
        assert len(server.got("DELETE")) == (0 if modern else 1)


async def test_a_forgotten_session_is_renewed_once_for_all_callers():
    def call(x):
        x.reply(404) if x.headers["mcp-session-id"] == "s1" or x.params["name"] == "x" else ok(x)

    with scripted({"tools/call": call}, modern=False) as server:
        async with Client(server.url) as client:
            async with anyio.create_task_group() as group:
                for _ in range(5):
                    group.start_soon(client.call_tool, "a")
            assert [x.headers["mcp-session-id"] for x in server.got("initialize")] == [None, None]
            assert server.got("tools/call")[-1].headers["mcp-protocol-version"] == "2025-06-18"
            with pytest.raises(HttpError, match="forgotten the session"):
                await client.call_tool("x")
        assert [x.params["name"] for x in server.got("tools/call")].count("x") == 2


async def test_a_broken_stream_is_resumed_and_the_call_is_not_repeated():
    def get(x):
        if x.headers["last-event-id"] != "e1":
            return x.reply(405)
        x.stream()
        return x.event(server.got("tools/call")[0].envelope(result=OK))

    routes = {"tools/call": lambda x: x.stream("id: e1\nretry: 10\ndata:\n\ndata: {"), "GET": get}
    with scripted(routes, modern=False) as server:
        async with Client(server.url) as client:
            assert (await client.call_tool("a")).text == "ok"
        assert len(server.got("tools/call")) == 1


def endless(exchange):
    exchange.stream("data: ")
    for _ in range(100):
        exchange.wfile.write(b"x" * 1000)
    exchange.hold()


@pytest.mark.parametrize(
    ("route", "complaint"),
    [
        (lambda x: x.stream(": nothing\n\n"), "with no reply"),
        (lambda x: None, "broke off"),
        (lambda x: x.reply(200, "<html>"), "MCP endpoint"),
        (lambda x: x.reply(502, "Bad \x1b[0m gateway"), r"HTTP 502: Bad \\x1b"),
        (lambda x: x.result(big="x" * 5000), "max_message_bytes"),
        (lambda x: (x.stream(), x.event(x.envelope(result={"a": "x" * 5000}))), "max_message"),
        (endless, "max_message_bytes"),
    ],
)
async def test_a_failed_exchange_costs_only_its_call(route, complaint):
    with scripted({"tools/call": in_turn(route, ok)}) as server:
        async with Client(server.url, max_message_bytes=2000) as client:
            with pytest.raises(TransportError, match=complaint) as caught:
                await client.call_tool("a")
            assert caught.value.may_have_arrived
            assert (await client.call_tool("a")).text == "ok"


async def test_header_parameters_are_learnt_when_the_server_misses_them():
    schema = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    routes = {
        "tools/list": lambda x: x.result(tools=[{"name": "é", "inputSchema": schema}]),
        "tools/call": lambda x: ok(x) if x.headers["mcp-param-region"] else x.error(-32020, 400),
    }
    with scripted(routes) as server:
        async with Client(server.url) as client:
            assert (await client.call_tool("é", {"region": "a\r\nb"})).text == "ok"
        headers = server.got("tools/call")[-1].headers
    assert headers["mcp-name"] == "=?base64?w6k=?="
    assert headers["mcp-param-region"] == "=?base64?YQ0KYg==?="


async def test_credentials_follow_a_redirect_only_within_the_origin():
    with scripted() as other, scripted() as server:
        server.routes["tools/call"] = in_turn(
            lambda x: x.reply(307, Location="/mcp/"), ok, lambda x: x.reply(307, Location=other.url)
        )
        async with Client(server.url, auth="token", headers={"X-Key": "key"}) as client:
            await client.call_tool("a")
            last = server.seen[-1]
            assert (last.path, last.headers["authorization"]) == ("/mcp/", "Bearer token")
            assert last.headers["x-key"] == "key"
            with pytest.raises(HttpError, match="another origin"):
                await client.call_tool("a")
        assert not other.seen


@pytest.mark.parametrize("transport", ["sse", "http"])
async def test_the_old_transport_is_the_last_resort_and_its_end_is_a_loss(transport):
    def stream(x):
        x.stream("event: endpoint\ndata: /post?session=1\n\n")
        x.hold()

    def post(x):
        x.reply(405 if x.path == "/mcp" else 202)
        if x.path != "/mcp":
            server.got("GET")[0].event(x.envelope(result={"protocolVersion": "2024-11-05", **OK}))

    losses = []
    routes = {"GET": stream, "server/discover": post, "initialize": post, "tools/call": post}
    with scripted(routes) as server:
        config = ServerConfig(transport=transport, url=server.url)
        async with Client(config, on_disconnect=losses.append) as client:
            assert (await client.call_tool("a")).text == "ok"
            server.got("GET")[0].connection.shutdown(socket.SHUT_RDWR)
            await eventually(lambda: losses)
            assert not client.connected


async def test_the_old_transport_posts_to_no_other_origin():
    with scripted() as other, scripted(modern=False) as server:
        server.routes["initialize"] = lambda x: x.reply(405)
        server.routes["GET"] = lambda x: x.stream(f"event: endpoint\ndata: {other.url}\n\n")
        with pytest.raises(HttpError, match="another origin"):
            await Client(server.url, auth="token").connect()
        assert not other.seen


async def test_secrets_reach_no_error_log_or_repr(caplog):
    caplog.set_level(logging.DEBUG)
    with scripted(
        {"server/discover": lambda x: x.reply(401, x.headers["authorization"])}
    ) as server:
        url = server.url.replace("//", "//me:hunter2@") + "/hunter2?key=hunter2"
        client = Client(url, auth="hunter2")
        with pytest.raises(HttpError) as refused:
            await client.connect()
        with pytest.raises(ConfigError, match="X-Key") as illegal:
            await Client(url, headers={"X-Key": "hunter2\nX: y"}).connect()
    assert "HTTP Request" in caplog.text
    assert "hunter2" not in f"{refused.value!r} {illegal.value!r} {client!r} {caplog.text}"


async def test_a_refused_connection_cannot_have_arrived():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(TransportError, match="cannot be reached") as caught:
            await Client(f"http://127.0.0.1:{unheard.getsockname()[1]}/mcp").connect()
    assert not caught.value.may_have_arrived


async def test_a_login_stops_the_clock_and_its_errors_come_through():
    class Login(httpx2.Auth):
        async def async_auth_flow(self, request):
            if request.headers.get("mcp-name") == "denied":
                raise AuthError("Denied.")
            if request.headers["mcp-method"] == "server/discover":
                with paused():
                    await anyio.sleep(2.2)
            yield request

    with scripted({"tools/call": lambda x: x.hold()}) as server:
        async with Client(server.url, auth=Login(), connect_timeout=2) as client:
            assert not server.got("initialize")
            with pytest.raises(AuthError, match=r"^Denied\.$"):
                await client.call_tool("denied")
            with pytest.raises(RequestTimeoutError):
                await client.call_tool("slow", timeout=0.1)


async def test_a_private_authority_is_trusted_only_when_named(tmp_path, monkeypatch):
    file = self_signed(tmp_path)
    with scripted(certificate=file) as server:
        with pytest.raises(TransportError, match="verify=FILE"):
            await Client(server.url).connect()
        with pytest.raises(ConfigError, match="certificate"):
            await Client(server.url, verify=tmp_path / "absent.pem").connect()
        async with Client(server.url, verify=file) as client:
            assert client.connected
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        async with Client(server.url) as client:
            assert client.connected


async def test_a_proxy_that_is_no_url_is_not_quoted():
    with scripted() as server, pytest.raises(ConfigError, match="proxy's URL") as caught:
        await Client(server.url, proxy="http://me:hunter2/x@127.0.0.1:1").connect()
    assert "hunter2" not in repr(caught.value)


async def test_a_notification_stream_that_is_put_off_is_asked_for_again():
    def news(x):
        x.stream()
        x.event({"method": "notifications/prompts/list_changed"})
        x.hold()

    changes = []
    with scripted({"GET": in_turn(lambda x: x.reply(429), news)}, modern=False) as server:
        async with Client(server.url, on_change=changes.append):
            await eventually(lambda: changes)
    assert changes[0].kind == "prompts"


async def test_a_header_with_no_value_is_not_sent_as_the_word_none():
    with scripted() as server, pytest.raises(ConfigError, match=r"'X-Key' needs .* a value"):
        await Client(server.url, headers={"X-Key": None}).connect()
    assert not server.seen
