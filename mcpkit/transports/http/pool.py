"""httpcore2's pool of connections as a transport for httpx2, whose own takes no other sockets."""

from __future__ import annotations

from collections.abc import AsyncIterator
from importlib.util import find_spec
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from mcpkit.transports.http.sockets import Network

MAX_IDLE_CONNECTIONS = 20
# An idle connection goes before a typical server drops it, at five seconds.
KEEP_SECONDS = 4.0

# What httpcore2 raises itself. Each, and each of its subclasses, has a namesake in httpx2.
_FAILURES = (httpcore2.ProtocolError, httpcore2.ProxyError, httpcore2.UnsupportedProtocol)


class Pool(httpx2.AsyncBaseTransport):
    """Stands in for `httpx2.AsyncHTTPTransport`, and raises what that does."""

    def __init__(self, *, verify: SSLContext, proxy: str | None) -> None:
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=verify,
            proxy=None if proxy is None else _proxy(proxy),
            max_connections=None,
            max_keepalive_connections=MAX_IDLE_CONNECTIONS,
            keepalive_expiry=KEEP_SECONDS,
            network_backend=Network(),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        outgoing = httpcore2.Request(
            request.method,
            _url(request.url),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        try:
            got = await self._pool.handle_async_request(outgoing)
        except _FAILURES as error:
            raise _namesake(error) from error
        return httpx2.Response(
            got.status, headers=got.headers, stream=_Body(got), extensions=got.extensions
        )

    async def aclose(self) -> None:
        await self._pool.aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._stream: Any = response.stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        except _FAILURES as error:
            raise _namesake(error) from error

    async def aclose(self) -> None:
        await self._stream.aclose()


def _url(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


def _proxy(address: str) -> httpcore2.Proxy:
    proxy = httpx2.Proxy(address)
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise ImportError("A SOCKS proxy needs `pip install socksio`.")
    return httpcore2.Proxy(_url(proxy.url), auth=proxy.raw_auth)


def _namesake(error: Exception) -> Exception:
    kind: type[Exception] = getattr(httpx2, type(error).__name__)
    return kind(str(error))
