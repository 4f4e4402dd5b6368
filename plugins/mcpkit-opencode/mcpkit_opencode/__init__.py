"""The MCP servers of OpenCode, versions 1 and 2."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcpkit.plugin import ConfigFile, Definition, Dialect, Provider, Scan, hookimpl

_MANAGED = {
    "darwin": "/Library/Application Support/opencode",
    "win32": "C:/ProgramData/opencode",
}.get(sys.platform, "/etc/opencode")
_NAMES = ("opencode.json", "opencode.jsonc")


def _render(entry: dict[str, Any]) -> dict[str, Any]:
    environment = {"environment": entry["env"]} if "env" in entry else {}
    return {"type": "local", "command": [entry["command"], *entry["args"]], **environment}


def _denied(server: str, patterns: list[str]) -> Iterator[str]:
    """Turn globs on `<server>_<tool>` into globs on the tool."""
    for pattern in patterns:
        if pattern.startswith(f"{server}_"):
            yield pattern.removeprefix(f"{server}_")
        elif pattern.endswith("*") and fnmatchcase(f"{server}_", pattern):
            yield "*"
        elif pattern.startswith("*_"):
            yield pattern[2:]


class _OpenCode(Provider):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        yield from (ConfigFile(f"{_MANAGED}/{name}") for name in _NAMES)
        for inside in (".opencode", ""):
            for folder in scan.folders():
                install = "opencode" if folder / inside == scan.project else None
                for name in _NAMES:
                    yield ConfigFile(folder / inside / name, install=install, scope="project")
        if named := os.environ.get("OPENCODE_CONFIG"):
            yield ConfigFile(Path(named).expanduser(), scope="user")
        yield from (
            ConfigFile(f"{{config}}/opencode/{name}", install="opencode") for name in _NAMES
        )

    def load(self, scan: Scan) -> Iterator[Definition]:
        tables = [scan.read(file.path, "tools") for file in self.files(scan)]
        off = [glob for t in tables if isinstance(t, dict) for glob, on in t.items() if on is False]
        for one in super().load(scan):
            yield replace(one, deny_tools=list(_denied(one.name, off)))


@hookimpl
def mcpkit_providers() -> list[Provider]:
    dialect = Dialect(
        keys=[("mcp",), ("mcp", "servers")],
        variables=["braces"],
        partial_entries=True,
        render=_render,
    )
    return [_OpenCode("opencode", 55, dialect=dialect)]
