"""Servers' tools as an agent sees them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from math import log
from typing import Any, SupportsIndex, overload

from mcpkit.client import Tool
from mcpkit.errors import ToolError
from mcpkit.host import formats
from mcpkit.host.schemas import with_properties
from mcpkit.protocol.messages import Json
from mcpkit.support.text import quoted


def estimate_tokens(name: str, description: str | None, schema: Json) -> int:
    """Roughly what a definition costs a model, at four characters a token."""
    text = json.dumps([name, description, schema], ensure_ascii=False, separators=(",", ":"))
    return len(text) // 4 + 1


class HostTool:
    """`name` is for the model; `server` knows it as `tool`."""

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
        self._schema = definition.input_schema
        self._call = call

    @cached_property
    def input_schema(self) -> Json:
        return with_properties({**self._schema, "type": "object"})

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.name, self.description, self.input_schema)

    def __call__(self, arguments: Mapping[str, Any] | str | None = None, **options: Any) -> Any:
        """The host's `call`: awaitable from a `Host`, and blocking from a `SyncHost`."""
        return self._call(self.name, arguments, **options)

    def __repr__(self) -> str:
        return f"HostTool({self.name!r})"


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
        """The value of `tools=` in a request to a model provider."""
        return formats.export_tools(self, provider, strict)

    def search(self, query: str, limit: int = 10) -> Tools:
        """The best matches. Rare words count most, and those in a name more than the rest."""
        texts = [
            (_words(f"{tool.server} {tool.tool} {tool.title or ''}"), _words(tool.description))
            for tool in self
        ]
        scores = [100.0 * (query.strip() in (tool.name, tool.tool)) for tool in self]
        for word in _words(query[:1000]):
            hits = [3 * (word in name) + (word in prose) for name, prose in texts]
            if found := sum(map(bool, hits)):
                rarity = log(1 + len(self) / found)
                scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
        ranked = sorted(zip(scores, self, strict=True), key=lambda pair: -pair[0])
        return Tools(tool for score, tool in ranked[:limit] if score or not query.strip())


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    # Crude stems, so that "files" finds "file" and "creating" finds "create".
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", spaced)
    return {re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", word) for word in words}


def parsed_arguments(arguments: object) -> Json:
    """OpenAI's models give their arguments as JSON text."""
    try:
        value = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}.") from None
    if value is not None and not isinstance(value, Mapping):
        raise ToolError(f"The arguments must be a JSON object, not {quoted(type(value).__name__)}.")
    return dict(value or {})
