"""Tools and results in the shapes of the model providers' APIs. No provider's SDK is needed."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from mcpkit.errors import ConfigError
from mcpkit.host import schemas
from mcpkit.protocol.content import Image
from mcpkit.protocol.messages import Json, present
from mcpkit.support.text import quoted

if TYPE_CHECKING:
    from mcpkit.host.results import CallResult
    from mcpkit.host.tools import HostTool

Provider: TypeAlias = Literal["anthropic", "openai", "openai-responses", "gemini"]

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
# A larger image fails Anthropic's whole request. The text still says that there was one.
MAX_IMAGE_BYTES = 3_750_000


def _check(provider: str) -> None:
    if provider not in get_args(Provider):
        known = ", ".join(get_args(Provider))
        raise ConfigError(f"The provider must be one of {known}, not {quoted(provider)}.")


def export_tools(tools: Sequence[HostTool], provider: Provider, strict: bool) -> list[Any]:
    _check(provider)
    if strict and not provider.startswith("openai"):
        raise ConfigError('strict=True is for the providers "openai" and "openai-responses".')
    exported = [_tool(tool, provider, strict) for tool in tools]
    return [{"function_declarations": exported}] if provider == "gemini" and tools else exported


def _tool(tool: HostTool, provider: Provider, strict: bool) -> Json:
    named = present(name=tool.name, description=tool.description or tool.title)
    schema = schemas.portable(tool.input_schema)
    if provider == "anthropic":
        return named | {"input_schema": schema}
    if provider == "gemini":
        return named | {"parameters_json_schema": schema}
    closed = schemas.strict(schema) if strict else None
    function = named | {"parameters": closed or schema, "strict": closed is not None}
    return {"type": "function"} | ({"function": function} if provider == "openai" else function)


def export_result(result: CallResult, provider: Provider, call_id: str | None) -> Json:
    _check(provider)
    text = result.text or "(no output)"  # Anthropic refuses empty text.
    if provider == "gemini":
        response = {"error" if result.is_error else "output": text}
        return {"function_response": present(id=call_id, name=result.name, response=response)}
    if not call_id:
        raise ConfigError(f"A result for {provider} needs the id of the model's call.")
    if provider == "openai":
        return {"role": "tool", "tool_call_id": call_id, "content": text}
    images = [
        (block.mime_type, b64encode(block.data).decode())
        for block in result.content
        if isinstance(block, Image)
        and block.mime_type in _IMAGE_TYPES
        and 0 < len(block.data) <= MAX_IMAGE_BYTES
    ]
    if provider == "anthropic":
        sources = [{"type": "base64", "media_type": kind, "data": data} for kind, data in images]
        blocks = [{"type": "image", "source": source} for source in sources]
        return {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": [{"type": "text", "text": text}, *blocks],
            "is_error": result.is_error,
        }
    urls = [{"type": "input_image", "image_url": f"data:{k};base64,{data}"} for k, data in images]
    output = [{"type": "input_text", "text": text}, *urls] if urls else text
    return {"type": "function_call_output", "call_id": call_id, "output": output}
