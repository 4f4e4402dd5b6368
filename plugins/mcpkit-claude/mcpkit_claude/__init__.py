"""The MCP servers of Claude Code and Claude Desktop."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mcpkit.plugin import ConfigFile, Definition, Dialect, Provider, Scan, hookimpl

_CODE = Dialect(min_timeout=1000, render=lambda entry: {"type": "stdio", **entry})
# Other tools borrow these files, so they come in other tools' shapes.
_SHARED = replace(_CODE, lenient=True, variables=["editor", "input"])
_MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": "C:/Program Files/ClaudeCode",
}.get(sys.platform, "/etc/claude-code")
_STORE_INSTALL = "AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude"


def _folder(default: str) -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or default


def _sections(scan: Scan) -> list[tuple[str, str]]:
    """Where the user's file may keep this project: under its path, or its git root's."""
    folders = (scan.project, scan.folders()[-1])
    names = dict.fromkeys(name for folder in folders for name in (str(folder), folder.as_posix()))
    return [("projects", name) for name in names]


class _Claude(Provider):
    def files(self, scan: Scan) -> Iterator[ConfigFile]:
        state = f"{_folder('~')}/.claude.json"
        local = replace(_CODE, keys=[(*section, "mcpServers") for section in _sections(scan)])
        yield ConfigFile(f"{_MANAGED}/managed-mcp.json")
        yield ConfigFile(state, local, scope="user")
        yield ConfigFile(".mcp.json", _SHARED, install="claude")
        yield ConfigFile(".claude/mcp.json", _SHARED)
        yield ConfigFile(".claude/.mcp.json", _SHARED)
        yield ConfigFile(state, install="claude", scope="user")
        for folder in (*sorted(Path.home().glob(_STORE_INSTALL)), "{app}/Claude"):
            path = f"{folder}/claude_desktop_config.json"
            yield ConfigFile(path, Dialect(), install="claude-desktop")

    def load(self, scan: Scan) -> Iterator[Definition]:
        # Claude's approvals are not read: a project's own settings could hold them.
        places: list[tuple[str, ...]] = [
            (".claude/settings.json",),
            (".claude/settings.local.json",),
            (f"{_folder('~/.claude')}/settings.json",),
            *((f"{_folder('~')}/.claude.json", *section) for section in _sections(scan)),
        ]

        def listed(*keys: str) -> set[str]:
            return {name for path, *under in places for name in scan.names(path, *under, *keys)}

        off, rejected = listed("disabledMcpServers"), listed("disabledMcpjsonServers")
        denied = sorted(listed("permissions", "deny"))
        for one in super().load(scan):
            if one.path.name == "claude_desktop_config.json":
                yield one
                continue
            prefix = "mcp__" + re.sub(r"[^\w-]", "_", one.name, flags=re.ASCII)
            rules = [f"{rule}__*" if rule == prefix else rule for rule in denied]
            yield replace(
                one,
                enabled=not (one.name in off or (one.scope == "project" and one.name in rejected)),
                deny_tools=[r[len(prefix) + 2 :] for r in rules if r.startswith(f"{prefix}__")],
            )


@hookimpl
def mcpkit_providers() -> list[Provider]:
    return [_Claude("claude", 80, dialect=_CODE)]
