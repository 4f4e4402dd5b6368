"""What is wrong with a JSON Schema, for a validator and for the model providers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcpkit.protocol.messages import Json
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
        if wrong := _first_error(kind(kind.META_SCHEMA), schema):
            yield f"is not valid: {wrong}"
            return
    except RecursionError:
        yield "is nested too deeply to validate"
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


def mismatch(schema: Json, value: Any) -> str | None:
    """How `value` breaks the schema; None if it does not, or if the schema cannot tell."""
    from jsonschema.validators import extend
    from referencing import Registry

    # A server's own patterns could take for ever to match.
    if any("patternProperties" in part for part in subschemas(schema)):
        return None
    kind = extend(_validator(schema), {"pattern": lambda *_: None})  # type: ignore[no-untyped-call]
    bare = {key: part for key, part in schema.items() if key != "$schema"}
    with suppress(Exception):
        return _first_error(kind(bare, registry=Registry()), value)
    return None


def _first_error(validator: Any, value: Any) -> str | None:
    error = next(validator.iter_errors(value), None)
    if error is None:
        return None
    path = "/".join(map(str, error.absolute_path))
    return f"at {quoted(path or 'the root')}, {shorten(error.message)}"


def refusals(schema: Json) -> Iterator[str]:
    """Why a model provider would refuse a valid input schema as it stands."""
    for keyword, who in _ROOT_KEYWORDS.items():
        if keyword in schema:
            yield f'has "{keyword}" at its root, which {who}'
    parts = subschemas(schema)
    for name, part in schema.get("properties", {}).items():
        if not _PARAMETER_NAME.fullmatch(name):
            yield f"has the parameter name {quoted(name)}, which Gemini refuses"
        if isinstance(part, dict) and any(map(_lacks_items, subschemas(part))):
            yield f'has an array with no "items" in {quoted(name)}, which OpenAI refuses'
    for name, part in (schema.get("$defs") or schema.get("definitions") or {}).items():
        if isinstance(part, dict) and any(map(_lacks_items, subschemas(part))):
            yield f'has an array with no "items" in {quoted(name)}, which OpenAI refuses'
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
