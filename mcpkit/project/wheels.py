"""Gathers the packages that no index holds: a project, mcpkit, and what they take from paths."""

from __future__ import annotations

import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mcpkit.errors import ConfigError
from mcpkit.project.commands import redacted, run
from mcpkit.project.first_party import plugins_in
from mcpkit.project.installer import find_pip
from mcpkit.project.names import FIRST_PARTY, is_reserved, short_name
from mcpkit.project.source import Source, find_source

MAX_BYTES = 512 * 1024 * 1024
_EXTRA = re.compile(r'extra == "([^"]*)"')


@dataclass(frozen=True)
class Member:
    data: bytes
    executable: bool = False


class Wheels:
    """`sources` is the project's `[tool.uv.sources]`, and wheels are built under `scratch`."""

    def __init__(self, folder: Path, sources: Mapping[str, Any], scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._sources = {canonicalize_name(name): source for name, source in sources.items()}
        self._needs: list[Requirement] = []
        self.inside: dict[str, Distribution] = {}
        self.files: dict[str, Member] = {}
        self.project = self._add(Source(folder.as_uri()), "the project")

    def gather(self) -> list[str]:
        """Take in all that must travel. Returns the requirements that are left to an index."""
        self._follow(_requirements(self.project, ()))
        self._follow([Requirement("mcpkit")])
        left = (need for need in self._needs if canonicalize_name(need.name) not in self.inside)
        return sorted(set(map(str, left)))

    def _follow(self, needs: Iterable[Requirement]) -> None:
        waiting, seen = deque(needs), set[str]()
        while waiting:
            if str(need := waiting.popleft()) in seen:
                continue
            seen.add(str(need))
            name = canonicalize_name(need.name)
            if name not in self.inside and (source := self._source_of(need)):
                self._add(source, name)
                if name not in self.inside:
                    raise ConfigError(f"The path or URL given for {name} holds another package.")
            if name in self.inside:
                waiting += _requirements(self.inside[name], need.extras)
            else:
                self._needs.append(need)

    def _source_of(self, need: Requirement) -> Source | str | None:
        """None for what the bundle's user can install."""
        name = canonicalize_name(need.name)
        if need.url:
            source = Source(need.url)
            if source.path and "#" not in need.url:
                return source
            # Credentials must not travel, and the bundle's user has none.
            private = redacted(need.url) != need.url
            is_local = need.url.partition(":")[0].endswith("file")
            return f"{name} @ {need.url}" if is_reserved(name) or private or is_local else None
        if (given := self._sources.get(name)) is not None:
            if isinstance(given, dict) and isinstance(given.get("path"), str):
                return Source((self._folder / given["path"]).resolve().as_uri())
            raise ConfigError(
                f"[tool.uv.sources] gives {name} a source that is not a path, so a bundle would "
                f'look its name up on an index. Write the dependency as "{name} @ URL".'
            )
        if name == "mcpkit":
            return find_source()
        if not is_reserved(name):
            return None
        offered = plugins_in(find_source()) if short_name(name) in FIRST_PARTY else {}
        if short_name(name) not in offered:
            raise ConfigError(
                f"{name} is never looked up on an index, where it may be a stranger's. "
                f'Write the dependency as "{name} @ URL", with a file: URL for a folder.'
            )
        return offered[short_name(name)]

    def _built(self, source: Source | str, name: str) -> Path:
        if isinstance(source, Source):
            path = None if source.vcs or source.subdirectory else source.path
            if path and not path.exists():
                raise ConfigError(f"{name} comes from {path}, which is not there. Correct its URL.")
            if path and source.is_wheel:
                return path
            source = str(path) if path else source.requirement(name)
        into = mkdtemp(dir=self._scratch)
        quiet = ["--no-input", "--disable-pip-version-check"]
        run([*find_pip(), "wheel", *quiet, "--no-deps", "-w", into, source], f"Building {name}")
        return next(Path(into).glob("*.whl"))

    def _add(self, source: Source | str, name: str) -> Distribution:
        wheel = self._built(source, name)
        if not wheel.name.endswith("-none-any.whl"):
            raise ConfigError(
                f"Cannot pack {wheel.name}: it is compiled for one platform. "
                "Put that code in a package on an index, and depend on it by name."
            )
        try:
            archive = zipfile.ZipFile(wheel)
        except zipfile.BadZipFile:
            raise ConfigError(f"{wheel} is not a wheel. Build it again.") from None
        size = sum(len(member.data) for member in self.files.values())
        if size + sum(info.file_size for info in archive.infolist()) > MAX_BYTES:
            raise ConfigError(f"With {name}, the bundle is over {MAX_BYTES >> 20} MiB unpacked.")
        with archive:
            self.files |= _members(archive, name)
            [metadata] = [n for n in archive.namelist() if _is_info(n, "METADATA")]
            record = Path(mkdtemp(dir=self._scratch))
            for file in (metadata, metadata.replace("METADATA", "entry_points.txt")):
                if file in archive.namelist():
                    (record / Path(file).name).write_bytes(archive.read(file))
        found = PathDistribution(record)
        self.inside[canonicalize_name(found.name)] = found
        return found


def _is_info(path: str, name: str) -> bool:
    return bool(re.fullmatch(rf"[^/]+\.dist-info/{name}", path))


def _members(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, Member]]:
    for info in archive.infolist():
        path = re.sub(r"^[^/]+\.data/purelib/", "", info.filename)
        steps = path.split("/")
        if info.is_dir() or _is_info(path, "RECORD") or re.match(r"[^/]+\.data/scripts/", path):
            continue
        if {"", ".."} & {*steps} or "\\" in path or steps[0].endswith(".data"):
            raise ConfigError(f"Cannot pack {name}: {path} lies outside its packages. Move it in.")
        if re.fullmatch(r"\.env(?!\.(example|sample|template))(\..*)?", steps[-1]):
            raise ConfigError(f"Cannot pack {name}: {path} may hold secrets. Move it out.")
        data = archive.read(info)
        if _is_info(path, "METADATA"):  # A direct reference has its author's path or credentials.
            data = re.sub(rb"(?m)^Requires-Dist:[^\n]*@[^\n]*\n", b"", data)
        yield path, Member(data, bool(info.external_attr >> 16 & 0o100))


def _requirements(package: Distribution, extras: Iterable[str]) -> Iterator[Requirement]:
    """With each test of an extra settled, and other markers left to the machine that installs."""
    chosen = set(map(canonicalize_name, extras))

    def settled(found: re.Match[str]) -> str:
        return f'python_version {">=" if canonicalize_name(found[1]) in chosen else "<"} "3"'

    for need in map(Requirement, package.requires or ()):
        if named := _EXTRA.findall(str(need.marker)):
            if chosen.isdisjoint(map(canonicalize_name, named)):
                continue
            need.marker = Marker(_EXTRA.sub(settled, str(need.marker)))
        yield need
