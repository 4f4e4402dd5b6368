"""What the core is told of the client behind an HTTP request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

from mcpkit.server.core.request import Caller
from mcpkit.server.core.routes import decode_query
from mcpkit.server.http.exchange import Exchange


class Headers(Mapping[str, str]):
    """Decodes only the headers that someone asks for."""

    def __init__(self, raw: dict[bytes, bytes]) -> None:
        self._raw = raw

    def __getitem__(self, name: str) -> str:
        if (value := self._raw.get(name.lower().encode())) is None:
            raise KeyError(name)
        return value.decode("latin-1")

    def __iter__(self) -> Iterator[str]:
        return (name.decode("latin-1") for name in self._raw)

    def __len__(self) -> int:
        return len(self._raw)


class HttpCaller(Caller):
    """Works out its headers, address and query only for a request that needs them."""

    def __init__(self, exchange: Exchange) -> None:
        self.outbox = self.connection = self._exchange = exchange

    @cached_property
    def headers(self) -> Mapping[str, str]:  # type: ignore[override]
        return Headers(self._exchange.headers)

    @cached_property
    def address(self) -> str | None:  # type: ignore[override]
        client = self._exchange.scope.get("client")
        return client[0] if client else None

    @cached_property
    def query(self) -> Mapping[str, str]:  # type: ignore[override]
        return decode_query(self._exchange.scope.get("query_string", b""))
