"""mcpkit's tools in Pydantic AI."""

from __future__ import annotations

from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from pydantic_ai import BinaryContent, RunContext, ToolDefinition, ToolReturn
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from mcpkit_adapters._offers import Offer, ToolSource, checked, offers, text_and_images

__all__ = ["Toolset"]

# The server validates the rest, and says what is wrong.
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


@dataclass(kw_only=True)
class _OfferedTool(ToolsetTool[Any]):
    offer: Offer


class Toolset(AbstractToolset[Any]):
    """For `Agent(toolsets=[...])`. The tools are read again before each request to the model.

    Args:
        source: An open host or client, or some of a host's tools.
        id: Tells this toolset from the agent's others.

    Raises:
        ConfigError: `source` is none of those.
    """

    def __init__(self, source: ToolSource, *, id: str | None = None) -> None:
        self._source, self._id = checked(source), id

    @property
    def id(self) -> str | None:
        """The `id` that was given."""
        return self._id

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """The tools on offer now, each with as many retries as `ctx` allows."""
        return {
            name: _OfferedTool(
                toolset=self,
                tool_def=_definition(offer),
                max_retries=ctx.max_retries,
                args_validator=_ANY_OBJECT,
                offer=offer,
            )
            for name, offer in (await offers(self._source)).items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> ToolReturn[Any]:
        """Run a tool. The return's `metadata` is its structured content.

        Args:
            name: Its name in `get_tools`.
            tool_args: What the model gave.
            ctx: The agent's run.
            tool: What `get_tools` returned for that name.

        Raises:
            ToolFailed: The call failed, which the model is then told.
        """
        # A wrapping toolset may have built `tool` anew.
        offer = getattr(tool, "offer", None) or (await offers(self._source, name)).get(name)
        if offer is None:
            raise ToolFailed(f"The tool {name} is no longer on offer.")
        result = await offer.call(tool_args)
        text, images = text_and_images(result)
        if result.is_error:
            raise ToolFailed(text)
        files = [BinaryContent(b64decode(data), media_type=kind) for kind, data in images]
        return ToolReturn([text, *files] if files else text, metadata=result.structured_content)


def _definition(offer: Offer) -> ToolDefinition:
    tool = offer.tool
    hints = {key: value for key, value in tool.annotations.items() if isinstance(value, bool)}
    return ToolDefinition(
        name=tool.name,
        description=offer.description or None,
        parameters_json_schema=offer.schema,
        metadata={"server": tool.server, "tool": tool.tool},
        annotations=ToolAnnotations(
            read_only=hints.get("readOnlyHint"),
            destructive=hints.get("destructiveHint"),
            idempotent=hints.get("idempotentHint"),
            open_world=hints.get("openWorldHint"),
        ),
    )
