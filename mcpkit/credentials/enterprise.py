"""Enterprise-managed authorization: a company's identity provider vouches for its employee."""

from __future__ import annotations

import os
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import anyio
import httpx2

from mcpkit.credentials.assertions import GivenToken, TokenSource
from mcpkit.credentials.bearer import Attempt
from mcpkit.credentials.challenge import Challenge
from mcpkit.credentials.code import CodeFlow, check_endpoints
from mcpkit.credentials.machine import JWT_BEARER, DirectGrant
from mcpkit.credentials.metadata import Authority, describe_provider, failed, login_client
from mcpkit.credentials.names import sign_on_name
from mcpkit.credentials.redirect import ANY_PORT, Browser
from mcpkit.credentials.renewal import keep, renew
from mcpkit.credentials.store import Credential, CredentialStore
from mcpkit.credentials.terms import Terms, words
from mcpkit.credentials.tokens import blank, exchange, is_due, is_expired, request_token
from mcpkit.errors import ConfigError
from mcpkit.support.endpoints import canonical, is_secure

_ID_JAG = "urn:ietf:params:oauth:token-type:id-jag"


class EnterpriseLogin(DirectGrant):
    """Gets tokens on the word of the company's identity provider (IdP), with no consent page.

    The person signs on to the IdP once, for all servers. That login is stored and renewed.

    Args:
        client_id: Your client at the server's issuer.
        client_secret: Its secret, if it has one.
        idp_issuer: The IdP's issuer.
        idp_client_id: Your client at the IdP.
        idp_client_secret: Its secret, if it has one.
        idp_token_url: The IdP's token endpoint. By default, where its metadata says.
        id_token: The ID token of a person who has signed on already; or a `Path` or a plain or
            async function, consulted each time. With it, no browser is opened.
        issuer: The only issuer of the server's to accept. Without it, `client_secret` goes to
            whichever the server names first.
        scopes: Scopes to ask for, besides those that the server's challenge names.
        resource: What to call the server at the issuer, or False to send no such name.
        dpop: Whether to bind tokens to a key. By default, if the server requires it.
        authorization_params: More parameters for the IdP's login page.
        redirect_uri: Where the browser returns to. Port 0 is any free port.
        callback_port: The loopback port to listen on, if a proxy forwards `redirect_uri` to it.
        browser: Shows the login URL, and may return the URL that the browser ended on.
        interactive: If false, a stored sign-on is used and renewed, but none is started.
        timeout: Seconds that signing on may take.

    Raises:
        ConfigError: A setting is missing or unusable.
    """

    # What a client that logs in this way declares.
    __mcpkit_extensions__ = ("io.modelcontextprotocol/enterprise-managed-authorization",)

    def __init__(
        self,
        client_id: str,
        client_secret: str | None = None,
        *,
        idp_issuer: str,
        idp_client_id: str,
        idp_client_secret: str | None = None,
        idp_token_url: str | None = None,
        id_token: TokenSource | None = None,
        issuer: str | None = None,
        scopes: Iterable[str] = (),
        resource: str | bool | None = None,
        dpop: bool | None = None,
        authorization_params: Mapping[str, str | int] | None = None,
        redirect_uri: str = ANY_PORT,
        callback_port: int | None = None,
        browser: Browser | None = None,
        interactive: bool = True,
        timeout: float = 300.0,
    ) -> None:
        super().__init__(Terms(client_id, issuer, words(scopes), resource, dpop), client_secret)
        if not (client_id and idp_client_id):
            raise ConfigError("An enterprise login needs a client id at the issuer and at the IdP.")
        if not all(map(is_secure, (idp_issuer, idp_token_url or idp_issuer))):
            raise ConfigError("The IdP's URLs are https, or http on loopback.")
        self._idp_terms = Terms(idp_client_id, idp_issuer)
        self._idp_issuer = idp_issuer
        self._idp_secret = idp_client_secret
        self._idp_token_url = idp_token_url
        self._given = None if id_token is None else GivenToken(id_token, "ID token")
        self._flow = CodeFlow(
            redirect_uri, callback_port, browser, timeout, authorization_params or {}
        )
        self._interactive = interactive
        self._name = sign_on_name(idp_issuer, idp_client_id)
        self._store = CredentialStore()

    async def login(
        self,
        *,
        verify: bool | str | os.PathLike[str] | ssl.SSLContext = True,
        proxy: str | None = None,
    ) -> None:
        """Sign on to the IdP now, unless there is an `id_token`.

        Args:
            verify: The certificate authorities to trust, as for `Client`.
            proxy: The proxy to use instead of the environment's.

        Raises:
            AuthError: It failed, and what was stored is unchanged.
        """
        async with self._turn():
            if not self._given:
                await self._sign_on({"verify": verify, "proxy": proxy})
            self._held = None

    async def _grant(
        self, web: httpx2.AsyncClient, client: Credential, attempt: Attempt
    ) -> Credential | None:
        if not (employee := await self._employee(web, attempt)):
            return None
        trade = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": employee.access_token,
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "requested_token_type": _ID_JAG,
            "audience": client.issuer or "",
            "scope": client.scope,
        }
        trader = replace(employee, resource=client.resource, token_field=None)
        vouched = await request_token(web, trader, trade)
        # Anything else could be a token for the IdP itself, which must not leave for a stranger.
        if vouched.get("issued_token_type") != _ID_JAG:
            raise failed(f"{self._idp_issuer} did not answer with an identity assertion (ID-JAG).")
        grant = {"grant_type": JWT_BEARER, "assertion": vouched["access_token"]}
        return await exchange(web, client, grant)

    async def _obtain(self, challenge: Challenge, attempt: Attempt) -> Credential | None:
        granted = await super()._obtain(challenge, attempt)
        if granted is None and self._interactive:
            await self._sign_on(attempt.network)
            return await super()._obtain(challenge, attempt)
        return granted

    async def _employee(self, web: httpx2.AsyncClient, attempt: Attempt) -> Credential | None:
        """Our client at the IdP, with the person's ID token."""
        if self._given:
            return replace(await self._idp_client(web), access_token=await self._given.current())
        stored = await anyio.to_thread.run_sync(self._store.get, self._name)
        if not (stored and stored.is_for(self._idp_issuer)):
            return None
        if is_due(stored):
            stored = await renew(self._store, self._name, stored, attempt.network) or stored
        return None if is_expired(stored) else stored

    async def _idp_client(
        self, web: httpx2.AsyncClient, provider: Authority | None = None
    ) -> Credential:
        client_id, secret = self._idp_terms.client_id, self._idp_secret
        if not self._idp_token_url:
            provider = provider or await describe_provider(web, self._idp_issuer)
            return blank(provider, client_id, secret)
        return Credential(
            access_token="",
            url=canonical(self._idp_issuer),
            issuer=self._idp_issuer,
            token_endpoint=self._idp_token_url,
            client_id=client_id,
            client_secret=secret,
            auth_method="client_secret_post" if secret else "none",
        )

    async def _sign_on(self, network: Mapping[str, Any]) -> None:
        with self._person_at_work(), self._flow.timed():
            async with login_client(network) as web:
                provider = await describe_provider(web, self._idp_issuer)
                check_endpoints(provider, self._idp_terms)
                lasting = "offline_access" in provider.offers("scopes")
                client = replace(
                    await self._idp_client(web, provider),
                    scope="openid offline_access" if lasting else "openid",
                    token_field="id_token",
                )
                async with self._flow.listening() as redirect:
                    granted = await self._flow.authorize(web, provider, client, redirect)
        await keep(self._store, self._name, granted)
