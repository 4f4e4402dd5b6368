"""A person logs in once, and the tokens are kept and renewed."""

from __future__ import annotations

import logging
import os
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import anyio
import httpx2

from mcpkit.credentials.bearer import Attempt, BearerAuth
from mcpkit.credentials.challenge import Challenge, challenge_in
from mcpkit.credentials.code import CodeFlow, check_endpoints
from mcpkit.credentials.issuers import alike
from mcpkit.credentials.metadata import Authority, discover, failed, login_client, undiscovered
from mcpkit.credentials.redirect import ANY_PORT, Browser
from mcpkit.credentials.renewal import MemoryStore, keep, renew
from mcpkit.credentials.store import Credential, CredentialStore, shown_id
from mcpkit.credentials.terms import Terms, words
from mcpkit.credentials.tokens import blank, key_for, register
from mcpkit.errors import ConfigError
from mcpkit.support.endpoints import canonical, is_loopback, is_secure, origin_of, scopes_in
from mcpkit.support.fetch import fetch
from mcpkit.support.text import quoted

log = logging.getLogger("mcpkit.oauth")

_NO_REFRESH_TOKEN = (
    "%s gave no refresh token, so this login ends with its first token. Some issuers give one "
    'only for the authorization parameters {"access_type": "offline", "prompt": "consent"} '
    "(in a config file, oauth.authorizationParams)."
)
_PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}


class OAuth(BearerAuth):
    """Logs a person in when the server asks for it: `Client(url, auth=OAuth())`.

    Args:
        credential_id: The name that the login is stored under. By default, the server's URL.
        client_id: A client registered beforehand, with its `client_secret` if it has one.
        client_metadata_url: Your client ID metadata document, for issuers that accept one.
        client_name: What the consent page calls a client that registers itself.
        issuer: The only issuer to accept.
        scopes: Scopes to ask for, besides those that the server's challenge names.
        resource: What to call the server at the issuer, or False to send no such name.
        dpop: Whether to bind tokens to a key. By default, if the server requires it.
        authorization_params: More parameters for the login page, such as `access_type`.
        token_url: Replaces the discovered token endpoint. It must be on the issuer's site.
        redirect_uri: Where the browser returns to. Port 0 is any free port.
        callback_port: The loopback port to listen on, if a proxy forwards `redirect_uri` to it.
        browser: Shows the login URL, and may return the URL that the browser ended on.
        interactive: If false, a stored login is used and renewed, but none is started.
        remember: If false, tokens stay in memory.
        timeout: Seconds that a login may take.

    Raises:
        ConfigError: A setting is unusable.
    """

    def __init__(
        self,
        *,
        credential_id: str | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        client_metadata_url: str | None = None,
        client_name: str = "mcpkit",
        issuer: str | None = None,
        scopes: Iterable[str] = (),
        resource: str | bool | None = None,
        dpop: bool | None = None,
        authorization_params: Mapping[str, str | int] | None = None,
        token_url: str | None = None,
        redirect_uri: str = ANY_PORT,
        callback_port: int | None = None,
        browser: Browser | None = None,
        interactive: bool = True,
        remember: bool = True,
        timeout: float = 300.0,
    ) -> None:
        super().__init__(Terms(client_id, issuer, words(scopes), resource, dpop))
        if client_secret and not client_id:
            raise ConfigError("A client secret needs the client id that it belongs to.")
        if client_metadata_url is not None and not _is_document_url(client_metadata_url):
            raise ConfigError("client_metadata_url is an https URL with a path.")
        self._flow = CodeFlow(
            redirect_uri, callback_port, browser, timeout, authorization_params or {}
        )
        self._credential_id = credential_id
        self._client_secret = client_secret
        self._client_metadata_url = client_metadata_url
        self._client_name = client_name
        self._token_url = token_url
        self._interactive = interactive
        self._store = CredentialStore() if remember else MemoryStore()

    async def login(
        self,
        url: str,
        *,
        verify: bool | str | os.PathLike[str] | ssl.SSLContext = True,
        proxy: str | None = None,
    ) -> None:
        """Log in now.

        Args:
            url: The server's.
            verify: The certificate authorities to trust, as for `Client`.
            proxy: The proxy to use instead of the environment's.

        Raises:
            AuthError: It failed, and what was stored is unchanged.
        """
        attempt = Attempt(self._bind(url, url), {"verify": verify, "proxy": proxy})
        async with self._turn():
            challenge = await _provoke_challenge(url, attempt.network)
            self._held = await self._log_in(challenge, attempt, None)
            self._loaded = True

    async def _load(self, url: str) -> Credential | None:
        try:
            stored = await self._stored(url)
        except ConfigError as error:
            if self._interactive:
                raise
            if not self._loaded:
                log.warning("Connecting to %s without a token. %s", origin_of(url), error)
            return None
        return stored if stored and self._suits(stored) else None

    def _suits(self, stored: Credential) -> bool:
        if stored.issuer is None:  # The user pasted it for this very URL.
            return True
        pinned, unbound = self._terms.issuer, self._terms.dpop and not stored.dpop_key
        return (pinned is None or alike(pinned, stored.issuer)) and not unbound

    @property
    def _name(self) -> str:
        return self._credential_id or self._login_name

    async def _stored(self, url: str) -> Credential | None:
        stored = await anyio.to_thread.run_sync(self._store.get, self._name)
        if stored and not stored.is_for(url):
            raise _misplaced(self._credential_id, stored)
        return stored

    async def _renew(self, spent: Credential, attempt: Attempt) -> Credential | None:
        return await renew(self._store, self._name, spent, attempt.network)

    async def _obtain(self, challenge: Challenge, attempt: Attempt) -> Credential | None:
        if self._interactive:
            return await self._log_in(challenge, attempt, self._held)
        if attempt.renewal_error:
            raise attempt.renewal_error
        return None

    async def _log_in(
        self, challenge: Challenge, attempt: Attempt, earlier: Credential | None
    ) -> Credential:
        with self._person_at_work(), self._flow.timed():
            async with login_client(attempt.network) as web:
                granted = await self._authorize(web, challenge, attempt, earlier)
        await keep(self._store, self._name, granted)
        if granted.expires_at and not granted.refresh_token and self._terms.client_id:
            log.warning(_NO_REFRESH_TOKEN, granted.issuer)
        return granted

    async def _authorize(
        self,
        web: httpx2.AsyncClient,
        challenge: Challenge,
        attempt: Attempt,
        earlier: Credential | None,
    ) -> Credential:
        authority = await discover(web, attempt.url, challenge, self._terms)
        earlier = self._carried_over(earlier, authority, attempt)
        check_endpoints(authority, self._terms)
        asked = self._choose_scopes(authority, challenge, earlier)
        key = key_for(authority, challenge, self._terms)
        # OpenID Connect may ignore that scope without it. But an administrator may have approved
        # a client that the user names, and Entra would then send them to ask for approval again.
        consent = "offline_access" in asked and not self._terms.client_id
        # A registration is reused only while a token shows that the issuer still knows it.
        alive = earlier if challenge.status == 403 else None
        async with self._flow.listening(alive.redirect_uri if alive else None) as redirect:
            client = await self._identify(web, authority, redirect.uri, alive)
            client = replace(client, scope=" ".join(asked), dpop_key=key)
            if self._token_url:
                client = replace(client, token_endpoint=_vouched(self._token_url, authority))
            granted = await self._flow.authorize(
                web, authority, client, redirect, ask_consent=consent
            )
        self._asked = asked
        return granted

    def _carried_over(
        self, earlier: Credential | None, authority: Authority, attempt: Attempt
    ) -> Credential | None:
        """The last login, if it was at this issuer. Nothing of it may reach another."""
        if earlier is None or earlier.issuer == authority.issuer:
            if attempt.renewal_error:  # The refresh token may still be good: do not replace it.
                raise attempt.renewal_error
            return earlier
        client_id = self._terms.client_id
        if client_id and client_id == earlier.client_id and not self._terms.issuer:
            raise failed(
                f"client {quoted(client_id)} is registered with {earlier.issuer}, but the "
                f"server now names {authority.issuer}. If that is expected, log in again."
            )
        return None

    def _choose_scopes(
        self, authority: Authority, challenge: Challenge, earlier: Credential | None
    ) -> list[str]:
        needed = self._terms.scopes_with(challenge.scopes) or authority.resource_scopes
        asked = scopes_in(self._asked, earlier.scope, needed) if earlier else needed
        # Asked for alone, it would displace the issuer's default scopes.
        if asked and "offline_access" in authority.offers("scopes"):
            return scopes_in(asked, "offline_access")
        return asked

    async def _identify(
        self, web: httpx2.AsyncClient, authority: Authority, uri: str, alive: Credential | None
    ) -> Credential:
        if self._terms.client_id:
            if authority.assumed:  # Send nobody to a page that is not there.
                page = await fetch(web, "GET", authority.endpoint("authorization_endpoint"))
                if page.status in (401, 403, 404, 405):
                    raise undiscovered(authority.url)
            return blank(authority, self._terms.client_id, self._client_secret)
        if self._client_metadata_url and authority.claims("client_id_metadata_document"):
            return blank(authority, self._client_metadata_url)
        if alive and alive.client_id and alive.redirect_uri == uri:
            client = blank(authority, alive.client_id, alive.client_secret)
            return replace(client, auth_method=alive.auth_method)
        if not authority.metadata.get("registration_endpoint"):
            raise failed(
                f"{authority.issuer} does not let clients register themselves. Register one with "
                "it, and give its id as client_id (in a config file, oauth.clientId)."
            )
        return await register(web, authority, self._client_name, uri, is_loopback(uri))


def _misplaced(credential_id: str | None, stored: Credential) -> ConfigError:
    which = f"Credential {shown_id(credential_id)}" if credential_id else "The stored login"
    owner = f"another URL, at {origin_of(stored.url)}" if stored.url else "a stdio server"
    return ConfigError(
        f"{which} belongs to {owner}. Use another id, or log in again to replace it."
    )


async def _provoke_challenge(url: str, network: Mapping[str, Any]) -> Challenge:
    """Ask without a token, because the refusal may be all that says where the metadata is."""
    options: dict[str, Any] = {"headers": {"Accept": "application/json, text/event-stream"}}
    async with login_client(network) as web:
        status, headers, _ = await fetch(web, "POST", url, read=False, json=_PING, **options)
        if status in (404, 405):  # The old HTTP+SSE transport.
            status, headers, _ = await fetch(web, "GET", url, read=False, **options)
    return challenge_in(status, headers.get("www-authenticate", "")) or Challenge()


def _is_document_url(url: str) -> bool:
    return is_secure(url) and url.startswith("https://") and canonical(url) != origin_of(url)


def _vouched(token_url: str, authority: Authority) -> str:
    known = {origin_of(authority.issuer), origin_of(authority.endpoint("token_endpoint"))}
    if not is_secure(token_url) or origin_of(token_url) not in known:
        raise failed(f"tokenUrl is not on the site of {authority.issuer}. Correct or remove it.")
    return token_url
