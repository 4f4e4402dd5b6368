"""What is wrong with a JSON Schema, for a validator and for the model providers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcpkit.host.schemas import properties
from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.schemas import json_types, subschemas
from mcpkit.support.text import quoted, shorten

_ROOT_KEYWORDS = {
    **dict.fromkeys(("oneOf", "anyOf", "allOf"), "Anthropic and OpenAI refuse"),
    **dict.fromkeys(("enum", "const", "not"), "OpenAI refuses"),
}
_PARAMETER_NAME = re.compile(r"\w{1,64}", re.ASCII)
# OpenAI's, in strict mode.
MAX_PROPERTIES = 5000
MAX_ENUM_VALUES = 1000


def _validator(schema: Json) -> Any:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    named = isinstance(schema.get("$schema"), str)
    with suppress(ValueError):
        return validator_for(schema if named else {}, default=Draft202012Validator)
    return Draft202012Validator


def faults(schema: Json) -> Iterator[str]:
    """Why a validator cannot use the schema. Nothing is ever fetched."""
    kind = _validator(schema)
    try:
        # With no format checker: a pattern is ECMAScript's, and Python's syntax differs.
        error = next(kind(kind.META_SCHEMA).iter_errors(schema), None)
    except RecursionError:
        yield "is nested too deeply to validate"
        return
    if error is not None:
        path = "/".join(map(str, error.absolute_path)) or "the root"
        yield f"is not valid: at {quoted(path)}, {shorten(error.message)}"
        return
    parts = subschemas(schema)
    if any("$id" in part for part in parts[1:]):
        return  # References then have other bases.
    anchors = {f"#{part.get('$anchor') or part.get('$dynamicAnchor')}" for part in parts}
    own = str(schema.get("$id", "")).removesuffix("#")
    for part in parts:
        if isinstance(reference := part.get("$ref"), str):
            local = reference.removeprefix(own) or "#"
            if local not in anchors and not _leads_somewhere(local, schema):
                yield f"refers to {quoted(reference)}, which is not in it"


def _leads_somewhere(reference: str, root: Json) -> bool:
    first, *steps = unquote(reference).split("/")
    target: Any = root
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        return False
    return first == "#"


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
