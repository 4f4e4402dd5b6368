"""Servers' tools as an agent sees them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, SupportsIndex, overload

from mcpkit.client import Tool
from mcpkit.host import formats
from mcpkit.host.schemas import aliases, with_properties, without_placeholder_nulls
from mcpkit.protocol.apps import for_model, view_of
from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import Place
from mcpkit.search.finding import Candidate, find, find_async, tool_text
from mcpkit.search.ranker import Ranker, ToolText

# As a model gives them: a mapping, or JSON text.
Arguments = Mapping[str, Any] | str | None


def estimate_tokens(name: str, description: str | None, schema: Json) -> int:
    """Roughly what a definition costs a model, at four characters a token."""
    text = json.dumps([name, description, schema], ensure_ascii=False, separators=(",", ":"))
    return len(text) // 4 + 1


class HostTool:
    """One of a host's tools. Calling it calls the host.

    Attributes:
        name: What a model calls it, such as `mcp_files_read`.
        server: The name of its server.
        tool: That server's own name for it.
        provider: What found the server's entry.
        title: Its name for people, if it has one.
        description: What it does. It may be empty.
        output_schema: The JSON Schema of its structured content, if it has one.
        annotations: The server's hints, such as `readOnlyHint`.
        raw: Its definition as on the wire, after the policies.
        view_uri: The address of the page that shows its calls, if it has one.
    """

    def __init__(
        self,
        name: str,
        server: str,
        provider: str | None,
        definition: Tool,
        call: Callable[..., Any],
    ) -> None:
        self.name = name
        self.server = server
        self.tool = definition.name
        self.provider = provider
        self.title = definition.title
        self.description = definition.description or ""
        self.output_schema = definition.output_schema
        self.annotations = definition.annotations
        self.raw = definition.raw
        self.view_uri = view_of(definition.raw)
        self._schema = definition.input_schema
        self._call = call

    @cached_property
    def input_schema(self) -> Json:
        """The JSON Schema of the arguments, which is always an object's."""
        return with_properties({**self._schema, "type": "object"})

    @cached_property
    def _text(self) -> ToolText | None:
        return tool_text(self.raw, self.server) if for_model(self.raw) else None

    @property
    def tokens(self) -> int:
        """Roughly what the definition costs a model."""
        return estimate_tokens(self.name, self.description, self.input_schema)

    @cached_property
    def _restoring(self) -> tuple[Place, dict[str, str]]:
        real_names = {alias: name for name, alias in aliases(self._schema).items()}
        return Place(self._schema), real_names

    def __call__(self, arguments: Arguments = None, **options: Any) -> Any:
        """The host's `call`: awaitable from a `Host`, and blocking from a `SyncHost`."""
        return self._call(self.name, arguments, **options)

    def __repr__(self) -> str:
        return f"HostTool({self.name!r})"


def arguments_for_server(tool: HostTool, arguments: Json) -> Json:
    """A model's arguments, with what an export changed in the schema changed back."""
    root, real_names = tool._restoring  # noqa: SLF001
    renames = {alias: name for alias, name in real_names.items() if name not in arguments}
    named = {renames.get(name, name): value for name, value in arguments.items()}
    restored: Json = without_placeholder_nulls(named, root)
    return restored


def search_text(tool: HostTool) -> ToolText | None:
    """What a search reads of a tool, worked out once. None if it is only for views."""
    return tool._text  # noqa: SLF001


class Tools(list[HostTool]):
    """A list that also takes a name, as in `name in tools` and `tools[name]`."""

    def __contains__(self, item: object) -> bool:
        return any(item in (tool, tool.name) for tool in self)

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> HostTool: ...
    @overload
    def __getitem__(self, key: slice) -> Tools: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return {tool.name: tool for tool in self}[key]
        found = super().__getitem__(key)
        return Tools(found) if isinstance(key, slice) else found

    def export(self, provider: formats.Provider, *, strict: bool = False) -> list[Any]:
        """The value of `tools=` in a request to a model provider.

        Schemas are rewritten where the provider would refuse them, and `call` takes the arguments
        that a model then gives. Tools that are meant only for an app are left out. It warns if
        there are more tools than the provider takes.

        Args:
            provider: `"anthropic"`, `"openai"`, `"openai-responses"` or `"gemini"`.
            strict: Whether to use OpenAI's strict mode for each schema that it can express.

        Raises:
            ConfigError: The provider is unknown, or has no strict mode.
        """
        return formats.export_tools([t for t in self if for_model(t.raw)], provider, strict)

    def search(self, query: str, limit: int = 10, *, ranker: str | Ranker | None = None) -> Tools:
        """The tools that best serve `query`, best first.

        Args:
            query: Keywords, a question, or a tool's name. Empty, it matches every tool.
            limit: The most to return.
            ranker: A `Ranker` or its name. By default `MCPKIT_SEARCH` names it, or it is
                `keywords`.

        Raises:
            ConfigError: No plugin provides that ranker, or `limit` is not a count.
        """
        return Tools(find(self._candidates(), query, limit, ranker))

    async def search_async(
        self, query: str, limit: int = 10, *, ranker: str | Ranker | None = None
    ) -> Tools:
        """`search` in a thread, so that a ranker with a model does not hold up the event loop.

        Args:
            query: What is wanted, in plain words.
            limit: The most tools to return.
            ranker: A `Ranker` or its name, in place of the default.
        """
        return Tools(await find_async(self._candidates(), query, limit, ranker))

    def _candidates(self) -> list[Candidate[HostTool]]:
        return [(tool, tool.name, text) for tool in self if (text := search_text(tool))]
