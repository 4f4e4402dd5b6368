"""Content blocks and results: what authors return and clients receive.

Binary data is `bytes` here and Base64 on the wire. The `..._from_wire` functions raise
ValueError for anything malformed.
"""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias
from urllib.parse import unquote_to_bytes

from mcpkit.protocol.messages import Json, optional, present
from mcpkit.protocol.names import Role
from mcpkit.support.text import quoted


def annotations_to_wire(
    audience: Sequence[Role] | None, priority: float | None, last_modified: str | None = None
) -> Json | None:
    if audience is not None and any(role not in ("user", "assistant") for role in audience):
        raise ValueError('audience must be a list of "user" and "assistant"')
    if priority is not None and not 0 <= priority <= 1:
        raise ValueError("priority must be from 0 to 1")
    roles = None if audience is None else list(audience)
    return present(audience=roles, priority=priority, lastModified=last_modified) or None


@dataclass
class Icon:
    """An `https:` or `data:` image for a server, tool, resource or prompt.

    Args:
        src: Its URL.
        mime_type: Its media type, if the URL does not show it.
        sizes: The sizes that it suits, such as `"48x48"` or `"any"`.
        theme: The background that it is drawn for.
    """

    src: str
    _: KW_ONLY
    mime_type: str | None = None
    sizes: Sequence[str] | None = None
    theme: Literal["light", "dark"] | None = None

    def to_wire(self) -> Json:
        """The dict that stands for this in a message."""
        sizes = None if self.sizes is None else list(self.sizes)
        return present(src=self.src, mimeType=self.mime_type, sizes=sizes, theme=self.theme)


@dataclass(kw_only=True, repr=False)
class Block:
    """What every content block may carry: whom it is for, and how much it matters.

    Args:
        audience: Any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type: ClassVar[str]
    audience: Sequence[Role] | None = field(default=None, repr=False)
    priority: float | None = field(default=None, repr=False)
    last_modified: str | None = field(default=None, repr=False)
    meta: Json | None = field(default=None, repr=False)

    def _members(self) -> Json:
        raise NotImplementedError

    def to_wire(self) -> Json:
        """The dict that stands for this in a message."""
        annotations = annotations_to_wire(self.audience, self.priority, self.last_modified)
        return present(type=self.type, **self._members(), annotations=annotations, _meta=self.meta)


@dataclass
class Text(Block):
    """A block of text.

    Args:
        text: What it says.
        audience: Whom it is for: any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type: ClassVar[str] = "text"
    text: str

    def _members(self) -> Json:
        return {"text": _required(self.text, "text")}


@dataclass
class _Media(Block):
    """A file that is sent in Base64."""

    data: bytes = field(repr=False)
    mime_type: str

    def _members(self) -> Json:
        mime_type = _required(self.mime_type, "mime_type")
        return {"data": b64encode(self.data).decode(), "mimeType": mime_type}


class Image(_Media):
    """An image.

    Args:
        data: The bytes of its file, not Base64.
        mime_type: Such as `"image/png"`.
        audience: Whom it is for: any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type = "image"


class Audio(_Media):
    """A recording.

    Args:
        data: The bytes of its file, not Base64.
        mime_type: Such as `"audio/wav"`.
        audience: Whom it is for: any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type = "audio"


@dataclass
class ResourceContents:
    """What a resource holds. Among a tool's or a prompt's content, it is embedded.

    Args:
        uri: The resource's address.
        data: Text, or the bytes of anything else.
        mime_type: Its media type.
        meta: Further members for its `_meta`.
    """

    uri: str
    data: str | bytes
    mime_type: str | None = None
    _: KW_ONLY
    meta: Json | None = field(default=None, repr=False)

    @property
    def text(self) -> str | None:
        """The data if it is text, and otherwise None."""
        return self.data if isinstance(self.data, str) else None

    def to_wire(self) -> Json:
        """The dict that stands for this in a message."""
        blob = None if isinstance(self.data, str) else b64encode(self.data).decode()
        uri = _required(self.uri, "uri")
        return present(uri=uri, mimeType=self.mime_type, text=self.text, blob=blob, _meta=self.meta)


@dataclass
class EmbeddedResource(Block):
    """A block that carries a resource with it.

    Args:
        resource: Its address and what it holds.
        audience: Whom it is for: any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type: ClassVar[str] = "resource"
    resource: ResourceContents

    def _members(self) -> Json:
        return {"resource": self.resource.to_wire()}


@dataclass
class ResourceLink(Block):
    """A pointer to a resource: a content block, and an entry of a run-time listing.

    Args:
        uri: Where the resource can be read.
        name: What programs call it.
        title: What people are shown.
        description: What it holds, for a model.
        mime_type: Its media type.
        size: Its length in bytes.
        icons: Images for it.
        audience: Whom it is for: any of `"user"` and `"assistant"`.
        priority: From 0 for optional to 1 for essential.
        last_modified: When it last changed, in ISO 8601.
        meta: Further members for the block's `_meta`.
    """

    type: ClassVar[str] = "resource_link"
    uri: str
    name: str
    _: KW_ONLY
    title: str | None = None
    description: str | None = None
    mime_type: str | None = None
    size: int | None = None
    icons: Sequence[Icon] = field(default=(), repr=False)

    def _members(self) -> Json:
        return {
            "uri": _required(self.uri, "uri"),
            "name": _required(self.name, "name"),
            "title": self.title,
            "description": self.description,
            "mimeType": self.mime_type,
            "size": self.size,
            "icons": [icon.to_wire() for icon in self.icons] or None,
        }


Content: TypeAlias = Text | Image | Audio | EmbeddedResource | ResourceLink


@dataclass(init=False)
class Message:
    """One turn of a prompt or of a sampling request. Plain text becomes a `Text` block.

    Args:
        content: What is said.
        role: Who says it, `"user"` or `"assistant"`.

    Raises:
        ValueError: If the role is neither, or the content is neither text nor a block.
    """

    content: Content
    role: Role

    def __init__(self, content: str | Content | ResourceContents, role: Role = "user") -> None:
        if role not in ("user", "assistant"):
            raise ValueError(f'role must be "user" or "assistant", not {quoted(role)}')
        self.content = as_block(content)
        self.role = role

    def to_wire(self) -> Json:
        """The dict that stands for this in a message."""
        return {"role": self.role, "content": self.content.to_wire()}


@dataclass(init=False)
class ToolResult:
    """A whole tool result: what a client gets, and what a tool returns to control every part.

    Args:
        content: The blocks that a model reads, or one alone. Plain text becomes a `Text` block.
        structured_content: The value for programs, which must fit any output schema.
        is_error: Whether the tool failed.
        meta: Further members for the result's `_meta`.
        raw: The result as it came, which a client fills in.
    """

    content: Sequence[Content] = ()
    _: KW_ONLY
    structured_content: Any = None
    is_error: bool = False
    meta: Json | None = field(default=None, repr=False)
    # The result exactly as a client received it.
    raw: Json = field(default_factory=dict, repr=False, compare=False)

    def __init__(
        self,
        content: str | Content | ResourceContents | Sequence[str | Content | ResourceContents] = (),
        *,
        structured_content: Any = None,
        is_error: bool = False,
        meta: Json | None = None,
        raw: Json | None = None,
    ) -> None:
        parts: Any = [content] if isinstance(content, str | Block | ResourceContents) else content
        # Anything else, such as a peer's block, is converted when the result is sent.
        bare = (str, ResourceContents)
        if isinstance(parts, list | tuple) and any(isinstance(part, bare) for part in parts):
            parts = [as_block(part) if isinstance(part, bare) else part for part in parts]
        self.content = parts
        self.structured_content = structured_content
        self.is_error = is_error
        self.meta = meta
        self.raw = {} if raw is None else raw

    @property
    def text(self) -> str:
        """The text blocks, one a line."""
        return "\n".join(block.text for block in self.content if isinstance(block, Text))


def as_block(value: str | Content | ResourceContents) -> Content:
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, ResourceContents):
        return EmbeddedResource(value)
    if not isinstance(value, Block):
        raise ValueError(f"a {type(value).__name__} is neither text nor a content block")
    return value


def _required(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be a string")
    return value


def icons_from_wire(wire: Json) -> list[Icon]:
    """The well-formed icons of a definition."""
    return [
        Icon(
            icon["src"],
            mime_type=optional(icon, "mimeType", str),
            sizes=optional(icon, "sizes", list),
            theme=optional(icon, "theme", str),
        )
        for icon in optional(wire, "icons", list) or ()
        if isinstance(icon, dict) and isinstance(icon.get("src"), str)
    ]


def binary_from_wire(text: str) -> tuple[bytes, str | None]:
    """The bytes of Base64 in any of its spellings or of a `data:` URL, and the URL's media type."""
    with suppress(ValueError):
        return b64decode(text, validate=True), None
    media_type = None
    if url := re.fullmatch(r"(?is)\s*data:([^;,]*)(;[^,]*)?,(.*)", text):
        media_type, data = url[1] or None, unquote_to_bytes(url[3])
        if not (url[2] or "").lower().endswith(";base64"):
            return data, media_type
        text = data.decode("latin-1")
    # Data that was encoded piece by piece has padding after each piece.
    pieces = re.findall("[^=]+", re.sub(r"\s+", "", text).replace("-", "+").replace("_", "/"))
    try:
        decoded = (b64decode(piece + "=" * (-len(piece) % 4), validate=True) for piece in pieces)
        return b"".join(decoded), media_type
    except ValueError:
        raise ValueError("its data is not Base64") from None


def contents_from_wire(wire: Any) -> ResourceContents:
    """What a resource holds, from its form in a message."""
    if not isinstance(wire, dict):
        raise ValueError("resource contents must be an object")
    data, implied = optional(wire, "text", str), None
    if data is None:
        data, implied = binary_from_wire(_required(wire.get("blob"), "text or blob"))
    uri, mime_type = _required(wire.get("uri"), "uri"), optional(wire, "mimeType", str) or implied
    return ResourceContents(uri, data, mime_type, meta=optional(wire, "_meta", dict))


def content_from_wire(wire: Any) -> Content:
    """A content block, from its form in a message."""
    kind = wire.get("type") if isinstance(wire, dict) else None
    block: Content
    if kind == "text":
        block = Text(_required(wire.get("text"), "text"))
    elif kind in ("image", "audio"):
        data, implied = binary_from_wire(_required(wire.get("data"), "data"))
        mime_type = _required(wire.get("mimeType", implied), "mimeType")
        block = Image(data, mime_type) if kind == "image" else Audio(data, mime_type)
    elif kind == "resource":
        block = EmbeddedResource(contents_from_wire(wire.get("resource")))
    elif kind == "resource_link":
        block = ResourceLink(
            _required(wire.get("uri"), "uri"),
            optional(wire, "name", str) or wire["uri"],
            title=optional(wire, "title", str),
            description=optional(wire, "description", str),
            mime_type=optional(wire, "mimeType", str),
            size=optional(wire, "size", int),
            icons=icons_from_wire(wire) or (),
        )
    else:
        raise ValueError(f"unknown content type {quoted(kind)}")
    if annotations := optional(wire, "annotations", dict):
        block.audience = optional(annotations, "audience", list)
        block.priority = optional(annotations, "priority", (int, float))
        block.last_modified = optional(annotations, "lastModified", str)
    block.meta = optional(wire, "_meta", dict)
    return block
