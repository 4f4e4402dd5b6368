"""What the operator sets on a server: confinement, overrides, sharing and rules for its tools.

They come from the entry, and from overlays: entries of the same name in mcpkit's own files that
name no command or URL. The user's overlay has the last word. A project's can only narrow.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcpkit.discovery.fields import rule_lists
from mcpkit.discovery.sandbox import Sandbox, narrowed, read_sandbox, sandbox_of
from mcpkit.discovery.spelling import is_comment, strict_flag, strict_object, strict_strings
from mcpkit.errors import ConfigError
from mcpkit.support.text import quoted


class Layer(NamedTuple):
    """An entry or an overlay, expanded and in mcpkit's spelling."""

    fields: Mapping[str, Any]
    folder: Path
    by_user: bool


def read_overrides(value: Any) -> dict[str, dict[str, Any]]:
    """For each tool's name, its `description` and its fixed `arguments`, where they are given.

    Raises:
        ConfigError: A key is unknown or its value is of the wrong kind.
    """
    if not isinstance(value, Mapping):
        raise ConfigError('"overrides" must be an object with a key for each tool')
    overrides = {}
    for tool, given in value.items():
        if is_comment(tool) and not isinstance(given, Mapping):
            continue
        what = f"the override of {quoted(tool)}"
        override = strict_object(given, what, ("description", "arguments"))
        if not isinstance(override.get("description", ""), str):
            raise ConfigError(f'"description" in {what} must be a string')
        if not isinstance(override.get("arguments", {}), Mapping):
            raise ConfigError(f'"arguments" in {what} must be an object of names and values')
        overrides[tool] = {key: item for key, item in override.items() if not is_comment(key)}
    return overrides


def read_profile(value: Any, what: str = "the profile") -> dict[str, Any]:
    """The keys `include` (None for every tool), `exclude`, `readOnly` and `approve`.

    Raises:
        ConfigError: A key is unknown or its value is of the wrong kind.
    """
    table = strict_object(value, what, ("include", "exclude", "readOnly", "approve", "description"))
    return {
        "include": strict_strings(table, "include", what) if "include" in table else None,
        "exclude": strict_strings(table, "exclude", what),
        "readOnly": strict_flag(table, "readOnly", what, False),
        "approve": strict_strings(table, "approve", what),
    }


def combine(
    entry: Layer, overlays: Sequence[Layer], warn: Callable[[str], None], *, own: bool
) -> dict[str, Any]:
    """The controls in force, as `ServerConfig` names them.

    Args:
        own: Whether the entry is in one of mcpkit's files.
    """
    layers = [*overlays, entry]
    rules = [rule for layer in layers for rule in _tool_rules(layer.fields)]
    rules += [["!*", *one.fields["allowTools"]] for one in overlays if "allowTools" in one.fields]
    shared = [strict_flag(layer.fields, "shared", "the entry", True) for layer in layers]
    return {
        "shared": all(shared),
        "sandbox": _sandbox(entry, overlays, warn, own),
        "overrides": _overrides(sorted(layers, key=lambda layer: not layer.by_user)),
        "deny_tools": [tool for layer in layers for tool in layer.fields.get("denyTools", ())],
        "tool_rules": rules,
    }


def _tool_rules(fields: Mapping[str, Any]) -> list[list[str]]:
    lists = fields.get("toolRules", [])
    if not isinstance(lists, list):
        raise ConfigError('"toolRules" must be a list, such as ["!*", "read_*"]')
    return [strict_strings({"toolRules": r}, "toolRules", "the entry") for r in rule_lists(lists)]


def _sandbox(
    entry: Layer, overlays: Sequence[Layer], warn: Callable[[str], None], own: bool
) -> Sandbox | None:
    given = [layer for layer in overlays if "sandbox" in layer.fields]
    wishes = [layer for layer in given if not layer.by_user]
    if users := next((layer for layer in given if layer.by_user), None):
        sandbox = read_sandbox(users.fields["sandbox"], users.folder)
        wishes += [entry] if own and "sandbox" in entry.fields else []
    else:
        sandbox = sandbox_of(entry.fields, entry.folder, warn, own=own)
    for wish in wishes:
        sandbox = narrowed(sandbox, wish.fields["sandbox"], wish.folder)
    if sandbox and entry.fields["type"] != "stdio":
        raise ConfigError('"sandbox" can confine only a stdio server')
    return sandbox


def _overrides(strongest_first: Sequence[Layer]) -> dict[str, dict[str, Any]]:
    merged: dict[str, dict[str, Any]] = {}
    for layer in reversed(strongest_first):
        for tool, override in read_overrides(layer.fields.get("overrides", {})).items():
            weaker = merged.get(tool, {})
            merged[tool] = weaker | override
            if "arguments" in override:
                merged[tool]["arguments"] = {**weaker.get("arguments", {}), **override["arguments"]}
    return merged
