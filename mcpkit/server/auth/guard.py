"""Credentials in, identities or challenges out. The HTTP transport does the routing."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import unquote, urlsplit

from mcpkit.credentials.store import is_token
from mcpkit.errors import HttpError
from mcpkit.server.auth.passwords import Passwords
from mcpkit.server.auth.proofs import PROOF_ALGORITHMS, ProofError, Proofs
from mcpkit.server.auth.settings import Auth, settings_of
from mcpkit.server.auth.verification import Verification
from mcpkit.server.core.request import Identity
from mcpkit.support.endpoints import scopes_in, well_known

log = logging.getLogger("mcpkit.auth")

MAX_TOKEN_LENGTH = 16 * 1024
_DOCUMENT = "oauth-protected-resource"
_WANTED = {
    "Bearer": "a bearer token",
    "Basic": "a name and password, by Basic authentication",
    "DPoP": "a token that is bound to the client's key, sent with a DPoP proof",
}


class Guard:
    """Enforces an `Auth` for one app. Each HttpError that it raises is the reply to send."""

    def __init__(self, auth: Auth) -> None:
        self._settings = settings = settings_of(auth)
        self._verification = Verification(settings.verifier, settings.cache)
        self._proofs = Proofs(settings.resource, settings.dpop_nonce_key)
        basic = isinstance(settings.verifier, Passwords)
        self._scheme = "Basic" if basic else "DPoP" if settings.dpop else "Bearer"
        self._schemes = ("bearer", "dpop") if self._scheme == "Bearer" else (self._scheme.lower(),)
        self.resource = settings.resource
        self.key_header = settings.header and settings.header.lower()
        self.metadata_url = (
            well_known(settings.resource or "", _DOCUMENT) if settings.issuers else ""
        )
        self.metadata_paths = frozenset(
            (unquote(urlsplit(self.metadata_url).path), f"/.well-known/{_DOCUMENT}")
            if self.metadata_url
            else ()
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        """The verifier's lifespan."""
        return self._verification.running()

    def metadata(self) -> dict[str, Any]:
        """The protected-resource document (RFC 9728), to serve at `metadata_paths`."""
        settings = self._settings
        dpop = {
            "dpop_bound_access_tokens_required": True,
            "dpop_signing_alg_values_supported": list(PROOF_ALGORITHMS),
        }
        return {
            "resource": settings.resource,
            "authorization_servers": list(settings.issuers),
            "bearer_methods_supported": ["header"],
            **({"scopes_supported": list(settings.scopes)} if settings.scopes else {}),
            **(dpop if settings.dpop else {}),
        }

    def reply_headers(self) -> tuple[tuple[bytes, bytes], ...]:
        """For every reply, so that a client has the next nonce before it is refused the last."""
        nonce = self._proofs.nonce()
        return ((b"dpop-nonce", nonce.encode()),) if nonce else ()

    async def admit(self, headers: Mapping[str, str], method: str, path: str) -> Identity:
        """Who sent a request. `headers` are found by their names in lower case."""
        scheme, token = self._presented(headers)
        identity = await self._identify(token)
        confirmation = identity.claims.get("cnf")
        bound_to = confirmation.get("jkt") if isinstance(confirmation, Mapping) else None
        if (scheme == "dpop") != (bound_to is not None):
            message = "A token is sent as DPoP if, and only if, it is bound to a key (cnf.jkt)."
            raise HttpError(message, 401, self._challenge("invalid_token", scheme="DPoP"))
        if scheme == "dpop":
            try:
                self._proofs.check(headers, method, path, token, bound_to)
            except ProofError as error:
                log.info("%s", error)
                challenge = self._challenge(error.code, scheme="DPoP")
                raise HttpError(str(error), 401, challenge) from None
        return self._with_scopes(identity)

    async def recheck(self, headers: Mapping[str, str]) -> Identity:
        """Who holds the token of a request that was admitted earlier, and whose proof is spent."""
        return self._with_scopes(await self._identify(self._presented(headers)[1]))

    def forbidden(self, scopes: Iterable[str]) -> HttpError:
        """The 403 for an operation that needs `scopes`. It names all that the operation needs."""
        needed = scopes_in(self._settings.scopes, sorted(scopes))
        message = f"This needs a token with the scopes: {' '.join(needed)}."
        return HttpError(message, 403, self._challenge("insufficient_scope", needed))

    def _presented(self, headers: Mapping[str, str]) -> tuple[str, str]:
        """The scheme, in lower case, and the token."""
        own = self.key_header
        if own and (key := headers.get(own, "").strip()) and " " not in key:
            return "bearer", key
        for name in (own, "authorization") if own else ("authorization",):
            scheme, _, token = headers.get(name, "").strip().partition(" ")
            if scheme.lower() in self._schemes:
                return scheme.lower(), token.lstrip(" ")
        wanted = f"a key in the {self._settings.header} header" if own else _WANTED[self._scheme]
        raise HttpError(f"This server needs {wanted}.", 401, self._challenge())

    async def _identify(self, token: str) -> Identity:
        plausible = len(token) <= MAX_TOKEN_LENGTH and is_token(token)
        if plausible and (identity := await self._verification.identify(token)):
            return identity
        basic = self._scheme == "Basic"
        text = "The name or password is wrong." if basic else "The token is invalid or has expired."
        raise HttpError(text, 401, self._challenge("invalid_token"))

    def _with_scopes(self, identity: Identity) -> Identity:
        if not identity.scopes.issuperset(self._settings.scopes):
            raise self.forbidden(())
        return identity

    def _challenge(self, error: str = "", scopes: Iterable[str] = (), scheme: str = "") -> str:
        if self._scheme == "Basic":
            return 'Basic realm="mcp", charset="UTF-8"'
        scheme = scheme or self._scheme
        fields = {
            "error": error,
            "scope": " ".join(scopes or self._settings.scopes),
            "resource_metadata": self.metadata_url,
            "algs": " ".join(PROOF_ALGORITHMS) if scheme == "DPoP" else "",
        }
        named = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return f"{scheme} " + (named or 'realm="mcp"')
