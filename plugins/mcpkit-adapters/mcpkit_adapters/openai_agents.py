"""mcpkit's tools in the OpenAI Agents SDK."""

from __future__ import annotations

from typing import Any

from agents import AgentBase, RunContextWrapper, UserError
from agents.mcp import MCPServer
from mcp.types import CallToolResult, GetPromptResult, ListPromptsResult, Tool

from mcpkit_adapters._offers import Offer, ToolSource, checked, offers, text_and_images

__all__ = ["ToolServer"]

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class ToolServer(MCPServer):
    """For `Agent(mcp_servers=[...])`. The tools are read again at each turn.

    Args:
        source: An open host or client, or some of a host's tools.
        name: What the SDK's traces and errors call it.
        options: Those of the SDK's `MCPServer`, such as `require_approval`.

    Raises:
        ConfigError: `source` is none of those.
    """

    def __init__(self, source: ToolSource, *, name: str = "mcpkit", **options: Any) -> None:
        super().__init__(**options)
        self._source, self._name = checked(source), name

    @property
    def name(self) -> str:
        """The `name` that was given."""
        return self._name

    async def connect(self) -> None:
        """Does nothing: whoever made the source opens it."""

    async def cleanup(self) -> None:
        """Does nothing: whoever made the source closes it."""

    async def list_tools(
        self, run_context: RunContextWrapper[Any] | None = None, agent: AgentBase[Any] | None = None
    ) -> list[Tool]:
        """The tools on offer now, which are the same for any `run_context` and `agent`."""
        return list(map(_definition, (await offers(self._source)).values()))

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> CallToolResult:
        """Run a tool. A failure is a result, which the model is shown.

        Args:
            tool_name: Its name in `list_tools`.
            arguments: What the model gave.
            meta: Sent to the server as the call's `_meta`.
        """
        if not (offer := (await offers(self._source, tool_name)).get(tool_name)):
            gone = {"type": "text", "text": f"Error: The tool {tool_name} is no longer on offer."}
            return CallToolResult.model_validate({"content": [gone], "isError": True})
        result = await offer.call(arguments, meta=meta)
        text, images = text_and_images(result)
        blocks = [{"type": "image", "mimeType": kind, "data": data} for kind, data in images]
        structured = result.structured_content
        return CallToolResult.model_validate(
            {
                "content": [{"type": "text", "text": text}, *blocks],
                "structuredContent": structured if isinstance(structured, dict) else None,
                "isError": result.is_error,
            }
        )

    async def list_prompts(self) -> ListPromptsResult:
        """None: only tools are offered."""
        return ListPromptsResult(prompts=[])

    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None
    ) -> GetPromptResult:
        """Raises the SDK's `UserError` for any `name` and `arguments`: only tools are offered."""
        raise UserError("A ToolServer offers only tools. Get a prompt from an mcpkit Client.")


def _definition(offer: Offer) -> Tool:
    hints = offer.tool.annotations
    return Tool.model_validate(
        {
            "name": offer.tool.name,
            "title": offer.tool.title,
            "description": offer.description,
            "inputSchema": offer.schema,
            "annotations": {key: hints[key] for key in _HINTS if isinstance(hints.get(key), bool)},
        }
    )
