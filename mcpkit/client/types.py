"""What a client hands to its caller. Each object keeps what the server sent as `raw`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from mcpkit.protocol.content import (
    Content,
    Icon,
    Message,
    Text,
    ToolResult,
    content_from_wire,
    icons_from_wire,
)
from mcpkit.protocol.messages import Json, optional
from mcpkit.support.text import quoted
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import MAX_WARNINGS, log

T = TypeVar("T")


def _text(raw: Json, key: str) -> str:
    value = raw.get(key)
    if not isinstance(value, str) or not value:
        raise ValueError(f'it has no "{key}"')
    return value


class _Definition:
    """Raises ValueError if `raw` lacks what is needed to use the thing."""

    def __init__(self, raw: Json, fallback_name: str = "") -> None:
        self.raw = raw
        self.name: str = optional(raw, "name", str) or fallback_name or _text(raw, "name")
        self.title: str | None = optional(raw, "title", str)
        self.description: str | None = optional(raw, "description", str)

    @property
    def icons(self) -> list[Icon]:
        """Those of its icons that are well formed."""
        return icons_from_wire(self.raw)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other.raw == self.raw


class ServerInfo(_Definition):
    """Who a server says that it is.

    Args:
        raw: What the server sent.

    Attributes:
        name: Its name, or `"unknown"`.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        version: Its own version, or empty text.
    """

    def __init__(self, raw: Json) -> None:
        super().__init__(raw, "unknown")
        self.version: str = optional(raw, "version", str) or ""


class Tool(_Definition):
    """A tool's definition.

    Args:
        raw: The definition as the server sent it.

    Attributes:
        name: What to call it by.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        input_schema: The JSON Schema of its arguments.
        output_schema: That of its structured content, if it has one.
        annotations: The server's hints, such as `readOnlyHint`.

    Raises:
        ValueError: `raw` lacks what is needed to use it.
    """

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        schema = raw.get("inputSchema")
        if schema is not None and not isinstance(schema, dict):
            raise ValueError('its "inputSchema" is not an object')
        self.input_schema: Json = schema or {"type": "object"}
        self.output_schema: Json | None = optional(raw, "outputSchema", dict)
        self.annotations: Json = optional(raw, "annotations", dict) or {}


class Resource(_Definition):
    """A resource that is listed under a fixed URI.

    Args:
        raw: The definition as the server sent it.

    Attributes:
        name: Its name, or else its URI.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        uri: What to read it by.
        mime_type: Its media type, if known.
        size: Its size in bytes, if known.

    Raises:
        ValueError: `raw` lacks what is needed to use it.
    """

    def __init__(self, raw: Json) -> None:
        self.uri = _text(raw, "uri")
        super().__init__(raw, self.uri)
        self.mime_type: str | None = optional(raw, "mimeType", str)
        self.size: int | None = optional(raw, "size", int)


class ResourceTemplate(_Definition):
    """A family of resources.

    Args:
        raw: The definition as the server sent it.

    Attributes:
        name: Its name, or else its template.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        uri_template: The form of their URIs (RFC 6570).
        mime_type: Their media type, if they share one.

    Raises:
        ValueError: `raw` lacks what is needed to use it.
    """

    def __init__(self, raw: Json) -> None:
        self.uri_template = _text(raw, "uriTemplate")
        super().__init__(raw, self.uri_template)
        self.mime_type: str | None = optional(raw, "mimeType", str)


class PromptArgument(_Definition):
    """A value that a prompt takes, as text.

    Args:
        raw: The definition as the server sent it.

    Attributes:
        name: Its key among the prompt's arguments.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        required: Whether it must be given.

    Raises:
        ValueError: `raw` lacks what is needed to use it.
    """

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        self.required = raw.get("required") is True


class Prompt(_Definition):
    """A prompt's definition.

    Args:
        raw: The definition as the server sent it.
        label: The server, as a warning about a malformed argument names it.

    Attributes:
        name: What to get it by.
        title: Its name for a person, if it has one.
        description: What it is for, if the server says.
        arguments: The values that it takes.

    Raises:
        ValueError: `raw` lacks what is needed to use it.
    """

    def __init__(self, raw: Json, label: str = "A server") -> None:
        super().__init__(raw)
        kind = f"argument of {quoted(self)}"
        self.arguments = each(PromptArgument, raw.get("arguments"), kind, label)


@dataclass(slots=True)
class PromptResult:
    """A prompt that has been filled in.

    Attributes:
        messages: The conversation to give to a model.
        description: What the prompt is for.
        raw: What the server sent.
    """

    messages: list[Message]
    description: str | None
    raw: Json = field(repr=False)


@dataclass(slots=True)
class Completion:
    """Values that a server suggests for an argument.

    Attributes:
        values: The suggestions.
        total: How many there are in all, if the server says.
        has_more: Whether it knows of others.
        raw: What the server sent.
    """

    values: list[str]
    total: int | None
    has_more: bool
    raw: Json = field(repr=False)


class Task:
    """Work that goes on in the server. Its `id` is enough to find it again.

    `status` is such as `"working"` or `"completed"`, and `message` is its latest word on progress.

    Args:
        raw: The task as the server sent it.

    Raises:
        ValueError: `raw` has no task id.
    """

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.id = _text(raw, "taskId")
        self.status: str = optional(raw, "status", str) or "working"
        self.message: str | None = optional(raw, "statusMessage", str)

    def __repr__(self) -> str:
        return f"Task({self.id!r}, {self.status!r})"


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a request has come.

    Attributes:
        progress: How much is done, in the server's own unit.
        total: How much there is to do, if the server knows.
        message: What is going on, for a person.
    """

    progress: float
    total: float | None = None
    message: str | None = None


@dataclass(frozen=True, slots=True)
class LogMessage:
    """A line of a server's log.

    Attributes:
        level: Its severity, such as `"info"` or `"error"`.
        data: Any JSON value, and usually text.
        logger: The part of the server that wrote it.
    """

    level: str
    data: Any
    logger: str | None = None


@dataclass(frozen=True, slots=True)
class Change:
    """What `on_change` is told: a list or a resource has changed.

    Attributes:
        kind: Which list has changed, or `"resource"` for one resource's content.
        uri: That resource's URI.
    """

    kind: Literal["tools", "prompts", "resources", "resource"]
    uri: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """What `on_elicit` is asked: a form to fill in, or a page for the user to visit.

    Attributes:
        message: The text to show to the user.
        schema: The form's JSON Schema.
        url: The page to visit; None for a form.
        raw: What the server sent.
        server: The name of the server that asks, which the user must be shown.
    """

    message: str
    schema: Json
    url: str | None
    raw: Json = field(repr=False)
    server: str = ""


@dataclass(slots=True)
class Request:
    """What a client's middleware sees.

    Attributes:
        method: The JSON-RPC method.
        params: Its parameters. They always have a `_meta`, and may be changed.
        server: The config of the server that it goes to.
        protocol_version: The revision that was agreed.
        id: Set when the request is sent, and so None if the cache answers.
    """

    method: str
    params: Json = field(repr=False)
    server: ServerConfig
    protocol_version: str
    _options: CallOptions = field(repr=False)
    id: int | None = None


CallNext: TypeAlias = Callable[[Request], Awaitable[Json]]
"""What a client's middleware awaits to pass a request on, and get its result."""
Middleware: TypeAlias = Callable[[Request, CallNext], Awaitable[Json]]
"""An `async (request, call_next)` function around each of a client's requests."""
Direction: TypeAlias = Literal["send", "receive"]
OnWire: TypeAlias = Callable[[Direction, Json], object]
Answer: TypeAlias = Mapping[str, Any] | bool | None
Sample: TypeAlias = str | Content | Json


class Defaults(TypedDict, total=False):
    """What can be set for a whole client, and again for one call."""

    timeout: float | None
    max_timeout: float | None
    on_progress: Callable[[Progress], object] | None
    on_log: Callable[[LogMessage], object] | None
    on_elicit: Callable[[Question], Answer | Awaitable[Answer]] | None
    on_sample: Callable[[Json], Sample | Awaitable[Sample]] | None
    on_input: Callable[[str, Json], Json | Awaitable[Json]] | None


class CallOptions(Defaults, total=False):
    """What can be set for one call: the defaults, `_meta` members, and skipping the cache."""

    meta: Mapping[str, Any] | None
    refresh: bool


def each(read: Callable[[Json], T], items: Any, kind: str, label: str = "A server") -> list[T]:
    """Read a list in which a malformed item costs only itself."""
    found, skipped = [], 0
    for item in items if isinstance(items, list) else ():
        try:
            if not isinstance(item, dict):
                raise ValueError("it is not an object")
            found.append(read(item))
        except ValueError as error:
            if (skipped := skipped + 1) <= MAX_WARNINGS:
                name = optional(item, "name", str) if isinstance(item, dict) else None
                which = f"{kind} {quoted(name)}" if name else kind
                log.warning("%s sent a malformed %s, which is left out: %s", label, which, error)
    return found


def tool_result(raw: Json, label: str = "A server") -> ToolResult:
    blocks = raw.get("content")
    # Nearly every result is one block of plain text.
    if (
        type(blocks) is list
        and len(blocks) == 1
        and type(block := blocks[0]) is dict
        and len(block) == 2
        and block.get("type") == "text"
        and type(text := block.get("text")) is str
    ):
        result = ToolResult([Text(text)])
    else:
        result = ToolResult(each(content_from_wire, blocks, "content block", label))
    # Set one by one: keywords make the constructor much slower.
    result.raw = raw
    result.structured_content = raw.get("structuredContent")
    if raw.get("isError"):
        result.is_error = True
    if type(meta := raw.get("_meta")) is dict:
        result.meta = meta
    return result


def prompt_result(raw: Json, label: str) -> PromptResult:
    def message(wire: Json) -> Message:
        return Message(content_from_wire(wire.get("content")), wire.get("role", "user"))

    messages = each(message, raw.get("messages"), "prompt message", label)
    return PromptResult(messages, optional(raw, "description", str), raw)


def completion(raw: Json) -> Completion:
    body = optional(raw, "completion", dict) or {}
    values = [value for value in optional(body, "values", list) or () if isinstance(value, str)]
    return Completion(values, optional(body, "total", int), body.get("hasMore") is True, raw)
