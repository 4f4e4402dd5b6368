"""A client's end of a transport, and its ready-made form for any byte stream."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from mcpkit.errors import HttpError, McpkitError, TransportError, blame
from mcpkit.protocol.bulk import check_reply
from mcpkit.protocol.framing import ReplyFramer
from mcpkit.protocol.messages import (
    EDGE_BYTES,
    MAX_MESSAGE_BYTES,
    Json,
    MessageError,
    RequestId,
    decode,
    encode,
    find_id,
)
from mcpkit.protocol.names import CANCELLED
from mcpkit.support.loop import Background, Promise
from mcpkit.support.text import quoted

if TYPE_CHECKING:
    from ssl import SSLContext

    from anyio.abc import ByteStream

E = TypeVar("E", bound=TransportError)

log = logging.getLogger("mcpkit.client")

MAX_BACKLOG_BYTES = 64 * 1024 * 1024
# How long closing waits for last messages, such as cancellations, to go out.
FLUSH_SECONDS = 2.0
# The longest pause before a notification stream is opened again.
MAX_BACKOFF_SECONDS = 30.0
# How many things that are not messages a connection warns of.
MAX_WARNINGS = 10
# Statuses that mean "log in" or "try later", whatever the body says.
GATE_STATUSES = frozenset({401, 403, 407, 408, 429, 502, 503, 504})
# As a number, because `in` takes ten times as long to find bytes.
_BRACE = ord("{")
STREAM_ERRORS = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


@dataclass(frozen=True, kw_only=True)
class ConnectOptions:
    """What a client hands to a transport. Call the functions on the event loop's thread.

    Attributes:
        label: The server as error messages name it: `Server "notes"`.
        on_message: Takes a message, and the id of the request on whose own stream it came, or None.
        on_failure: Takes a request's id and its error. The connection goes on.
        on_lost: Takes the error that ended the connection.
        on_gap: Says that notifications may have been missed; with True, that the server also forgot
            the session.
        on_sent: Takes a message that the transport has sent without being given it through `send`.
        on_stderr: Takes each line of a process's stderr.
        max_message_bytes: The size of the largest message to read.
        raise_exceptions: Whether a server in this process raises a function's original exception.
        auth: The client's bearer token or `httpx2.Auth`.
        verify: The certificate authorities to trust.
        proxy: The URL of the proxy that the client was given.
    """

    label: str
    on_message: Callable[[Json, RequestId | None], None]
    on_failure: Callable[[RequestId, BaseException], None]
    on_lost: Callable[[TransportError], None]
    on_gap: Callable[[bool], None]
    on_sent: Callable[[Json], None] = lambda message: None
    on_stderr: Callable[[str], None] | None = None
    max_message_bytes: int = MAX_MESSAGE_BYTES
    raise_exceptions: bool = False
    auth: Any = field(default=None, repr=False)
    verify: bool | str | SSLContext = True
    proxy: str | None = field(default=None, repr=False)


class SessionExpiredError(HttpError):
    """The server refused a request unread, because it no longer knows the session."""


def undelivered(error: E) -> E:
    """A copy of `error` which says that the server cannot have acted on the request."""
    error = copy(error)
    error.may_have_arrived = False
    return error


class Connection(ABC):
    """Moves a client's messages. What comes back goes to the functions in `options`."""

    _skipped = 0
    _first_skipped = b""

    def __init__(self, options: ConnectOptions) -> None:
        self.options = options

    @abstractmethod
    def send(self, message: Json) -> None:
        """Queue `message`, a JSON-RPC message as a dict, without waiting."""

    @abstractmethod
    async def close(self) -> None:
        """Release everything, in bounded time. It is called once, from any task."""

    def cancel(self, id: RequestId, notice: Json | None) -> None:
        """Give up the request with this `id`. `notice` is the message that says so, if allowed."""
        if notice:
            self.send(notice)
            self.options.on_sent(notice)

    def last_words(self) -> str:
        """What the server last wrote beside the protocol, as the end of an error message."""
        return ""

    def _read(self, data: bytes) -> list[Json]:
        """The messages in `data`. A broken reply fails its request; noise is only logged."""
        try:
            check_reply(data, self.options.max_message_bytes)
        except MessageError as error:
            text = f"sent a reply that is not read. {error} Or raise max_message_bytes."
            self._refuse(error.id, blame(self.options.label, TransportError(text)))
            return []
        try:
            value = decode(data) if _BRACE in data else None
        except MessageError as error:
            return self._salvage(data, error)
        if type(value) is dict and ("jsonrpc" in value or "result" in value):
            return [value]
        batch = value if type(value) is list else ()
        messages = [item for item in batch if type(item) is dict and "jsonrpc" in item]
        if not messages:
            self._skip(data)
        return messages

    def _salvage(self, data: bytes, error: MessageError) -> list[Json]:
        # A print with no newline ends up in front of the next reply.
        starts = [data.find(start) for start in (b'{"jsonrpc"', b'{"result"', b'{"id"')]
        start = min((index for index in starts if index >= 0), default=0)
        with suppress(MessageError):
            if start and "method" not in (reply := decode(data[start:])) and "jsonrpc" in reply:
                self._skip(data[:start])
                return [reply]
        head, tail = data[:EDGE_BYTES], data[-EDGE_BYTES:]
        is_reply = head.startswith(b"{") and (b'"result"' in head or b'"error"' in head)
        if is_reply and (id := find_id(head, tail)) is not None:
            unreadable = TransportError(f"sent a reply that cannot be read. {error}")
            self.options.on_failure(id, blame(self.options.label, unreadable))
        else:
            self._skip(data)
        return []

    def _skip(self, data: bytes) -> None:
        self._skipped += 1
        self._first_skipped = self._first_skipped or data[:EDGE_BYTES]
        level = logging.WARNING if self._skipped <= MAX_WARNINGS else logging.DEBUG
        if log.isEnabledFor(level):
            text = quoted(data[:400].decode(errors="replace"))
            more = " (Any more are logged at DEBUG.)" if self._skipped == MAX_WARNINGS else ""
            label = self.options.label
            log.log(level, "%s sent something that is not a message: %s%s", label, text, more)

    def _refuse_oversized(self, id: RequestId | None) -> None:
        self._refuse(id, oversized(self.options))

    def _refuse(self, id: RequestId | None, error: TransportError) -> None:
        if id is None:
            log.warning("%s", error)
        else:
            self.options.on_failure(id, error)


def cancellation(id: RequestId, reason: str) -> Json:
    params = {"requestId": id, "reason": reason}
    return {"jsonrpc": "2.0", "method": CANCELLED, "params": params}


def oversized(options: ConnectOptions) -> TransportError:
    error = TransportError(
        f"sent a message larger than the limit of {options.max_message_bytes:,} bytes. "
        "Ask for less, or raise max_message_bytes."
    )
    return blame(options.label, error)


def encode_outgoing(message: Any) -> bytes:
    try:
        return encode(message)
    except (ValueError, RuntimeError) as error:
        text = f"A value cannot be sent: {error}. Use JSON values, without NaN or infinity."
        raise McpkitError(text) from None


class StreamConnection(Connection):
    """A connection over any anyio byte stream, with stdio's framing: one message a line.

    Args:
        stream: The open stream, which the connection then owns.
        options: What `Transport.connect` was given.
    """

    def __init__(self, stream: ByteStream, options: ConnectOptions) -> None:
        super().__init__(options)
        self._stream = stream
        self._framer = ReplyFramer(options.max_message_bytes)
        self._backlog = bytearray()
        self._heard = self._closing = False
        # Unresolved exactly while the writer has nothing to do.
        self._work: Promise[None] = Promise()
        self._writer = Background(self._write_backlog)
        self._reader = Background(self._read_all)

    def send(self, message: Json) -> None:
        self._write(encode_outgoing(message) + b"\n")

    def last_words(self) -> str:
        if self._heard:
            return ""
        if start := self._framer.unfinished.strip():
            return f" It wrote {quoted(start.decode(errors='replace'))} with no newline after it."
        if self._first_skipped:
            text = quoted(self._first_skipped.decode(errors="replace"))
            return f" It wrote {text}, but each message must be JSON on a line of its own."
        return ""

    def _write(self, data: bytes) -> None:
        if len(self._backlog) > MAX_BACKLOG_BYTES:
            error = TransportError("has stopped reading its input. Restart it.")
            raise undelivered(blame(self.options.label, error))
        self._backlog += data
        self._work.resolve(None)

    async def _write_backlog(self) -> None:
        try:
            while not self._closing:
                await self._work.wait()
                while self._backlog:
                    data, self._backlog = bytes(self._backlog), bytearray()
                    await self._stream.send(data)
                self._work = Promise()
        except STREAM_ERRORS:
            with anyio.move_on_after(0.5):  # Replies may still be on their way.
                await self._reader.wait()
            await self._ended()

    async def _read_all(self) -> None:
        try:
            with suppress(*STREAM_ERRORS):
                await self._pump()
        except Exception:
            log.exception("Reading from %s failed", self.options.label)
        self._feed(b"\n")
        await self._ended()

    async def _pump(self) -> None:
        while chunk := await self._stream.receive():
            self._feed(chunk)

    def _feed(self, chunk: bytes) -> None:
        for line in self._framer.feed(chunk):
            if isinstance(line, MessageError):
                self._refuse_oversized(line.id)
            else:
                for message in self._read(line):
                    self._heard = True
                    self.options.on_message(message, None)

    async def _ended(self) -> None:
        self.options.on_lost(blame(self.options.label, TransportError("closed the connection.")))

    async def _flush(self) -> None:
        self._closing = True
        self._work.resolve(None)
        with anyio.move_on_after(FLUSH_SECONDS):
            await self._writer.wait()
        self._writer.cancel()
        await self._writer.wait()

    async def _stop_reading(self) -> None:
        self._reader.cancel()
        await self._reader.wait()

    async def close(self) -> None:
        await self._flush()
        await self._stop_reading()
        with anyio.move_on_after(FLUSH_SECONDS), suppress(*STREAM_ERRORS):
            await self._stream.aclose()
