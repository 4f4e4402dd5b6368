"""The authorization-code grant with PKCE: a person agrees in a browser, and we get the tokens."""

from __future__ import annotations

import json
import math
import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, urlencode, urlsplit

import anyio
import httpx2

from mcpkit.credentials.dpop import prover_for, token_hash
from mcpkit.credentials.metadata import Authority, failed
from mcpkit.credentials.redirect import Browser, Redirect, redirect_to
from mcpkit.credentials.store import Credential
from mcpkit.credentials.terms import Terms
from mcpkit.credentials.tokens import cure_for, describe_error, exchange
from mcpkit.errors import AuthError, ConfigError
from mcpkit.support.clock import paused
from mcpkit.support.endpoints import is_secure
from mcpkit.support.text import quoted

# The login's safety rests on these, or they have a setting of their own.
_RESERVED = (
    *("response_type", "response_mode", "client_id", "client_secret", "redirect_uri", "state"),
    *("code_challenge", "code_challenge_method", "dpop_jkt", "request", "request_uri"),
    *("resource", "scope"),
)


@dataclass(frozen=True)
class CodeFlow:
    """How the person is reached."""

    redirect_uri: str
    callback_port: int | None
    browser: Browser | None
    timeout: float
    parameters: Mapping[str, str | int] = field(repr=False)

    def __post_init__(self) -> None:
        if not is_secure(self.redirect_uri):
            raise ConfigError("The redirect URI is an https URL, or an http one on loopback.")
        if self.callback_port is not None and self.callback_port not in range(1, 65536):
            raise ConfigError("The callback port is a whole number from 1 to 65535.")
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < math.inf:
            raise ConfigError("The login timeout is a finite number of seconds, above 0.")
        if not isinstance(self.parameters, Mapping):
            raise ConfigError('Authorization parameters are a table, such as {"prompt": "login"}.')
        for name, value in self.parameters.items():
            if not (name and isinstance(name, str) and isinstance(value, str | int)):
                raise ConfigError(f"The authorization parameter {quoted(name)} must be text.")
            if name.strip().lower() in _RESERVED:
                raise ConfigError(
                    f"The authorization parameter {quoted(name)} is mcpkit's to send. Remove it; "
                    "the client, scopes, resource and redirect URI have settings of their own."
                )

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Around a whole login, during which the client's own timeouts stand still."""
        try:
            with paused(), anyio.fail_after(self.timeout):
                yield
        except TimeoutError:
            raise AuthError("OAuth flow timed out. Please try again.") from None

    def listening(self, preferred: str | None = None) -> AbstractAsyncContextManager[Redirect]:
        return redirect_to(self.redirect_uri, self.callback_port, preferred)

    async def authorize(
        self,
        web: httpx2.AsyncClient,
        authority: Authority,
        client: Credential,
        redirect: Redirect,
        *,
        ask_consent: bool = False,
    ) -> Credential:
        """`client` with its tokens."""
        client = replace(client, redirect_uri=redirect.uri)
        verifier, state = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
        endpoint = urlsplit(authority.endpoint("authorization_endpoint"))
        query = {
            "prompt": "consent" if ask_consent else None,
            **dict(parse_qsl(endpoint.query)),
            **{name: _as_text(value) for name, value in self.parameters.items()},
            "response_type": "code",
            "client_id": client.client_id,
            "redirect_uri": redirect.uri,
            "code_challenge": token_hash(verifier),
            "code_challenge_method": "S256",
            "state": state,
            "resource": client.resource,
            "scope": client.scope,
            "dpop_jkt": client.dpop_key and prover_for(client.dpop_key).thumbprint,
        }
        filled = {name: value for name, value in query.items() if value}
        url = endpoint._replace(query=urlencode(filled, errors="replace")).geturl()
        answer = await redirect.follow(url, state, self.browser)
        grant = {
            "grant_type": "authorization_code",
            "code": _code_in(answer, authority),
            "code_verifier": verifier,
            "redirect_uri": redirect.uri,
        }
        return await exchange(web, client, grant)


def check_endpoints(authority: Authority, terms: Terms) -> None:
    """Refuse, before anything is registered or opened, an issuer that cannot do this safely."""
    authority.endpoint("authorization_endpoint")
    if "S256" in authority.offers("code_challenge_methods"):
        return
    problem = f"{authority.issuer} does not offer PKCE with S256, which MCP requires."
    if authority.metadata.get("code_challenge_methods_supported") is not None:
        raise failed(problem)
    # Entra and Cognito do it without saying so.
    if not (terms.client_id or terms.issuer):
        raise failed(
            f"{problem} If it only omits to say so, give the id of a client that you registered "
            "there as client_id (in a config file, oauth.clientId)."
        )


def _as_text(value: str | int) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _code_in(answer: Mapping[str, str], authority: Authority) -> str:
    # First, so that an error from a stranger is not even shown (RFC 9207).
    expected = "iss" in answer or authority.claims("authorization_response_iss_parameter")
    if expected and not authority.is_called(answer.get("iss")):
        raise failed(f"the answer does not name {authority.issuer} as its issuer (iss).")
    if "error" in answer or not answer.get("code"):
        raise failed(f"{describe_error(answer) or 'the answer holds no code'}.{cure_for(answer)}")
    return answer["code"]
