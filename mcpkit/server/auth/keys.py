"""An issuer's signing keys: cached, refetched when they rotate, and never fetched in a flood."""

from __future__ import annotations

import logging
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio
from joserfc import jwk

from mcpkit.errors import TransportError
from mcpkit.support.endpoints import canonical, is_secure, issuer_metadata_urls
from mcpkit.support.fetch import fetch, web_client
from mcpkit.support.loop import Background

if TYPE_CHECKING:
    import httpx2

log = logging.getLogger("mcpkit.auth")

FRESH_FOR = 300.0
USABLE_FOR = 3600.0
FETCHES_PER_WINDOW = 3
WINDOW = 30.0
TIMEOUT = 10.0
MAX_KEYS = 100
MIN_RSA_BITS = 2048


class KeyCache:
    def __init__(self, issuer: str, url: str | None) -> None:
        self._issuer = issuer
        self._url = url
        self._keys: list[jwk.Key] = []
        self._fetched_at = float("-inf")
        self._starts: deque[float] = deque(maxlen=FETCHES_PER_WINDOW)
        self._fetching: Background | None = None
        # Why the last fetch failed, if it did.
        self.outage: str | None = None

    def matching(self, kid: object) -> list[jwk.Key]:
        if monotonic() - self._fetched_at > USABLE_FOR:
            return []
        return [key for key in self._keys if kid is None or key.kid in (kid, None)]

    @property
    def stale(self) -> bool:
        return monotonic() - self._fetched_at > FRESH_FOR

    async def refetch(self, *, wait: bool = True) -> None:
        """Join the fetch under way, or start one if the budget allows. Failure sets `outage`."""
        if self._fetching is None or self._fetching.done:
            now = monotonic()
            if len(self._starts) == FETCHES_PER_WINDOW and now - self._starts[0] < WINDOW:
                return
            self._starts.append(now)
            # In the background, so that a caller who hangs up cannot waste the budget.
            self._fetching = Background(self._load)
        if wait:
            await self._fetching.wait()

    async def _load(self) -> None:
        try:
            with anyio.fail_after(TIMEOUT):
                async with web_client({}) as web:
                    self._keys = await _download(web, self._url or await self._locate(web))
        except (TransportError, TimeoutError) as error:
            self.outage = str(error) or f"No answer came within {TIMEOUT:g} s."
            log.warning("The signing keys of %s are unavailable. %s", self._issuer, self.outage)
        else:
            self._fetched_at, self.outage = monotonic(), None

    async def _locate(self, web: httpx2.AsyncClient) -> str:
        for url in issuer_metadata_urls(self._issuer):
            status, _, document = await fetch(web, "GET", url)
            metadata = document if status == 200 and document else {}
            if metadata.get("issuer") == self._issuer and is_secure(metadata.get("jwks_uri")):
                return str(metadata["jwks_uri"])
        raise TransportError(
            "It has no metadata with exactly that issuer and an https jwks_uri. "
            "Check the issuer's spelling, or pass jwks_url."
        )


async def _download(web: httpx2.AsyncClient, url: str) -> list[jwk.Key]:
    status, _, document = await fetch(web, "GET", url)
    entries = document.get("keys") if status == 200 and document else None
    if not isinstance(entries, list):
        raise TransportError(f"{canonical(url)} answered HTTP {status} with no key set.")
    return [key for entry in entries[:MAX_KEYS] if (key := _signing_key(entry))]


def _signing_key(entry: Any) -> jwk.Key | None:
    # A malformed key, whatever the library raises for it, costs only itself.
    with suppress(Exception):
        if entry["kty"] == "RSA" and len(entry["n"]) * 6 < MIN_RSA_BITS:
            return None
        if entry["kty"] != "oct" and entry.get("use", "sig") == "sig":
            return jwk.import_key(entry)
    return None
