"""Files that go into a call with `--file`, and those that come out of it with `--save`."""

from __future__ import annotations

import mimetypes
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

import click

from mcpkit.cli.options import as_typed
from mcpkit.errors import ConfigError
from mcpkit.protocol.content import Content, EmbeddedResource
from mcpkit.protocol.messages import MAX_MESSAGE_BYTES
from mcpkit.support.text import printable, quoted


def read_files(options: Sequence[str]) -> dict[str, list[bytes]]:
    """What each KEY=PATH holds, by key. The path - is stdin."""
    files: dict[str, list[bytes]] = {}
    for option in options:
        key, _, path = option.partition("=")
        if not (key and path):
            raise click.UsageError(printable(f"--file takes KEY=PATH, and not {quoted(option)}."))
        try:
            if path == "-":
                data = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1)
            else:
                with as_typed(path).open("rb") as file:
                    data = file.read(MAX_MESSAGE_BYTES + 1)
        except OSError as error:
            raise click.UsageError(printable(f"Cannot read {path}: {error.strerror}.")) from None
        if len(data) > MAX_MESSAGE_BYTES:
            limit = f"{MAX_MESSAGE_BYTES >> 20} MiB"
            raise click.UsageError(printable(f"{path} is larger than a message may be, {limit}."))
        files.setdefault(key, []).append(data)
    return files


def prepare_folder(folder: Path) -> None:
    """Before the call, which could not be made again for the sake of its images."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot save in {folder}: {error.strerror}.") from None


def binary_parts(content: Iterable[Content]) -> Iterator[tuple[bytes, str]]:
    """The bytes and the MIME type of each image, sound and binary resource."""
    for block in content:
        part = block.resource if isinstance(block, EmbeddedResource) else block
        if isinstance(data := getattr(part, "data", None), bytes):
            yield data, getattr(part, "mime_type", None) or ""


def save(data: bytes, mime_type: str, folder: Path, tool: str) -> Path:
    """Write a new file. The server chooses no path, and nothing is overwritten."""
    stem = re.sub(r"[^\w-]+", "_", tool)[:60]
    kind = mime_type.partition(";")[0].strip().lower()
    subtype = re.fullmatch(r"(?:image|audio)/([a-z0-9]{2,5})", kind)
    known = mimetypes.guess_extension(kind) or (subtype and f".{subtype[1]}")
    for number in count(1):
        path = folder / f"{stem}-{number}{known or '.bin'}"
        try:
            with path.open("xb") as file:
                file.write(data)
        except FileExistsError:
            continue
        except OSError as error:
            raise ConfigError(
                f"The tool ran, but {path} was not saved: {error.strerror}."
            ) from None
        break
    return path
