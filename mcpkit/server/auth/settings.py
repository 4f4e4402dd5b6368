"""What an author asks of callers. `Guard` enforces it."""

from __future__ import annotations

import math
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from mcpkit.credentials.store import is_token
from mcpkit.errors import DefinitionError
from mcpkit.server.auth.jwt import JwtVerifier, issuers_and_audiences
from mcpkit.server.auth.passwords import Passwords
from mcpkit.server.core.request import Identity
from mcpkit.support.endpoints import is_scope, is_secure, origin_of

Verifier = Callable[[str], Identity | Awaitable[Identity | None] | None]

MIN_NONCE_KEY = 32


class Auth:
    """Requires of every request a credential that `verifier` accepts.

    Args:
        verifier: Turns a token into an `Identity`, or None. If it is also an async context
            manager, it is entered for as long as the server runs.
        resource: The server's public URL. By default, a `JwtVerifier`'s first such audience.
        issuers: Where clients log in; by default, a `JwtVerifier`'s. With none, no metadata is
            served.
        scopes: Those that every caller needs.
        header: One that may carry the token instead of Authorization, such as "X-API-Key".
        cache: Seconds for which an accepted token is not verified again.
        dpop: Whether to refuse tokens that are not bound to the client's key (RFC 9449).
        dpop_nonce_key: A secret that all replicas share. With it, each proof needs a nonce.

    Raises:
        DefinitionError: A setting is unsafe or incomplete, or contradicts another.
    """

    def __init__(
        self,
        verifier: Verifier,
        *,
        resource: str | None = None,
        issuers: Iterable[str] = (),
        scopes: Iterable[str] = (),
        header: str | None = None,
        cache: float = 0.0,
        dpop: bool = False,
        dpop_nonce_key: str | None = None,
    ) -> None:
        if not callable(verifier):
            raise DefinitionError(
                "Auth needs a verifier: JwtVerifier(...), StaticTokens(...), Passwords(...), or a "
                "function from a token to an Identity or None."
            )
        issuers = (issuers,) if isinstance(issuers, str) else tuple(issuers)
        if isinstance(verifier, JwtVerifier):
            trusted, audiences = issuers_and_audiences(verifier)
            issuers = issuers or tuple(filter(is_secure, trusted))
            if issuers and not resource:
                resource = next(filter(_is_resource, audiences), None)
        self._settings = Settings(
            verifier=verifier,
            resource=resource,
            issuers=issuers,
            scopes=tuple(scopes.split() if isinstance(scopes, str) else scopes),
            header=header,
            cache=cache,
            dpop=dpop,
            dpop_nonce_key=dpop_nonce_key,
        )
        if fault := self._settings.fault():
            raise DefinitionError(fault)


def settings_of(auth: Auth) -> Settings:
    return auth._settings  # noqa: SLF001 - of this module


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    """The arguments of an `Auth`, with their defaults filled in."""

    verifier: Verifier
    resource: str | None
    issuers: tuple[str, ...]
    scopes: tuple[str, ...]
    header: str | None
    cache: float
    dpop: bool
    dpop_nonce_key: str | None

    def fault(self) -> str | None:
        basic, key = isinstance(self.verifier, Passwords), self.dpop_nonce_key
        if not all(map(is_secure, self.issuers)):
            return "Each of Auth's issuers is an https URL, or http on loopback."
        if (self.issuers or self.resource) and not _is_resource(self.resource):
            return (
                "Auth needs the server's public URL, with no query or fragment, such as "
                'resource="https://mcp.example.com/mcp".'
            )
        if not all(map(is_scope, self.scopes)):
            return "A scope is one word of ASCII, with no quote or backslash."
        if self.header is not None and not re.fullmatch(r"[A-Za-z0-9_-]+", str(self.header)):
            return 'Auth\'s header is a name such as "X-API-Key".'
        if type(self.cache) not in (int, float) or not 0 <= self.cache < math.inf:
            return "Auth's cache is a finite number of seconds, 0 or more."
        if key is not None and not (isinstance(key, str) and len(key) >= MIN_NONCE_KEY):
            return f"dpop_nonce_key is a secret of at least {MIN_NONCE_KEY} characters."
        if basic and (self.header or self.issuers or self.dpop):
            return "Passwords come by Basic authentication, so leave out header, issuers and dpop."
        if self.dpop and (self.header or not self.resource):
            return "With dpop, give the server's public URL as resource, and leave out header."
        return None


def _is_resource(url: object) -> bool:
    if not isinstance(url, str) or not is_token(url):
        return False
    return bool(origin_of(url)) and "@" not in urlsplit(url).netloc and not set(url) & set('?#"\\')
