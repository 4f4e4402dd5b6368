"""The contract between a transport and the two ends that it joins."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mcpkit.errors import ConfigError

if TYPE_CHECKING:
    from mcpkit.protocol.messages import Json, RequestId
    from mcpkit.transports.config import ServerConfig
    from mcpkit.transports.connection import Connection, ConnectOptions

# How long a server that is stopping waits for a client to follow a reply with another request.
NEXT_REQUEST_SECONDS = 0.1

# Told of each unexpected exception in an author's function, before its request is answered.
CrashHandler: TypeAlias = "Callable[[RequestId, BaseException], None]"


class Outbox(Protocol):
    """Where a server puts messages for one client. Used from the event loop's thread only."""

    @property
    def full(self) -> bool:
        """Whether the client has fallen behind, so that senders should wait or drop."""

    def send(self, message: bytes) -> None:
        """Queue one encoded message, without waiting."""

    async def drain(self) -> None:
        """Wait until the outbox is no longer full."""


class Peer(Protocol):
    """A server's view of one client on a lasting connection."""

    def answer(self, message: Json) -> Awaitable[bytes]:
        """Serve a request and return its encoded reply. Only cancellation is raised."""

    def accept(self, message: Json) -> None:
        """Take a notification or a response."""

    def close(self) -> None:
        """No more input will come: end the requests that would wait for ever."""


class Endpoint(Protocol):
    """What a server shows to a transport."""

    @property
    def name(self) -> str:
        """The server's name."""

    @property
    def max_message_bytes(self) -> int:
        """The size of the largest message that a transport should read."""

    @property
    def max_requests(self) -> int:
        """How many requests one connection may have in flight."""

    @property
    def shutdown_grace(self) -> float:
        """Seconds that requests in flight get once input has ended."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Keep the server's lifespan open. It may be entered many times, from any task."""

    def open(
        self, outbox: Outbox, on_crash: CrashHandler | None = None, *, identity: Any = None
    ) -> Peer:
        """Take on one client, and return the peer that is given its messages.

        Args:
            outbox: Where the messages for that client go.
            on_crash: Is told of a function's unexpected exception.
            identity: Who is calling, in place of the server's `local_identity`.
        """

    def asgi(self, **options: Any) -> Any:
        """The Streamable HTTP app. The `options` are those of `Server.asgi`."""


class Transport:
    """A way to carry MCP. Subclass it, name it, and implement either side or both."""

    name: str
    # The keys of a config entry that `connect` reads from `options`. Others then get a warning.
    config_keys: Collection[str] | None = None

    def prepare(self) -> None:
        """Called before serving, ahead of the author's code. It may be called more than once."""

    async def serve(self, endpoint: Endpoint, **options: Any) -> None:
        """Serve until the input ends or the call is cancelled, as a signal does.

        Args:
            endpoint: The running server.
            **options: What was given to `Server.run` or `Server.serve`.

        Raises:
            ConfigError: The transport cannot serve, which is the default.
        """
        raise ConfigError(f"The {self.name!r} transport cannot serve. Use 'stdio' or 'http'.")

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        """Open a connection to the server that `config` describes.

        Args:
            config: The server. Keys that only this transport knows are in its `options`.
            options: The functions through which the connection reports back, and its settings.

        Raises:
            ConfigError: The transport only serves, which is the default.
        """
        raise ConfigError(f"The {self.name!r} transport only serves; it cannot connect.")
