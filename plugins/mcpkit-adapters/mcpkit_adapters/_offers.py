"""What every framework needs of a source of tools, whether that is awaited or blocks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import anyio.to_thread

from mcpkit import Client, ConfigError, Host, SyncClient, SyncHost
from mcpkit.host import CallResult, HostTool, Tools, client_tools

ToolSource: TypeAlias = Host | SyncHost | Client | SyncClient | Sequence[HostTool]


@dataclass(frozen=True)
class Offer:
    """One tool, with a description and a schema that model providers accept."""

    tool: HostTool
    description: str
    schema: dict[str, Any]
    may_block: bool

    async def call(self, arguments: Mapping[str, Any] | None, **options: Any) -> CallResult:
        start = partial(self.tool, arguments, **options)
        # A list of tools does not say which kind of host it is from; only its call shows that.
        called = await _in_thread(start) if self.may_block else start()
        result: CallResult = await called if inspect.isawaitable(called) else called
        return result

    def call_blocking(self, arguments: Mapping[str, Any]) -> CallResult:
        called = self.tool(arguments)
        if isinstance(called, CallResult):
            return called
        called.close()
        raise _needs_await()


def checked(source: ToolSource) -> ToolSource:
    """Refuse what is no source now, and not in the middle of an agent's run."""
    tools = isinstance(source, Sequence) and all(isinstance(one, HostTool) for one in source)
    if not (tools or isinstance(source, Host | SyncHost | Client | SyncClient)):
        raise ConfigError(
            f"Give an open host or client, or a host's tools, not a {type(source).__name__}."
        )
    return source


async def offers(source: ToolSource, only: str | None = None) -> dict[str, Offer]:
    """By name, what a model may be offered now. A call needs `only` the tool that it names."""
    if isinstance(source, Client):
        return _offers(await client_tools(source), only, may_block=False)
    if isinstance(source, Host):
        if not source.servers:
            await source.wait()  # Raises if it is not open, which would look like having no tools.
        return _offers(source.tools, only, may_block=False)
    found: dict[str, Offer] = await _in_thread(offers_blocking, source, only)
    return found


def offers_blocking(source: ToolSource, only: str | None = None) -> dict[str, Offer]:
    if isinstance(source, Host | Client):
        raise _needs_await()
    if isinstance(source, SyncHost):
        if not source.servers:
            source.wait()
        return _offers(source.tools, only, may_block=True)
    tools = client_tools(source) if isinstance(source, SyncClient) else source
    return _offers(tools, only, may_block=True)


def _offers(tools: Sequence[HostTool], only: str | None, may_block: bool) -> dict[str, Offer]:
    named = {tool.name: tool for tool in tools if only in (None, tool.name)}
    return {
        one["name"]: Offer(
            named[one["name"]], one.get("description", ""), one["input_schema"], may_block
        )
        for one in Tools(named.values()).export("anthropic")
    }


def text_and_images(result: CallResult) -> tuple[str, list[tuple[str, str]]]:
    """What a model is shown: the text, and the type and Base64 of each image that it can take."""
    text, *images = result.export("anthropic", "unused")["content"]
    return text["text"], [(one["source"]["media_type"], one["source"]["data"]) for one in images]


async def _in_thread(fn: Callable[..., Any], *args: Any) -> Any:
    return await anyio.to_thread.run_sync(fn, *args, abandon_on_cancel=True)


def _needs_await() -> ConfigError:
    return ConfigError("A Host or Client needs `ainvoke`. `invoke` needs a SyncHost or SyncClient.")
