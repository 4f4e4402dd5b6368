"""Finds mcpkit's own plugins in the source that mcpkit came from."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from mcpkit._version import __version__
from mcpkit.project.commands import run
from mcpkit.project.names import FIRST_PARTY, short_name
from mcpkit.project.source import Source


def plugins_in(source: Source) -> dict[str, Source]:
    """Where each plugin is, by its short name. A server of files cannot be asked what it holds."""
    path = source.path
    if source.is_wheel and path:
        return _wheels_in(path.parent)
    if source.is_wheel:
        parts = urlsplit(source.url)
        folder = posixpath.dirname(parts.path).rstrip("/")
        wheel = f"{folder}/mcpkit_{{}}-{__version__}-py3-none-any.whl"
        return {n: Source(parts._replace(path=wheel.format(n)).geturl()) for n in FIRST_PARTY}
    inside = posixpath.join(source.subdirectory, "plugins")
    if path and path.is_dir() and not source.vcs:
        folders = [file.parent for file in (path / inside).glob("mcpkit-*/pyproject.toml")]
        return {short_name(f.name): Source(f.as_uri(), editable=source.editable) for f in folders}
    names = _committed(source, inside) if source.vcs == "git" else FIRST_PARTY
    return {name: replace(source, subdirectory=f"{inside}/mcpkit-{name}") for name in names}


def _wheels_in(folder: Path) -> dict[str, Source]:
    """Of several versions, the one that was built with this mcpkit, or else the newest."""
    found = []
    for wheel in folder.glob("mcpkit_*.whl"):
        try:
            name, version, _, _ = parse_wheel_filename(wheel.name)
        except InvalidWheelFilename:
            continue
        # Other people's plugins may lie in the same folder.
        if short_name(name) in FIRST_PARTY:
            found.append((str(version) == __version__, version, short_name(name), wheel))
    return {name: Source(wheel.as_uri()) for _, _, name, wheel in sorted(found)}


def _committed(source: Source, inside: str) -> list[str]:
    doing = "Reading mcpkit's repository"
    with TemporaryDirectory() as clone:
        origin = str(source.path or source.url)
        run(["git", "clone", "-q", "--mirror", "--filter=blob:none", "--", origin, clone], doing)
        listing = ["ls-tree", "-z", "--name-only", source.revision or "HEAD", f"{inside}/"]
        paths = run(["git", "--git-dir", clone, *listing], doing).split("\0")
    return [short_name(n) for n in map(posixpath.basename, paths) if n.startswith("mcpkit-")]
