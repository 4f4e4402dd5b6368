"""Reads server-sent events, with a cap on what is held."""

from __future__ import annotations

from typing import NamedTuple

from mcpkit.protocol.messages import EDGE_BYTES, MAX_MESSAGE_BYTES


class Event(NamedTuple):
    """When `oversized`, `data` holds only the two ends of what was sent."""

    name: str
    data: bytes
    oversized: bool = False


class EventParser:
    """Cuts one stream into events. `last_id` and `retry` (seconds) say how to resume it."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self.last_id: bytes | None = None
        self.retry: float | None = None
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Forget a half-read event, because the stream has been opened again."""
        self._line = bytearray()
        self._data = bytearray()
        self._name = ""
        self._id = self.last_id
        self._oversized = self._after_cr = False
        self._first_line = True

    @property
    def overflowing(self) -> bool:
        """Whether the unfinished event is already past the limit."""
        return self._oversized

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes, without those that have no data."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *ends, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        events = []
        for end in ends:
            line = bytes(self._line) + end
            self._line.clear()
            if self._first_line:
                line, self._first_line = line.removeprefix(b"\xef\xbb\xbf"), False
            if line:
                self._field(line)
                continue
            if data := bytes(self._data[:-1]):
                events.append(Event(self._name or "message", data, self._oversized))
            self.last_id = self._id
            self._data.clear()
            self._name, self._oversized = "", False
        self._line += rest
        if len(self._line) > self._limit + EDGE_BYTES:
            self._oversized |= self._line.startswith(b"data:")
            del self._line[EDGE_BYTES:-EDGE_BYTES]
        return events

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
            if self._oversized or len(self._data) > self._limit + 1:
                self._oversized = True
                del self._data[EDGE_BYTES : -EDGE_BYTES - 1]
        elif name == b"event":
            self._name = value.decode(errors="replace")
        elif name == b"id" and b"\0" not in value:
            self._id = value or None
        elif name == b"retry" and value.isdigit() and len(value) < 16:
            self.retry = int(value) / 1000
