"""Sends requests to the service, with the user's credentials and within the limits."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import httpx2

from mcpkit import ToolError, ToolResult, __version__
from mcpkit_openapi.apps import app_transport, paths_that_take_slashes
from mcpkit_openapi.arguments import checked
from mcpkit_openapi.credentials import Grant, Key, basic
from mcpkit_openapi.loading import MAX_REDIRECTS
from mcpkit_openapi.model import Operation
from mcpkit_openapi.redaction import Redactor
from mcpkit_openapi.requests import Draft, RequestWriter
from mcpkit_openapi.responses import Answer, error_of, result_of
from mcpkit_openapi.settings import NO_SERVER, Settings
from mcpkit_openapi.styles import escape
from mcpkit_openapi.tokens import Tokens
from mcpkit_openapi.urls import origin, resolved

_USUAL_HEADERS = {"user-agent": f"mcpkit/{__version__}", "accept-encoding": "identity"}


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    """A service with its pool of connections, or its running app."""
    async with AsyncExitStack() as stack:
        if settings.app:
            way = app_transport(settings.app, settings.app_lifespan, settings.max_response_bytes)
            transport = await stack.enter_async_context(way)
        else:
            try:
                transport = settings.network.transport()
            except ValueError as error:
                raise ToolError(f"The user has to mend the configuration: {error}.") from None
        # The client logs each URL, and a key may be in its query. Each service has a filter of
        # its own, since a logger keeps only one of those that are equal.
        hide = partial(_hide_secrets, settings.redactor)
        logging.getLogger("httpx2").addFilter(hide)
        stack.callback(logging.getLogger("httpx2").removeFilter, hide)
        # Callers share the client, so it keeps no cookies.
        jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        client = httpx2.AsyncClient(transport=transport, cookies=jar, timeout=None)
        yield Service(await stack.enter_async_context(client), settings)


def _hide_secrets(redactor: Redactor, record: logging.LogRecord) -> bool:
    record.msg, record.args = redactor.hide(record.getMessage()), ()
    return True


class Service:
    """Runs operations. It is given only their arguments, so a caller's token cannot get here."""

    def __init__(self, client: httpx2.AsyncClient, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._credentials = settings.credentials
        self._redactor = settings.redactor
        slash_paths = paths_that_take_slashes(settings.app) if settings.app else None
        self._writer = RequestWriter(settings.paths, self._credentials.supplied, slash_paths)
        self._tokens = Tokens(self._send, self._redactor)

    async def call(self, operation: Operation, arguments: Any) -> ToolResult:
        """Make the request, and pass its answer on.

        Raises:
            ToolError: The arguments are wrong, or the service failed or cannot be reached.
        """
        if not operation.server:
            raise ToolError(NO_SERVER)
        try:
            draft = self._writer.write(operation, checked(operation, arguments))
        except ValueError:
            raise ToolError("An argument holds broken Unicode or an endless number.") from None
        with anyio.move_on_after(self._settings.timeout):
            answer = await self._exchange(operation, draft)
            if not 200 <= answer.status < 300 and answer.status != 304:
                raise error_of(answer, self._credentials.advice(operation), self._redactor)
            address = origin(operation.server) + urlsplit(operation.server).path.rstrip("/")
            return result_of(answer, address + draft.path, self._redactor)
        raise ToolError(
            f"{origin(operation.server)} did not answer in full within "
            f"{self._settings.timeout:g} s. The request may still have taken effect."
        )

    async def _exchange(self, operation: Operation, draft: Draft) -> Answer:
        chosen = self._credentials.for_call(operation)
        answer = await self._follow(operation, draft, [await self._key(each) for each in chosen])
        if answer.status == 401 and (grants := [g for g in chosen if isinstance(g, Grant)]):
            for grant in grants:
                self._tokens.forget(grant)
            answer = await self._follow(
                operation, draft, [await self._key(each) for each in chosen]
            )
        return answer

    async def _key(self, credential: Key | Grant) -> Key:
        if isinstance(credential, Key):
            return credential
        return Key("header", "authorization", f"Bearer {await self._tokens.get(credential)}")

    async def _follow(self, operation: Operation, draft: Draft, keys: list[Key]) -> Answer:
        """Follow redirects, but only within the server's origin."""
        server, home = urlsplit(operation.server), origin(operation.server)
        if login := server.netloc.rpartition("@")[0]:
            keys = [Key("header", "authorization", basic(unquote(login), self._redactor)), *keys]
        path, _, fixed = draft.path.partition("?")
        url = home + server.path.rstrip("/") + path
        query = [server.query, fixed, *(f"{name}={value}" for name, value in draft.query)]
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._send(request := self._request(url, query, draft, keys))
            if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
                return answer
            target = resolved(str(request.url), answer.headers["location"])
            if origin(target) != home:
                return answer
            url, query = home + urlsplit(target).path, urlsplit(target).query.split("&")
            if answer.status == 303 or (answer.status < 303 and draft.method == "POST"):
                headers = {k: v for k, v in draft.headers.items() if k != "content-type"}
                draft = replace(draft, method="GET", content=None, headers=headers)
        raise ToolError(f"{home} redirected the request more than {MAX_REDIRECTS} times.")

    def _request(self, url: str, query: list[str], draft: Draft, keys: list[Key]) -> httpx2.Request:
        headers = _USUAL_HEADERS | draft.headers | dict(self._credentials.headers)
        if "content-type" in draft.headers:  # The user's cannot know a multipart boundary.
            headers["content-type"] = draft.headers["content-type"]
        cookies = [headers.pop("cookie", ""), *(f"{name}={value}" for name, value in draft.cookies)]
        for key in keys:
            if key.place == "header":
                headers[key.name.lower()] = key.value
            elif key.place == "cookie":
                cookies.append(f"{key.name}={key.value}")
            else:
                others = [pair for pair in query if unquote(pair.partition("=")[0]) != key.name]
                query = [*others, f"{escape(key.name)}={escape(key.value)}"]
        if any(cookies):
            headers["cookie"] = "; ".join(filter(None, cookies))
        if any(query):
            url += "?" + "&".join(filter(None, query))
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        try:
            return httpx2.Request(draft.method, url, headers=encoded, content=draft.content)
        except httpx2.InvalidURL:
            raise ToolError("The request's URL is too long, or is not valid.") from None

    async def _send(self, request: httpx2.Request) -> Answer:
        limit, body = self._settings.max_response_bytes, bytearray()
        try:
            async with (
                aclosing(await self._client.send(request, stream=True)) as response,
                aclosing(response.aiter_bytes()) as chunks,
            ):
                async for chunk in chunks:
                    body += chunk
                    if len(body) > limit:
                        break
        except httpx2.ConnectError as error:
            reason = self._redactor.hide(str(error)) or "the connection failed"
            raise ToolError(f"Cannot reach {origin(str(request.url))}: {reason}.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # Its text may quote a header.
            raise ToolError(
                f"The exchange with {origin(str(request.url))} broke off "
                f"({type(error).__name__}). The request may still have taken effect."
            ) from None
        encoding = response.encoding or "utf-8"
        return Answer(
            response.status_code, response.headers, bytes(body[:limit]), len(body) > limit, encoding
        )
