"""What revision 2026-07-28 asks of HTTP: headers that agree with the body, and status codes."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from mcpkit.errors import ProtocolError
from mcpkit.protocol.headers import NAME_PARAMS, argument_at, decode_value, header_params
from mcpkit.protocol.messages import Json
from mcpkit.protocol.names import (
    BUSY,
    FORBIDDEN,
    HEADER_MISMATCH,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    MODERN_VERSION,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.feature import Feature
from mcpkit.server.core.request import Caller, Request
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.refusals import RETRY_SOON, Refusal
from mcpkit.support.endpoints import scopes_in
from mcpkit.support.text import quoted

if TYPE_CHECKING:
    from mcpkit.server.auth.guard import Guard

MODERN_HEADER = MODERN_VERSION.encode()

_STATUSES = {
    METHOD_NOT_FOUND: 404,
    HEADER_MISMATCH: 400,
    MISSING_CAPABILITY: 400,
    UNSUPPORTED_VERSION: 400,
}
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_MAX_AGREEMENTS = 4096
_MAX_AGREEMENT_BYTES = 512


class _Agreement:
    """A method and name, and the Mcp-Method and Mcp-Name headers that were found to agree."""

    __slots__ = ("marks", "member", "method", "name", "tool")

    def __init__(self, request: Request, headers: dict[bytes, bytes], endpoint: Dispatcher) -> None:
        self.method = request.method
        _agree(headers, "Mcp-Method", self.method)
        self.member = NAME_PARAMS.get(self.method)
        name = request.params.get(self.member) if self.member else None
        # If it is not text, the handler will say what is wrong with the body.
        self.name = name if type(name) is str else None
        if self.member:
            _agree(headers, "Mcp-Name", self.name, decoded=True)
        self.tool = endpoint.registry.features["tools"].get(self.name or "")
        called = self.tool if self.method == "tools/call" else None
        self.marks = _marks(called) if called else []


class Agreements:
    """Checks headers against bodies. Remembering what agreed spares the next request the work."""

    def __init__(self, endpoint: Dispatcher) -> None:
        self._endpoint = endpoint
        self._tools = endpoint.registry.features["tools"]
        self._known: dict[tuple[bytes | None, bytes | None], _Agreement] = {}

    def check(
        self, message: Json, caller: Caller, headers: dict[bytes, bytes], version_agrees: bool
    ) -> Request:
        """Raises Refusal if the request is malformed, or its headers disagree with it."""
        try:
            try:
                request = Request(message, caller)
            except ProtocolError as error:
                if error.code == UNSUPPORTED_VERSION:
                    _agree(headers, "MCP-Protocol-Version", message["params"]["_meta"][VERSION_KEY])
                raise
            if not version_agrees:
                _agree(headers, "MCP-Protocol-Version", MODERN_VERSION)
            known = self._known.get(key := (headers.get(b"mcp-method"), headers.get(b"mcp-name")))
            if (
                known is None
                or known.method != request.method
                or (known.member and known.name != request.params.get(known.member))
                or (known.name and known.tool is not self._tools.get(known.name))
            ):
                known = _Agreement(request, headers, self._endpoint)
                if len(self._known) >= _MAX_AGREEMENTS:
                    self._known.clear()
                if sum(len(header or b"") for header in key) <= _MAX_AGREEMENT_BYTES:
                    self._known[key] = known
            for header, path in known.marks:
                value = argument_at(request.params.get("arguments"), path)
                _agree(headers, header, value, decoded=True)
        except ProtocolError as error:
            raise Refusal(400, error) from None
        return request


def _marks(tool: Feature) -> list[tuple[str, tuple[str, ...]]]:
    try:
        found = header_params(tool.definition.get("inputSchema", {}))
    except ValueError:  # Another server's tool, passed on. No client sends headers for it.
        return []
    return [(f"Mcp-Param-{name}", path) for name, path in found.items()]


def _agree(headers: dict[bytes, bytes], name: str, value: object, decoded: bool = False) -> None:
    sent = headers.get(name.lower().encode())
    if sent is None:
        if not isinstance(value, str | int | float):
            return
        problem = "is missing. It must repeat the value in the body"
    else:
        try:
            text = sent.decode("latin-1").strip(" \t")
            text = decode_value(text) if decoded else text
            if _same(text, value):
                return
            problem = f"is {quoted(text)}, which is not the value in the body"
        except ValueError:
            problem = "must be printable ASCII, or UTF-8 as =?base64?...?="
    raise ProtocolError(HEADER_MISMATCH, f"Header mismatch: {name} {problem}.")


def _same(text: str, value: object) -> bool:
    if isinstance(value, bool):
        return text == ("true" if value else "false")
    if isinstance(value, int | float):
        return bool(_NUMBER.fullmatch(text)) and Decimal(text) == Decimal(repr(value))
    return text == value


def refusal_for(error: ProtocolError, guard: Guard | None) -> Refusal:
    data = error.data if isinstance(error.data, dict) else {}
    if error.code == FORBIDDEN:
        if guard is None or "requiredScopes" not in data:
            return Refusal(403, error)
        challenge = Refusal.of(guard.forbidden(scopes_in(data["requiredScopes"])))
        return Refusal(403, error, challenge.headers)
    if error.code == BUSY:
        wait = data.get("retryAfter")
        if isinstance(wait, int | float) and 0 < wait < 1e9:
            return Refusal(429, error, ((b"retry-after", b"%d" % -(-wait // 1)),))
        return Refusal(429, error, RETRY_SOON)
    return Refusal(_STATUSES.get(error.code, 200), error)


@lru_cache(maxsize=64)
def _acceptable(accept: bytes) -> tuple[bool, bool]:
    ranges = {}
    for item in accept.lower().split(b","):
        kind, *parameters = (part.strip() for part in item.split(b";"))
        ranges[kind or b"*/*"] = not any(re.fullmatch(rb"q=0(\.0*)?", p) for p in parameters)
    anything = ranges.get(b"*/*", False)
    return (
        ranges.get(b"application/json", ranges.get(b"application/*", anything)),
        ranges.get(b"text/event-stream", ranges.get(b"text/*", anything)),
    )


def negotiate(exchange: Exchange) -> None:
    """A client that takes only JSON gets no notifications, but still gets its result."""
    exchange.takes_json, exchange.takes_stream = _acceptable(exchange.headers.get(b"accept", b""))
    if not (exchange.takes_json or exchange.takes_stream):
        raise Refusal(406, "Send Accept: application/json, text/event-stream.")


def require_stream(exchange: Exchange) -> None:
    if not exchange.takes_stream:
        raise Refusal(406, "This needs a stream. Add text/event-stream to the Accept header.")
