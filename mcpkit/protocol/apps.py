"""What MCP Apps adds to capabilities and to tools' definitions. Any member may be malformed."""

from __future__ import annotations

from typing import Final

from mcpkit.protocol.messages import Json, extensions_of, optional

APPS_EXTENSION: Final = "io.modelcontextprotocol/ui"
VIEW_TYPE: Final = "text/html;profile=mcp-app"
# Where a tool named its view before `_meta.ui` existed.
FLAT_VIEW_KEY: Final = "ui/resourceUri"


def with_apps(capabilities: Json | None) -> Json:
    """A client's capabilities, with that of showing views among them."""
    given = capabilities or {}
    extensions = {APPS_EXTENSION: {"mimeTypes": [VIEW_TYPE]}, **(given.get("extensions") or {})}
    return {**given, "extensions": extensions}


def shows_views(capabilities: Json) -> bool:
    """Whether a client has declared Apps."""
    return isinstance(extensions_of(capabilities).get(APPS_EXTENSION), dict)


def is_view_type(mime_type: object) -> bool:
    """Whether this is the media type of a view."""
    return isinstance(mime_type, str) and mime_type.replace(" ", "").lower() == VIEW_TYPE


def ui_of(definition: Json) -> Json:
    """The `_meta.ui` of a tool or a resource."""
    return optional(optional(definition, "_meta", dict) or {}, "ui", dict) or {}


def view_of(tool: Json) -> str | None:
    """The URI of a tool's view."""
    uri: str | None = optional(ui_of(tool), "resourceUri", str)
    return uri or optional(optional(tool, "_meta", dict) or {}, FLAT_VIEW_KEY, str)


def _is_for(audience: str, tool: Json) -> bool:
    named = optional(ui_of(tool), "visibility", (list, str))
    return named is None or audience in ([named] if isinstance(named, str) else named)


def for_model(tool: Json) -> bool:
    """Whether a model may be offered this tool. A server can keep one for its views."""
    return _is_for("model", tool)


def for_views(tool: Json) -> bool:
    """Whether its server's views may call this tool."""
    return _is_for("app", tool)


def implies_views(tool: Json) -> bool:
    """Whether this tool shows that its server has views."""
    return view_of(tool) is not None or not for_model(tool)
