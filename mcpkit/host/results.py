"""What a call through a host comes to."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpkit.errors import McpkitError, ToolError
from mcpkit.host import formats
from mcpkit.host.tools import HostTool
from mcpkit.protocol.content import (
    Content,
    EmbeddedResource,
    ResourceContents,
    ResourceLink,
    Text,
    ToolResult,
)
from mcpkit.protocol.messages import Json


@dataclass(kw_only=True)
class CallResult:
    """What a call through a host came to, whether or not it succeeded.

    Attributes:
        text: For a model or a person.
        is_error: Whether the tool failed, or could not be called.
        name: The name that was called. `server` knows the tool as `tool`.
        provider: What found the server's entry.
        truncated: Whether `text` was cut at `max_result_chars`.
        content: The result's blocks.
        structured_content: The value for programs, if the tool gave one.
        raw: The result as it came.
        error: Set when the tool gave no result at all.
    """

    text: str
    is_error: bool
    name: str
    server: str | None = None
    tool: str | None = None
    provider: str | None = None
    truncated: bool = False
    content: Sequence[Content] = field(default=(), repr=False)
    structured_content: Any = field(default=None, repr=False)
    raw: Json = field(default_factory=dict, repr=False)
    error: McpkitError | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.text

    def export(self, provider: formats.Provider, call_id: str | None = None) -> Any:
        """The block, message, item or part that answers a model's call.

        An image that the provider would refuse is left out, and the text says why.

        Args:
            provider: `"anthropic"`, `"openai"`, `"openai-responses"` or `"gemini"`.
            call_id: The id that the model gave its call. Only Gemini does without.

        Raises:
            ConfigError: The provider is unknown, or needs `call_id`.
        """
        return formats.export_result(self, provider, call_id)


@dataclass(frozen=True)
class HostTask:
    """A call that goes on in its server. `name` and `id` are enough to find it again.

    Args:
        name: The name of the tool that was called.
        id: The id that its server gave the task.
        status: Its last known state, such as `"working"` or `"completed"`.
        message: The server's latest word on its progress.
    """

    name: str
    id: str
    status: str = "working"
    message: str | None = None


def call_result(
    name: str,
    tool: HostTool | None,
    outcome: ToolResult | McpkitError,
    limit: int | None = None,
    redact: Callable[[str], str] = str,
) -> CallResult:
    """What a call of `name` came to. `redact` cleans the text of a tool's own failure."""
    if isinstance(outcome, McpkitError):
        kind = "Error" if isinstance(outcome, ToolError) else "MCP error"
        result = CallResult(text=f"{kind}: {outcome}", is_error=True, name=name, error=outcome)
    else:
        text = display_text(outcome)
        result = CallResult(
            text=f"Error: {redact(text)}" if outcome.is_error else text,
            is_error=outcome.is_error,
            name=name,
            content=outcome.content,
            structured_content=outcome.structured_content,
            raw=outcome.raw,
        )
    if (shown := capped(result.text, limit)) is not result.text:
        result.text, result.truncated = shown, True
    if tool:
        result.server, result.tool, result.provider = tool.server, tool.tool, tool.provider
    return result


def describe(block: Content | ResourceContents) -> str:
    if isinstance(block, Text):
        return block.text
    if isinstance(block, ResourceLink):
        return f"[Resource: {block.uri}] {block.name}"
    if isinstance(block, EmbeddedResource):
        block = block.resource
    if isinstance(block, ResourceContents):
        if block.text is not None:
            return f"[Resource: {block.uri}]\n{block.text}"
        return f"[Resource: {block.uri}, {block.mime_type or 'binary'}, {len(block.data):,} bytes]"
    return f"[{block.type.title()}: {block.mime_type}, {len(block.data):,} bytes]"


def display_text(result: ToolResult) -> str:
    text = "\n\n".join(map(describe, result.content))
    if not text and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return text


def capped(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return (
        f"{text[:limit]}\n[Truncated: the last {len(text) - limit:,} of {len(text):,} characters "
        "were cut. Ask for less at a time.]"
    )
