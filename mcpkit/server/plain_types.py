"""Schemas for the commonest hints, made without importing pydantic's model machinery.

That import is much of a small server's start-up time. pydantic-core still does the validating, and
a test holds these schemas equal to pydantic's. A function gives None for what it cannot describe.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import SchemaValidator

from mcpkit.protocol.messages import Json
from mcpkit.server.output_check import core_schema
from mcpkit.server.signature import EMPTY, Parameter

_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean"}
_NULL = {"type": "null"}


def plain_schema(hint: Any) -> Json | None:
    if type(hint) is type and hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal and len(parts) > 1 and all(type(part) is str for part in parts):
        return {"type": "string", "enum": list(parts)}
    if origin is list and len(parts) == 1 and (items := plain_schema(parts[0])):
        return {"type": "array", "items": items}
    if origin is dict and len(parts) == 2 and parts[0] is str and (rest := plain_schema(parts[1])):
        return {"type": "object", "additionalProperties": rest}
    if origin in (Union, UnionType) and len(parts) == 2 and parts[1] is NoneType:
        inner = plain_schema(parts[0])
        return inner and {"anyOf": [inner, dict(_NULL)]}
    return None


def plain_arguments(
    parameters: Sequence[Parameter], descriptions: Mapping[str, str], ignore_extra: bool
) -> tuple[Json, Any] | None:
    properties, fields = {}, {}
    for name, hint, default in parameters:
        description = descriptions.get(name)
        if get_origin(hint) is Annotated and [*map(type, get_args(hint)[1:])] == [str]:
            hint, description = get_args(hint)
        published = accepted = plain_schema(hint)
        if published is None or not _is_plain_default(default):
            return None
        if default is None:
            published = published.get("anyOf", [published])[0]
            accepted = {"anyOf": [published, _NULL]}
        properties[name] = published | ({"description": description} if description else {})
        if default is not EMPTY and default is not None:
            properties[name]["default"] = default
        required = default is EMPTY
        core = core_schema(accepted)
        fields[name] = {"type": "typed-dict-field", "schema": core, "required": required}
    schema: Json = {"type": "object", "properties": properties}
    if names := [name for name, field in fields.items() if field["required"]]:
        schema["required"] = names
    if not ignore_extra:
        schema["additionalProperties"] = False
    holder: Any = {
        "type": "typed-dict",
        "fields": fields,
        "extra_behavior": "ignore" if ignore_extra else "forbid",
        "config": {"allow_inf_nan": False},
    }
    return schema, SchemaValidator(holder)


def _is_plain_default(default: Any) -> bool:
    if type(default) is float:
        return isfinite(default)
    return default is EMPTY or default is None or type(default) in _SCALARS
