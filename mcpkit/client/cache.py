"""Results that the server allows to be reused. Each connection has its own."""

from __future__ import annotations

from time import monotonic
from typing import NamedTuple, Protocol, runtime_checkable

from mcpkit.client.types import Change
from mcpkit.protocol.messages import Json, decode, encode, optional
from mcpkit.transports.connection import encode_outgoing

MAX_ENTRIES = 1000
MAX_BYTES = 32 * 1024 * 1024
MAX_SECONDS = 24 * 3600

# Each cacheable method, and the kinds of change that make its results stale.
CACHEABLE = {
    "tools/list": ("tools",),
    "prompts/list": ("prompts",),
    "resources/list": ("resources",),
    "resources/templates/list": ("resources",),
    "resources/read": ("resources", "resource"),
}
_TRACE_KEYS = ("traceparent", "tracestate")


class _Entry(NamedTuple):
    method: str
    expires: float
    # Encoded, so that no caller can change what the next one gets.
    result: bytes


@runtime_checkable
class _Keyed(Protocol):
    """One of mcpkit's own `auth` objects."""

    def __mcpkit_cache_key__(self) -> str | None:
        """What the next request would be sent with; None if only sending it can tell."""


class Cache:
    """Private results are kept only while it is known that the credentials are the same."""

    def __init__(self, auth: object) -> None:
        fixed = auth is None or isinstance(auth, str)
        key = "" if fixed else None
        self._credentials = auth.__mcpkit_cache_key__ if isinstance(auth, _Keyed) else lambda: key
        self._holder: str | None = None
        self._entries: dict[bytes, _Entry] = {}
        self._size = 0
        self._epoch = 0

    def epoch(self) -> int:
        """Counts changes, of credentials too, so that a reply that one overtook is not kept."""
        if (holder := self._credentials()) != self._holder:
            self._holder = holder
            self._epoch += 1
            self._entries.clear()
            self._size = 0
        return self._epoch

    def key(self, method: str, params: Json) -> bytes | None:
        if "inputResponses" in params or "requestState" in params:
            return None
        meta = {k: v for k, v in params.get("_meta", {}).items() if k not in _TRACE_KEYS}
        return encode_outgoing({"method": method, "params": params | {"_meta": meta}})

    def get(self, key: bytes) -> Json | None:
        entry = self._entries.get(key)
        left = entry.expires - monotonic() if entry else 0
        if not entry or left <= 0:
            return None
        # Whoever passes this on must not make it last longer.
        return {**decode(entry.result), "ttlMs": int(left * 1000)}

    def put(self, key: bytes, method: str, result: Json, epoch: int) -> bool:
        self._drop(key)
        ttl = optional(result, "ttlMs", (int, float)) or 0
        overtaken = epoch != self.epoch()
        allowed = self._holder is not None or result.get("cacheScope") == "public"
        complete = result.get("resultType", "complete") == "complete"
        if ttl <= 0 or not allowed or not complete or overtaken:
            return False
        try:
            data = encode(result)
        except ValueError:
            return False
        self._entries[key] = _Entry(method, monotonic() + min(ttl, MAX_SECONDS * 1000) / 1000, data)
        self._size += len(data)
        while len(self._entries) > MAX_ENTRIES or self._size > MAX_BYTES:
            self._drop(next(iter(self._entries)))
        return True

    def changed(self, change: Change) -> None:
        # An update may name a part of what was read, so it ends every cached read.
        self._epoch += 1
        for key, entry in list(self._entries.items()):
            if change.kind in CACHEABLE[entry.method]:
                self._drop(key)

    def _drop(self, key: bytes) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= len(entry.result)
