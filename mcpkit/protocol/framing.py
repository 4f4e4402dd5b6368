"""The stdio framing: one message a line, with a cap on what is held."""

from __future__ import annotations

from mcpkit.protocol.messages import EDGE_BYTES, MAX_MESSAGE_BYTES, MessageError, find_id
from mcpkit.protocol.names import INVALID_REQUEST


class LineFramer:
    """Cuts a byte stream into lines. A line past the limit is dropped as it arrives."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._pending = bytearray()
        # Set while an overlong line is being dropped; `_pending` then holds only its end.
        self._dropped_head: bytes | None = None

    def feed(self, chunk: bytes) -> list[bytes | MessageError]:
        """The lines that `chunk` completes, without blank ones; an error for each overlong one."""
        *ends, rest = chunk.split(b"\n")
        lines: list[bytes | MessageError] = []
        for line in ends:
            if self._pending or len(line) > self._limit:
                self._hold(line)
                line = bytes(self._pending)
                self._pending.clear()
                if self._dropped_head is not None:
                    lines.append(self._refusal(self._dropped_head, line))
                    self._dropped_head = None
                    continue
            # A short line may be a byte order mark and nothing else.
            if line and not line.isspace() and (len(line) > 8 or line.strip(b"\xef\xbb\xbf\r\t ")):
                lines.append(line)
        if rest:
            self._hold(rest)
        return lines

    def finish(self) -> list[bytes | MessageError]:
        """The last line, when input ends without a newline."""
        return self.feed(b"\n")

    def _hold(self, part: bytes) -> None:
        self._pending += part
        if self._dropped_head is None and len(self._pending) > self._limit:
            self._dropped_head = bytes(self._pending[:EDGE_BYTES])
        if self._dropped_head is not None:
            self._pending = self._pending[-EDGE_BYTES:]

    def _refusal(self, head: bytes, tail: bytes) -> MessageError:
        return MessageError(
            INVALID_REQUEST,
            f"The message is larger than the limit of {self._limit:,} bytes. "
            "Send less, or raise max_message_bytes.",
            find_id(head, tail),
        )
