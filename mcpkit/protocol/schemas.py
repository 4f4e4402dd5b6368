"""Walking JSON Schemas without mistaking a property's name, or a default's data, for a keyword."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcpkit.protocol.messages import Json

SCHEMA_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)
_SCHEMA_VALUES = frozenset(
    {
        *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
        *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
    }
)


def map_subschemas(schema: Json, change: Callable[[Json], Json]) -> Json:
    """A copy of `schema` with `change` applied to each schema directly inside it."""

    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [apply(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SCHEMA_VALUES:
            copy[keyword] = apply(value)
        elif keyword in SCHEMA_MAPS and isinstance(value, dict):
            copy[keyword] = {name: apply(child) for name, child in value.items()}
    return copy


def subschemas(schema: Json) -> list[Json]:
    """`schema` and every schema inside it, at any depth."""
    found = [schema]

    def note(child: Json) -> Json:
        found.append(child)
        return child

    for each in found:
        map_subschemas(each, note)
    return found


def json_types(schema: Any, root: Json) -> set[str] | None:
    """The JSON types that `schema` can accept; None if it does not say."""
    types: set[str] = set()
    # Each part is visited once, since references may form a long chain, a lattice or a circle.
    parts, seen = [schema], set()
    for part in parts:
        if not isinstance(part, dict):
            return None
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(declared := part.get("type"), str | list):
            types.update([declared] if isinstance(declared, str) else map(str, declared))
        elif isinstance(values := part.get("enum"), list) or "const" in part:
            listed = values if values and isinstance(values, list) else [part.get("const")]
            types.update(map(_type_of, listed))
        elif isinstance(reference := part.get("$ref"), str):
            parts.append(resolve(reference, root))
        else:
            options = part.get("anyOf") or part.get("oneOf") or part.get("allOf")
            if not isinstance(options, list):
                return None
            parts += options
    return types or None


def resolve(reference: str, root: Json) -> Any:
    """What a local `$ref` points at; None for any other."""
    first, *steps = reference.split("/")
    target: Any = root if first == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _type_of(value: Any) -> str:
    names = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
    return "null" if value is None else names.get(type(value), "object")
