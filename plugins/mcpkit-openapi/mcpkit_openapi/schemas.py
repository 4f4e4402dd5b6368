"""OpenAPI's schemas become small, valid JSON Schema 2020-12 for what a caller sends."""

from __future__ import annotations

import re
import warnings
from functools import lru_cache
from typing import Any

from mcpkit_openapi.document import Document, DocumentError, listed, table
from mcpkit_openapi.names import argument_name, unused
from mcpkit_openapi.parsing import Json

MAX_DESCRIPTION = 500
DEFINITIONS = "#/$defs/"
FILE_ADVICE = "The file's text, or data:<media type>;name=<file name>;base64,<its bytes>."

_LONGEST_WORD = 30
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_NUMBERS = {*_BOUNDS, *_BOUNDS.values()}
_COUNTS = {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")}
_FLAGS = {"uniqueItems", "deprecated"}
_TEXTS = {"format", "contentMediaType", "contentEncoding"}
_CHILDREN = {"items", "additionalProperties", "propertyNames", "contains"}
# A discriminator lets the branches of a oneOf overlap, and so does leaving read-only fields out.
_BRANCHES = {"allOf": "allOf", "anyOf": "anyOf", "oneOf": "anyOf", "prefixItems": "prefixItems"}


def shortened(text: str, limit: int) -> str:
    """`text` without its outer space, and cut at a word if it is over the limit."""
    text = text.strip()
    if len(text) <= limit:
        return text
    # Only a space near the end counts: Chinese, Japanese and JSON have few.
    space = text.rfind(" ", limit - _LONGEST_WORD, limit)
    return text[: space if space > 0 else limit - 1] + "…"


def is_file(schema: Json) -> bool:
    """Whether a converted schema stands for raw bytes."""
    return schema.get("format") == "binary"


class Schemas:
    """Converts a document's schemas. One that is referred to is converted once, when needed.

    Only keywords that help a caller are kept, and only with values that JSON Schema allows. What
    is dropped makes a schema accept more, never less, and the service has the last word.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        # Every reference becomes DEFINITIONS + name. One target may be spelt in several ways.
        self._names: dict[int, str] = {}
        self._originals: dict[str, Any] = {}
        self._converted: dict[str, Json] = {}

    def definition(self, reference: str) -> Json:
        """What a reference in a converted schema points at. It is shared: do not change it."""
        if reference not in self._converted:
            self._converted[reference] = self.convert(self._originals[reference])
        return self._converted[reference]

    def convert(self, node: Any) -> Json:
        """A new schema, whose references are for `definition` to resolve."""
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        schema: Json = {}
        for keyword, value in node.items():
            if keyword == "type":
                if value in _TYPES:
                    schema["type"] = value
                elif types := [name for name in _TYPES if name in listed(value)]:
                    schema["type"] = types
            elif keyword == "description":
                if isinstance(value, str) and value:
                    schema[keyword] = shortened(value, MAX_DESCRIPTION)
            elif keyword == "$ref":
                schema[keyword] = self._refer(value)
            elif keyword == "items" and isinstance(value, list):
                if value:
                    schema["prefixItems"] = [self.convert(each) for each in value]
            elif keyword in _CHILDREN:
                schema[keyword] = value if isinstance(value, bool) else self.convert(value)
            elif keyword in _BRANCHES:
                if branches := [self.convert(each) for each in listed(value)]:
                    schema[_BRANCHES[keyword]] = branches
            elif _is_kept(keyword, value):
                schema[keyword] = value
        if "properties" in node or "required" in node or "allOf" in node:
            self._add_fields(node, schema)
        if patterns := table(node.get("patternProperties")):
            # Patterns are the service's to check, so the fields that they admit are just allowed.
            alone = len(patterns) == 1 and schema.get("additionalProperties") is False
            schema["additionalProperties"] = self.convert(*patterns.values()) if alone else True
        return _modernised(node, schema)

    def _refer(self, reference: Any) -> str:
        target = self._document.target(reference)
        if id(target) not in self._names:
            self._document.follow(target if isinstance(target, dict) else {}, "a schema")
            name = DEFINITIONS + argument_name(reference.rpartition("/")[2])[:40]
            self._names[id(target)] = name = unused(name, self._originals)
            self._originals[name] = target
        return self._names[id(target)]

    def _add_fields(self, node: Json, schema: Json) -> None:
        hidden = self._read_only_fields(node, set())
        fields = {k: v for k, v in table(node.get("properties")).items() if k not in hidden}
        if fields:
            schema["properties"] = {name: self.convert(field) for name, field in fields.items()}
        required = [name for name in listed(node.get("required")) if isinstance(name, str)]
        required += [name for name, field in fields.items() if table(field).get("required") is True]
        if required := [name for name in dict.fromkeys(required) if name not in hidden]:
            schema["required"] = required
        # One part of an allOf may require what another part declares read-only.
        for part in schema.get("allOf", ()) if hidden else ():
            if "required" in part:
                part["required"] = [name for name in part["required"] if name not in hidden]

    def _read_only_fields(self, node: Json, seen: set[int]) -> set[str]:
        if id(node) in seen:
            return set()
        seen.add(id(node))
        names = {k for k, v in table(node.get("properties")).items() if self._is_read_only(v)}
        parts = listed(node.get("allOf"))
        for part in [*parts, self._document.target(node["$ref"])] if "$ref" in node else parts:
            names |= self._read_only_fields(table(part), seen)
        return names

    def _is_read_only(self, field: Any) -> bool:
        field = table(field)
        if "readOnly" in field or not ("$ref" in field or "allOf" in field):
            return field.get("readOnly") is True
        try:
            parts = [field, *listed(field.get("allOf"))]
            return any(self._document.follow(p, "a field").get("readOnly") is True for p in parts)
        except DocumentError:  # Converting the field reports it, if it matters.
            return False


def _is_kept(keyword: str, value: Any) -> bool:
    if keyword == "enum":
        return isinstance(value, list) and bool(value)
    if keyword in _TEXTS:
        return isinstance(value, str)
    if keyword in _COUNTS:
        return type(value) is int and value >= 0
    if keyword in _NUMBERS:
        return type(value) in (int, float)
    if keyword in _FLAGS:
        return value is True
    if keyword == "multipleOf":
        return type(value) in (int, float) and value > 0
    if keyword == "pattern":
        return isinstance(value, str) and _compiles(value)
    return keyword == "const" or (keyword == "default" and value is not None)


@lru_cache(maxsize=1024)
def _compiles(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _modernised(node: Json, schema: Json) -> Json:
    """Respell what Swagger and OpenAPI 3.0 say in their own way."""
    for bound, exclusive in _BOUNDS.items():
        if bound in schema and node.get(exclusive) is True:
            schema[exclusive] = schema.pop(bound)
    if schema.get("type") == "string" and "enum" in schema:  # YAML reads a bare 1 as a number.
        schema["enum"] = [
            str(v).lower() if isinstance(v, int | float) else v for v in schema["enum"]
        ]
    if schema.get("type") == "array" and not any(
        isinstance(v, list) for v in schema.get("enum", ())
    ):
        schema.pop("enum", None)  # It was meant for the items, and no array could match it.
    raw = schema.get("contentMediaType", "application/json") != "application/json"
    if node.get("type") == "file" or is_file(schema) or (raw and "contentEncoding" not in schema):
        advice = f"{schema.get('description', '')} {FILE_ADVICE}".lstrip()
        schema.update(type="string", format="binary", description=advice)
    if node.get("nullable") is not True and node.get("x-nullable") is not True:
        return schema
    if schema.keys() & {"$ref", "allOf", "anyOf", "const"}:
        words = {"description": schema.pop("description")} if "description" in schema else {}
        branches = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
        return {"anyOf": [*branches, {"type": "null"}], **words}
    if isinstance(declared := schema.get("type"), str) and declared != "null":
        schema["type"] = [declared, "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
