"""mcpkit's tools in LangChain and LangGraph."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.tools import BaseTool, ToolException
from pydantic import PrivateAttr

from mcpkit.host import CallResult, HostTool
from mcpkit_adapters._offers import (
    Offer,
    ToolSource,
    checked,
    offers,
    offers_blocking,
    text_and_images,
)

__all__ = ["ToolsMiddleware", "as_tools"]


class _Tool(BaseTool):
    _offer: Offer = PrivateAttr()

    def __init__(self, offer: Offer, **fields: Any) -> None:
        super().__init__(**fields)
        self._offer = offer

    # LangChain's own function tools would take an argument named `config` for themselves.
    def _run(self, /, **arguments: Any) -> Any:
        return _output(self._offer.call_blocking(arguments))

    async def _arun(self, /, **arguments: Any) -> Any:
        return _output(await self._offer.call(arguments))


def _tool(offer: Offer) -> BaseTool:
    return _Tool(
        offer,
        name=offer.tool.name,
        description=offer.description,
        args_schema=offer.schema,
        response_format="content_and_artifact",
        handle_tool_error=True,
        metadata={"server": offer.tool.server, "annotations": offer.tool.annotations},
    )


def _output(result: CallResult) -> tuple[Any, Any]:
    text, images = text_and_images(result)
    if result.is_error:
        raise ToolException(text)
    blocks = [{"type": "image", "base64": data, "mime_type": kind} for kind, data in images]
    return [{"type": "text", "text": text}, *blocks] if blocks else text, result.structured_content


def as_tools(tools: Sequence[HostTool]) -> list[BaseTool]:
    """A fixed list for `bind_tools` or a `ToolNode`, from `host.tools` or some of them.

    Args:
        tools: The tools to offer. Later changes to the host do not reach the list.

    Raises:
        ConfigError: `tools` is not a list of a host's tools.
    """
    return list(map(_tool, offers_blocking(checked(tools)).values()))


class ToolsMiddleware(AgentMiddleware[Any, Any, Any]):
    """For `create_agent(middleware=[...])`. The tools are read again before each model request.

    One of the agent's own tools comes before a server's of the same name.

    Args:
        source: An open host or client, or some of a host's tools.
        name: Tells this middleware from another of its class in one agent.

    Raises:
        ConfigError: `source` is none of those.
    """

    def __init__(self, source: ToolSource, *, name: str = "mcpkit") -> None:
        self._source, self._name = checked(source), name

    @property
    def name(self) -> str:
        """The `name` that was given."""
        return self._name

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        """Add the present tools to `request`, and pass it on to `handler`."""
        return handler(_offering(request, offers_blocking(self._source)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        """Add the present tools to `request`, and pass it on to `handler`."""
        return await handler(_offering(request, await offers(self._source)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        """Give `request` the tool that it names, if the agent has none such, and call `handler`."""
        if not request.tool:
            request = _using(request, offers_blocking(self._source, request.tool_call["name"]))
        return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        """Give `request` the tool that it names, if the agent has none such, and call `handler`."""
        if not request.tool:
            request = _using(request, await offers(self._source, request.tool_call["name"]))
        return await handler(request)


def _offering(request: ModelRequest[Any], offered: dict[str, Offer]) -> ModelRequest[Any]:
    own = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
    added = [_tool(offer) for name, offer in offered.items() if name not in own]
    return request.override(tools=[*request.tools, *added])


def _using(request: ToolCallRequest, offered: dict[str, Offer]) -> ToolCallRequest:
    offer = offered.get(request.tool_call["name"])
    return request.override(tool=_tool(offer)) if offer else request
