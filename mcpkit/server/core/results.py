"""The forms of a result on its way out. The common ones are not parsed again to be sent."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from pydantic_core import from_json, to_json

from mcpkit.protocol.messages import Json


class TextResult(NamedTuple):
    """A tool's result of one text block, with its structured content, if any, as JSON."""

    text: str
    structured: bytes | None = None


# A result without the members that every reply has. As bytes it is the encoded members of a
# JSON object, without the braces.
Result: TypeAlias = Json | bytes | TextResult


def members(result: bytes | TextResult) -> bytes:
    return result if isinstance(result, bytes) else text_members(*result)


def text_members(text: str, structured: bytes | None) -> bytes:
    content = b'"content":[{"type":"text","text":%b}]' % to_json(text)
    return content if structured is None else b'%b,"structuredContent":%b' % (content, structured)


def decoded(result: Result) -> Json:
    if isinstance(result, dict):
        return result
    if isinstance(result, bytes):
        whole: Json = from_json(b"{%b}" % result, cache_strings="keys")
        return whole
    whole = {"content": [{"type": "text", "text": result.text}]}
    if result.structured is not None:
        whole["structuredContent"] = from_json(result.structured, cache_strings="keys")
    return whole


def cache_hints(ttl_ms: object, cache_scope: object) -> Json:
    """The members that say how a result may be cached. Raises ValueError."""
    if type(ttl_ms) is not int or ttl_ms < 0:
        raise ValueError("ttl_ms must be a whole number of milliseconds, 0 or more")
    if cache_scope not in ("public", "private"):
        raise ValueError('cache_scope must be "public" or "private"')
    return {"ttlMs": ttl_ms, "cacheScope": cache_scope}
