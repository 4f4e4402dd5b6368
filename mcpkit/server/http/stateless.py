"""Handshake-era clients served with no session, so that any replica can take any request."""

from __future__ import annotations

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, decode, encode
from mcpkit.protocol.names import METHOD_NOT_FOUND
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Caller
from mcpkit.server.http.exchange import Exchange
from mcpkit.server.http.refusals import Refusal
from mcpkit.server.http.sessions import Sessions, declared_version
from mcpkit.server.legacy.session import Session

# What the specification has a server assume of a request that names no revision.
_ASSUMED_VERSION = "2025-03-26"
_NEED_A_SESSION = ("resources/subscribe", "resources/unsubscribe")
_PROMISES_OF_CHANGES = ("listChanged", "subscribe")


def _needs_a_session(what: str) -> str:
    return (
        f"{what} needs a session, and this server is stateless. "
        "Use a client of MCP 2026-07-28, or serve without stateless=True."
    )


async def answer(
    exchange: Exchange, message: Json, caller: Caller, endpoint: Dispatcher, sessions: Sessions
) -> bytes:
    """Nothing could resume or cancel this request later, so a disconnect stops it."""
    method, session = message["method"], Session(endpoint, _needs_a_session("Asking this client"))
    if method in _NEED_A_SESSION:
        raise Refusal(200, ProtocolError(METHOD_NOT_FOUND, _needs_a_session(method)))
    if method != "initialize":
        session.version = declared_version(caller) or _ASSUMED_VERSION
    session.close()
    reply = await sessions.reply_in(session, exchange, message, caller)
    return _without_changes(reply) if method == "initialize" else reply


def _without_changes(reply: bytes) -> bytes:
    """There is no stream to announce changes on."""
    whole = decode(reply)
    capabilities = whole.get("result", {}).get("capabilities", {})
    for feature in ("tools", "resources", "prompts"):
        for promise in _PROMISES_OF_CHANGES:
            capabilities.get(feature, {}).pop(promise, None)
    return encode(whole)
