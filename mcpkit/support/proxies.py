"""Which way an HTTP request goes: directly, or through which proxy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address, ip_network
from ssl import SSLContext
from typing import Any
from urllib.request import getproxies

import httpx2


def http_transport(*, verify: bool | SSLContext = True, proxy: str | None = None) -> Routes:
    """A `transport=` for an httpx2 client, async or not, that follows mcpkit's rules for proxies.

    Args:
        verify: As httpx2 takes it.
        proxy: The URL of a proxy for every request. Without one, the environment's is used,
            except for this machine.

    Raises:
        ValueError: `proxy` is not a proxy's URL.
    """
    return Routes(verify, proxy)


class Routes(httpx2.AsyncBaseTransport, httpx2.BaseTransport):
    """Sends through `proxy` if one is given, and otherwise as the environment says.

    httpx2's own reading of the environment would send a token for this machine to the proxy, in
    clear text, and would fail over a SOCKS setting that the request has no use for.
    """

    def __init__(self, verify: bool | SSLContext, proxy: str | None, **options: Any) -> None:
        self._options: dict[str, Any] = {"verify": httpx2.create_ssl_context(verify), **options}
        self._proxy = proxy
        self._settings = {} if proxy else getproxies()
        # By the setting that they follow. The first is made now, so that a bad `proxy` shows.
        self._async: dict[str | None, Any] = {None: self._make(httpx2.AsyncHTTPTransport, None)}
        self._sync: dict[str | None, Any] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with self._way(request.url, self._async, httpx2.AsyncHTTPTransport) as way:
            response: httpx2.Response = await way.handle_async_request(request)
        return response

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with self._way(request.url, self._sync, httpx2.HTTPTransport) as way:
            response: httpx2.Response = way.handle_request(request)
        return response

    @contextmanager
    def _way(self, url: httpx2.URL, made: dict[str | None, Any], kind: type) -> Iterator[Any]:
        setting = proxy_setting(url, self._settings)
        if setting not in made:
            made[setting] = self._make(kind, setting)
        try:
            yield made[setting]
        except httpx2.ConnectError as error:
            if setting is None:
                raise
            text = f"through {setting.upper()}_PROXY: {str(error) or 'refused'}"
            raise httpx2.ProxyError(text) from None

    def _make(self, kind: type, setting: str | None) -> Any:
        if setting is None:
            return kind(proxy=self._proxy, **self._options)
        scheme, _, address = self._settings[setting].strip().rpartition("://")
        # Desktops write "socks" for version 5.
        scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme)
        try:
            return kind(proxy=f"{scheme}://{address}", **self._options)
        except ImportError:
            problem = "is a SOCKS proxy, which needs `pip install socksio`"
        except (ValueError, httpx2.InvalidURL):  # Their text may quote a password.
            problem = "is not a valid http, https or socks5 URL"
        raise httpx2.ProxyError(f"{setting.upper()}_PROXY {problem}")

    async def aclose(self) -> None:
        for transport in self._async.values():
            await transport.aclose()

    def close(self) -> None:
        for transport in self._sync.values():
            transport.close()


def proxy_setting(url: httpx2.URL, settings: dict[str, str]) -> str | None:
    """Which of the `settings`, as `getproxies` gives them, applies to a URL. None for direct."""
    kind = next((kind for kind in (url.scheme, "all") if settings.get(kind)), None)
    exempt = settings.get("no", "").lower().replace(",", " ").split()
    if kind is None or _is_local(url.host) or any(_covers(entry, url) for entry in exempt):
        return None
    return kind


def _is_local(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".removesuffix(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _covers(entry: str, url: httpx2.URL) -> bool:
    """Whether an entry of NO_PROXY names a URL's host: by address, network, name or domain."""
    scheme, _, entry = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = url.port or (443 if url.scheme == "https" else 80)
    name = entry.removeprefix("*").removesuffix("/").removesuffix(f":{port}")
    domain = name if name.startswith(".") else f".{name}"
    return entry == "*" or host == name or host.endswith(domain)
