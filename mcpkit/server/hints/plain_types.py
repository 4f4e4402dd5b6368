"""Schemas for the commonest hints, put together without pydantic's general machinery.

Importing and running that is much of a server's start-up. Here it runs only for a model, once,
however many functions mention it. pydantic-core still validates, and a test holds these schemas
equal to pydantic's. A function gives None for what it cannot describe.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from mcpkit.protocol.messages import Json
from mcpkit.server.hints.publishing import Mode
from mcpkit.server.hints.signature import EMPTY, Parameter

_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean"}
# For each of annotated-types' classes: its attribute, which pydantic-core also calls it, and its
# JSON Schema keyword for each type of core schema.
_BOUNDS: dict[str, tuple[str, dict[str, str]]] = {
    "Ge": ("ge", {"int": "minimum", "float": "minimum"}),
    "Le": ("le", {"int": "maximum", "float": "maximum"}),
    "Gt": ("gt", {"int": "exclusiveMinimum", "float": "exclusiveMinimum"}),
    "Lt": ("lt", {"int": "exclusiveMaximum", "float": "exclusiveMaximum"}),
    "MinLen": ("min_length", {"str": "minLength", "list": "minItems"}),
    "MaxLen": ("max_length", {"str": "maxLength", "list": "maxItems"}),
}


class Described(NamedTuple):
    """A type as JSON Schema, and as pydantic-core's schema."""

    schema: Json
    core: Any


def plain_type(hint: Any, mode: Mode, closed: bool = False) -> Described | None:
    """A scalar, a choice of strings or a model; or lists, dicts and optionals of those."""
    if type(hint) is type and hint in _SCALARS:
        return Described({"type": _SCALARS[hint]}, {"type": hint.__name__})
    origin, parts = get_origin(hint), get_args(hint)
    if origin is None and isinstance(hint, type) and hasattr(hint, "model_fields"):
        return _model(hint, mode, closed)
    if origin is Literal and len(parts) > 1 and all(type(part) is str for part in parts):
        return Described(
            {"type": "string", "enum": list(parts)}, {"type": "literal", "expected": list(parts)}
        )
    if origin is list and len(parts) == 1 and (item := plain_type(parts[0], mode, closed)):
        return Described(
            {"type": "array", "items": item.schema}, {"type": "list", "items_schema": item.core}
        )
    if origin is dict and len(parts) == 2 and parts[0] in (str, int):
        keys = {} if parts[0] is str else {"keys_schema": {"type": "int"}}
        return (item := plain_type(parts[1], mode, closed)) and Described(
            {"type": "object", "additionalProperties": item.schema},
            {"type": "dict", "values_schema": item.core, **keys},
        )
    if _is_optional(hint) and (item := plain_type(parts[0], mode, closed)):
        return Described({"anyOf": [item.schema, {"type": "null"}]}, _nullable(item.core))
    return None


def _is_optional(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType) and get_args(hint)[1:] == (NoneType,)


def _nullable(core: Any) -> Any:
    return {"type": "nullable", "schema": core}


@lru_cache(maxsize=512)
def _model(model: Any, mode: Mode, closed: bool) -> Described | None:
    """None for one with definitions, which would have to be merged with those of others."""
    from mcpkit.server.hints.schema import adapter_for, exact_schema

    with suppress(Exception):  # The general way reports it.
        adapter = adapter_for(model)
        if adapter.core_schema["type"] != "definitions":
            schema = exact_schema(adapter, mode, closed=closed)
            return None if "$defs" in schema else Described(schema, adapter.core_schema)
    return None


def plain_arguments(
    parameters: Sequence[Parameter], descriptions: Mapping[str, str], ignore_extra: bool
) -> Described | None:
    properties, fields = {}, {}
    for name, hint, default in parameters:
        if not _is_plain_default(default):
            return None
        found = _parameter(hint, descriptions.get(name), default is None, not ignore_extra)
        if found is None:
            return None
        shown = {} if default is EMPTY or default is None else {"default": default}
        properties[name] = found.schema | shown
        core = _nullable(found.core) if default is None else found.core
        fields[name] = {"type": "typed-dict-field", "schema": core, "required": default is EMPTY}
    schema: Json = {"type": "object", "properties": properties}
    if names := [name for name, field in fields.items() if field["required"]]:
        schema["required"] = names
    if not ignore_extra:
        schema["additionalProperties"] = False
    holder = {
        "type": "typed-dict",
        "fields": fields,
        "extra_behavior": "ignore" if ignore_extra else "forbid",
        "config": {"allow_inf_nan": False},
    }
    return Described(schema, holder)


def _parameter(
    hint: Any, description: str | None, optional: bool, closed: bool
) -> Described | None:
    """A description in the hint wins over `description`. An optional one's null is left out."""
    extras: Sequence[Any] = ()
    if get_origin(hint) is Annotated:
        hint, *extras = get_args(hint)
    if optional and _is_optional(hint):
        hint = get_args(hint)[0]
    if len(extras) > 1 or (found := plain_type(hint, "validation", closed)) is None:
        return None
    if extras and type(extras[0]) is str:
        description = extras[0] or description
    elif extras:
        if (found := _bounded(found, extras[0])) is None:
            return None
        description = extras[0].description or description
    return Described(
        found.schema | ({"description": description} if description else {}), found.core
    )


def _bounded(plain: Described, field: Any) -> Described | None:
    """With the bounds of a `Field` that sets nothing but those and a description."""
    if type(field).__name__ != "FieldInfo":
        return None
    if field.asdict()["attributes"] | {"description": None} != _blank_attributes():
        return None
    schema, core = dict(plain.schema), dict(plain.core)
    for bound in field.metadata:
        attribute, keywords = _BOUNDS.get(type(bound).__name__, ("", {}))
        if core["type"] not in keywords or type(value := getattr(bound, attribute)) is not int:
            return None
        schema[keywords[core["type"]]] = core[attribute] = value
    return Described(schema, core)


@lru_cache(maxsize=1)
def _blank_attributes() -> Any:
    from pydantic.fields import FieldInfo

    return FieldInfo().asdict()["attributes"]


def _is_plain_default(default: Any) -> bool:
    if type(default) is float:
        return isfinite(default)
    return default is EMPTY or default is None or type(default) in _SCALARS
