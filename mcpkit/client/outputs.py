"""Checks structured results against output schemas. A schema cannot make it fetch or hang."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from time import thread_time
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import map_subschemas, subschemas
from mcpkit.support.text import printable, quoted, shorten

MAX_SECONDS = 2.0

Keyword = Callable[[Any, Any, Any, Json], Any]


class _UnknownDialectError(Exception):
    pass


class OutputSchema:
    def __init__(self, schema: Json) -> None:
        self._schema = schema
        self._validator: Any = None
        self._deadline = 0.0

    def flaw(self, result: Json) -> str | None:
        """Why the result does not fit, or cannot be shown to."""
        if "structuredContent" not in result:
            return "it has no structured content"
        self._deadline = thread_time() + MAX_SECONDS
        try:
            self._validator = self._validator or self._compile()
            error = next(self._validator.iter_errors(result["structuredContent"]), None)
        except TimeoutError:
            return f"checking it takes over {MAX_SECONDS:g} s"
        except Unresolvable as missing:
            return f"the schema refers to {quoted(missing.ref)}, which is not in it"
        except _UnknownDialectError:
            return f"the schema's dialect, {quoted(self._schema['$schema'])}, is not supported"
        except Exception:  # A malformed schema can raise anything.
            return "the schema is not valid"
        if error is None:
            return None
        path = "/".join(map(str, error.absolute_path)) or "the root"
        return f"at {quoted(path)}, {printable(shorten(error.message))}"

    def _compile(self) -> Any:
        schema = self._schema
        default: Any = None if "$schema" in schema else Draft202012Validator
        dialect = validator_for(schema, default)
        if dialect is None:
            raise _UnknownDialectError
        keywords = {**dialect.VALIDATORS, "pattern": _pattern}
        if any("patternProperties" in part for part in subschemas(schema)):
            keywords["patternProperties"] = _pattern_properties
            keywords["additionalProperties"] = _additional_properties
            keywords.pop("unevaluatedProperties", None)  # It would match the patterns itself.
        timed = {name: self._timed(keyword) for name, keyword in keywords.items()}
        kind = extend(dialect, timed)  # type: ignore[no-untyped-call]
        kind.VALIDATORS = timed
        return kind(_undeclared(schema), registry=Registry())

    def _timed(self, keyword: Keyword) -> Keyword:
        def run(validator: Any, wanted: Any, value: Any, schema: Json) -> Any:
            if thread_time() > self._deadline:
                raise TimeoutError
            return keyword(validator, wanted, value, schema)

        return run


def _undeclared(schema: Json) -> Json:
    """On meeting a `$schema`, jsonschema would go back to its own keywords."""
    return map_subschemas({k: v for k, v in schema.items() if k != "$schema"}, _undeclared)


@lru_cache(256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Linear in time, as Python's `re` is not. A pattern that needs backtracking admits all."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return lambda text: True


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{quoted(value)} does not match {quoted(pattern)}")


def _pattern_properties(validator: Any, patterns: Json, value: Any, schema: Json) -> Iterator[Any]:
    for pattern, part in patterns.items() if isinstance(value, dict) else ():
        for key in filter(_matcher(pattern), value):
            yield from validator.descend(value[key], part, path=key)


def _additional_properties(validator: Any, part: Any, value: Any, schema: Json) -> Iterator[Any]:
    matchers = list(map(_matcher, schema.get("patternProperties", ())))
    for key in value if isinstance(value, dict) else ():
        if key not in schema.get("properties", ()) and not any(fits(key) for fits in matchers):
            yield from validator.descend(value[key], part, path=key)
