"""Every exception that mcpkit raises on purpose."""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypeVar


class McpkitError(Exception):
    """The base of every error that escapes from mcpkit."""

    @cached_property
    def reason(self) -> str:
        """What went wrong, for a caller who names the server and the setting in its own words.

        It is the message without the server's name in front, and without advice on a timeout.
        """
        return str(self)


class DefinitionError(McpkitError):
    """A server, or one of its functions, cannot be served as written."""


class ConfigError(McpkitError):
    """A config file, a stored file or a setting is unusable."""


class ToolError(McpkitError):
    """A failure whose text is meant for the model, and so reaches the client."""


class ProtocolError(McpkitError):
    """A JSON-RPC error: one that the peer sent, or one to send.

    Args:
        code: The error's number, such as -32602 for invalid parameters.
        message: What went wrong.
        data: Details for programs, fit for JSON.
    """

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return self.message


class ResourceNotFoundError(McpkitError):
    """Raised by a resource function when its URI names nothing."""


class TransportError(McpkitError):
    """The other end could not be reached, or was lost.

    Attributes:
        may_have_arrived: False when the server cannot have acted on the request, so that it is
            safe to send again.
    """

    may_have_arrived: bool = True


class ServerExitedError(TransportError):
    """The server's process ended.

    Args:
        message: What went wrong.
        status: Its exit status, if that is known.
        stderr: The last lines that it wrote there.
    """

    def __init__(self, message: str, status: int | None = None, stderr: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.stderr = stderr


class HttpError(TransportError):
    """A server answered with an HTTP status that is a failure.

    Args:
        message: What went wrong.
        status: The HTTP status.
        challenge: The WWW-Authenticate header, if there was one.
        body: The start of the reply.
    """

    def __init__(
        self, message: str, status: int = 0, challenge: str | None = None, body: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.challenge = challenge
        self.body = body


class RequestTimeoutError(McpkitError, TimeoutError):
    """No reply came in time. The request has been cancelled on the server.

    Attributes:
        limit: The client's option that ran out: "connect_timeout", "timeout" or "max_timeout".
        seconds: What that option allowed.
    """

    limit: str | None = None
    seconds: float | None = None


class AuthError(McpkitError):
    """Logging in, or renewing a token, failed."""


E = TypeVar("E", bound=McpkitError)


def blame(label: str, error: E, *, advice: str = "", details: str = "") -> E:
    """Put a server's name before an error's text, and keep the bare text as its `reason`."""
    text = f"{label} {error}{advice}{details}"
    error.reason = f"{error}{details}"
    if isinstance(error, ProtocolError):
        error.message, error.args = text, (error.code, text, error.data)
    else:
        error.args = (text,)
    return error


def timed_out(
    label: str, what: str, limit: str, seconds: float, details: str = ""
) -> RequestTimeoutError:
    """The error for a server that did not do `what` within the `seconds` of the option `limit`."""
    error = RequestTimeoutError(f"did not {what} within {seconds:g} s.")
    error.limit, error.seconds = limit, seconds
    case = "it starts slowly" if limit == "connect_timeout" else "it needs longer"
    return blame(label, error, advice=f" Raise {limit} if {case}.", details=details)
