"""Comparing HTTP URLs, and finding the well-known documents that describe them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SCOPE = re.compile(r"[!#-\[\]-~]+")


def is_url(text: str) -> bool:
    """Whether it is meant as an HTTP URL, well formed or not."""
    return text.lower().startswith(("http://", "https://"))


def origin_of(url: str) -> str | None:
    """`scheme://host[:port]` in its one spelling; None if `url` is not an HTTP URL."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
        host = host if not host or host.isascii() else host.encode("idna").decode()
    except ValueError:
        return None
    # Browsers read a backslash as a slash, and so would see another host.
    if parts.scheme not in _DEFAULT_PORTS or not host or "\\" in parts.netloc:
        return None
    host = f"[{host}]" if ":" in host else host
    usual = port is None or port == _DEFAULT_PORTS[parts.scheme]
    return f"{parts.scheme}://{host}" if usual else f"{parts.scheme}://{host}:{port}"


def canonical(url: str) -> str | None:
    """A URL without user, query, fragment or final slash, with its path percent-encoded."""
    if not (origin := origin_of(url)):
        return None
    path = urlsplit(url).path.rstrip("/")
    return origin + quote(path, safe="/%:@!$&'()*+,;=", errors="replace")


def is_loopback(url: str) -> bool:
    from ipaddress import ip_address

    host = urlsplit(origin_of(url) or "").hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_secure(url: object) -> bool:
    """Whether `url` is a plain URL that secrets may travel to: https, or http on this machine."""
    if not isinstance(url, str) or not re.fullmatch(r"[!#-;=?-\[\]_a-z~]+", url):
        return False
    if not (origin := origin_of(url)) or "@" in urlsplit(url).netloc or "#" in url:
        return False
    return origin.startswith("https:") or is_loopback(url)


def well_known(url: str, name: str) -> str:
    """Where the document `name` about `url` is: between its host and its path (RFC 8414)."""
    return f"{origin_of(url)}/.well-known/{name}{urlsplit(url).path.rstrip('/')}"


def issuer_metadata_urls(issuer: str) -> list[str]:
    """Where an issuer may describe itself, in the order that MCP prescribes."""
    names = ("oauth-authorization-server", "openid-configuration")
    appended = f"{canonical(issuer)}/.well-known/openid-configuration"
    return list(dict.fromkeys([*(well_known(issuer, name) for name in names), appended]))


def is_scope(value: object) -> bool:
    return isinstance(value, str) and _SCOPE.fullmatch(value) is not None


def scopes_in(*sources: object) -> list[str]:
    """The distinct scopes in some lists or space-separated texts. Anything else is skipped."""
    found: dict[str, None] = {}
    for source in sources:
        words = source.split() if isinstance(source, str) else source
        if isinstance(words, Iterable):
            found.update((word, None) for word in words if is_scope(word))
    return list(found)
