"""From a value to JSON that fits the schema of its type hint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from pydantic_core import SchemaSerializer, SchemaValidator, ValidationError, from_json, to_json

from mcpkit.errors import McpkitError
from mcpkit.protocol.messages import finite
from mcpkit.protocol.schemas import Place, json_types, subschemas
from mcpkit.server.functions import data
from mcpkit.server.hints.arguments import MAX_FINDINGS
from mcpkit.server.hints.output_check import output_validator
from mcpkit.server.hints.plain_types import Described, plain_type

_NO_NUMBER = "a number is missing, NaN or infinite. The hint `float | None` sends NaN as null"


class Encoder:
    """Writes the values of one type hint, which `schema` describes.

    Args:
        hint: The type.
        names: The locals that its forward references may name.
    """

    def __init__(self, hint: Any, names: Mapping[str, Any] = {}) -> None:
        found = Described({}, {"type": "any"}) if hint is Any else plain_type(hint, "serialization")
        if found is None:
            from mcpkit.server.hints.schema import adapter_for, json_schema

            adapter = adapter_for(hint, names)
            found = Described(json_schema(adapter, "serialization"), adapter.core_schema)
        self.schema, self._core = found

    @cached_property
    def _validate(self) -> Callable[[Any], Any]:
        return SchemaValidator(self._core).validate_python

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return SchemaSerializer(self._core)

    @cached_property
    def _checker(self) -> SchemaValidator:
        return output_validator(self.schema)

    @cached_property
    def _null_may_be_a_number(self) -> bool:
        return any(
            ((types := json_types(part, self.schema)) is None or {"null", "number"} <= types)
            or (part.get("type") == "object" and part.get("additionalProperties") is True)
            for part in subschemas(self.schema)
        )

    def encode(self, value: Any, other: Callable[[Any], Any] = lambda value: value) -> bytes:
        """The JSON. `other` sees each unusual object of a value that has to be converted.

        Raises:
            ValueError: If the value does not fit.
        """
        if read := data.reader_of(value.__class__):
            value = read(value)
        try:
            return self._encode(value, data.converted)
        except McpkitError:
            raise
        except Exception:
            return self._encode_converted(data.plain(value, other))

    def _encode_converted(self, value: Any) -> bytes:
        # Some drivers give rows as named tuples, which are arrays unless the hint wants objects.
        root = Place(self.schema)
        if root.types == {"object"}:
            value = data.by_name(value)
        elif type(value) is list and root.at(0).types == {"object"}:
            value = list(map(data.by_name, value))
        # pydantic would keep only the text of an error that a fallback raised.
        unknown: list[Any] = []
        try:
            sent = self._encode(value, unknown.append)
        except ValidationError as error:
            if error.error_count() <= MAX_FINDINGS and any(map(_lacks_number, error.errors())):
                raise data.UnwritableError(_NO_NUMBER) from error
            raise
        if unknown:
            raise data.UnwritableError(f"JSON has no form for the type {type(unknown[0]).__name__}")
        return sent

    def _encode(self, value: Any, fallback: Callable[[Any], Any]) -> bytes:
        value, writer = self._validate(value), self._serializer
        sent = writer.to_json(value, by_alias=True, warnings="error", fallback=fallback)
        # pydantic writes null for NaN, which is right, and for an infinity, which is not.
        if self._null_may_be_a_number and sent.find(b"null") >= 0:
            meant = to_json(
                writer.to_python(value, by_alias=True), bytes_mode="hex", fallback=lambda _: None
            )
            if meant.find(b"Infinity") >= 0:
                sent = to_json(data.with_infinities(from_json(sent), from_json(meant)))
        if self.schema:
            self._checker.validate_json(sent)
        return finite(sent)


def _lacks_number(finding: Any) -> bool:
    given = finding["input"]
    return finding["type"] == "float_type" and (given is None or str(given).endswith("Infinity"))


ANYTHING = Encoder(Any)
_shared = lru_cache(maxsize=256, typed=True)(Encoder)


def encoder_for(hint: Any, names: Mapping[str, Any]) -> Encoder:
    """Many tools return one type, so they share, unless it is unhashable or needs local names."""
    with suppress(Exception):
        return _shared(hint)
    return Encoder(hint, names)
