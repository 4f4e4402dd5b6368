"""One request, checked from its own `_meta` and nothing else."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, RequestId, notification
from mcpkit.protocol.names import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    INVALID_PARAMS,
    LOG_LEVEL_KEY,
    LOG_LEVELS,
    MODERN_VERSION,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)
from mcpkit.support.text import quoted, shorten

if TYPE_CHECKING:
    from mcpkit.transports.base import CrashHandler, Outbox

CallNext: TypeAlias = Callable[["Request"], Awaitable[Json]]
"""What a middleware awaits with a request, to get the result of the layers inside it."""
Middleware: TypeAlias = Callable[["Request", CallNext], Awaitable[Json]]
"""What `Server.use` takes: `async def middleware(request, call_next)`, which returns a result."""

_NO_HEADERS: Mapping[str, str] = MappingProxyType({})
_NAMELESS = {"name": "", "version": ""}
_KIND_NAMES = {str: "a string", dict: "an object", list: "an array", bool: "true or false"}


def scope_set(scopes: Iterable[str]) -> frozenset[str]:
    """Scopes that were given as a collection, or as text with spaces between."""
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


@dataclass(frozen=True)
class Identity:
    """Who is calling, as a token verifier established it.

    Args:
        subject: The user or the machine.
        scopes: What it may do, as a collection or as text with spaces between.
        client_id: The program that it calls through.
        issuer: Who vouches for it.
        claims: All that the token says.
    """

    subject: str
    scopes: frozenset[str] = frozenset()
    client_id: str | None = None
    issuer: str | None = None
    claims: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __init__(
        self,
        subject: str,
        scopes: Iterable[str] = frozenset(),
        client_id: str | None = None,
        issuer: str | None = None,
        claims: Mapping[str, Any] | None = None,
    ) -> None:
        # Written out, so that type checkers let `scopes` take more than it gives back.
        vars(self).update(subject=subject, scopes=scope_set(scopes), client_id=client_id)
        vars(self).update(issuer=issuer, claims={} if claims is None else claims)


class Ending(Protocol):
    """Something that lasts as long as its caller, such as a subscription."""

    def end(self) -> None: ...


class Line(Protocol):
    """A stream to a handshake-era client, which can be asked outside any request."""

    # Told the method of each notification that the client sends.
    watchers: list[Callable[[str], None]]

    async def ask(self, question: Json) -> Json: ...


class Caller:
    """What a transport knows of the client: a stdio connection, or one HTTP request."""

    identity: Identity | None = None
    # The header that carries an API key, in lower case.
    key_header: str | None = None
    on_crash: CrashHandler | None = None
    query: Mapping[str, str] = _NO_HEADERS
    line: Line | None = None
    ended = False

    def __init__(
        self,
        outbox: Outbox,
        identity: Identity | None = None,
        headers: Mapping[str, str] = _NO_HEADERS,
        address: str | None = None,
        on_crash: CrashHandler | None = None,
    ) -> None:
        self.outbox = outbox
        # The same object for all requests of one connection, whatever wraps their outbox.
        self.connection: object = outbox
        self.identity = identity
        self.headers = headers
        self.address = address
        self.on_crash = on_crash

    @cached_property
    def listeners(self) -> set[Ending]:
        return set()

    def through(self, outbox: Outbox) -> Caller:
        """The same client for the span of one request, which ends apart from its others."""
        inner = object.__new__(type(self))  # A subclass may work its members out on demand.
        vars(inner).update(vars(self), outbox=outbox, ended=False, listeners=set())
        return inner

    def end(self) -> None:
        """Bring this caller's subscriptions, present and future, to a graceful close."""
        self.ended = True
        for listener in self.listeners:
            listener.end()


class Request:
    """A request as middleware and plugins see it. Changes to `params` reach the handler.

    It has the shape of revision 2026-07-28 whatever the client speaks.

    Attributes:
        id: The JSON-RPC id.
        method: Such as "tools/call".
        params: The parameters, with `_meta` among them.
        meta: The `_meta` of the parameters.
        protocol_version: The revision that the client really speaks.
    """

    __slots__ = ("_caller", "id", "meta", "method", "params", "protocol_version")

    def __init__(self, message: Json, caller: Caller, version: str = MODERN_VERSION) -> None:
        params: Any = message.get("params")
        meta = params.get("_meta") if type(params) is dict else None
        if type(meta) is not dict:
            raise invalid_params(
                f'"params" must be an object whose "_meta" has "{VERSION_KEY}" '
                f'and "{CAPABILITIES_KEY}".'
            )
        if meta.get(VERSION_KEY) != MODERN_VERSION:
            requested = member(meta, VERSION_KEY, str)
            raise ProtocolError(
                UNSUPPORTED_VERSION,
                f"Unsupported protocol version {quoted(requested)}. Use {MODERN_VERSION}.",
                {"requested": shorten(requested), "supported": [MODERN_VERSION]},
            )
        if type(meta.get(CAPABILITIES_KEY)) is not dict:
            member(meta, CAPABILITIES_KEY, dict)
        info = meta.get(CLIENT_INFO_KEY, _NAMELESS)
        if not (type(info) is dict and type(info.get("name")) is type(info.get("version")) is str):
            raise invalid_params(f'"{CLIENT_INFO_KEY}" must have a string "name" and "version".')
        if meta.get(LOG_LEVEL_KEY, "info") not in LOG_LEVELS:
            raise invalid_params(f'"{LOG_LEVEL_KEY}" must be one of {", ".join(LOG_LEVELS)}.')
        if "progressToken" in meta and type(meta["progressToken"]) not in (int, str):
            raise invalid_params('"progressToken" must be a string or an integer.')
        self.id: RequestId = message["id"]
        self.method: str = message["method"]
        self.params: Json = params
        self.meta: Json = meta
        self.protocol_version = version
        self._caller = caller

    @property
    def capabilities(self) -> Json:
        """What the client declared that it can do, with its `extensions`."""
        capabilities: Json = self.meta[CAPABILITIES_KEY]
        return capabilities

    @property
    def client_info(self) -> Json | None:
        """The name and version that the client gives itself. Never proof of who is calling."""
        return self.meta.get(CLIENT_INFO_KEY)

    @property
    def identity(self) -> Identity | None:
        """Who is calling; None if nobody was authenticated."""
        return self._caller.identity

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers, by lower-case name; empty on other transports."""
        return self._caller.headers

    @property
    def query(self) -> Mapping[str, str]:
        """The decoded parameters of the URL's query; empty on other transports."""
        return self._caller.query

    def replace(self, method: str | None = None, params: Json | None = None) -> Self:
        """Another request from the same caller, for `call_next`.

        Args:
            method: The method, if it is to differ.
            params: All of the parameters, if they are to differ. `_meta` is kept.
        """
        other = copy(self)
        other.method = method or self.method
        other.params = {**(self.params if params is None else params), "_meta": self.meta}
        return other

    async def notify(self, method: str, params: Json) -> None:
        """Send a notification that belongs to this request, once the client can take it.

        Args:
            method: Such as "notifications/progress".
            params: Its parameters, as JSON.
        """
        await self._caller.outbox.drain()
        self._caller.outbox.send(notification(method, params))


class MountedRequest(Request):
    """A request under the name that a mounted server knows."""

    __slots__ = ("prefix", "served_by")

    def __init__(self, outer: Request, params: Json, prefix: str, parent: object) -> None:
        for name in Request.__slots__:
            setattr(self, name, getattr(outer, name))
        self.params = params
        self.prefix: str = prefix_of(outer) + prefix
        # The endpoint of the outermost server.
        self.served_by: Any = outer.served_by if isinstance(outer, MountedRequest) else parent


def prefix_of(request: Request) -> str:
    """What the mounts that a request came through put before its tool's name."""
    return request.prefix if isinstance(request, MountedRequest) else ""


def caller_of(request: Request) -> Caller:
    """For mcpkit's own code. As an attribute it would be part of the public `Request`."""
    return request._caller  # noqa: SLF001


def invalid_params(message: str, data: Any = None) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, message, data)


def member(container: Json, name: str, kind: type, default: Any = ...) -> Any:
    """A parameter of type `kind`. Absent or null, it is `default`; with none, an error."""
    value = container.get(name)
    if type(value) is kind:
        return value
    if value is None and default is not ...:
        return default
    problem = "must be" if name in container else "is missing. It must be"
    raise invalid_params(f'"{name}" {problem} {_KIND_NAMES[kind]}.')


def principal(identity: Identity | None) -> list[str | None]:
    """What tells one caller from another, for things that belong to their maker."""
    return [] if identity is None else [identity.issuer, identity.subject, identity.client_id]
