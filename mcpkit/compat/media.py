"""Images and recordings, made from a path or from bytes and a format."""

from __future__ import annotations

import mimetypes
from base64 import b64encode
from os import PathLike
from pathlib import Path
from typing import Self

import mcpkit
from mcpkit.support.files import absolute

# Python 3.11 does not know these, or spells them otherwise than clients do.
_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml", "webp": "webp", "wav": "wav", "mp3": "mpeg"}


def _load(
    path: str | PathLike[str] | None, data: bytes | None, format: str | None, usual: str
) -> tuple[bytes, str]:
    if (path is None) == (data is None):
        raise ValueError("Give either path= or data=, and not both.")
    family, mime_type = usual.partition("/")[0], usual
    if format:
        mime_type = f"{family}/{_SUBTYPES.get(format.lower(), format.lower())}"
    elif path is not None and (known := _SUBTYPES.get(Path(path).suffix[1:].lower())):
        mime_type = f"{family}/{known}"
    elif path is not None:
        mime_type = mimetypes.guess_type(Path(path).name)[0] or "application/octet-stream"
    return (data or b"") if path is None else absolute(path).read_bytes(), mime_type


class Image(mcpkit.Image):
    """An image for a function to return.

    Args:
        path: Its file, which is read at once.
        data: Its bytes, in place of a file.
        format: Such as "jpeg". By default the file's ending decides, and bytes are PNG.

    Raises:
        ValueError: Both of `path` and `data` are given, or neither.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        data: bytes | None = None,
        format: str | None = None,
    ) -> None:
        super().__init__(*_load(path, data, format, "image/png"))

    def to_image_content(self) -> Self:
        """The image itself, which is a content block already."""
        return self

    def to_data_uri(self, mime_type: str | None = None) -> str:
        """The image as a `data:` URL, as for an icon. A `mime_type` replaces its own."""
        return f"data:{mime_type or self.mime_type};base64,{b64encode(self.data).decode()}"


class Audio(mcpkit.Audio):
    """A recording for a function to return.

    Args:
        path: A file to read. Give either this or `data`.
        data: The bytes of a file.
        format: Such as `"mp3"`. Without it, bytes are taken for WAV.

    Raises:
        ValueError: Both `path` and `data` are given, or neither.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        data: bytes | None = None,
        format: str | None = None,
    ) -> None:
        super().__init__(*_load(path, data, format, "audio/wav"))

    def to_audio_content(self) -> Self:
        """The recording itself, which is a content block already."""
        return self
