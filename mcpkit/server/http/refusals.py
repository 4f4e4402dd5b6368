"""The HTTP errors that the app answers with."""

from __future__ import annotations

from typing import TypeAlias

from mcpkit.errors import HttpError, ProtocolError
from mcpkit.protocol.names import BUSY, FORBIDDEN, INTERNAL_ERROR, INVALID_REQUEST

HeaderPairs: TypeAlias = tuple[tuple[bytes, bytes], ...]

RETRY_SOON: HeaderPairs = ((b"retry-after", b"1"),)


class Refusal(Exception):
    """An HTTP error to send, with a JSON-RPC error as its body."""

    def __init__(self, status: int, error: str | ProtocolError, headers: HeaderPairs = ()) -> None:
        if isinstance(error, str):
            code = FORBIDDEN if status in (401, 403) else INVALID_REQUEST
            error = ProtocolError(INTERNAL_ERROR if status >= 500 else code, error)
        self.status, self.error, self.headers = status, error, headers

    @classmethod
    def of(cls, error: HttpError) -> Refusal:
        headers = RETRY_SOON if error.status == 503 else ()
        if error.challenge:
            headers = ((b"www-authenticate", error.challenge.encode()),)
        return cls(error.status, str(error), headers)


def busy(problem: str) -> Refusal:
    return Refusal(429, ProtocolError(BUSY, f"{problem} Try again."), RETRY_SOON)


def too_many_sessions(limit: int) -> Refusal:
    problem = f"The server has its limit of {limit:,} sessions. Try again later."
    return Refusal(503, problem, RETRY_SOON)
