"""Reads documents from files and URLs, within one budget of bytes and time."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from mcpkit_openapi.network import Network
from mcpkit_openapi.parsing import parse
from mcpkit_openapi.urls import is_web, origin

MAX_BYTES = 128 * 1024 * 1024
MAX_SECONDS = 60.0
MAX_REDIRECTS = 5


class Loader:
    """Loads one description: a document, and those that it refers to.

    Args:
        headers: The user's, sent only to `trusted_origin`, and only once it has refused without.
        trusted_origin: Where they may go.
        network: The way to documents that are on the web.
    """

    def __init__(self, headers: Mapping[str, str], trusted_origin: str, network: Network) -> None:
        self._headers = headers
        self._trusted_origin = trusted_origin
        self._network = network
        self._bytes_left = MAX_BYTES
        self._deadline = time.monotonic() + MAX_SECONDS

    def load(self, uri: str) -> tuple[Any, str]:
        """The value at a `file:` or HTTP URI, and the URI that it came from in the end.

        Raises:
            ValueError: With the reason, which never repeats the URI.
        """
        data, uri = self._fetch(uri) if is_web(uri) else (self._read(uri), uri)
        if data[:200].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError("it is a web page; give the document itself, often /openapi.json")
        return parse(data), uri

    def _spend(self, data: bytes) -> bytes:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        return data

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise ValueError(f"it did not arrive within {MAX_SECONDS:g} s")
        return left

    def _read(self, uri: str) -> bytes:
        from urllib.request import url2pathname

        parts = urlsplit(uri)
        path = Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))
        try:
            if path.exists() and not path.is_file():
                raise ValueError("it is not a file")
            with path.open("rb") as file:
                return self._spend(file.read(max(self._bytes_left, 0) + 1))
        except OSError as error:
            raise ValueError((error.strerror or "it cannot be read").lower()) from None

    def _fetch(self, url: str) -> tuple[bytes, str]:
        import httpx2

        logged_in = False
        try:
            with httpx2.Client(transport=self._network.transport()) as client:
                for _ in range(MAX_REDIRECTS + 2):
                    trusted = origin(url) == self._trusted_origin
                    headers = self._headers if logged_in and trusted else {}
                    seconds = self._seconds_left()
                    with client.stream("GET", url, headers=headers, timeout=seconds) as response:
                        status = response.status_code
                        if response.has_redirect_location:
                            url = urljoin(url, response.headers["location"])
                        elif status in (401, 403) and trusted and self._headers and not logged_in:
                            logged_in = True
                        elif not response.is_success:
                            raise ValueError(f"the server answered HTTP {status}")
                        else:
                            chunks = []
                            for chunk in response.iter_bytes():
                                self._seconds_left()
                                chunks.append(self._spend(chunk))
                            return b"".join(chunks), url
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise ValueError(f"the connection failed ({error})") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # Its text may quote a header.
            raise ValueError(f"the request failed ({type(error).__name__})") from None
        raise ValueError(f"it redirects more than {MAX_REDIRECTS} times")
