"""What the model providers refuse in a valid JSON Schema."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.schemas import json_types, properties, subschemas
from mcpkit.support.text import quoted

_ROOT_KEYWORDS = {
    **dict.fromkeys(("oneOf", "anyOf", "allOf"), "Anthropic and OpenAI refuse"),
    **dict.fromkeys(("enum", "const", "not"), "OpenAI refuses"),
}
_PARAMETER_NAME = re.compile(r"\w{1,64}", re.ASCII)
# OpenAI's, in strict mode.
MAX_PROPERTIES = 5000
MAX_ENUM_VALUES = 1000


def refusals(schema: Json) -> Iterator[str]:
    """Why a model provider would refuse a valid input schema as it stands."""
    for keyword, who in _ROOT_KEYWORDS.items():
        if keyword in schema:
            yield f'has "{keyword}" at its root, which {who}'
    for name in properties(schema):
        if not _PARAMETER_NAME.fullmatch(name):
            yield f"has the parameter name {quoted(name)}, which Gemini refuses"
    for keyword in ("properties", "$defs", "definitions"):
        # A dialect does not validate the keywords of a later one, so they may hold anything.
        for name, part in (optional(schema, keyword, dict) or {}).items():
            if isinstance(part, dict) and any(map(_lacks_items, subschemas(part))):
                yield f'has an array with no "items" in {quoted(name)}, which OpenAI refuses'
    parts = subschemas(schema)
    for keyword, noun, limit in (
        ("properties", "properties", MAX_PROPERTIES),
        ("enum", "enum values", MAX_ENUM_VALUES),
    ):
        sizes = [len(p[keyword]) for p in parts if isinstance(p.get(keyword), list | dict)]
        if sum(sizes) > limit:
            yield f"has {sum(sizes):,} {noun}, and OpenAI's strict mode takes {limit:,}"


def _lacks_items(part: Json) -> bool:
    is_array = "type" in part and "array" in (json_types(part, {}) or ())
    return is_array and "items" not in part
