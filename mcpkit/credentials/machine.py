"""Grants for a program that acts for itself: by its secret, its key, or its platform's word."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import httpx2

from mcpkit.credentials.assertions import ClientKey, GivenToken, TokenSource
from mcpkit.credentials.bearer import Attempt, BearerAuth
from mcpkit.credentials.challenge import Challenge
from mcpkit.credentials.metadata import discover, login_client, undiscovered
from mcpkit.credentials.store import Credential
from mcpkit.credentials.terms import Terms, words
from mcpkit.credentials.tokens import blank, exchange, key_for
from mcpkit.errors import ConfigError
from mcpkit.support.endpoints import scopes_in

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


class DirectGrant(BearerAuth):
    """Asks the server's issuer for tokens with no browser, and keeps them in memory."""

    def __init__(self, terms: Terms, secret: str | None) -> None:
        super().__init__(terms)
        self._secret = secret

    @abstractmethod
    async def _grant(
        self, web: httpx2.AsyncClient, client: Credential, attempt: Attempt
    ) -> Credential | None:
        """`client` with a new token, or None if somebody has to log in first."""

    async def _renew(self, spent: Credential, attempt: Attempt) -> Credential | None:
        async with login_client(attempt.network) as web:
            return await self._grant(web, spent, attempt)

    async def _obtain(self, challenge: Challenge, attempt: Attempt) -> Credential | None:
        if attempt.renewal_error:
            raise attempt.renewal_error
        terms = self._terms
        async with login_client(attempt.network) as web:
            authority = await discover(web, attempt.url, challenge, terms)
            if authority.assumed:  # With no person to look first, no secret is sent on a guess.
                raise undiscovered(attempt.url)
            asked = scopes_in(self._asked, terms.scopes_with(challenge.scopes))
            asked = asked or authority.resource_scopes
            client = replace(
                blank(authority, terms.client_id, self._secret),
                scope=" ".join(asked),
                dpop_key=key_for(authority, challenge, terms),
            )
            self._terms = replace(terms, issuer=terms.issuer or authority.issuer)
            granted = await self._grant(web, client, attempt)
        self._asked = asked
        return granted


class ClientCredentials(DirectGrant):
    """Gets tokens for a registered program, by the client-credentials grant.

    Args:
        client_id: The program's id at the issuer.
        client_secret: Its secret, unless it has a `private_key`.
        private_key: PEM text of the key with which it signs JWTs instead.
        algorithm: The signature's. By default, the usual one for the key.
        key_id: The `kid` of those JWTs.
        issuer: The only issuer to accept. Without it, the secret goes to whichever issuer the
            server names first.
        scopes: Scopes to ask for, besides those that the server's challenge names.
        resource: What to call the server at the issuer, or False to send no such name.
        dpop: Whether to bind tokens to a key. By default, if the server requires it.

    Raises:
        ConfigError: A setting is missing or unusable.
    """

    def __init__(
        self,
        client_id: str,
        client_secret: str | None = None,
        *,
        private_key: str | bytes | None = None,
        algorithm: str | None = None,
        key_id: str | None = None,
        issuer: str | None = None,
        scopes: Iterable[str] = (),
        resource: str | bool | None = None,
        dpop: bool | None = None,
    ) -> None:
        super().__init__(Terms(client_id, issuer, words(scopes), resource, dpop), client_secret)
        if not client_id or bool(client_secret) == bool(private_key):
            raise ConfigError(
                "ClientCredentials needs a client id, and either client_secret or private_key."
            )
        self._key = ClientKey(client_id, private_key, algorithm, key_id) if private_key else None

    async def _grant(
        self, web: httpx2.AsyncClient, client: Credential, attempt: Attempt
    ) -> Credential:
        # Addressed to the issuer, not to an endpoint, which another issuer could claim too.
        sign = partial(self._key.fields, client.issuer or "") if self._key else None
        grant = {"grant_type": "client_credentials", "scope": client.scope}
        return await exchange(web, client, grant, sign)


class WorkloadIdentity(DirectGrant):
    """Trades the JWT that a platform such as Kubernetes gives a program for tokens.

    Args:
        token: That JWT; or a `Path` or a plain or async function, consulted for each trade.
        client_id: The program's id at the issuer, if that wants one.
        issuer: The only issuer to accept. Without it, the JWT goes to whichever issuer the
            server names first.
        scopes: Scopes to ask for, besides those that the server's challenge names.
        resource: What to call the server at the issuer, or False to send no such name.
        dpop: Whether to bind tokens to a key. By default, if the server requires it.

    Raises:
        ConfigError: A setting is unusable.
    """

    def __init__(
        self,
        token: TokenSource,
        *,
        client_id: str | None = None,
        issuer: str | None = None,
        scopes: Iterable[str] = (),
        resource: str | bool | None = None,
        dpop: bool | None = None,
    ) -> None:
        super().__init__(Terms(client_id, issuer, words(scopes), resource, dpop), None)
        self._token = GivenToken(token, "workload token")

    async def _grant(
        self, web: httpx2.AsyncClient, client: Credential, attempt: Attempt
    ) -> Credential:
        grant = {"grant_type": JWT_BEARER, "scope": client.scope}
        return await exchange(web, client, grant | {"assertion": await self._token.current()})
