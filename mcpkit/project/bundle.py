"""Builds an MCPB bundle. mcpkit travels in it unpacked, so no installer is ever asked for it."""

from __future__ import annotations

import hashlib
import io
import json
import tomllib
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import Distribution, EntryPoint
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from mcpkit.errors import ConfigError
from mcpkit.project.manifest import (
    ENTRY_POINT,
    manifest,
    options_from,
    read_registry_entry,
    released,
)
from mcpkit.project.names import FIRST_PARTY, is_reserved
from mcpkit.project.wheels import Member, Wheels
from mcpkit.protocol.messages import Json
from mcpkit.support.files import write_atomically

_LAUNCHER = '''\
"""Starts the server from the packages beside this file."""

import sys
from importlib.metadata import EntryPoint
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "packages"))

if __name__ == "__main__":
    sys.argv[1:] = sys.argv[1:] or {args!a}
    sys.exit(EntryPoint("server", {script!a}, "console_scripts").load()())
'''


@dataclass(frozen=True)
class Packed:
    """`registry_entry` is the finished server.json, if the project has one."""

    bundle: Path
    inside: list[str]
    registry_entry: Path | None


def pack(folder: Path, output_dir: Path | None = None) -> Packed:
    """Write `<name>.mcpb` into `output_dir`, by default the project's `dist`."""
    folder = folder.resolve()
    output_dir = output_dir or folder / "dist"
    try:
        return _pack(folder, output_dir)
    except OSError as error:
        raise ConfigError(f"Cannot pack: {error.filename}: {error.strerror}.") from None


def _pack(folder: Path, output_dir: Path) -> Packed:
    settings = _read_project(folder / "pyproject.toml")
    options = options_from(_table(settings, "tool", "mcpkit").get("pack", {}))
    files = {"icon.png": _icon(folder / options.icon)} if options.icon else {}
    listing = folder / "server.json"
    entry = read_registry_entry(listing) if listing.exists() else None
    if entry and output_dir.resolve() == folder:
        raise ConfigError("That would overwrite server.json. Give another --output-dir.")
    with TemporaryDirectory(prefix="mcpkit-pack-") as scratch:
        wheels = Wheels(folder, _table(settings, "tool", "uv", "sources"), Path(scratch))
        script = _script(wheels.project, options.script)
        needs = wheels.gather()
        pythons = (one.metadata.json.get("requires_python", "") for one in wheels.inside.values())
        python = str(SpecifierSet(",".join(map(str, pythons))))
        described = manifest(wheels.project, options, python)
        inside = [f"{one.name} {one.version}" for one in wheels.inside.values()]
    files |= {
        "manifest.json": Member(_json(described)),
        "pyproject.toml": Member(_environment(needs, python, wheels.inside)),
        ENTRY_POINT: Member(_LAUNCHER.format(args=options.args, script=script.value).encode()),
        **{f"packages/{path}": member for path, member in wheels.files.items()},
    }
    data, bundle = _zipped(files), output_dir / f"{described['name']}.mcpb"
    output_dir.mkdir(parents=True, exist_ok=True)
    write_atomically(bundle, data)
    if entry is None:
        return Packed(bundle, inside, None)
    entry = released(entry, described["version"], hashlib.sha256(data).hexdigest())
    write_atomically(output_dir / listing.name, _json(entry))
    return Packed(bundle, inside, output_dir / listing.name)


def _read_project(file: Path) -> Json:
    if not file.is_file():
        raise ConfigError(
            f"{file.parent} is not a folder with a pyproject.toml. "
            "`mcpkit new server NAME` makes one, into which you can move your server."
        )
    try:
        settings = tomllib.loads(file.read_text("utf-8"))
        tools = [Requirement(one) for one in _table(settings, "build-system").get("requires", ())]
    except (UnicodeError, tomllib.TOMLDecodeError, InvalidRequirement, TypeError) as error:
        raise ConfigError(f"Cannot read {file}, which must be TOML in UTF-8: {error}") from None
    for tool in tools:
        if is_reserved(tool.name) and not tool.url:
            raise ConfigError(f"Building would look {tool.name} up on an index. Give its URL.")
    return settings


def _table(settings: Any, *keys: str) -> Json:
    for key in keys:
        if not isinstance(settings := settings.get(key, {}), dict):
            raise ConfigError(f"In pyproject.toml, {'.'.join(keys)} must be a table.")
    return dict(settings)


def _icon(file: Path) -> Member:
    if not (data := file.read_bytes()).startswith(b"\x89PNG"):
        raise ConfigError(f"The icon {file} must be a PNG image.")
    return Member(data)


def _script(project: Distribution, chosen: str | None) -> EntryPoint:
    scripts = {one.name: one for one in project.entry_points.select(group="console_scripts")}
    name = chosen or (next(iter(scripts)) if len(scripts) == 1 else project.name)
    if name not in scripts:
        cure = f"Set tool.mcpkit.pack.script to one of: {', '.join(scripts)}"
        cure = cure if scripts else 'Add one to [project.scripts], such as notes = "notes:main"'
        raise ConfigError(f"pyproject.toml does not say which script starts the server. {cure}.")
    return scripts[name]


def _environment(needs: list[str], python: str, inside: Iterable[str]) -> bytes:
    """The pyproject.toml from which uv installs the rest."""
    # A dependency from an index may itself ask for one of these names. It then gets nothing.
    barred = {*inside, *(f"mcpkit-{name}" for name in FIRST_PARTY)}
    overrides = [f"{name} ; python_version < '0'" for name in sorted(barred)]
    project = {"name": "bundle", "version": "0", "requires-python": python, "dependencies": needs}
    uv = {"package": False, "override-dependencies": overrides}
    return tomlkit.dumps({"project": project, "tool": {"uv": uv}}).encode()


def _json(value: Json) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def _zipped(files: Mapping[str, Member]) -> bytes:
    """With no dates, so that the same code always has the same hash."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, member in sorted(files.items()):
            info = zipfile.ZipInfo(path)
            info.create_system = 3  # Unix, without which the mode is ignored.
            info.external_attr = (0o100755 if member.executable else 0o100644) << 16
            archive.writestr(info, member.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
