"""Runs a header's `!command` again when the server refuses what it last printed."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from time import monotonic

import anyio
import httpx2

from mcpkit.credentials.bearer import COOL_DOWN, discard_body
from mcpkit.support.clock import paused

Headers = Mapping[str, str]


class CommandHeaders(httpx2.Auth):
    """`renew` is given the headers that were refused, and returns those to try instead."""

    def __init__(self, headers: Headers, renew: Callable[[Headers], Awaitable[Headers]]) -> None:
        self._headers = headers
        self._renew = renew
        self._renew_after = 0.0
        self._turn = anyio.Lock()

    def __mcpkit_cache_key__(self) -> str:
        """For the client's cache."""
        return repr(self._headers)

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        request.headers.update(sent := self._headers)
        response = yield request
        if response.status_code != 401 or monotonic() < self._renew_after:
            return
        with paused():
            async with self._turn:
                if self._headers is sent:  # Requests that were refused together share one run.
                    self._headers = dict(await self._renew(sent))
                fresh = self._headers
        if fresh != sent:  # A refused request has had no effect, so it may be sent again.
            await discard_body(response)
            request.headers.update(fresh)
            response = yield request
        if response.status_code == 401:  # The command may prompt the user each time that it runs.
            self._renew_after = monotonic() + COOL_DOWN
