"""Runs a tool that the user named, and checks its result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mcpkit.check.probe import Probe
from mcpkit.protocol.content import content_from_wire
from mcpkit.protocol.headers import argument_at, encode_value, header_params
from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.names import MISSING_CAPABILITY
from mcpkit.support.text import quoted, suggestion


async def check_call(
    probe: Probe, tools: list[Json], name: str, arguments: Mapping[str, Any]
) -> None:
    """The call is sent once. It declares no capabilities, though earlier requests have."""
    by_name = {tool["name"]: tool for tool in tools}
    what = f"Calling {quoted(name)}"
    if name not in by_name:
        probe.report.add(
            "tool-call", f"No tool {quoted(name)} is listed.{suggestion(name, by_name)}"
        )
        return
    params = probe.stamped({"name": name, "arguments": arguments})
    headers = _mirrored(by_name[name], arguments)
    reply = await probe.ask("tools/call", params, what, headers=headers)
    if reply is None or reply.code == MISSING_CAPABILITY:
        return
    problem = f"got {reply}" if reply.result is None else _fault(by_name[name], reply.result)
    if problem:
        probe.report.add("tool-call", f"{what} {problem}.")


def _mirrored(tool: Json, arguments: Mapping[str, Any]) -> dict[str, str]:
    try:
        marks = header_params(optional(tool, "inputSchema", dict) or {})
    except ValueError:
        return {}
    values = {header: argument_at(arguments, path) for header, path in marks.items()}
    return {
        f"Mcp-Param-{header}": encode_value(value)
        for header, value in values.items()
        if isinstance(value, str | int | float)
    }


def _fault(tool: Json, result: Json) -> str | None:
    if result.get("resultType", "complete") != "complete":
        return None
    if not isinstance(content := result.get("content"), list):
        return 'got a result with no "content" list'
    try:
        blocks = [content_from_wire(block) for block in content]
    except ValueError as error:
        return f"got a malformed content block: {error}"
    if result.get("isError"):
        return f"failed: {quoted(' '.join(getattr(block, 'text', '') for block in blocks), 300)}"
    if (schema := optional(tool, "outputSchema", dict)) is None:
        return None
    from mcpkit.client.outputs import OutputSchema

    flaw = OutputSchema(schema).flaw(result)
    return flaw and f"got a result that does not pass its outputSchema: {flaw}"
