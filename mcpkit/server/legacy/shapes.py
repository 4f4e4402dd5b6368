"""2026-07-28 messages in the shapes of earlier revisions. Revisions compare as text."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, encode, extensions_of, optional
from mcpkit.protocol.names import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY_RESOURCE_NOT_FOUND,
    MISSING_CAPABILITY,
    MODERN_VERSION,
    SERVER_INFO_KEY,
    TASKS_EXTENSION,
)
from mcpkit.protocol.schemas import map_subschemas
from mcpkit.server.core.results import Result, TextResult, decoded, text_members

MARCH, JUNE, NOVEMBER = "2025-03-26", "2025-06-18", "2025-11-25"

# The revision that brought each member, where 2024-11-05 lacks it.
_DESCRIBED = {"title": JUNE, "_meta": JUNE, "icons": NOVEMBER}
_TOOL = _DESCRIBED | {"annotations": MARCH, "outputSchema": JUNE}
_IMPLEMENTATION = _DESCRIBED | {"description": NOVEMBER, "websiteUrl": NOVEMBER}
# `result` puts back what it can of the last two.
_RESULT = dict.fromkeys(
    ("resultType", "ttlMs", "cacheScope", "_meta", "structuredContent"), MODERN_VERSION
)


def _since(members: dict[str, str], wire: Json, version: str) -> Json:
    """Without what `version` lacks, and the nulls that servers behind a gateway send for none."""
    return {k: v for k, v in wire.items() if v is not None and members.get(k, "") <= version}


def server_info(info: Json, version: str) -> Json:
    return _since(_IMPLEMENTATION, info, version)


def server_capabilities(capabilities: Json, version: str) -> Json:
    return _without_tasks(_since({"completions": MARCH}, capabilities, version))


def _without_tasks(capabilities: Json) -> Json:
    """Extensions are declared in every revision, but that of tasks is not defined for these."""
    declared = extensions_of(capabilities)
    others = {id: settings for id, settings in declared.items() if id != TASKS_EXTENSION}
    rest = {key: value for key, value in capabilities.items() if key != "extensions"}
    return rest | {"extensions": others} if others else rest


def client_capabilities(capabilities: Json, version: str) -> Json:
    """What the core may rely on. A revision cannot answer a question that it does not have."""
    kept = _without_tasks(_since({"elicitation": JUNE}, capabilities, version))
    if "elicitation" in kept and version < NOVEMBER:
        kept["elicitation"] = {}
    return kept


def encoded(method: str, modern: Result, version: str, output_schema: Json | None) -> bytes:
    """A result in the shape of `version`, as a JSON object."""
    if isinstance(modern, TextResult):
        text, data = modern
        if data is None or version < JUNE:
            data = None
        elif not _is_object(output_schema, data.startswith(b"{")):
            data = b'{"result":%b}' % data
        return b"{%b}" % text_members(text, data)
    if isinstance(modern, bytes) and method.endswith("/list"):
        return _page(method, modern, version)
    return encode(_result(method, decoded(modern), version, output_schema))


@lru_cache(maxsize=16)
def _page(method: str, modern: bytes, version: str) -> bytes:
    return encode(_result(method, decoded(modern), version, None))


def _result(method: str, modern: Json, version: str, output_schema: Json | None) -> Json:
    if method in _CONVERTERS:
        old = _since(_RESULT, modern, version)
    else:  # An extension's members are its own.
        old = {key: value for key, value in modern.items() if key not in ("resultType", "_meta")}
    given = optional(modern, "_meta", dict) or {}
    if meta := {key: value for key, value in given.items() if key != SERVER_INFO_KEY}:
        old["_meta"] = meta
    for key, convert in _CONVERTERS.get(method, {}).items():
        if key in old:
            old[key] = [convert(item, version) for item in old[key]]
    if method == "tools/call" and "structuredContent" in modern and version >= JUNE:
        value = modern["structuredContent"]
        is_object = _is_object(output_schema, isinstance(value, dict))
        if value is not None or not (is_object or output_schema is None):
            old["structuredContent"] = value if is_object else {"result": value}
    return old


def _is_object(schema: Json | None, by_value: bool = False) -> bool:
    return by_value if schema is None else schema.get("type") == "object"


def _tool(tool: Json, version: str) -> Json:
    old = _since(_TOOL, tool, version)
    if tool.get("title") and version == MARCH:
        old["annotations"] = {"title": tool["title"], **old.get("annotations", {})}
    if "outputSchema" in old and not _is_object(old["outputSchema"]):
        old["outputSchema"] = _wrapped(old["outputSchema"])
    return old


def _wrapped(schema: Json) -> Json:
    """Before 2026-07-28 structured content is an object, so other values go under "result"."""
    top: Json = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in top}
    outer = {"type": "object", "properties": {"result": inner}, "required": ["result"], **top}

    def repoint(part: Json) -> Json:
        part = map_subschemas(part, repoint)
        first, *steps = str(part.get("$ref", "")).split("/")
        if first == "#" and (not steps or steps[0] not in top):
            part["$ref"] = "/".join(["#/properties/result", *steps])
        return part

    return repoint(outer)


def _described(wire: Json, version: str) -> Json:
    old = _since(_DESCRIBED, wire, version)
    if optional(old, "annotations", dict):
        old["annotations"] = _since({"lastModified": JUNE}, old["annotations"], version)
    if "arguments" in old:
        old["arguments"] = [_described(argument, version) for argument in old["arguments"]]
    if "resource" in old:
        old["resource"] = _described(old["resource"], version)
    return old


def _block(block: Json, version: str) -> Json:
    if block.get("type") == "resource_link" and version < JUNE:
        return {"type": "text", "text": f"{block.get('name')}: {block.get('uri')}"}
    if block.get("type") == "audio" and version < MARCH:
        sound = {"uri": "audio:", "mimeType": block.get("mimeType"), "blob": block.get("data")}
        return {"type": "resource", "resource": sound}
    return _described(block, version)


def _message(message: Json, version: str) -> Json:
    content = message["content"]
    return (
        {**message, "content": _block(content, version)} if isinstance(content, dict) else message
    )


_CONVERTERS: dict[str, dict[str, Any]] = {
    "tools/list": {"tools": _tool},
    "tools/call": {"content": _block},
    "resources/list": {"resources": _described},
    "resources/templates/list": {"resourceTemplates": _described},
    "resources/read": {"contents": _described},
    "prompts/list": {"prompts": _described},
    "prompts/get": {"messages": _message},
    "completion/complete": {},
}


def error(method: str, modern: ProtocolError) -> ProtocolError:
    about_uri = isinstance(modern.data, dict) and "uri" in modern.data
    if method == "resources/read" and modern.code == INVALID_PARAMS and about_uri:
        return ProtocolError(LEGACY_RESOURCE_NOT_FOUND, modern.message, modern.data)
    if modern.code == MISSING_CAPABILITY:
        return ProtocolError(INVALID_REQUEST, modern.message)
    return modern


def question(modern: Json, id: str, version: str) -> Json:
    """The parameters of an input request, for a request of the server's own."""
    params = dict(modern.get("params") or {})
    if params.get("mode") == "url":
        params["elicitationId"] = id
    elif version < NOVEMBER:
        params.pop("mode", None)
    if "messages" in params:
        params["messages"] = [_message(message, version) for message in params["messages"]]
    return params


def progress(params: Json, version: str) -> Json:
    return _since({"message": MARCH}, params, version)
