"""Answers a host's first questions on stdio before the event loop starts, which takes a while."""

from __future__ import annotations

import os
import select
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from mcpkit.protocol.messages import Json, MessageError, parse
from mcpkit.server.request import Caller
from mcpkit.transports.pipes import CHUNK_BYTES, is_pollable
from mcpkit.transports.stdio_server import claim_stdio
from mcpkit.transports.stream_server import Begun

if TYPE_CHECKING:
    from mcpkit.server.dispatch import Dispatcher
    from mcpkit.transports.base import Outbox

# In the order that hosts ask. Neither runs an author's code, waits or sends a notification.
_METHODS = ("server/discover", "tools/list")
_PATIENCE_MS = 10
# For a host to take more of a reply. It may itself be waiting to write.
_STALL_MS = 1000


def answer_opening(endpoint: Dispatcher) -> Begun:
    """All other input, and what the host does not take of a reply, is left to the transport."""
    source, sink = claim_stdio()
    if not (endpoint.lists_unaided and is_pollable(source) and is_pollable(sink)):
        return Begun()
    arrivals = select.poll()
    arrivals.register(source, select.POLLIN)
    caller = Caller(cast("Outbox", None), endpoint.local_identity)
    with suppress(OSError):  # The transport will meet it too.
        for _ in _METHODS:
            if not arrivals.poll(_PATIENCE_MS):
                break
            data = os.read(source, min(CHUNK_BYTES, endpoint.max_message_bytes))
            if (message := _opening_request(data)) is None:
                return Begun(unread=data)
            try:
                endpoint.answer(message, caller).send(None)
            except StopIteration as answered:
                if unsent := _write(sink, answered.value + b"\n"):
                    return Begun(unsent=unsent)
            except Exception:  # Reporting a crash needs the loop, which will meet it again.
                return Begun(unread=data)
            if message["method"] == _METHODS[-1]:
                break
    return Begun()


def _opening_request(data: bytes) -> Json | None:
    if data.endswith(b"\n") and data.count(b"\n") == 1:
        with suppress(MessageError):
            if "id" in (message := parse(data)) and message.get("method") in _METHODS:
                return message
    return None


def _write(sink: int, data: bytes) -> bytes:
    """What is left to write. It would be lost to a signal that came before the loop starts."""
    room, rest = select.poll(), memoryview(data)
    room.register(sink, select.POLLOUT)
    os.set_blocking(sink, False)
    with suppress(OSError):
        while rest and room.poll(_STALL_MS):
            rest = rest[os.write(sink, rest) :]
    os.set_blocking(sink, True)  # Other processes may share the pipe.
    return bytes(rest)
