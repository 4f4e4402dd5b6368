"""Checks encoded output against the schema that was generated for it.

pydantic trusts an instance of the right class, even a dataclass built with wrong values or a model
changed afterwards. Clients check what is sent, so that is checked here, by pydantic-core, which is
far faster than jsonschema. Keywords that pydantic does not generate are not enforced.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_core import SchemaError, SchemaValidator

from mcpkit.protocol.messages import Json

_NUMBER = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
# For each JSON type: pydantic-core's name for it, and for its keywords.
_TYPES = {
    "integer": ("int", _NUMBER | {"multipleOf": "multiple_of"}),
    "number": ("float", _NUMBER),
    "string": ("str", {"minLength": "min_length", "maxLength": "max_length"}),
    "boolean": ("bool", {}),
    "null": ("none", {}),
    "array": ("list", {"minItems": "min_length", "maxItems": "max_length"}),
    "object": ("dict", {"minProperties": "min_length", "maxProperties": "max_length"}),
}


def output_validator(schema: Json) -> SchemaValidator:
    definitions = [
        {**_core_schema(body), "ref": f"#/$defs/{name}"}
        for name, body in schema.get("$defs", {}).items()
    ]
    root = _core_schema(schema)
    if root["type"] == "list" and "items_schema" in root:
        # Each row is dropped once checked. Keeping thousands would set off the garbage collector.
        drop = {"type": "no-info", "function": bool}
        root["items_schema"] = {
            "type": "function-after",
            "function": drop,
            "schema": root["items_schema"],
        }
    core: Any = {"type": "definitions", "schema": root, "definitions": definitions}
    return SchemaValidator(core, {"strict": True})


def _core_schema(schema: Any) -> Any:
    """pydantic-core's form of a generated JSON Schema."""
    if not isinstance(schema, dict):
        return {"type": "any"}
    if str(schema.get("$ref", "")).startswith("#/$defs/"):
        return {"type": "definition-ref", "schema_ref": schema["$ref"]}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        real = [_core_schema(option) for option in options if option != {"type": "null"}]
        union = {"type": "union", "choices": real, "mode": "left_to_right"}
        return union if len(real) == len(options) else {"type": "nullable", "schema": union}
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else None)
    if values and not any(isinstance(value, dict | list) for value in values):
        return {"type": "literal", "expected": values}
    if str(schema.get("type")) not in _TYPES:
        return {"type": "any"}
    name, keywords = _TYPES[schema["type"]]
    core = {"type": name} | {ours: schema[key] for key, ours in keywords.items() if key in schema}
    if name == "str" and "pattern" in schema:
        core |= _pattern(schema["pattern"])
    elif name == "list" and "prefixItems" not in schema:
        core["items_schema"] = _core_schema(schema.get("items"))
    elif name == "dict" and "properties" not in schema:
        core["values_schema"] = _core_schema(schema.get("additionalProperties"))
    elif name == "dict":
        required = schema.get("required", ())
        fields = {
            key: {
                "type": "typed-dict-field",
                "schema": _core_schema(field),
                "required": key in required,
            }
            for key, field in schema["properties"].items()
        }
        extra = "forbid" if schema.get("additionalProperties") is False else "ignore"
        config = {"strict": True}
        return {"type": "typed-dict", "fields": fields, "extra_behavior": extra, "config": config}
    return core


def _pattern(pattern: str) -> Json:
    """Rust's engine takes linear time and knows Unicode classes; only Python's looks around."""
    for engine in ("rust-regex", "python-re"):
        core: Any = {"type": "str", "pattern": pattern, "regex_engine": engine}
        with suppress(SchemaError):
            SchemaValidator(core)
            return dict(core)
    return {}
