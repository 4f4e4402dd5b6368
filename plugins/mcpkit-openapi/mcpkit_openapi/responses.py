"""Turns a service's answer into a tool's result, whatever the document said it would be."""

from __future__ import annotations

import html
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx2
from pydantic_core import from_json

from mcpkit import Audio, EmbeddedResource, Image, ResourceContents, Text, ToolError, ToolResult
from mcpkit_openapi.bodies import essence, is_json
from mcpkit_openapi.redaction import Redactor
from mcpkit_openapi.schemas import shortened
from mcpkit_openapi.styles import as_json

MAX_ERROR_CHARS = 2000
_ERROR_WINDOW = 100_000
_UNSEEN = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_REASON_KEYS = ("message", "error", "error_description", "title", "detail", "errors", "code")
_TELLING_HEADERS = ("location", "etag", "last-modified", "allow", "content-type", "content-length")


@dataclass(frozen=True)
class Answer:
    """A response. `body` is only its start if it is `cut`."""

    status: int
    headers: httpx2.Headers
    body: bytes
    cut: bool
    encoding: str

    @property
    def status_line(self) -> str:
        return f"HTTP {self.status} {httpx2.codes.get_reason_phrase(self.status)}".rstrip()

    @property
    def media_type(self) -> str:
        return essence(self.headers.get("content-type", ""))

    @cached_property
    def text(self) -> str:
        try:
            return self.body.decode(self.encoding, "replace").removeprefix("\ufeff")
        except (LookupError, UnicodeError):  # A codec, such as "hex", that is not for text.
            return self.body.decode(errors="replace")


def result_of(answer: Answer, address: str, redactor: Redactor) -> ToolResult:
    """The result for a successful answer. `address` names a file in it.

    Raises:
        ToolError: It is a file that is over the size limit.
    """
    if not answer.body:
        told = [
            f"{k}: {answer.headers[k]}"
            for k in _TELLING_HEADERS
            if answer.headers.get(k, "0") != "0"
        ]
        return ToolResult(
            [Text(redactor.hide("\n".join([answer.status_line, *told]), in_result=True))]
        )
    media_type = answer.media_type
    if not _is_text(answer):
        if answer.cut:
            raise ToolError(
                f"{answer.status_line}, but the file is over the limit of {len(answer.body):,} "
                "bytes. The user can raise that with --max-response-bytes."
            )
        if media_type.startswith("image/"):
            return ToolResult([Image(answer.body, media_type)])
        if media_type.startswith("audio/"):
            return ToolResult([Audio(answer.body, media_type)])
        file = ResourceContents(address, answer.body, media_type or "application/octet-stream")
        return ToolResult([EmbeddedResource(file)])
    text = redactor.hide(answer.text, in_result=True)
    content = [Text(text)]
    if answer.cut:
        content.append(Text(f"[Cut at {len(answer.body):,} bytes. Ask for less, or for a page.]"))
    if page := re.search(r'<([^<>]*)>[^<]*\brel="?next\b', answer.headers.get("link", "")):
        content.append(Text(f"Next page: {redactor.hide(page[1])}"))
    value = _json(text) if is_json(media_type) and not answer.cut else None
    return ToolResult(content, structured_content=value if isinstance(value, dict) else None)


def error_of(answer: Answer, advice: str, redactor: Redactor) -> ToolError:
    """The status of a failure, and the part of its body that says why."""
    lines = [answer.status_line]
    if 300 <= answer.status < 400 and "location" in answer.headers:
        place = shortened(redactor.hide(answer.headers["location"]), MAX_ERROR_CHARS)
        lines.append(f"The redirect to {place} is not followed.")
    elif _is_text(answer):
        lines.append(_reason(redactor.hide(answer.text), answer.media_type, redactor))
    if "retry-after" in answer.headers:
        lines.append(f"Retry-After: {answer.headers['retry-after'][:40]}")
    if answer.status in (401, 403):
        lines.append(advice)
    return ToolError(redactor.hide("\n".join(filter(None, lines))))


def _is_text(answer: Answer) -> bool:
    media_type = answer.media_type
    if media_type.startswith("text/") or media_type.endswith(("json", "xml", "yaml")):
        return True
    if media_type.startswith(("image/", "audio/", "video/")) or media_type == "application/pdf":
        return False
    return not re.search("[\0\ufffd]", answer.text[:-1] if answer.cut else answer.text)


def _json(text: str) -> Any:
    with suppress(ValueError):
        value = from_json(text, allow_inf_nan=False)
        as_json(value)  # 1e999 parses, but cannot be sent on.
        return value
    return None


def _reason(text: str, media_type: str, redactor: Redactor) -> str:
    if "html" in media_type:
        text = " ".join(html.unescape(_UNSEEN.sub(" ", text[:_ERROR_WINDOW])).split())
    elif isinstance(value := _json(text), dict):
        # What explains the failure comes first, so that it outlasts the cut.
        text = as_json({key: value[key] for key in _REASON_KEYS if key in value} | value)
    text = redactor.hide(text).strip()  # Decoding may have revealed one.
    return text if len(text) <= MAX_ERROR_CHARS else text[:MAX_ERROR_CHARS] + "…"
