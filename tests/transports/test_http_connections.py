"""What the HTTP client does with its connections."""

import json
import select
import socket
from contextlib import suppress

import anyio
import httpx2
import pytest

from mcpkit import Client, HttpError
from tests.client.helpers import Exchange, in_turn, scripted, self_signed

pytestmark = pytest.mark.anyio
OK = {"content": [{"type": "text", "text": "ok"}]}


def kept(kind="application/json", form="{}", **headers):
    """A route whose reply leaves the connection open. It notes the client's port."""

    def route(x):
        body = form.format(json.dumps(x.envelope(result=OK)))
        x.server.ports.append(x.client_address[1])
        x.protocol_version = "HTTP/1.1"
        x.reply(200, body, **{"Content-Type": kind, "Content-Length": len(body), **headers})
        x.close_connection = False

    return route


@pytest.fixture(params=["http", "https"])
def certificate(request, tmp_path):
    return self_signed(tmp_path) if request.param == "https" else None


async def test_a_connection_is_reused_until_the_server_closes_it(certificate):
    route = in_turn(kept(), kept("text/event-stream", "data: {}\n\n"), kept())
    with scripted({"tools/call": route}, certificate=certificate) as server:
        server.ports = []
        async with Client(server.url, verify=certificate) as client:
            for _ in range(3):
                await client.call_tool("a")
                await anyio.wait_all_tasks_blocked()
            server.seen[-1].connection.shutdown(socket.SHUT_RDWR)
            assert (await client.call_tool("a")).text == "ok"
    assert len(set(server.ports[:3])) == 1
    assert server.ports[3] != server.ports[0]


async def test_cookies_are_returned_and_an_auth_can_sign_the_body():
    class Signer(httpx2.Auth):
        def auth_flow(self, request):
            request.headers["X-Size"] = str(len(request.content))
            yield request

    with scripted({"tools/call": kept(**{"Set-Cookie": "node=7"})}) as server:
        server.ports = []
        async with Client(server.url, auth=Signer(), headers={"user-agent": "mine"}) as client:
            await client.call_tool("a")
            await client.call_tool("a")
    headers = server.seen[-1].headers
    assert headers["cookie"] == "node=7"
    assert headers["x-size"] == headers["content-length"]
    assert headers.get_all("user-agent") == ["mine"]
    assert headers["host"] == server.origin.removeprefix("http://")


async def test_https_is_tunnelled_through_a_proxy_that_wants_a_password(tmp_path):
    def tunnel(x):
        with socket.create_connection(server.server_address) as far, suppress(OSError):
            x.reply(200)
            other = {x.connection: far, far: x.connection}
            while ready := select.select(list(other), [], [], 30)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                other[ready[0]].sendall(data)

    file = self_signed(tmp_path)
    with scripted(certificate=file) as server, scripted({"CONNECT": tunnel}) as proxy:
        address = proxy.origin.replace("//", "//me:p%40ss@")
        async with Client(server.url, proxy=address, verify=file) as client:
            assert client.connected
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="
    assert "proxy-authorization" not in server.seen[0].headers


async def test_a_refusal_is_heard_though_it_comes_before_the_request_ends(monkeypatch):
    def serve(x):
        if int(x.headers["content-length"]) < 1000:
            return x.serve()
        x.reply(413, "Too large", **{"Content-Length": 9})
        return x.rfile.read(int(x.headers["content-length"]))

    monkeypatch.setattr(Exchange, "do_POST", serve)
    with scripted() as server:
        async with Client(server.url) as client:
            with pytest.raises(HttpError, match="413: Too large"):
                await client.call_tool("a", {"text": "x" * 8_000_000})
