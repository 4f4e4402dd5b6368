"""The servers that Claude Code's own plugins bring."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcpkit.plugin import ConfigFile, Dialect, Scan
from mcpkit_claude.settings import folder, settings_files


def plugin_files(scan: Scan) -> Iterator[tuple[str, ConfigFile]]:
    """Each enabled plugin's name, with each file that may define servers for it."""
    home = scan.locate(f"{folder('~/.claude')}/plugins")
    installed = scan.read(home / "installed_plugins.json", "plugins")
    settings = list(settings_files(scan))
    for key, installs in installed.items() if isinstance(installed, dict) else ():
        votes = [(f.scope, scan.read(f.path, "enabledPlugins", key)) for f in settings]
        votes = [(scope, on) for scope, on in votes if on is not None]
        root = _root(installs, scan)
        if not (votes and votes[0][1] is True and root):
            continue
        # One that only the project turns on needs approval, like the project's own servers.
        by_user = next((on for scope, on in votes if scope == "user"), None) is True
        values = {
            "CLAUDE_PLUGIN_ROOT": str(root),
            "CLAUDE_PLUGIN_DATA": str(home / "data" / re.sub(r"[^\w-]", "-", key)),
            "CLAUDE_PROJECT_DIR": str(scan.project),
        }
        for path, lenient in _sources(root, scan):
            dialect = Dialect(lenient=lenient, min_timeout=1000, values=values.get)
            file = ConfigFile(path, dialect, scope="user" if by_user else "project")
            yield key.partition("@")[0], file


def _root(installs: Any, scan: Scan) -> Path | None:
    """The installation for this project, or else the user's."""
    listed = installs if isinstance(installs, list) else [installs]
    usable = [one for one in listed if isinstance(one, dict) and one.get("installPath")]
    for project in (*map(str, scan.folders()), None):
        for one in usable:
            if one.get("projectPath") == project:
                return scan.locate(str(one["installPath"]))
    return None


def _sources(root: Path, scan: Scan) -> Iterator[tuple[Path, bool]]:
    """The manifest holds servers, or names files that may be a map with no wrapper."""
    manifest = root / ".claude-plugin/plugin.json"
    declared = scan.read(manifest, "mcpServers")
    if isinstance(declared, dict):
        yield manifest, False
    named = declared if isinstance(declared, list) else [declared]
    paths = [root / name for name in named if isinstance(name, str) and name.endswith(".json")]
    yield from ((path, True) for path in dict.fromkeys([*paths, root / ".mcp.json"]))
