import threading

import anyio
import pytest
from joserfc import jwk, jwt

from mcpkit import AuthError, ConfigError
from mcpkit.client.oauth import ClientCredentials
from tests.client.oauth.issuer import Issuer, post

pytestmark = pytest.mark.anyio


async def test_a_token_is_kept_renewed_and_widened(server, issuer, home):
    issuer.clients["robot"] = "secret"
    server.metadata["scopes_supported"] = ["read"]
    auth = ClientCredentials("robot", "secret")
    statuses = [(await post(server.url, auth)).status_code for _ in range(2)]
    issuer.access.clear()
    statuses.append((await post(server.url, auth)).status_code)
    server.needs = ["write"]
    statuses.append((await post(server.url, auth)).status_code)
    assert statuses == [200] * 4
    asked = [sent.fields["scope"] for sent in issuer.grants("client_credentials")]
    assert asked == ["read", "read", "read write"]
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("kind", "size", "algorithm"),
    [("RSA", 2048, "RS256"), ("EC", "P-384", "ES384"), ("OKP", "Ed25519", "Ed25519")],
)
async def test_each_request_has_a_new_assertion_for_the_issuer(
    server, issuer, kind, size, algorithm
):
    key = jwk.generate_key(kind, size)
    issuer.clients["robot"] = None
    auth = ClientCredentials("robot", private_key=key.as_pem(private=True).decode(), key_id="k1")
    for _ in range(2):
        issuer.access.clear()
        assert (await post(server.url, auth)).status_code == 200
    first, second = (
        jwt.decode(sent.fields["client_assertion"], key, [algorithm])
        for sent in issuer.seen("/token")
    )
    assert [first.claims[name] for name in ("iss", "sub", "aud")] == ["robot"] * 2 + [issuer.origin]
    assert first.header["kid"] == "k1"
    assert first.claims["jti"] != second.claims["jti"]


async def test_the_secret_stays_with_its_first_issuer(server, issuer):
    issuer.clients["robot"] = "secret"
    auth = ClientCredentials("robot", "secret")
    await post(server.url, auth)
    with Issuer() as server.issuer:
        server.metadata["authorization_servers"] = [server.issuer.origin]
        with pytest.raises(AuthError, match="names the issuer"):
            await post(server.url, auth)
        assert not server.issuer.requests


async def test_a_wrong_secret_is_reported_and_not_shown(server):
    with pytest.raises(AuthError, match=r"invalid_client: not \[hidden\] \(HTTP 401\)"):
        await post(server.url, ClientCredentials("robot", "hunter2"))


def test_unusable_credentials_are_refused_at_once():
    key = jwk.generate_key("EC", "P-256")
    for options in (
        {},
        {"client_secret": "s", "private_key": key.as_pem(private=True)},
        {"private_key": "hunter2"},
        {"private_key": key.as_pem(private=False)},
        {"private_key": key.as_pem(private=True), "algorithm": "RS256"},
        {"private_key": key.as_pem(private=True), "algorithm": "none"},
    ):
        with pytest.raises(ConfigError):
            ClientCredentials("robot", **options)


def test_event_loops_in_several_threads_can_share_one_token(server, issuer):
    issuer.clients["robot"] = "secret"
    auth, statuses = ClientCredentials("robot", "secret"), []
    together, serve = threading.Barrier(3), server.serve

    def refuse_together(request):
        if "authorization" not in request.headers:
            together.wait(30)
        return serve(request)

    def call(backend):
        statuses.append(anyio.run(post, server.url, auth, backend=backend).status_code)

    server.routes["/mcp"] = refuse_together
    backends = ("asyncio", "asyncio", "trio")
    threads = [threading.Thread(target=call, args=[each], daemon=True) for each in backends]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)
    assert statuses == [200] * 3 and len(issuer.grants("client_credentials")) == 1
