"""Checks a call's arguments, and words what is wrong so that a model can put it right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol

from pydantic_core import ValidationError, from_json, to_json

from mcpkit.errors import McpkitError
from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import json_types, resolve
from mcpkit.protocol.uritemplate import is_json_array
from mcpkit.server.plain_types import plain_arguments
from mcpkit.server.signature import Signature
from mcpkit.support.text import quoted, shorten, suggestion

MAX_PROBLEMS = 8
# pydantic lists all of its findings or none, at about a kilobyte each.
MAX_FINDINGS = 10_000
LARGE_BYTES = 32 * 1024


class ArgumentError(McpkitError):
    """The arguments do not fit. Its text is for the caller."""


class Arguments(Protocol):
    schema: Json

    def check(self, arguments: Json) -> dict[str, Any]:
        """The function's keyword arguments. Raises ArgumentError."""


class TypedArguments:
    """Arguments that type hints describe."""

    def __init__(
        self, signature: Signature, descriptions: Mapping[str, str], ignore_extra: bool = False
    ) -> None:
        found = plain_arguments(signature.arguments, descriptions, ignore_extra)
        if found is None:
            from mcpkit.server.parameters import described_arguments

            found = described_arguments(signature, descriptions, ignore_extra)
        self.schema, validator = found
        self.properties: Json = self.schema["properties"]
        self._validator = validator
        self._validate = validator.validate_json

    @cached_property
    def _validate_large(self) -> Any:
        """Stops at a collection's first wrong item, since each finding takes 100 times its size."""
        rebuild, (core, *rest) = self._validator.__reduce__()[:2]
        return rebuild(_failing_fast(core), *rest).validate_json

    def check(self, arguments: Json) -> dict[str, Any]:
        # Through JSON, so that strict types work and the function gets values of its own.
        data = to_json(arguments)
        # pydantic would read true as 1, and `delete(id=true)` must not delete the first note.
        if (data.find(b"true") >= 0 or data.find(b"false") >= 0) and (
            found := _misplaced_boolean(arguments, self.schema, self.schema)
        ):
            path, value = found
            raise ArgumentError(f"{path[1:]}: should be a number (got {str(value).lower()}).")
        try:
            validate = self._validate if len(data) < LARGE_BYTES else self._validate_large
            values: dict[str, Any] = validate(data)
            return values
        except ValidationError as error:
            decoded = decode_embedded_json(arguments, self.schema)
            if to_json(decoded) != data:
                return self.check(decoded)
            raise ArgumentError(describe(error, self.schema)) from None

    def check_text(self, arguments: Json) -> dict[str, Any]:
        """The same for arguments that can only be text, where a list may be written `1,2`."""
        prepared = dict(arguments)
        for name, value in arguments.items():
            if isinstance(value, str) and self.takes_list(name) and not is_json_array(value):
                value = [item.strip() for item in value.split(",")] if value else []
            if isinstance(value, list) and self.takes_list(name):
                item_schema = self.properties[name].get("items")
                value = [_decoded(item, item_schema, self.schema) for item in value]
            prepared[name] = value
        return self.check(prepared)

    def takes_list(self, name: str) -> bool:
        types = json_types(self.properties.get(name), self.schema) or ()
        return "array" in types and "string" not in types


def _failing_fast(core: Any) -> Any:
    if type(core) in (list, tuple):
        return type(core)(map(_failing_fast, core))
    if type(core) is not dict:
        return core
    kind = core.get("type")
    data = ("default", "expected", "members", "metadata") if type(kind) is str else ()
    copy = {key: part if key in data else _failing_fast(part) for key, part in core.items()}
    collection = kind in ("list", "tuple", "set", "frozenset", "dict")
    return copy | {"fail_fast": True} if collection else copy


def first_sentence(error: Exception) -> str:
    return shorten(str(error).partition("\n")[0].partition(". ")[0])


def decode_embedded_json(arguments: Json, schema: Json) -> Json:
    """Decode the values that came as JSON inside a string, where text is not an option."""
    properties = schema.get("properties", {})
    return {key: _decoded(value, properties.get(key), schema) for key, value in arguments.items()}


def _decoded(value: Any, schema: Any, root: Json) -> Any:
    if isinstance(value, str) and "string" not in (json_types(schema, root) or ["string"]):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value


def _misplaced_boolean(value: Any, schema: Any, root: Json) -> tuple[str, bool] | None:
    """The path and value of a boolean that stands where only a number can."""
    if not isinstance(schema, dict) or not isinstance(value, bool | dict | list):
        return None
    if isinstance(value, bool):
        types = json_types(schema, root) or {"boolean"}
        return ("", value) if types & {"integer", "number"} and "boolean" not in types else None
    if "$ref" in schema:
        return _misplaced_boolean(value, resolve(schema["$ref"], root), root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        kind = "object" if isinstance(value, dict) else "array"
        fitting = [option for option in options if kind in (json_types(option, root) or [kind])]
        # Trying several would take exponential time on a recursive union.
        return _misplaced_boolean(value, fitting[0], root) if len(fitting) == 1 else None
    if isinstance(value, dict):
        known, rest = schema.get("properties", {}), schema.get("additionalProperties")
        for key, item in value.items():
            if found := _misplaced_boolean(item, known.get(key, rest), root):
                return f".{shorten(key, 60)}{found[0]}", found[1]
        return None
    first, rest = schema.get("prefixItems", ()), schema.get("items")
    for index, item in enumerate(value):
        if found := _misplaced_boolean(item, first[index] if index < len(first) else rest, root):
            return f"[{index}]{found[0]}", found[1]
    return None


def describe(error: ValidationError, schema: Json) -> str:
    """pydantic's findings as short plain lines."""
    if error.error_count() > MAX_FINDINGS:
        return f"{error.error_count():,} values do not fit. Send a few of them to see why."
    problems: dict[str, None] = {}
    for detail in error.errors(include_url=False)[: MAX_PROBLEMS * 4]:
        path, holder = _locate(detail["loc"], schema, detail["type"] == "extra_forbidden")
        if detail["type"] == "missing":
            text = "is required."
        elif detail["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            valid = list(holder.get("properties", ()))
            listed = f"Valid names: {', '.join(valid)}." if valid else "None are taken."
            text = f"is not a known argument.{suggestion(str(detail['loc'][-1]), valid)} {listed}"
        else:
            text = detail["msg"].removeprefix("Input ").removeprefix("Value error, ").rstrip(".")
            text = shorten(text, 400) + _shown(detail["input"], holder, detail["loc"]) + "."
        problems[f"{path}: {text}" if path else text] = None
    lines = list(problems)
    return "\n".join(lines[:MAX_PROBLEMS] + ["And more."] * (len(lines) > MAX_PROBLEMS))


def _shown(value: Any, holder: Json, location: Sequence[int | str]) -> str:
    field = holder.get("properties", {}).get(location[-1], {}) if location else {}
    if isinstance(value, dict | list) or field.get("writeOnly"):
        return ""
    return f" (got {quoted(value, 60) if value is not None else 'null'})"


def _locate(location: Sequence[int | str], schema: Json, unknown: bool) -> tuple[str, Json]:
    """A readable path, and the object schema that holds its end. Union labels are left out."""
    path, holder = "", schema
    for position, step in enumerate(location):
        if isinstance(step, int):
            path, schema = f"{path}[{step}]", schema.get("items") or {}
            continue
        is_last_key = unknown and position == len(location) - 1
        options = schema.get("anyOf") or schema.get("oneOf") or ()
        real = [option for option in options if option.get("type") != "null"]
        if len(real) == 1:
            schema = real[0]
        elif real and not is_last_key:
            following = location[position + 1] if position + 1 < len(location) else None
            schema = next((o for o in real if following in o.get("properties", ())), real[0])
            continue
        path, holder = f"{path}.{shorten(step, 60)}", schema
        schema = schema.get("properties", {}).get(step) or {}
    return path.removeprefix("."), holder
