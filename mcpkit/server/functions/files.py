"""A folder of files as resources."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Unpack
from urllib.parse import quote, unquote

from mcpkit.errors import DefinitionError, ResourceNotFoundError, ToolError
from mcpkit.protocol.content import ResourceContents, ResourceLink
from mcpkit.server.core.feature import spellings
from mcpkit.server.core.source import Source
from mcpkit.server.functions.decorators import ResourceOptions, decorate_resource
from mcpkit.support.files import absolute

MAX_LISTED_FILES = 10_000


def folder(
    path: str | os.PathLike[str],
    uri: str,
    *,
    pattern: str = "*",
    max_bytes: int = 8 * 1024 * 1024,
    **options: Unpack[ResourceOptions],
) -> Folder:
    """A source, for `server.add`, that lists and reads the files under `path`.

    Hidden files, files that do not match `pattern`, and links that lead out are not served.

    Args:
        path: The folder.
        uri: What each file's URI starts with, such as "docs://".
        pattern: A glob. With no slash it is matched against a file's name, at any depth. With one
            it starts at the folder, and `**` stands for any number of subfolders.
        max_bytes: The size of the largest file that is read.
        **options: As for `@resource`: `name`, `title`, `description`, `icons`, `meta`, `scopes`,
            `tags`, `timeout`, `thread`, `mime_type`, `audience`, `priority`, `last_modified`,
            `annotations`, `ttl_ms`, `cache_scope`, `listing` and `complete`.

    Raises:
        DefinitionError: `path` is not a folder, or `pattern` can match nothing in it.
    """
    root = absolute(path).resolve()
    if not root.is_dir():
        raise DefinitionError(
            f"Cannot serve {root}: it is not a folder. Create it, or fix the path."
        )
    base = uri if uri.endswith("/") else f"{uri}/"
    return Folder(root, base, _steps(pattern, root), max_bytes, options)


class Folder(Source):
    """What `folder` returns. Called with a path, it reads that file."""

    def __init__(
        self, root: Path, base: str, steps: Sequence[str], max_bytes: int, options: ResourceOptions
    ) -> None:
        self._root, self._base, self._steps, self._max_bytes = root, base, steps, max_bytes
        chosen: dict[str, Any] = {"name": root.name, "description": f"The files in {root.name}."}
        chosen |= {"listing": self._listing, "aliases": self._aliases, **options}
        mark = decorate_resource(base + "{+path}", chosen)

        def read(path: str) -> ResourceContents:
            return self(path)

        self.offer([mark(read)])
        mark(self)  # So that adding a module finds it among the marked functions.

    def __call__(self, path: str) -> ResourceContents:
        from mimetypes import guess_type

        if (target := self._locate(path)) is None or not self._spelt_as_stored(path):
            raise ResourceNotFoundError
        with target.open("rb") as file:
            data = file.read(self._max_bytes + 1)
        if len(data) > self._max_bytes:
            raise ToolError(f"The file is larger than max_bytes ({self._max_bytes:,}).")
        uri, mime_type = self._base + quote(path), guess_type(target.name)[0]
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return ResourceContents(uri, data.decode(), mime_type or "text/plain")
        return ResourceContents(uri, data, mime_type or "application/octet-stream")

    def _locate(self, relative: str) -> Path | None:
        # Windows would log in to the host of a \\host\share merely to resolve it.
        if Path(relative).anchor:
            return None
        try:
            target = (self._root / relative).resolve(strict=True)
            inside = target.relative_to(self._root).parts
            if any(name.startswith((".", "/")) for name in PurePosixPath(relative).parts + inside):
                return None
            return target if _fits(inside, self._steps) and target.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None

    def _spelt_as_stored(self, relative: str) -> bool:
        """Some file systems also take other cases and short names, which would dodge a guard."""
        names = PurePosixPath(relative).parts
        try:
            return all(
                name in os.listdir(self._root.joinpath(*names[:depth]))  # noqa: PTH208
                for depth, name in enumerate(names)
            )
        except OSError:
            return False

    def _aliases(self, uri: str) -> Iterator[str]:
        yield from spellings(uri)
        if target := self._locate(unquote(uri.removeprefix(self._base))):  # It may be a link.
            yield self._base + quote(target.relative_to(self._root).as_posix())

    def _listing(self) -> list[ResourceLink]:
        from mimetypes import guess_type

        links: list[ResourceLink] = []
        for parent, folders, files in os.walk(self._root):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(files):
                relative = Path(parent, name).relative_to(self._root).as_posix()
                if relative.isprintable() and (target := self._locate(relative)):
                    size, mime_type = target.stat().st_size, guess_type(name)[0]
                    address = self._base + quote(relative)
                    links.append(ResourceLink(address, relative, mime_type=mime_type, size=size))
                if len(links) == MAX_LISTED_FILES:
                    return links
        return links


def _steps(pattern: str, root: Path) -> tuple[str, ...]:
    """A pattern as one glob for each level below the folder."""
    glob = PurePath(pattern)
    steps = glob.relative_to(root).parts if glob.is_relative_to(root) else glob.parts
    steps = steps[1:] if steps[:1] == (glob.anchor,) else steps
    if not steps or ".." in steps:
        raise DefinitionError(
            f"The pattern {pattern!r} matches nothing in {root}. Write one such as 'guides/*.md'."
        )
    if pattern.endswith(("/", os.sep)):
        return (*steps, "**")
    return ("**", *steps) if steps == (pattern,) else steps


def _fits(names: Sequence[str], steps: Sequence[str]) -> bool:
    if not steps:
        return not names
    if steps[0] == "**":
        return any(_fits(names[skipped:], steps[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch(names[0], steps[0]) and _fits(names[1:], steps[1:])
