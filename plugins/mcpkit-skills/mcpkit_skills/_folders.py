"""Reads a folder of skills whole, so that what is served always matches its digests."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpkit import DefinitionError
from mcpkit_skills._frontmatter import MAX_DESCRIPTION, check_fields, frontmatter_of
from mcpkit_skills._protocol import LIMITS, MAIN, MAX_BYTES, MAX_FILES

log = logging.getLogger("mcpkit.skills")

Steps = tuple[str, ...]

MAX_FOLDERS = 10_000
_CLUTTER = ("__pycache__", "__macosx", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Found:
    """A skill: its place below the served folder, and its files by their places there too."""

    place: Steps
    frontmatter: dict[str, Any]
    files: dict[Steps, bytes]


def _refusal(path: Path, cause: object) -> DefinitionError:
    return DefinitionError(f"Cannot serve {path}: {cause}.")


def _is_left_out(name: str) -> bool:
    return name.startswith(".") or name.endswith("~") or name.lower() in _CLUTTER


class Shelf:
    """One skill's folder, or a folder with skills at any depth."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # Path's own methods would follow links, and raise for the `~name` of no user.
        self._top = Path(os.path.abspath(os.path.expanduser(folder)))  # noqa: PTH100, PTH111
        self._real = Path(os.path.realpath(self._top))
        self._opened = 0

    def skills(self) -> list[Found]:
        if not self._top.is_dir():
            cure = 'Give the folder, as in Path(__file__).parent / "skills"'
            raise _refusal(self._top, f"it is not a folder. {cure}")
        try:
            found = list(self._search(self._top, ()))
        except OSError as error:
            raise _refusal(Path(error.filename or self._top), error.strerror) from None
        if not found:
            raise _refusal(self._top, f"it holds no skill. Each is a folder with a {MAIN}")
        return found

    def _children(self, folder: Path) -> list[Path]:
        self._opened += 1
        if self._opened > MAX_FOLDERS:
            raise _refusal(self._top, f"it has over {MAX_FOLDERS:,} folders. Give a smaller one")
        return sorted(path for path in folder.iterdir() if not _is_left_out(path.name))

    def _check(self, path: Path) -> None:
        if "\\" in path.name or not path.name.replace("\xa0", " ").isprintable():
            raise _refusal(path.parent, f"the name {path.name!a} is not plain text. Rename it")
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._real):
            raise _refusal(path, f"it is a link that leads out of {self._top}. Copy its target in")
        if any(map(_is_left_out, real.relative_to(self._real).parts)):
            raise _refusal(path, "it is a link to a hidden file. Copy its target in")
        if any(real == above.resolve() for above in path.parents):
            raise _refusal(path, "it is a link to a folder that holds it. Remove it")
        if not (real.is_file() or real.is_dir()):
            raise _refusal(path, "it is a broken link, or neither a file nor a folder. Remove it")

    def _search(self, folder: Path, place: Steps) -> Iterator[Found]:
        children = self._children(folder)
        if any(path.name == MAIN for path in children):
            yield from self._skill(folder, place or (folder.name,))
            return
        for path in children:
            if path.name.lower() in ("skill.md", "skill.md.txt", "skill.md.md"):
                raise _refusal(path, f"it must be named exactly {MAIN}")
            if path.is_dir() and not path.name.startswith("_"):
                self._check(path)
                found = list(self._search(path, (*place, path.name)))
                # What git leaves of a deleted skill is an empty folder, or one of bytecode.
                if not (found or place) and next(self._files(path, ()), None):
                    cure = 'Add one, or start the folder\'s name with "_" to leave it out'
                    raise _refusal(path, f"it has no {MAIN}. {cure}")
                yield from found

    def _files(self, folder: Path, place: Steps) -> Iterator[tuple[Steps, Path]]:
        for path in self._children(folder):
            self._check(path)
            if path.is_dir():
                yield from self._files(path, (*place, path.name))
            else:
                yield (*place, path.name), path

    def _skill(self, folder: Path, place: Steps) -> Iterator[Found]:
        files: dict[Steps, bytes] = {}
        room = MAX_BYTES
        for steps, path in self._files(folder, place):
            with path.open("rb") as file:
                files[steps] = file.read(room + 1)
            room -= len(files[steps])
            if room < 0 or len(files) > MAX_FILES:
                raise _refusal(folder, f"it is too large by the time of {path.name}. {LIMITS}")
        try:
            yield _described(place, files)
        except ValueError as error:
            raise _refusal(folder / MAIN, error) from None
        for inner in (steps[:-1] for steps in files if steps[-1] == MAIN and steps[:-1] != place):
            own = {steps: data for steps, data in files.items() if steps[: len(inner)] == inner}
            try:
                yield _described(inner, own)
            except ValueError as error:  # It may well be a template.
                path = folder.joinpath(*inner[len(place) :], MAIN)
                log.warning("%s is served as a file, and not as a skill: %s.", path, error)


def _described(place: Steps, files: dict[Steps, bytes]) -> Found:
    if (*place, MAIN) not in files:
        raise ValueError("it must be a file")
    fields = frontmatter_of(files[(*place, MAIN)])
    check_fields(fields, place[-1])
    if (length := len(fields["description"])) > MAX_DESCRIPTION:
        raise ValueError(f"its description has {length:,} characters. Keep to {MAX_DESCRIPTION:,}")
    return Found(place, fields, files)
