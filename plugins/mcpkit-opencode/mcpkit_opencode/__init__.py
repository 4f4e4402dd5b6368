"""The MCP servers of OpenCode, versions 1 and 2, and of Kilo, which shares its format."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcpkit.plugin import ConfigFile, Definition, Dialect, Provider, Scan, globs_after, hookimpl

_MANAGED = {
    "darwin": "/Library/Application Support/opencode",
    "win32": "C:/ProgramData/opencode",
}.get(sys.platform, "/etc/opencode")
_ROO = Dialect(timeout_unit="s", variables=["editor"])


def _render(entry: dict[str, Any]) -> dict[str, Any]:
    environment = {"environment": entry["env"]} if "env" in entry else {}
    return {"type": "local", "command": [entry["command"], *entry["args"]], **environment}


def _actions(scan: Scan, path: str | Path) -> Iterator[tuple[str, str]]:
    """A file's globs on `<server>_<tool>`, each with its action. The last match counts."""
    for key in ("tools", "permission"):
        table = scan.read(path, key)
        table = {"*": table} if isinstance(table, str) else table
        if not isinstance(table, dict | None):
            scan.warn(f'{scan.locate(path)}: "{key}" is not an object of globs and actions.')
            scan.doubt(path, [table, scan.read(path, "mcp")])
        for glob, action in table.items() if isinstance(table, dict) else ():
            # An inner table matches arguments, which an MCP call offers only as "*".
            action = action.get("*") if isinstance(action, dict) else action
            if action is not None:
                word = str(action).strip().lower()
                yield glob, {"true": "allow", "allow": "allow", "ask": "ask"}.get(word, "deny")


class _Permitted(Provider):
    def load(self, scan: Scan) -> Iterator[Definition]:
        # Each file's rules stand alone, so that a project cannot lift the user's denials.
        files = [list(_actions(scan, file.path)) for file in self.files(scan)]
        for one in super().load(scan):
            prefix = re.sub(r"[^\w-]", "_", one.name, flags=re.ASCII) + "_"
            denied, ordered, asks = [], [], False
            for actions in files:
                rules = [(g, act) for glob, act in actions for g in globs_after(prefix, [glob])]
                asks = asks or any(action == "ask" for _, action in rules)
                if all(action == "deny" for _, action in rules):
                    denied += [glob for glob, _ in rules]
                else:
                    ordered.append(["!" * (action == "deny") + glob for glob, action in rules])
            stays = f"{self.name} asks before some of its tools" if asks else ""
            yield replace(one, deny_tools=denied, tool_rules=ordered, stays=stays)


def _in_project(scan: Scan, tool: str) -> Iterator[ConfigFile]:
    for folder in (one / inside for inside in (f".{tool}", "") for one in scan.folders()):
        install = tool if folder == scan.project else None
        for path in _spellings(folder / tool):
            yield ConfigFile(path, install=install, scope="project", tool=tool)


def _of_user(tool: str) -> list[ConfigFile]:
    return [ConfigFile(path, install=tool) for path in _spellings(f"{{config}}/{tool}/{tool}")]


def _spellings(stem: str | Path) -> list[str]:
    return [f"{stem}.json", f"{stem}.jsonc"]


class _OpenCode(_Permitted):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        yield from map(ConfigFile, _spellings(f"{_MANAGED}/opencode"))
        yield from _in_project(scan, "opencode")
        if named := os.environ.get("OPENCODE_CONFIG"):
            yield ConfigFile(named, scope="user", tool="opencode")
        yield from _of_user("opencode")


class _Kilo(_Permitted):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        yield from _in_project(scan, "kilo")
        yield from _of_user("kilo")
        yield ConfigFile(".kilocode/mcp.json", _ROO, upward=True, tool="kilo")


@hookimpl
def mcpkit_providers() -> list[Provider]:
    dialect = Dialect(
        keys=[("mcp",), ("mcp", "servers")],
        variables=["braces"],
        partial_entries=True,
        render=_render,
    )
    return [_OpenCode("opencode", 55, dialect=dialect), _Kilo("kilo", 15, dialect=dialect)]
