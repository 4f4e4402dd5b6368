"""From a server's URL to its issuer's endpoints. Nothing read here is trusted."""

from __future__ import annotations

import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2

from mcpkit.credentials.challenge import Challenge
from mcpkit.credentials.issuers import alike, covers_tenant
from mcpkit.credentials.terms import Terms
from mcpkit.errors import AuthError, TransportError
from mcpkit.support.endpoints import (
    canonical,
    is_loopback,
    is_secure,
    issuer_metadata_urls,
    origin_of,
    scopes_in,
    well_known,
)
from mcpkit.support.fetch import fetch, web_client
from mcpkit.support.text import quoted

MAX_REDIRECTS = 3
MAX_ISSUERS = 5
_SHORTEST_KEY = 8
_RESOURCE_DOCUMENT = "oauth-protected-resource"
_NO_METADATA = (
    "It publishes no OAuth metadata. If it takes a fixed token, send that in a header, or store "
    "it with `mcpkit token`."
)


def failed(reason: object) -> AuthError:
    return AuthError(f"OAuth authentication failed: {reason}")


@asynccontextmanager
async def login_client(network: Mapping[str, Any]) -> AsyncIterator[httpx2.AsyncClient]:
    """For the requests of a login. One that does not get through fails the login."""
    try:
        async with web_client(network) as web:
            yield web
    except TransportError as error:
        raise failed(error) from None


def undiscovered(url: str, reason: str = _NO_METADATA) -> AuthError:
    return AuthError(
        f"Authentication required for {origin_of(url)}, "
        f"but OAuth endpoints could not be discovered. {reason}"
    )


@dataclass(frozen=True)
class Authority:
    """Who issues tokens for the server at `url`, and under what `resource` name."""

    url: str
    resource: str | None
    resource_scopes: list[str]
    issuer: str
    metadata: dict[str, Any]
    # True if the server publishes nothing, and these are the defaults of revision 2025-03-26.
    assumed: bool = False
    # The server's own document (RFC 9728).
    server_metadata: dict[str, Any] = field(default_factory=dict)

    def is_called(self, name: object) -> bool:
        stated = self.metadata.get("issuer", self.issuer)
        return (name is not None and name in (self.issuer, stated)) or covers_tenant(stated, name)

    def endpoint(self, name: str) -> str:
        found = self.metadata.get(name)
        if found is None:
            raise failed(f"the metadata of {self.issuer} has no {name}.")
        return _checked(found, self.url, f"the {name} of {self.issuer}")

    def offers(self, name: str) -> list[Any]:
        found = self.metadata.get(f"{name}_supported")
        return found if isinstance(found, list) else []

    def claims(self, name: str) -> bool:
        return self.metadata.get(f"{name}_supported") is True

    def secret_method(self) -> str:
        offered = self.offers("token_endpoint_auth_methods")
        only_post = "client_secret_post" in offered and "client_secret_basic" not in offered
        return "client_secret_post" if only_post else "client_secret_basic"


async def discover(
    web: httpx2.AsyncClient, url: str, challenge: Challenge, terms: Terms
) -> Authority:
    try:
        document = await _describe_resource(web, url, challenge, terms)
        named = terms.resource if isinstance(terms.resource, str) else document.get("resource", url)
        resource = None if terms.resource is False else named
        scopes = scopes_in(document.get("scopes_supported"))
        issuers = document.get("authorization_servers", [])
        # Servers of revision 2025-03-26 have no document, and are their own issuer.
        own = not issuers and not terms.issuer
        issuers = [origin_of(url)] if own else _acceptable(issuers, terms.issuer, url)
        errors: list[Exception] = []
        for issuer in issuers[:MAX_ISSUERS]:
            try:
                if own and not is_secure(issuer):
                    break
                metadata = await _describe_issuer(web, url, issuer)
                if (
                    metadata
                    and terms.issuer
                    and covers_tenant(metadata.get("issuer"), terms.issuer)
                ):
                    # Of the many tenants that the server takes, the user has chosen one.
                    metadata = await _describe_issuer(web, url, issuer := terms.issuer)
                if metadata:
                    name = _agreed_name(issuer, metadata, terms, url, own)
                    return Authority(url, resource, scopes, name, metadata, False, document)
            except (AuthError, TransportError) as error:
                errors.append(error)
        if errors:
            raise errors[0]
    except TransportError as error:
        raise undiscovered(url, str(error)) from None
    if not own:
        raise undiscovered(url, f"Its issuer, {_shown(issuers[0], url)}, publishes no metadata.")
    if challenge.metadata_url or not is_secure(origin := issuers[0]):
        raise undiscovered(url)  # Only later revisions name their metadata in the challenge.
    defaults = {
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],
    }
    return Authority(url, resource, scopes, origin, defaults, assumed=True)


async def describe_provider(web: httpx2.AsyncClient, issuer: str) -> Authority:
    """An identity provider that the user has named, for a login to itself."""
    if not (metadata := await _describe_issuer(web, issuer, issuer)):
        raise failed(f"{issuer} publishes no metadata. Check the issuer's spelling.")
    name = _agreed_name(issuer, metadata, Terms(issuer=issuer), issuer, False)
    return Authority(canonical(issuer) or "", None, [], name, metadata)


def _acceptable(named: list[Any], pinned: str | None, url: str) -> list[Any]:
    """The issuers whose metadata to read. Another site's could claim to be the pinned one."""
    if not pinned:
        return named
    if not named or any(alike(one, pinned) for one in named):
        return [pinned]
    if nearby := [one for one in named if origin_of(str(one)) == origin_of(pinned)]:
        return nearby
    raise _not_pinned(named[0], pinned, url)


def _agreed_name(
    issuer: str, metadata: dict[str, Any], terms: Terms, url: str, guessed: bool
) -> str:
    """What to call the issuer whose metadata was found at `issuer`."""
    stated = metadata.get("issuer")
    if issuer == terms.issuer:  # It comes from the very place that the user named.
        return str(stated) if alike(stated, issuer) else issuer
    if terms.issuer:
        # Another path of that site may hold a stranger's file, which must draw no secret away.
        used = (metadata.get(f"{kind}_endpoint") for kind in ("authorization", "token"))
        sites = {origin_of(str(endpoint)) for endpoint in used if endpoint}
        if alike(stated, terms.issuer) and sites == {origin_of(terms.issuer)}:
            return str(stated)
        raise _not_pinned(issuer, terms.issuer, url)
    if stated == issuer or ((guessed or terms.client_id) and alike(stated, issuer)):
        return str(stated)
    if terms.client_id and covers_tenant(stated, issuer):
        return issuer
    raise failed(
        f"the metadata of {_shown(issuer, url)} belongs to another issuer, {_shown(stated, url)}. "
        "If you know them to be the same, give the first as issuer (in a config file, "
        "oauth.issuer)."
    )


def _not_pinned(named: object, pinned: str, url: str) -> AuthError:
    return failed(
        f"{origin_of(url)} names the issuer {_shown(named, url)}, not {pinned}. "
        "If that is the one you mean, give it as issuer."
    )


async def _describe_resource(
    web: httpx2.AsyncClient, url: str, challenge: Challenge, terms: Terms
) -> dict[str, Any]:
    places = [well_known(base, _RESOURCE_DOCUMENT) for base in (url, origin_of(url) or "")]
    if challenge.metadata_url:
        places.insert(0, _resolved(url, challenge.metadata_url))
    for place in dict.fromkeys(places):
        document = await _get(web, url, place) or {}
        issuers, resource = document.get("authorization_servers"), document.get("resource")
        if not issuers or not isinstance(issuers, list):
            continue
        # Otherwise a server could have us fetch, and hand it, a token meant for another.
        if not isinstance(resource, str) or not (
            _covers(resource, url) or alike(resource, terms.resource)
        ):
            raise failed(
                f"the metadata of {origin_of(url)} describes another resource, "
                f"{_shown(resource, url)}. If that is the server you mean, use that URL. If it is "
                "this server's name at its issuer, give it as resource (in a config file, "
                "oauth.resource)."
            )
        return document
    return {}


async def _describe_issuer(
    web: httpx2.AsyncClient, url: str, issuer: object
) -> dict[str, Any] | None:
    for place in issuer_metadata_urls(_checked(issuer, url, "the issuer")):
        document = await _get(web, url, place) or {}
        if "issuer" in document or "token_endpoint" in document:
            return document
    return None


async def _get(web: httpx2.AsyncClient, url: str, place: str) -> dict[str, Any] | None:
    for _ in range(MAX_REDIRECTS + 1):
        if origin_of(place) != origin_of(url):
            _checked(place, url, "a metadata URL")
        status, headers, document = await fetch(web, "GET", place)
        if status >= 500 or status == 429:
            raise TransportError(f"{origin_of(place)} answered HTTP {status}. Try again later.")
        if status not in (301, 302, 303, 307, 308) or "location" not in headers:
            return document if status == 200 else None
        place = _resolved(place, headers["location"])
    return None


def _resolved(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference


def _covers(resource: str, url: str) -> bool:
    prefix = canonical(resource)
    return bool(prefix) and f"{url}/".startswith(f"{prefix}/")


def _checked(target: object, url: str, what: str) -> str:
    """Refuse a URL that is unencrypted, or by which a remote server would reach this machine."""
    if not isinstance(target, str) or not is_secure(target):
        raise failed(f"{what}, {_shown(target, url)}, is not a plain https URL.")
    if origin_of(target) != origin_of(url):
        host = (urlsplit(target).hostname or "").rstrip(".")
        address = _address(host)
        local = f".{host}".endswith(".localhost") or (address and address.is_loopback)
        if (local and not is_loopback(url)) or (
            address and (address.is_link_local or address.is_unspecified)
        ):
            raise failed(
                f"{what}, {_shown(target, url)}, is a local address "
                f"that {origin_of(url)} may not name."
            )
    return target


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(OSError):  # This also reads the spellings "2130706433" and "0x7f.1".
        return IPv4Address(socket.inet_aton(host))
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _shown(value: object, url: str) -> str:
    """A URL from outside, without its query or the parts of the server's path: either may be a key.

    A part as short as "mcp" or "v1" is none, and helps to tell two URLs apart.
    """
    if isinstance(value, str):
        if bare := canonical(value):
            value = bare + "/" * value.endswith("/")
        for part in urlsplit(url).path.split("/"):
            value = value.replace(part, "***") if len(part) >= _SHORTEST_KEY else value
    return quoted(value, 200)
