"""Host and Origin checks, which keep foreign web pages away from a server; and CORS."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from mcpkit.errors import DefinitionError
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.refusals import Refusal
from mcpkit.support.endpoints import is_loopback, origin_of
from mcpkit.support.text import quoted

_SITE = re.compile(
    r"(?:([a-z][a-z0-9+.-]*)://)?(\*|(?:\*\.)?[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?"
)
_USUAL_PORTS = {"http": "80", "https": "443"}
_MAX_REMEMBERED = 256


class _Site(NamedTuple):
    scheme: str | None
    name: str
    port: str | None

    def covers(self, name: str) -> bool:
        return name.endswith(self.name[1:]) if self.name[0] == "*" else name == self.name

    @property
    def local(self) -> bool:
        return is_loopback(f"http://{self.name}")


def _site(text: str) -> _Site | None:
    if not (found := _SITE.fullmatch(text.lower())):
        return None
    scheme, name, port = found.groups()
    return _Site(scheme, name.rstrip(".") or name, port or _USUAL_PORTS.get(scheme))


class Access:
    """A name in `public` allows that Host. An origin also allows its pages, with CORS."""

    def __init__(self, public: Iterable[str], resource: str | None) -> None:
        # Host headers that have passed.
        self._passed: dict[bytes, _Site] = {}
        self._sites: list[_Site] = []
        if resource and (own := _site(origin_of(resource) or "")):
            self._sites.append(own._replace(scheme=None))
        for entry in public:
            text = entry if isinstance(entry, str) else ""
            if not (site := _site(origin_of(text) or text.rstrip("/"))):
                raise DefinitionError(
                    "Each of `public` is a host name such as 'mcp.example.com', or an origin such "
                    "as 'https://app.example.com'. Either may start with '*.'."
                )
            self._sites.append(site)

    def check_host(self, exchange: Exchange) -> _Site:
        header = exchange.headers.get(b"host", b"")
        if host := self._passed.get(header):
            return host
        host = _site(header.decode("latin-1"))
        if host is None or host.scheme or "*" in host.name:
            raise Refusal(400, "The request needs one valid Host header.")
        if host.local or any(site.covers(host.name) for site in self._sites):
            if len(self._passed) < _MAX_REMEMBERED:
                self._passed[header] = host
        # No name was looked up to reach the socket's own address, so none was rebound.
        elif host.name.strip("[]") != (exchange.scope.get("server") or [None])[0]:
            raise _unlisted("host", host.name)
        return host

    def check(self, exchange: Exchange) -> None:
        """Check the Host and any Origin."""
        host = self.check_host(exchange)
        if (sent := exchange.headers.get(b"origin")) is None:
            return
        origin = _site(text := sent.decode("latin-1"))
        if origin is None or not origin.scheme or "*" in origin.name:
            raise Refusal(403, f"Pages of the origin {quoted(text)} may not call this server.")
        if any(
            (site.scheme, site.port) == (origin.scheme, origin.port) and site.covers(origin.name)
            for site in self._sites
        ):
            exchange.extra += (
                (b"access-control-allow-origin", sent),
                (
                    b"access-control-expose-headers",
                    b"mcp-session-id, www-authenticate, retry-after, dpop-nonce",
                ),
                (b"vary", b"origin"),
            )
            return
        port = host.port or _USUAL_PORTS.get(origin.scheme)
        same = (origin.name, origin.port) == (host.name, port)
        if exchange.scope["method"] == "OPTIONS" or not (same or (origin.local and host.local)):
            raise _unlisted("origin", text)


def _unlisted(kind: str, name: str) -> Refusal:
    return Refusal(
        403,
        f"The {kind} {quoted(name)} is not allowed. If it is yours, add it to the server's "
        f"`public` setting: public=[{quoted(name)}], or `mcpkit run --public`.",
    )
