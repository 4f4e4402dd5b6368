"""A span's name and attributes, by OpenTelemetry's semantic conventions for MCP."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from mcpkit.server import Request as ServerRequest

if TYPE_CHECKING:
    from mcpkit import ServerConfig
    from mcpkit.client import Request as ClientRequest

Json = dict[str, Any]

MAX_NAME_LENGTH = 256
MAX_VALUE_LENGTH = 8192

_TARGETS = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_HTTP = {"network.transport": "tcp", "network.protocol.name": "http"}
_USERINFO = re.compile(r"^([^/?#]*//)[^/?#]*@")


def short(value: object, limit: int = MAX_NAME_LENGTH) -> str:
    text = str(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_json(value: Any) -> str:
    try:
        return short(json.dumps(value, ensure_ascii=False, default=str), MAX_VALUE_LENGTH)
    except (TypeError, ValueError, RecursionError):
        return "null"


def of_request(request: ServerRequest | ClientRequest, arguments: bool) -> tuple[str, Json]:
    method, params = request.method, request.params
    name = short(method)
    found: Json = {"mcp.method.name": name, "mcp.protocol.version": request.protocol_version}
    if method in _TARGETS and isinstance(target := params.get("name"), str):
        found[_TARGETS[method]] = short(target)
        name = f"{method} {short(target)}"
    if method == "tools/call":
        found["gen_ai.operation.name"] = "execute_tool"
    elif method.startswith("resources/") and isinstance(uri := params.get("uri"), str):
        uri = _USERINFO.sub(r"\1", uri)
        uri = uri if arguments else uri.partition("?")[0].partition("#")[0]
        found["mcp.resource.uri"] = short(uri, MAX_VALUE_LENGTH)
    if arguments and isinstance(given := params.get("arguments"), dict):
        if method == "tools/call":
            found["gen_ai.tool.call.arguments"] = as_json(given)
        elif method == "prompts/get":
            for key, value in given.items():
                found[f"gen_ai.prompt.variable.{short(key)}"] = short(value, MAX_VALUE_LENGTH)
    if isinstance(request, ServerRequest):
        return name, found | (_HTTP if request.headers else {})
    return name, found | _of_server(request.server)


def _of_server(config: ServerConfig) -> Json:
    found: Json = {"mcpkit.server.name": short(config.name)} if config.name else {}
    if config.transport == "stdio":
        found["network.transport"] = "pipe"
    elif config.transport in ("http", "sse"):
        found |= _HTTP
        with suppress(ValueError):
            url = urlsplit(config.url or "")
            port = url.port or (443 if url.scheme == "https" else 80)
            found |= {"server.address": url.hostname or "", "server.port": port}
    return found
