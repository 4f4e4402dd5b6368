"""What every grant does for a request: attach a token, and get another if refused."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2

from mcpkit.credentials.challenge import Challenge, challenge_in
from mcpkit.credentials.dpop import Prover, prover_for
from mcpkit.credentials.names import login_name
from mcpkit.credentials.store import Credential
from mcpkit.credentials.terms import Terms
from mcpkit.credentials.tokens import is_due, is_expired
from mcpkit.errors import AuthError, ConfigError
from mcpkit.support.clock import paused
from mcpkit.support.endpoints import canonical, origin_of

MAX_RETRIES = 3
# How long a refused new token, or a failed early renewal, keeps us from asking for another.
COOL_DOWN = 30.0


@dataclass
class Attempt:
    """One request's way to being accepted."""

    url: str
    network: Mapping[str, Any]
    # If false, a token may be renewed, but nobody is asked to log in.
    may_log_in: bool = True
    renewed: bool = False
    renewal_error: AuthError | None = None


class BearerAuth(httpx2.Auth, ABC):
    """Serves one server: the first that it is used with."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._url: str | None = None
        self._login_name = ""
        self._held: Credential | None = None
        self._asked: list[str] = []
        self._lock = threading.Lock()
        self._loaded = False
        self._logging_in = False
        self._failure: AuthError | None = None
        self._unproven_until = self._early_renewal_after = 0.0

    def __mcpkit_cache_key__(self) -> str | None:
        """For the client's cache: the token that the next request will carry, if that is sure."""
        if not self._loaded or (self._held and is_expired(self._held)):
            return None
        return self._held.access_token if self._held else ""

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """The sole right to get a token. It is polled for, as clients on any loop may share us."""
        while not self._lock.acquire(blocking=False):
            with paused() if self._logging_in else nullcontext():
                await anyio.sleep(0.02)
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _person_at_work(self) -> Iterator[None]:
        """Meanwhile, the timeouts of those who wait for their turn stand still."""
        self._logging_in = True
        try:
            yield
        finally:
            self._logging_in = False

    async def _load(self, url: str) -> Credential | None:
        return None

    @abstractmethod
    async def _renew(self, spent: Credential, attempt: Attempt) -> Credential | None:
        """A new token, if one can be had without troubling anybody."""

    @abstractmethod
    async def _obtain(self, challenge: Challenge, attempt: Attempt) -> Credential | None:
        """A token from a whole new authorization, if this client may ask for one."""

    def sync_auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        """Refuse the `request` of a blocking httpx2 client.

        Raises:
            ConfigError: Always.
        """
        raise ConfigError(
            f"{type(self).__name__} works with Client, SyncClient and httpx2.AsyncClient only."
        )

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        """Send `request` with a token, and again with a better one if it is refused."""
        told = request.extensions
        url = self._bind(str(request.url), told.get("mcpkit.server"))
        attempt = Attempt(url, told.get("mcpkit.network") or {}, not told.get("mcpkit.no_login"))
        await request.aread()
        held = await self._current(attempt)
        retries_left, nonce_sent = MAX_RETRIES, False
        while True:
            prover = _present(request, held) if held else None
            response = yield request
            if origin_of(str(response.url)) != origin_of(attempt.url):
                return
            gave_nonce = prover is not None and prover.note("server", response.headers)
            if response.status_code != 401 and held is self._held:
                self._unproven_until = 0.0
            header = response.headers.get("www-authenticate", "")
            if not (challenge := challenge_in(response.status_code, header)):
                return
            if prover and challenge.dpop_error in ("use_dpop_nonce", "invalid_dpop_proof"):
                # The fault is the proof's, so another token would fare no better.
                if nonce_sent or not gave_nonce:
                    return
                nonce_sent = True
            elif retries_left and (held := await self._replace(held, challenge, attempt)):
                retries_left, nonce_sent = retries_left - 1, False
            else:
                return
            await discard_body(response)

    def _bind(self, target: str, server: str | None) -> str:
        """The server's URL. Unless it is named, any path of its origin may be the server's."""
        if not (url := canonical(server or target)):
            raise ConfigError("OAuth needs the server's complete http or https URL.")
        name = login_name(server or target)
        if self._url is None:
            self._login_name, self._url = name, url
        if origin_of(target) != origin_of(self._url) or (server and name != self._login_name):
            raise AuthError(
                f"This {type(self).__name__} object serves one URL at {origin_of(self._url)}, and "
                f"sends nothing to another at {origin_of(target)}. Make one for each server."
            )
        return self._url

    async def _current(self, attempt: Attempt) -> Credential | None:
        if not self._loaded:
            stored = await self._load(attempt.url)
            if not self._loaded:
                self._held, self._loaded = stored, True
        held = self._held
        if not held or not is_due(held):
            return held
        usable = not is_expired(held)
        if (usable and self._lock.locked()) or time.monotonic() < self._early_renewal_after:
            return held
        async with self._turn():
            needed = self._held is held and time.monotonic() >= self._early_renewal_after
            # The server has the last word on a token, so a failure here is not raised yet.
            if needed and not await self._try_renewing(held, attempt):
                self._early_renewal_after = time.monotonic() + COOL_DOWN
            return self._held

    async def _try_renewing(self, spent: Credential, attempt: Attempt) -> Credential | None:
        attempt.renewed = True
        try:
            renewed = await self._renew(spent, attempt)
        except AuthError as error:
            attempt.renewal_error = error
            return None
        self._held = renewed or self._held
        return renewed

    async def _replace(
        self, refused: Credential | None, challenge: Challenge, attempt: Attempt
    ) -> Credential | None:
        """A token worth trying instead of `refused`. Requests refused together share one login."""
        failure_before = self._failure
        async with self._turn():
            if self._held is not refused:
                return self._held
            if self._failure is not None and self._failure is not failure_before:
                raise AuthError(*self._failure.args)
            try:
                return await self._find_better(refused, challenge, attempt)
            except AuthError as error:
                self._failure = error
                raise

    async def _find_better(
        self, refused: Credential | None, challenge: Challenge, attempt: Attempt
    ) -> Credential | None:
        stored = await self._load(attempt.url)
        if stored and not is_due(stored) and not _same(stored, refused):
            self._held = stored  # Another process has logged in or renewed.
            return stored
        if challenge.status == 403:
            if refused and set(self._terms.scopes_with(challenge.scopes)) <= {*self._asked}:
                return None
        elif time.monotonic() < self._unproven_until and refused and not is_expired(refused):
            return None  # It refuses what its issuer has just granted. Asking again cannot help.
        elif (spent := refused or stored) and not attempt.renewed:
            renewed = await self._try_renewing(spent, attempt)
            if renewed:
                return renewed
        if not attempt.may_log_in:
            return None
        if obtained := await self._obtain(challenge, attempt):
            self._held = obtained
            self._unproven_until = time.monotonic() + COOL_DOWN
            self._early_renewal_after = 0.0
        return obtained


def _present(request: httpx2.Request, held: Credential) -> Prover | None:
    """Put the token on the request. If it is bound to a key, add a proof and return its maker."""
    if not held.dpop_key:
        request.headers["Authorization"] = f"Bearer {held.access_token}"
        request.headers.pop("DPoP", None)
        return None
    prover, url = prover_for(held.dpop_key), str(request.url.copy_with(userinfo=b""))
    request.headers["Authorization"] = f"DPoP {held.access_token}"
    request.headers["DPoP"] = prover.proof("server", request.method, url, held.access_token)
    return prover


def _same(one: Credential, other: Credential | None) -> bool:
    return other is not None and one.access_token == other.access_token


async def discard_body(response: httpx2.Response) -> None:
    """httpx2 reads a refused reply to its end before retrying, and the end may never come."""
    if isinstance(response.stream, httpx2.AsyncByteStream) and not response.is_closed:
        await response.stream.aclose()
        response.stream = httpx2.ByteStream(b"")
