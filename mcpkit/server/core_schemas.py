"""Stricter copies of pydantic's core schemas. The author's own classes stay as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaValidator

_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


def rebuilt(validator: SchemaValidator, *changes: Callable[[Any], Any]) -> SchemaValidator:
    """A validator like this one, with each change made to every part of its schema."""
    # A pydantic plugin, such as Logfire's, has every validator wrapped.
    own: Any = getattr(validator, "_schema_validator", validator)
    # The rest tells pydantic to build each class's validator anew, and so to see the changes.
    core, *rest = own.__reduce__()[1]
    changed = core
    for change in changes:
        changed = _mapped(changed, change)
    return validator if changed == core else SchemaValidator(changed, *rest)


def _mapped(core: Any, change: Callable[[Any], Any]) -> Any:
    if type(core) in (list, tuple):
        return type(core)(_mapped(part, change) for part in core)
    if type(core) is not dict:
        return core
    is_schema = type(core.get("type")) is str  # As opposed to fields, of which one may be "type".
    data = ("default", "expected", "members", "metadata") if is_schema else ()
    copy = {key: part if key in data else _mapped(part, change) for key, part in core.items()}
    return change(copy) if is_schema else copy


def failing_fast(part: Any) -> Any:
    """Stops at a collection's first wrong item, since each finding takes 100 times its size."""
    return part | {"fail_fast": True} if part["type"] in _COLLECTIONS else part


def strict(part: Any) -> Any:
    return part | {"config": part["config"] | {"strict": True}} if "config" in part else part
