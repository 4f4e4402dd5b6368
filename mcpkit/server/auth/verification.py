"""Running the author's verifier: off the loop, in bounded time, and no more often than needed."""

from __future__ import annotations

import logging
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from weakref import WeakValueDictionary

import anyio

from mcpkit.errors import HttpError, TransportError
from mcpkit.server.auth.passwords import Passwords, check_of, name_and_password
from mcpkit.server.auth.settings import Verifier
from mcpkit.server.auth.static import StaticTokens, digest
from mcpkit.server.core.request import Identity
from mcpkit.support.calling import call_off_loop, is_async_callable

log = logging.getLogger("mcpkit.auth")

VERIFY_TIMEOUT = 30.0
MAX_CACHED = 10_000


class Verification:
    """One app's use of a verifier. Refusals are never cached, so a new token works at once."""

    def __init__(self, verifier: Verifier, seconds: float) -> None:
        self._verifier = verifier
        # The author's own function, which `Passwords` only wraps.
        self._inner = check_of(verifier) if isinstance(verifier, Passwords) else verifier
        self._is_async = is_async_callable(self._inner)
        self._seconds = seconds
        self._accepted: dict[bytes, tuple[Identity, float]] = {}
        self._turns: WeakValueDictionary[bytes, anyio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        inner = self._inner
        async with inner if isinstance(inner, AbstractAsyncContextManager) else nullcontext():
            yield

    async def identify(self, token: str) -> Identity | None:
        """Who holds `token`. An HttpError says that this cannot be told."""
        try:
            if type(self._verifier) is StaticTokens:
                return await self._verifier(token)  # It never waits, so it needs no timer.
            with anyio.fail_after(VERIFY_TIMEOUT):
                return await (self._ask_once(token) if self._seconds else self._ask(token))
        except (TransportError, TimeoutError, ConnectionError) as error:
            log.warning("A token could not be checked: %s", self._hidden(repr(error), token))
            raise HttpError("Tokens cannot be checked just now. Try again later.", 503) from None
        except Exception:
            log.error("The verifier failed:\n%s", self._hidden(traceback.format_exc(), token))
            raise HttpError("The token could not be checked.", 500) from None

    async def _ask(self, token: str) -> Identity | None:
        found = await call_off_loop(self._verifier, token, is_async=self._is_async)
        if found is None or isinstance(found, Identity):
            return found
        raise TypeError(f"A verifier returns an Identity or None, not {type(found).__name__}.")

    async def _ask_once(self, token: str) -> Identity | None:
        if identity := self._recall(key := digest(token)):
            return identity
        async with self._turns.setdefault(key, anyio.Lock()):  # A burst shares one answer.
            if identity := self._recall(key):
                return identity
            if identity := await self._ask(token):
                self._remember(key, identity)
            return identity

    def _recall(self, key: bytes) -> Identity | None:
        identity, until = self._accepted.get(key, (None, 0.0))
        return identity if time.time() < until else None

    def _remember(self, key: bytes, identity: Identity) -> None:
        until, expires = time.time() + self._seconds, identity.claims.get("exp")
        if isinstance(expires, int | float):
            until = min(until, expires)
        self._accepted.pop(key, None)
        self._accepted[key] = identity, until
        if len(self._accepted) > MAX_CACHED:
            del self._accepted[next(iter(self._accepted))]

    def _hidden(self, text: str, token: str) -> str:
        pair = name_and_password(token) if isinstance(self._verifier, Passwords) else None
        for secret in filter(None, (token, pair and pair[1])):
            text = text.replace(repr(secret)[1:-1], "[token]").replace(secret, "[token]")
        return text
