"""One client on a lasting connection, and the one place that asks which era a request is from."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, error_response
from mcpkit.protocol.names import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    METHOD_NOT_FOUND,
    MODERN_VERSION,
    VERSION_KEY,
)
from mcpkit.server.core.dispatch import Dispatcher
from mcpkit.server.core.request import Caller

if TYPE_CHECKING:
    from mcpkit.server.legacy.session import Session


def is_modern(message: Json) -> bool:
    """Whether a request shows any sign of 2026-07-28. If so, it must show all that is required."""
    params = message.get("params")
    meta = params.get("_meta") if type(params) is dict else None
    return (
        type(meta) is dict
        and (VERSION_KEY in meta or CAPABILITIES_KEY in meta or CLIENT_INFO_KEY in meta)
    ) or message.get("method") in ("server/discover", "subscriptions/listen")


def no_handshake() -> ProtocolError:
    return ProtocolError(
        METHOD_NOT_FOUND,
        f"This server speaks only MCP {MODERN_VERSION}, with no handshake. Upgrade the client.",
        {"supported": [MODERN_VERSION]},
    )


class StreamPeer:
    def __init__(self, endpoint: Dispatcher, caller: Caller) -> None:
        self._endpoint = endpoint
        self._caller = caller
        self._session: Session | None = None
        self.watchers: list[Callable[[str], None]] = []
        caller.line = self

    def answer(self, message: Json) -> Awaitable[bytes]:
        handshake = self._session is not None or message["method"] in ("initialize", "ping")
        if not handshake or is_modern(message):
            return self._endpoint.answer(message, self._caller)
        if self._session is None:
            return self._begin_session(message)
        return self._session.answer(message, self._caller)

    async def _begin_session(self, message: Json) -> bytes:
        if not self._endpoint.legacy:
            return error_response(message["id"], no_handshake())
        from mcpkit.server.legacy.session import Session

        session = Session(self._endpoint)
        if self._caller.ended:
            session.close()
        reply = await session.answer(message, self._caller)
        if self._session is None and session.version is not None:
            try:
                if self._caller.ended:
                    session.close()
                else:
                    session.start_pushing(self._caller)
            except ProtocolError as error:  # There is no room for another listener.
                return error_response(message["id"], error)
            self._session = session
        return reply

    def accept(self, message: Json) -> None:
        if self._session is not None:
            self._session.accept(message)
            for watcher in self.watchers if "method" in message else ():
                watcher(message["method"])

    async def ask(self, question: Json) -> Json:
        if self._session is None:
            raise ProtocolError(METHOD_NOT_FOUND, "The client has not finished its handshake.")
        return await self._session.ask(question, self._caller.outbox)

    def close(self) -> None:
        self._caller.end()
        if self._session is not None:
            self._session.close()
