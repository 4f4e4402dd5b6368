"""The context as the peers spell it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Generic, get_args

from typing_extensions import TypeVar

import mcpkit
from mcpkit.compat import questions
from mcpkit.compat.gaps import OF_CONTEXT, gap
from mcpkit.compat.pausing import Call
from mcpkit.compat.session import Session, attributes_of
from mcpkit.compat.starlettes import request_of

_First = TypeVar("_First", default=Any)
_Second = TypeVar("_Second", default=Any)
_Third = TypeVar("_Third", default=Any)

_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_TRANSPORT_HEADERS = ("host", "connection", "accept", "transfer-encoding", "te", "upgrade")
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie")
_PROCESS_SESSION = os.urandom(16).hex()

current: ContextVar[Context] = ContextVar("context")


class _Contents(list[Any]):
    """A list in the official SDK and FastMCP 2; later, an object that has one."""

    @property
    def contents(self) -> list[Any]:
        return self


class Context(Generic[_First, _Second, _Third]):
    """Given to each parameter that is annotated with it, or with either peer's own `Context`."""

    def __init__(self, call: Call) -> None:
        self._call = call

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise gap(name, OF_CONTEXT, "ctx.{}")

    @property
    def native(self) -> mcpkit.Context[Any]:
        """mcpkit's own context, for `identity` and the like. Ask with `elicit`, not through it."""
        return self._call.ctx

    @property
    def fastmcp(self) -> Any:
        """The server that has this function."""
        return self.native.server

    mcp_server = fastmcp

    @property
    def request_id(self) -> str:
        """The JSON-RPC id of this request."""
        return str(self.native.request_id)

    @property
    def client_id(self) -> str | None:
        """The `client_id` in the request's `_meta`. Never proof of who is calling."""
        return self.native.meta.get("client_id")

    @property
    def session_id(self) -> str:
        """The HTTP session's id, or on stdio the process's. With no session, a new one."""
        if not self.headers:
            return _PROCESS_SESSION
        named = self.headers.get("mcp-session-id")
        # Only the handshake era checks that the header names a session of this caller's.
        if named and self.protocol_version < "2026":
            return named
        return str(vars(self).setdefault("_session_id", os.urandom(16).hex()))

    @property
    def protocol_version(self) -> str:
        """The revision that the client speaks."""
        return self.native.protocol_version

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers, by lower-case name; empty on other transports."""
        return self.native.headers

    @property
    def client_capabilities(self) -> Any:
        """What the client declared, as attributes. What it did not declare is None."""
        return attributes_of(self.native.capabilities)

    @property
    def lifespan_context(self) -> Any:
        """What the server's lifespan yielded; with no lifespan, an empty dict."""
        try:
            return self.native.lifespan
        except mcpkit.DefinitionError:
            return {}

    @property
    def session(self) -> Any:
        """The official SDK's ways to notify and to ask."""
        return Session(self._call)

    @property
    def request_context(self) -> Any:
        """Has `lifespan_context`, `request_id`, `meta`, `session` and, over HTTP, `request`."""
        return SimpleNamespace(
            lifespan_context=self.lifespan_context,
            request_id=self.native.request_id,
            meta=attributes_of(self.native.meta),
            session=self.session,
            request=request_of(self.headers, self.native.query) if self.headers else None,
        )

    async def log(
        self,
        *words: Any,
        level: str | None = None,
        message: Any = None,
        data: Any = None,
        logger_name: str | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Send a log message: `log(message, level)` or, as in the SDK, `log(level, message)`.

        Args:
            *words: The message and the level, in either order.
            level: Its severity; `"info"` by default.
            message: What to log.
            data: Another name for `message`.
            logger_name: The part of the server that it comes from.
            extra: Fields to send beside the message, which then goes under `msg`.
        """
        given = [*words, *(each for each in (message, data) if each is not None)]
        if level is None and len(given) > 1:
            level = given.pop(1 if given[1] in _LEVELS or given[1] is None else 0)
        text = given[0] if given else ""
        chosen: Any = level or "info"
        sent = {"msg": text, "extra": dict(extra)} if extra else text
        await self.native.log(sent, chosen, logger=logger_name)

    async def debug(self, message: Any = None, **options: Any) -> None:
        """`log` at the level "debug".

        Args:
            message: What to log.
            **options: As for `log`, such as `logger_name` and `extra`.
        """
        await self.log(message=message, level="debug", **options)

    async def info(self, message: Any = None, **options: Any) -> None:
        """`log` at the level "info".

        Args:
            message: What to log.
            **options: As for `log`, such as `logger_name` and `extra`.
        """
        await self.log(message=message, level="info", **options)

    async def warning(self, message: Any = None, **options: Any) -> None:
        """`log` at the level "warning".

        Args:
            message: What to log.
            **options: As for `log`, such as `logger_name` and `extra`.
        """
        await self.log(message=message, level="warning", **options)

    async def error(self, message: Any = None, **options: Any) -> None:
        """`log` at the level "error".

        Args:
            message: What to log.
            **options: As for `log`, such as `logger_name` and `extra`.
        """
        await self.log(message=message, level="error", **options)

    async def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Report progress, if the client asked for it.

        Args:
            progress: How much is done, in any unit.
            total: How much there is to do, if that is known.
            message: What is going on, for a person.
        """
        await self.native.progress(progress, total, message)

    async def elicit(
        self,
        message: str,
        response_type: Any = None,
        *,
        schema: Any = None,
        response_title: str | None = None,
        response_description: str | None = None,
    ) -> Any:
        """Ask the user, and wait here. The result has `action` and, if that is "accept", `data`.

        Args:
            message: The question.
            response_type: A flat model, a simple type, a list of choices, or None for a bare yes.
            schema: The official SDK's name for the same.
            response_title: The label of the one field of a simple type.
            response_description: Its help text.
        """
        frame = inspect.currentframe()
        names = frame.f_back.f_globals if frame and frame.f_back else {}
        wanted = questions.form_type(schema or response_type, response_title, response_description)
        return await questions.elicit(self._call, message, wanted, names)

    async def elicit_url(self, message: str, url: str, elicitation_id: str | None = None) -> Any:
        """Ask the user to open a page. The result has `action`.

        Args:
            message: Why the user should go there.
            url: The page.
            elicitation_id: Ignored.
        """
        return await questions.elicit_url(self._call, message, url)

    async def sample(
        self,
        messages: str | Sequence[Any],
        system_prompt: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        model_preferences: object = None,
    ) -> Any:
        """Ask the client's model, and wait here. The result has `text`.

        Args:
            messages: The conversation so far, or the user's text.
            system_prompt: A system prompt.
            temperature: How freely the model chooses its words.
            max_tokens: The most that the reply may take.
            model_preferences: Ignored.
        """
        reply = await questions.sample(self._call, messages, system_prompt, temperature, max_tokens)
        text = getattr(reply.content, "text", None)
        return SimpleNamespace(type=reply.content.type, text=text, result=text)

    async def list_roots(self) -> list[Any]:
        """Ask for the client's roots, each with `uri` and `name`."""
        return await questions.roots(self._call)

    async def read_resource(self, uri: object) -> Any:
        """Read one of this server's resources as the caller. Each part has `content`.

        Args:
            uri: The resource's URI, as text or as a URL object.

        Raises:
            ProtocolError: There is no such resource, or the caller may not read it.
        """
        identity = self.native.identity
        if identity is None and self.fastmcp.settings.local_identity:
            identity = mcpkit.Identity("anonymous")  # Or it would read as the local user.
        async with mcpkit.Client(self.native.server, identity=identity) as client:
            parts = await client.read_resource(str(uri))
        return _Contents(SimpleNamespace(content=p.data, mime_type=p.mime_type) for p in parts)

    async def notify_resource_updated(self, uri: object) -> None:
        """Tell the clients that follow `uri` to read it again."""
        self.native.server.resource_updated(str(uri))

    async def notify_tools_changed(self) -> None:
        """Tell clients to list again. Adding, removing and disabling do so unasked."""
        self.native.server.lists_changed()

    notify_prompts_changed = notify_resources_changed = notify_tools_changed
    send_tool_list_changed = send_prompt_list_changed = notify_tools_changed
    send_resource_list_changed = notify_tools_changed


def is_context(hint: Any) -> bool:
    """Whether a hint is our Context or a peer's: bare, with parameters, or in a union."""
    if isinstance(hint, type) and any(
        base is Context
        or (base.__name__ == "Context" and base.__module__.startswith(("mcp.", "fastmcp.")))
        for base in hint.__mro__
    ):
        return True
    origin = getattr(hint, "__origin__", None)
    if isinstance(origin, type):
        return is_context(origin)
    return any(map(is_context, get_args(hint)))


def get_context() -> Context:
    """The context of the request that is being served.

    Raises:
        RuntimeError: None is.
    """
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("get_context() works only while a request is served.") from None


def get_http_headers(include_all: bool = False, include: set[str] | None = None) -> dict[str, str]:
    """The request's headers that are fit to pass on to another server; outside HTTP, none.

    Args:
        include_all: Whether to keep credentials, and the headers that describe this one hop.
        include: The names of some of those to keep.
    """
    ctx, wanted = current.get(None), {name.lower() for name in include or ()}
    return {
        name: value
        for name, value in (ctx.headers if ctx else {}).items()
        if include_all
        or name in wanted
        or not (name in _TRANSPORT_HEADERS + _CREDENTIALS or name.startswith(("content-", "mcp-")))
    }
