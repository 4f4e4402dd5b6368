"""Tools, resources and prompts that a source describes in JSON, and the features behind them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mcpkit.errors import DefinitionError, ProtocolError, ResourceNotFoundError
from mcpkit.protocol.content import ToolResult, as_block
from mcpkit.protocol.messages import Json, decode, encode, present
from mcpkit.protocol.uritemplate import UriTemplate
from mcpkit.server.core.failures import Masking, not_found
from mcpkit.server.core.feature import Listing, ResourceFeature
from mcpkit.server.core.request import Request, scope_set
from mcpkit.server.core.results import Result
from mcpkit.support.text import quoted

Answer = Callable[[Request], Awaitable[Any]]

_UNMATCHABLE = UriTemplate("")
# The member without which a client cannot read a result.
_NEEDED = {
    "tools/call": "content",
    "resources/read": "contents",
    "prompts/get": "messages",
    "completion/complete": "completion",
}


@dataclass(frozen=True, eq=False)
class RawItem:
    """What the three kinds of raw item have in common."""

    definition: Json
    call: Answer
    _: KW_ONLY
    scopes: Iterable[str] = ()
    tags: Iterable[str] = ()

    def __post_init__(self) -> None:
        # An iterator would be spent by the first offer, and guard nothing in the next.
        vars(self).update(scopes=scope_set(self.scopes), tags=scope_set(self.tags))


@dataclass(frozen=True, eq=False)
class RawTool(RawItem):
    """A tool that is described in JSON, for a `Source` to offer. Nothing checks its arguments.

    Args:
        definition: Its entry in `tools/list`, with at least a "name".
        call: `async def call(request)`, which returns a `ToolResult` or a result as JSON,
            or raises `ToolError`.
        scopes: What a caller needs in order to see and use it.
        tags: Labels for `Server(visible=)`.
    """


@dataclass(frozen=True, eq=False)
class RawPrompt(RawItem):
    """A prompt that is described in JSON, for a `Source` to offer.

    Args:
        definition: Its entry in `prompts/list`, with at least a "name".
        call: `async def call(request)`, which returns the result of `prompts/get` as JSON.
        complete: The same for `completion/complete`.
        scopes: What a caller needs in order to see and use it.
        tags: Labels for `Server(visible=)`.
    """

    complete: Answer | None = None


@dataclass(frozen=True, eq=False)
class RawResource(RawItem):
    """A resource or a template that is described in JSON, for a `Source` to offer.

    Args:
        definition: Its entry in the list, with a "name", and a "uri" or a "uriTemplate".
        call: `async def call(request)`, which returns the result of `resources/read` as JSON,
            or raises `ResourceNotFoundError`.
        complete: The same for `completion/complete`.
        scopes: What a caller needs in order to see and use it.
        tags: Labels for `Server(visible=)`.
    """

    complete: Answer | None = None


class Raw(ResourceFeature):
    """`raw` may be replaced by an item that looks the same to clients."""

    def __init__(self, raw: RawItem, owner: str, masking: Masking) -> None:
        self.raw = raw
        self.listing, member = _place(raw)
        key = raw.definition.get(member) if isinstance(raw.definition, dict) else None
        if not (key and isinstance(key, str) and callable(raw.call)):
            raise DefinitionError(
                f"Cannot serve a {type(raw).__name__} of {owner}: it needs a definition with "
                f'a "{member}", and an async function.'
            )
        self.key, self.label = key, f"{quoted(key)} of {owner}"
        needed: Json = {"inputSchema": {"type": "object"}} if isinstance(raw, RawTool) else {}
        try:  # A copy, so that an offer shows what the source has changed in place.
            self.definition = decode(encode({"name": key, **needed, **raw.definition}))
        except (ValueError, ProtocolError) as error:
            raise DefinitionError(
                f"Cannot serve {self.label}: its definition must be JSON ({error})."
            ) from None
        self.scopes, self.tags = scope_set(raw.scopes), scope_set(raw.tags)
        self.template = _UNMATCHABLE
        if self.listing == "resourceTemplates":
            with suppress(ValueError):  # It is still listed, and its source can `find` its URIs.
                self.template = UriTemplate(key)
        self._masking = masking

    def looks_like(self, other: Raw) -> bool:
        mine = (self.definition, self.scopes, self.tags)
        return mine == (other.definition, other.scopes, other.tags)

    async def call(self, request: Request) -> Result:
        result = await self._answer(self.raw.call, request)
        if request.method != "resources/read" or "contents" not in result:
            return result
        return {"ttlMs": 0, "cacheScope": "private", **result}

    async def complete(self, request: Request) -> Result:
        if complete := getattr(self.raw, "complete", None):
            return await self._answer(complete, request)
        return await super().complete(request)

    async def _answer(self, answer: Answer, request: Request) -> Json:
        try:
            return _wire(await answer(request), _NEEDED[request.method])
        except BaseException as error:
            if isinstance(error, ResourceNotFoundError) and request.method == "resources/read":
                raise not_found(request.params["uri"], str(error)) from None
            masked = f"{self.label} failed unexpectedly."
            raise self._masking.explain(error, request, self.label, masked) from None


def _place(raw: RawItem) -> tuple[Listing, str]:
    """The list that an item belongs in, and the member that is its key there."""
    if isinstance(raw, RawTool | RawPrompt):
        return "tools" if isinstance(raw, RawTool) else "prompts", "name"
    if isinstance(raw.definition, dict) and "uriTemplate" in raw.definition:
        return "resourceTemplates", "uriTemplate"
    return "resources", "uri"


def _wire(result: Any, needed: str) -> Json:
    if isinstance(result, ToolResult) and needed == "content":
        parts = [result.content] if isinstance(result.content, str) else result.content
        return present(
            content=[as_block(part).to_wire() for part in parts],
            structuredContent=result.structured_content,
            isError=result.is_error or None,
            _meta=result.meta,
        )
    if not (isinstance(result, dict) and (needed in result or "resultType" in result)):
        other = ", or a ToolResult" if needed == "content" else ""
        raise TypeError(
            f'It returned a {type(result).__name__}. Return a dict with "{needed}"{other}.'
        )
    return result
