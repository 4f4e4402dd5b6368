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


def json_types(schema: Any, root: Json, _followed: tuple[str, ...] = ()) -> set[str] | None:
    """The JSON types that `schema` can accept; None if it does not say."""
    if not isinstance(schema, dict):
        return None
    if isinstance(declared := schema.get("type"), str | list):
        return {declared} if isinstance(declared, str) else set(map(str, declared))
    if "const" in schema or isinstance(schema.get("enum"), list):
        return {_type_of(value) for value in schema.get("enum") or [schema.get("const")]}
    if isinstance(reference := schema.get("$ref"), str) and reference not in _followed:
        return json_types(resolve(reference, root), root, (*_followed, reference))
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if not isinstance(options, list):
        return None
    types = [json_types(option, root, _followed) for option in options]
    return None if None in types else set().union(*filter(None, types))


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
