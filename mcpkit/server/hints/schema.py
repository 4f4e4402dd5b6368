"""From type hints to small, portable JSON Schemas that mean what pydantic's do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Flag
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import json_types, map_subschemas, subschemas
from mcpkit.server.hints.publishing import READS, Mode, merged, published

# A definition that would inline to more subschemas than this stays a reference, since shared
# definitions can double in size at each level.
MAX_INLINED = 1000

_DEFS = "#/$defs/"
# pydantic's values can break these formats: "PT1.5S", a "|" in a URL, an accent in an address.
_UNSURE_FORMATS = ("duration", "uri", "email", "regex")
_FIELD_HOLDERS = ("model-fields", "dataclass-args", "typed-dict")
_SEES_INPUT = ("function-before", "function-wrap")


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value

    def enum_schema(self, schema: Any) -> Json:
        found = super().enum_schema(schema)
        if issubclass(schema["cls"], Flag):  # Its members combine into values that are not listed.
            found = {key: value for key, value in found.items() if key not in ("enum", "const")}
        return found

    def datetime_schema(self, schema: Any) -> Json:
        return self._zoned(schema, super().datetime_schema(schema))

    def time_schema(self, schema: Any) -> Json:
        return self._zoned(schema, super().time_schema(schema))

    def _zoned(self, core: Any, schema: Json) -> Json:
        # The format promises an offset from UTC, which a naive value lacks and we cannot know.
        if self.mode == "serialization" and core.get("tz_constraint") in (None, "naive"):
            schema.pop("format", None)
        return schema

    def ser_schema(self, schema: Any) -> Json | None:
        # pydantic takes a serializer with no return hint to keep the type, which few do.
        module = str(getattr(schema.get("function"), "__module__", ""))
        unhinted = schema["type"] == "function-plain" and "return_schema" not in schema
        if unhinted and module.partition(".")[0] not in ("pydantic", "pydantic_extra_types"):
            return {}
        return super().ser_schema(schema)


class _ClosingGenerator(_Generator):
    """Says of each class whose unknown keys will be refused that it has no others."""

    def __init__(self) -> None:
        super().__init__()
        self._seeing_keys: list[Any] = []

    def function_before_schema(self, schema: Any) -> Json:
        self._note_validator(schema)
        return super().function_before_schema(schema)

    def function_wrap_schema(self, schema: Any) -> Json:
        self._note_validator(schema)
        return super().function_wrap_schema(schema)

    def _note_validator(self, core: Any) -> None:
        """A validator of a whole class lies around the class's schema, and is bound to it."""
        owner = getattr(core["function"]["function"], "__self__", None)
        while core["type"].startswith("function-") and "schema" in core:
            core = core["schema"]
        if owner is core.get("cls"):
            self._seeing_keys.append(owner)

    def model_schema(self, schema: Any) -> Json:
        return self._closed(schema, super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Json:
        return self._closed(schema, super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Json:
        return self._closed(schema, super().typed_dict_schema(schema))

    def _closed(self, core: Any, schema: Json) -> Json:
        if "cls" not in core or core.get("root_model") or "properties" not in schema:
            return schema
        if core.get("custom_init") or core["cls"] in self._seeing_keys:
            return schema
        config, inner = core.get("config", {}), core
        while inner["type"] not in _FIELD_HOLDERS:
            if inner["type"] in _SEES_INPUT or (inner := inner.get("schema")) is None:
                return schema
        # A caller may send back what a tool returned, with the fields that were computed.
        if not inner.get("computed_fields") and "extra_fields_behavior" not in config:
            schema.setdefault("additionalProperties", False)
        if schema.get("additionalProperties") is False:
            schema[READS] = _keys_read(inner["fields"], config)
        return schema


def _keys_read(fields: Any, config: Any) -> list[str]:
    keys = []
    for name, field in fields.items() if type(fields) is dict else ((f["name"], f) for f in fields):
        alias = field.get("validation_alias")
        if alias is None or config.get("validate_by_name"):
            keys.append(name)
        if alias is not None and config.get("validate_by_alias", True):
            paths = [[alias]] if type(alias) is str else alias
            keys += [path[0] for path in paths] if type(paths[0]) is list else paths[:1]
    return keys


def adapter_for(annotation: Any, names: Mapping[str, Any] = {}) -> TypeAdapter[Any]:
    """A complete adapter. `names` resolves forward references to a function's local types."""
    try:
        return _complete_adapter(annotation, names)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
    from mcpkit.server.hints.typed_dicts import backported

    with backported(annotation, names):
        return _complete_adapter(annotation, names)


def _complete_adapter(annotation: Any, names: Mapping[str, Any]) -> TypeAdapter[Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    if not adapter.pydantic_complete:
        adapter.rebuild(_types_namespace=dict(names))  # Documented, despite its underscore.
    return adapter


def exact_schema(adapter: TypeAdapter[Any], mode: Mode, *, closed: bool = False) -> Json:
    """The adapter's schema, inlined, and with no title that the author did not write."""
    generator = _ClosingGenerator() if closed else _Generator()
    roots, found = generator.generate_definitions([("root", mode, adapter.core_schema)])
    definitions = {str(name): _without_class_title(name, schema) for name, schema in found.items()}
    return _Inliner(definitions, mode).run(roots["root", mode])


def json_schema(adapter: TypeAdapter[Any], mode: Mode) -> Json:
    """The same, as it is published."""
    schema = exact_schema(adapter, mode)
    return published(schema) if mode == "validation" else schema


def _without_class_title(name: str, schema: Json) -> Json:
    letters = re.sub(r"[\W_]", "", str(schema.get("title", "")).partition("[")[0], flags=re.ASCII)
    generated = " " not in str(schema.get("title", "")).partition("[")[0] and (
        letters in re.sub(r"[\W_]", "", name)
    )
    return {key: value for key, value in schema.items() if key != "title" or not generated}


class _Inliner:
    def __init__(self, definitions: dict[str, Json], mode: Mode) -> None:
        self._definitions = definitions
        self._mode = mode
        self._uses = {name: _references(schema) for name, schema in definitions.items()}
        self._sizes: dict[str, int] = {}

    def run(self, root: Json) -> Json:
        schema = self._expand(root, force=True)
        kept: Json = {}
        wanted = _references(schema)
        while wanted:
            if (name := wanted.pop()) not in kept and name in self._definitions:
                kept[name] = self._expand(self._definitions[name])
                wanted += _references(kept[name])
        return {**schema, "$defs": dict(sorted(kept.items()))} if kept else schema

    def _expand(self, schema: Json, force: bool = False) -> Json:
        # An OpenAPI keyword, whose mapping would point at definitions that are gone.
        rest = {key: value for key, value in schema.items() if key != "discriminator"}
        rest = map_subschemas(rest, self._expand)
        name = str(rest.get("$ref", "")).removeprefix(_DEFS)
        if name in self._definitions and (force or self._inlines(name)):
            del rest["$ref"]
            rest = merged(self._expand(self._definitions[name], force), rest)
        if json_types(rest.get("propertyNames"), rest) not in (None, {"string"}):
            del rest["propertyNames"]  # Keys are text in JSON, so no key could meet it.
        if self._mode == "serialization" and rest.get("format") in _UNSURE_FORMATS:
            del rest["format"]
        return _with_items(rest) if rest.get("type") == "array" and "items" not in rest else rest

    def _inlines(self, name: str) -> bool:
        return not self._is_recursive(name) and self._size(name) <= MAX_INLINED

    def _is_recursive(self, name: str) -> bool:
        seen: set[str] = set()
        reached = list(self._uses[name])
        while reached:
            if (other := reached.pop()) not in seen:
                seen.add(other)
                reached += self._uses.get(other, ())
        return name in seen

    def _size(self, name: str) -> int:
        if name not in self._sizes:
            inlined = [use for use in self._uses[name] if use in self._uses and self._inlines(use)]
            own = 1 + len(self._definitions[name].get("properties", ()))
            self._sizes[name] = own + sum(map(self._size, inlined))
        return self._sizes[name]


def _references(schema: Json) -> list[str]:
    found = (str(each.get("$ref", "")) for each in subschemas(schema))
    return [reference.removeprefix(_DEFS) for reference in found if reference.startswith(_DEFS)]


def _with_items(array: Json) -> Json:
    """Editors and model providers refuse an array without `items`, which a tuple has no need of."""
    first = array.get("prefixItems", [])
    if not first or array.get("maxItems") != len(first):
        return array | {"items": {}}
    kinds = [kind for index, kind in enumerate(first) if kind not in first[:index]]
    if len(kinds) > 1:
        return array | {"items": {"anyOf": kinds}}
    return {key: part for key, part in array.items() if key != "prefixItems"} | {"items": kinds[0]}
