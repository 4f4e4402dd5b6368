"""Access tokens that are JSON Web Tokens, checked against their issuer's published keys."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcpkit.errors import DefinitionError, TransportError
from mcpkit.server.auth.claims import audiences_of, client_of, is_access_token, scopes_of, text_of
from mcpkit.server.core.request import Identity
from mcpkit.support.endpoints import is_secure

if TYPE_CHECKING:
    from joserfc.jwk import Key
    from joserfc.jws import CompactSignature, JWSRegistry

    from mcpkit.server.auth.keys import KeyCache

log = logging.getLogger("mcpkit.auth")

# Public-key algorithms only: with "HS256" a published key would let anyone sign.
ALGORITHMS = (
    *(family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
    *("EdDSA", "Ed25519", "Ed448"),
)
MAX_HEADER_BYTES = 8192


class JwtVerifier:
    """Accepts unexpired access tokens that an issuer signed for this server.

    Args:
        issuer: The `iss` to accept, or several.
        audience: The `aud` to accept, or several: the server's URL, or its id at the issuer.
        jwks_url: Where the keys are. By default, where each issuer's metadata says.
        algorithms: The signatures to accept, all of them by public keys.
        leeway: Seconds by which clocks may differ.

    Raises:
        DefinitionError: A setting is unsafe or incomplete.
    """

    def __init__(
        self,
        *,
        issuer: str | Iterable[str],
        audience: str | Iterable[str],
        jwks_url: str | None = None,
        algorithms: Iterable[str] = ALGORITHMS,
        leeway: float = 30.0,
    ) -> None:
        self._issuers, self._audiences = _texts(issuer), _texts(audience)
        if not all(map(is_secure, self._issuers if jwks_url is None else [jwks_url])):
            raise DefinitionError(
                "JwtVerifier fetches keys only over https, or over http on loopback. "
                "Give such a URL as jwks_url or as the issuer."
            )
        self._algorithms = [algorithms] if isinstance(algorithms, str) else list(algorithms)
        if not self._algorithms or not set(self._algorithms) <= set(ALGORITHMS):
            raise DefinitionError(f"JwtVerifier's algorithms are among {', '.join(ALGORITHMS)}.")
        if not isinstance(leeway, int | float) or not 0 <= leeway < math.inf:
            raise DefinitionError("JwtVerifier's leeway is a finite number of seconds, 0 or more.")
        bare = [one.removesuffix("/") for one in self._audiences]
        self._spellings = [*bare, *(f"{one}/" for one in bare)]
        self._jwks_url = jwks_url
        self._leeway = leeway

    async def __call__(self, token: str) -> Identity | None:
        """Return the token's holder, or None.

        Raises:
            TransportError: The keys cannot be had, so the token may well be good.
        """
        from joserfc import jws

        try:
            signed = jws.extract_compact(token.encode(), registry=self._registry)
            claims = json.loads(signed.payload)
            # Before any key is looked up, so that stray tokens cause no fetch.
            flaw = self._flaw(signed.headers(), claims)
        except Exception:  # The library raises many kinds for text that is not a JWT.
            flaw = "it is not a JWT"
        if not flaw and not await self._is_genuine(signed, claims["iss"]):
            flaw = "none of the issuer's keys signed it"
        if flaw:
            log.info("Refused a token: %s.", flaw)
            return None
        client_id = client_of(claims)
        return Identity(
            subject=text_of(claims, "sub") or client_id or "",
            scopes=scopes_of(claims, self._audiences),
            client_id=client_id,
            issuer=claims["iss"],
            claims=claims,
        )

    def _flaw(self, header: dict[str, Any], claims: dict[str, Any]) -> str | None:
        expires, starts = claims.get("exp"), claims.get("nbf", 0)
        if header.get("alg") not in self._algorithms:
            return "its algorithm is not allowed"
        if claims.get("iss") not in self._issuers:
            return f"its issuer is not {' or '.join(self._issuers)}"
        if not any(audience in self._spellings for audience in audiences_of(claims)):
            return f"its audience is not {' or '.join(self._audiences)}"
        if not is_access_token(header, claims):
            return "it is an ID token or its like, and not an access token"
        if not isinstance(expires, int | float) or not math.isfinite(expires):
            return "it has no expiry"
        if not starts - self._leeway <= time.time() < expires + self._leeway:
            return "it has expired or is not valid yet"
        if not (text_of(claims, "sub") or client_of(claims)):
            return "it names no subject"
        return None

    async def _is_genuine(self, signed: CompactSignature, issuer: str) -> bool:
        cache, kid = self._caches[issuer], signed.headers().get("kid")
        # During an outage, keys in hand serve without waiting for each retry.
        if (not cache.stale or cache.outage) and self._signed_by(signed, cache.matching(kid)):
            if cache.stale:
                await cache.refetch(wait=False)
            return True
        await cache.refetch()
        keys = cache.matching(kid)
        if not keys and cache.outage:
            raise TransportError(f"The keys of {issuer} are unavailable. {cache.outage}")
        return self._signed_by(signed, keys)

    def _signed_by(self, signed: CompactSignature, keys: list[Key]) -> bool:
        from joserfc import jws

        for key in keys:
            with suppress(Exception):  # The key is of another type, or the header is malformed.
                if jws.validate_compact(signed, key, registry=self._registry):
                    return True
        return False

    @cached_property
    def _caches(self) -> dict[str, KeyCache]:
        """One each, so that no issuer can sign for another."""
        from mcpkit.server.auth.keys import KeyCache

        return {issuer: KeyCache(issuer, self._jwks_url) for issuer in self._issuers}

    @cached_property
    def _registry(self) -> JWSRegistry:
        from joserfc.jws import JWSRegistry

        # Real issuers add header fields of their own, and certificate chains.
        registry = JWSRegistry(algorithms=self._algorithms, strict_check_header=False)
        registry.max_header_length = MAX_HEADER_BYTES
        return registry


def issuers_and_audiences(verifier: JwtVerifier) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return verifier._issuers, verifier._audiences  # noqa: SLF001 - of this module


def _texts(given: object) -> tuple[str, ...]:
    texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise DefinitionError(
            "JwtVerifier needs an issuer and an audience, each as text or a list of texts."
        )
    return tuple(map(str, texts))
