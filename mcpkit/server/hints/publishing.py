"""From the schema by which arguments are judged to the plainer one that is published."""

from __future__ import annotations

from typing import Literal

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import map_subschemas, properties, required

# Whether a schema describes what is taken or what is sent.
Mode = Literal["validation", "serialization"]

# A keyword of our own, never published: every key that the class behind a closed schema reads.
READS = "x-mcpkit-reads"

_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "deprecated"})
_NULL = {"type": "null"}


def published(schema: Json) -> Json:
    """A copy in which `x: T | None = None` is a plain T that may be left out."""
    copy = map_subschemas(schema, published)
    copy.pop(READS, None)
    for name, field in properties(copy).items():
        optional = isinstance(field, dict) and field.get("default", ...) is None
        if optional and name not in required(copy):
            copy["properties"][name] = without_null(field)
    return copy


def without_null(field: Json) -> Json:
    """A field that defaults to null, described without it."""
    rest = {key: value for key, value in field.items() if (key, value) != ("default", None)}
    if None in rest.get("enum", ()) and len(rest["enum"]) > 1:
        rest["enum"] = [value for value in rest["enum"] if value is not None]
        if all(isinstance(value, str) for value in rest["enum"]):
            rest["type"] = "string"
    if _NULL not in rest.get("anyOf", ()):
        return rest
    options = [option for option in rest.pop("anyOf") if option != _NULL]
    return merged(options[0], rest) if len(options) == 1 else {"anyOf": options, **rest}


def merged(inner: Json, outer: Json) -> Json:
    """One schema that asks what both do. Where both describe, the outer one speaks."""
    clash = any(
        inner.get(key, value) != value for key, value in outer.items() if key not in _ANNOTATIONS
    )
    return {**outer, "allOf": [*outer.get("allOf", ()), inner]} if clash else {**inner, **outer}
