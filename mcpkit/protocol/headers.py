"""The parts of a request's body that Streamable HTTP repeats in headers."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from mcpkit.protocol.messages import Json
from mcpkit.protocol.schemas import properties, subschemas
from mcpkit.support.text import quoted

# For each method that has an Mcp-Name header, the parameter that it repeats.
NAME_PARAMS = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}

# What follows "Mcp-Param-" in a header's name, and the path to the argument that it repeats.
HeaderParams: TypeAlias = Mapping[str, tuple[str, ...]]

_MARK = "x-mcp-header"
# What HTTP allows as the name of a header or a method.
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
_OPEN, _CLOSE = "=?base64?", "?="


def encode_value(value: str | int | float | bool) -> str:
    """The header form of an argument: itself when that is safe, otherwise Base64."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if _PLAIN.fullmatch(text) and not _is_wrapped(text):
        return text
    return _OPEN + b64encode(text.encode()).decode() + _CLOSE


def decode_value(header: str) -> str:
    """The text that a header stands for. Raises ValueError for a malformed one."""
    if _is_wrapped(header):
        return b64decode(header[len(_OPEN) : -len(_CLOSE)], validate=True).decode()
    if not (header.isascii() and header.replace("\t", " ").isprintable()):
        raise ValueError("a header value must be printable ASCII, or Base64")
    return header


def _is_wrapped(text: str) -> bool:
    return text.startswith(_OPEN) and text[len(_OPEN) :].endswith(_CLOSE)


def argument_at(arguments: Any, path: tuple[str, ...]) -> Any:
    """The argument at `path`; None when it is absent."""
    for key in path:
        arguments = arguments.get(key) if isinstance(arguments, dict) else None
    return arguments


def header_params(input_schema: Json) -> HeaderParams:
    """Read a tool's `x-mcp-header` marks. Raises ValueError if one breaks the rules."""
    found: dict[str, tuple[str, ...]] = {}
    for schema, path in _marked(input_schema):
        name = schema[_MARK]
        declared = schema.get("type")
        types = [t for t in (declared if isinstance(declared, list) else [declared]) if t != "null"]
        if not isinstance(name, str) or not TOKEN.fullmatch(name):
            problem = "is not a legal header name"
        elif not path:
            problem = "must be on a property reached through `properties` alone"
        elif not types or any(t not in ("string", "integer", "boolean") for t in types):
            problem = "must be on a string, integer or boolean property"
        elif name.lower() in map(str.lower, found):
            problem = "is used twice"
        else:
            found[name] = path
            continue
        raise ValueError(f"{_MARK} {quoted(name)} {problem}")
    return found


def _marked(root: Json) -> Iterator[tuple[Json, tuple[str, ...]]]:
    """Each marked schema, and its path; which is empty if `properties` alone do not lead there."""
    marked = [part for part in subschemas(root) if _MARK in part]
    reached: list[tuple[Any, tuple[str, ...]]] = [(root, ())] if marked else []
    for schema, path in reached:
        if isinstance(schema, dict):
            reached += [(part, (*path, name)) for name, part in properties(schema).items()]
            if _MARK in schema:
                marked.remove(schema)
                yield schema, path
    yield from ((schema, ()) for schema in marked)
