"""What a gateway says of its clients to its servers, and of its servers to its clients."""

from __future__ import annotations

from typing import Any

from mcpkit.gateway.passages import Passages
from mcpkit.host.fleet import Fleet
from mcpkit.protocol.messages import Json, extensions_of, optional
from mcpkit.protocol.names import MODERN_VERSION
from mcpkit.server.core.request import Request

_ANSWERERS = ("on_elicit", "on_sample", "on_input", "roots")
_ANYTHING: Json = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "roots": {"listChanged": True},
}


def client_capabilities(options: dict[str, Any], passages: Passages, sole: Request | None) -> Json:
    """All that any client may have; or just what the only one has, if that cannot change.

    Args:
        options: The host's, as its maker gave them.
        sole: The first request of the gateway's only client.
    """
    given = dict(options.get("capabilities") or {})
    own = dict(given.pop("extensions", None) or {})
    theirs = dict(sole.capabilities) if sole else {}
    extensions = extensions_of(theirs)
    if sole and sole.protocol_version != MODERN_VERSION and not options.keys() & _ANSWERERS:
        theirs.pop("tasks", None)  # Those of 2025-11-25 are not passed on.
        theirs.pop("extensions", None)
        # Given nothing but extensions, a client would declare all that its callbacks can answer.
        declared = theirs or {"experimental": {}}
    else:
        passed = {id: dict(one.client_settings) for id, one in passages.extensions.items()}
        declared, extensions = _ANYTHING, passed | extensions
        if experimental := optional(theirs, "experimental", dict):
            declared = declared | {"experimental": experimental}
    extensions = extensions | own
    return (given or declared) | ({"extensions": extensions} if extensions else {})


def instructions(own: str | None, fleet: Fleet) -> str:
    """The gateway's own, then each server's as the policies leave them."""
    parts = [own] if own else []
    first_tools = {tool.server: tool for tool in reversed(fleet.offered)}
    for name, link in fleet.links.items():
        if text := (link.instructions or "").strip():
            tool = first_tools.get(name)
            example = f'\nIts tool "{tool.tool}" is "{tool.name}" here, and so on.' if tool else ""
            parts.append(f"# {link.label}{example}\n\n{text}")
    return "\n\n".join(parts)
