"""HTTP requests to one origin: credentials, redirects, size limits and readable errors."""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2

from mcpkit._version import __version__
from mcpkit.errors import AuthError, ConfigError, HttpError, McpkitError, TransportError, blame
from mcpkit.protocol.messages import MessageError, decode
from mcpkit.support.clock import current_clock
from mcpkit.support.fetch import chunks_of, reason_for, trust
from mcpkit.support.loop import sole_error
from mcpkit.support.proxies import Routes
from mcpkit.support.text import printable, quoted, shorten
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import ConnectOptions, oversized, undelivered

MAX_REDIRECTS = 5
MAX_ERROR_BYTES = 64 * 1024
CONNECT_SECONDS = 30.0
# A notification stream that is silent for this long may be half open, and is given up.
IDLE_SECONDS = 300.0
# A part of a URL's path that is this long may be a key.
_KEY_LENGTH = 12
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_USUAL_HEADERS = {
    "Accept": "*/*",
    "Accept-Encoding": "identity",
    "Connection": "keep-alive",
    "User-Agent": f"mcpkit/{__version__}",
}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_ADVICE = {
    401: " Log in, or check the token.",
    403: " These credentials do not allow it.",
    404: " Check the URL's path.",
    429: " Try again later.",
    503: " Try again later.",
}


def origin(url: httpx2.URL) -> str:
    """All of a URL that is safe to show: paths and queries often hold keys."""
    return f"{url.scheme}://{url.netloc.decode()}"


def _hide_urls(record: logging.LogRecord) -> bool:
    # httpx2 logs each URL whole. Only the requests made for a client are touched.
    if current_clock.get() and isinstance(record.args, tuple):
        record.args = tuple(origin(a) if isinstance(a, httpx2.URL) else a for a in record.args)
    return True


logging.getLogger("httpx2").addFilter(_hide_urls)


class Link:
    def __init__(self, config: ServerConfig, options: ConnectOptions) -> None:
        self._options = options
        self._label = label = options.label
        try:
            self.url = httpx2.URL(config.url or "")
        except (httpx2.InvalidURL, ValueError):
            self.url = httpx2.URL()
        port = self.url.port or 0
        if self.url.scheme not in ("http", "https") or not self.url.host or not 0 <= port < 65536:
            raise blame(label, ConfigError('needs a "url" such as https://example.com/mcp.'))
        host = httpx2.Request("GET", self.url).headers["Host"]
        self._headers = _by_name({"Host": host, **_USUAL_HEADERS})
        self._auth = options.auth
        given = dict(config.headers)
        if isinstance(self._auth, str):
            given["Authorization"], self._auth = f"Bearer {self._auth.strip()}", None
        elif self._auth is not None and not isinstance(self._auth, httpx2.Auth):
            raise ConfigError("auth must be a bearer token, or an httpx2.Auth such as OAuth.")
        for name, value in given.items():
            if value is None or not isinstance(name, str):
                text = f"header {quoted(name)} needs a text name and a value."
                raise blame(f"{label}:", ConfigError(text))
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(str(value).strip())):
                text = f"header {quoted(name)} must be one line of ASCII."
                raise blame(f"{label}:", ConfigError(text))
            self._headers |= _by_name({name: str(value).strip()})
        whole = [str(value).strip() for value in given.values()]
        self._given = [*whole, *(value.rpartition(" ")[2] for value in whole)]
        if self.url.userinfo:
            if self._auth is None and "authorization" not in self._headers:
                self._auth = httpx2.BasicAuth(self.url.username, self.url.password)
            self.url = self.url.copy_with(userinfo=b"")
        self._address = str(self.url)
        try:
            self._network: dict[str, Any] = {
                "verify": trust(options.verify),
                "proxy": options.proxy,
            }
            # Idle connections go before a typical server drops them, at five seconds.
            limits = httpx2.Limits(
                max_connections=None, max_keepalive_connections=20, keepalive_expiry=4
            )
            self._http = httpx2.AsyncClient(
                transport=Routes(**self._network, limits=limits),
                # For an auth's own requests. The client's timers bound the wait for replies.
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            )
        except (OSError, ImportError) as error:
            raise ConfigError(f"Check the proxy and certificate settings: {error}") from None
        except (ValueError, httpx2.InvalidURL):  # Their text may quote a password.
            text = "The proxy's URL is not valid. Give one such as http://proxy:3128."
            raise ConfigError(text) from None

    def resolve(self, reference: str, base: httpx2.URL) -> httpx2.URL:
        """A URL that the server gave. Credentials would follow it, so it must be the server's."""
        url = base.join(reference).copy_with(userinfo=b"")
        if origin(url) != origin(self.url):
            text = (
                f"points to another origin, {quoted(origin(url))}, which was not followed. "
                "If you trust that address, configure it as the URL."
            )
            raise blame(self._label, HttpError(text, 307))
        return url

    @asynccontextmanager
    async def open(
        self,
        method: str,
        headers: Mapping[str, Any],
        body: bytes | None = None,
        *,
        url: httpx2.URL | None = None,
        login: bool = True,
        lasting: bool = False,
    ) -> AsyncIterator[httpx2.Response]:
        """A response whose body is still to be read. Only McpkitErrors are raised.

        A `lasting` one has no timer of the client's, and so is subject to IDLE_SECONDS.
        """
        url, silence = url or self.url, IDLE_SECONDS if lasting else None
        try:
            for _ in range(MAX_REDIRECTS + 1):
                request = self._request(method, url, headers, body)
                request.extensions = {
                    "timeout": {"connect": CONNECT_SECONDS, "read": silence},
                    # These three are for OAuth.
                    "mcpkit.network": self._network,
                    "mcpkit.server": self._address,
                    "mcpkit.no_login": not login,
                }
                response = await self._http.send(request, auth=self._auth, stream=True)
                try:
                    if response.status_code not in (307, 308) or "location" not in response.headers:
                        yield response
                        return
                    url = self.resolve(response.headers["location"], url)
                finally:
                    if not response.is_closed:
                        with anyio.CancelScope(shield=True):
                            await response.aclose()
            raise blame(self._label, HttpError("redirects in a loop. Check the URL.", 307))
        except McpkitError:
            raise
        except Exception as error:
            raise self._translate(sole_error(error)) from None

    def _request(
        self, method: str, url: httpx2.URL, headers: Mapping[str, Any], body: bytes | None
    ) -> httpx2.Request:
        """`build_request` would take four times as long, over headers that are known already."""
        if body is not None:
            headers = {**headers, "Content-Length": str(len(body))}
        request = httpx2.Request(
            method,
            url,
            headers=list((self._headers | _by_name(headers)).values()),
            cookies=self._http.cookies,
            stream=httpx2.ByteStream(body or b""),
        )
        request.read()  # An auth that signs requests looks at their `content`.
        return request

    def _translate(self, error: BaseException) -> McpkitError:
        if isinstance(error, McpkitError):
            return error
        reason = reason_for(error)
        if isinstance(error, httpx2.LocalProtocolError):
            reason = "a header is not legal"  # The library's own text quotes its value.
        elif isinstance(error, httpx2.RemoteProtocolError):
            reason = reason.partition(":")[0]  # What follows quotes the reply, which may echo one.
        if isinstance(error, _NEVER_SENT):
            cure = "Check the URL, and that the server is running."
            if "CERTIFICATE" in reason.upper():
                cure = "For a private authority, pass verify=FILE or set SSL_CERT_FILE."
            elif isinstance(error, httpx2.ProxyError):
                cure = "Check the proxy, or name the server in NO_PROXY."
            text = f"cannot be reached at {origin(self.url)}: {reason}. {cure}"
            return undelivered(blame(self._label, TransportError(text)))
        if isinstance(error, httpx2.ReadTimeout):
            text = f"left its stream silent for {IDLE_SECONDS:g} s."
            return blame(self._label, TransportError(text))
        if self._auth and not isinstance(error, httpx2.HTTPError | httpx2.InvalidURL | OSError):
            return AuthError(f"Authorizing a request failed: {type(error).__name__}: {reason}")
        return blame(self._label, TransportError(f"broke off the connection: {reason}."))

    async def body(self, response: httpx2.Response) -> bytes:
        data = bytearray()
        async with chunks_of(response) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) > self._options.max_message_bytes:
                    raise oversized(self._options)
        return bytes(data)

    def excerpt(self, response: httpx2.Response, data: bytes) -> str:
        """The start of a body, less our secrets: error pages like to echo the request."""
        sent = response.request
        values = [*self._given, sent.headers.get("authorization", "").rpartition(" ")[2]]
        values += [sent.url.query.decode(), *sent.url.params.values()]
        values += [part for part in sent.url.path.split("/") if len(part) >= _KEY_LENGTH]
        text = data[:MAX_ERROR_BYTES].decode(errors="replace")
        for value in sorted(values, key=len, reverse=True):
            text = text.replace(value, "[hidden]") if len(value) > 5 else text
        return text[:2000]

    async def refusal(self, response: httpx2.Response) -> tuple[HttpError, bytes]:
        """The error that a response stands for, and the start of its body."""
        data = b""
        with anyio.move_on_after(2), suppress(httpx2.HTTPError):  # The status is the news.
            async with chunks_of(response) as chunks:
                async for chunk in chunks:
                    data += chunk
                    if len(data) > MAX_ERROR_BYTES:
                        break
        status, body = response.status_code, self.excerpt(response, data)
        words = " ".join(_gist(body).split())
        said = f": {printable(shorten(words))}" if words else ""
        advice = " It redirects; configure the final URL." if response.is_redirect else ""
        text = f"answered HTTP {status}{said.rstrip('.')}."
        challenge = response.headers.get("www-authenticate")
        error = blame(
            self._label, HttpError(text + _ADVICE.get(status, advice), status, challenge, body)
        )
        return (undelivered(error) if 400 <= status < 500 else error), data

    async def close(self) -> None:
        await self._http.aclose()


def _by_name(headers: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
    """Keyed in lower case, so that a header replaces another however each is spelt."""
    return {name.lower(): (name, value) for name, value in headers.items()}


def _gist(body: str) -> str:
    """The message, if the body is a JSON-RPC error; otherwise all of it."""
    with suppress(MessageError, LookupError, TypeError):
        return str(decode(body.encode())["error"]["message"])
    return body


def is_event_stream(response: httpx2.Response) -> bool:
    kind: str = response.headers.get("content-type", "")
    return response.is_success and kind.lower().startswith("text/event-stream")
