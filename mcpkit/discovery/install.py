"""Registers a Python file as a server in another tool's own config."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from difflib import unified_diff
from pathlib import Path
from typing import Any

from mcpkit.discovery import yamlfile
from mcpkit.discovery.capability import guarded, providers_of
from mcpkit.discovery.documents import is_toml, is_yaml, nested
from mcpkit.discovery.editing import Draft, check_link, editing
from mcpkit.discovery.entry import definition_of
from mcpkit.discovery.known import plugin_for
from mcpkit.discovery.listing import HIDDEN, masked
from mcpkit.discovery.provider import ConfigFile, Dialect, Keys, Scope
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.servers import discover
from mcpkit.discovery.writer import approve, check_name
from mcpkit.errors import ConfigError
from mcpkit.support.text import quoted, suggestion


def launch_of(*arguments: str) -> dict[str, Any]:
    """What starts this mcpkit from another tool."""
    # The interpreter's path is not resolved: that would lead out of its virtual environment.
    # -P keeps the tool's working directory, which may be any project, off the import path.
    return {"command": sys.executable, "args": ["-P", "-m", "mcpkit", *arguments]}


def rendered(dialect: Dialect, name: str, launch: dict[str, Any]) -> dict[str, Any]:
    """An entry as a tool's file has it."""
    return ({"name": name} if dialect.named else {}) | dialect.render(launch)


def install(
    file: Path,
    tool: str,
    *,
    name: str | None = None,
    env: Mapping[str, str] | None = None,
    scope: Scope | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> str:
    """Write the entry and say so; or, on a dry run, return the diff."""
    if not file.is_file():
        raise ConfigError(f"There is no file at {file}.")
    file = file.resolve()
    name = _name_for(file) if name is None else name
    check_name(name)
    scan = Scan()
    target, dialect = _target(tool, scope, scan)
    path = scan.locate(target.path)
    if target.scope == "project":
        check_link(path, scan.project)
    launch = launch_of("run", str(file))
    entry = rendered(dialect, name, launch | ({"env": dict(env)} if env else {}))
    with editing(path, private=target.scope == "user", dry_run=dry_run) as draft:
        keys = (*_table(draft, dialect), name)
        old = draft.get(*keys)
        if old == entry:
            return f'"{name}" is already installed in {path}.'
        if old is not None and not replace:
            raise ConfigError(
                f'Server "{name}" already exists in {path}. '
                "Replace it with --force, or choose another --name."
            )
        draft.set(keys, entry)
    if dry_run:
        return _diff(path, keys, old, entry)
    if target.scope == "project":
        found = discover().servers
        approve(
            e for e in found if (e.name, e.path, definition_of(e).fields) == (name, path, entry)
        )
    return f'Installed "{name}" in {path}. Restart {tool} to load it.'


def _name_for(file: Path) -> str:
    stem = (
        file.parent.name if file.stem in ("server", "main", "__main__", "__init__") else file.stem
    )
    safe = "".join(c if c.isascii() and (c.isalnum() or c in "_.") else "-" for c in stem)
    return safe.strip("-")[:100] or "server"


def _target(tool: str, scope: Scope | None, scan: Scan) -> tuple[ConfigFile, Dialect]:
    targets = []
    for provider in providers_of("servers", scan):
        with guarded(provider, scan):
            targets += [
                (f, f.dialect or provider.dialect) for f in provider.files(scan) if f.install
            ]
    named = [pair for pair in targets if pair[0].install == tool]
    if not named:
        if plugin := plugin_for(tool):
            raise ConfigError(
                f"Installing into {tool} needs its plugin. Run `mcpkit plugins install {plugin}`."
            )
        known = sorted({str(file.install) for file, _ in targets})
        cure = suggestion(tool, known) or f" The plugins here offer: {', '.join(known) or 'none'}."
        raise ConfigError(f"Cannot install into {quoted(tool)}.{cure}")
    scope = scope or ("user" if any(file.scope == "user" for file, _ in named) else "project")
    fitting = [pair for pair in named if pair[0].scope == scope]
    if not fitting:
        raise ConfigError(f"{tool} has no file of {scope} scope. Leave out --scope.")
    return next((pair for pair in fitting if scan.locate(pair[0].path).exists()), fitting[0])


def _table(draft: Draft, dialect: Dialect) -> Keys:
    """The keys that this file already uses for its servers, or else the usual ones."""
    used = [keys for keys in dialect.keys if isinstance(draft.get(*keys), dict)]
    return max(used, key=len) if used else dialect.keys[0]


def _diff(path: Path, keys: Keys, old: Any, new: dict[str, Any]) -> str:
    """Of the entry alone: the lines around it may hold other servers' secrets."""

    def lines(entry: Any) -> list[str]:
        if entry is None:
            return []
        if is_yaml(path):
            return yamlfile.set_value("", keys, None, entry).splitlines()
        document = nested(keys, entry)
        if is_toml(path, ""):
            import tomlkit

            return tomlkit.dumps(document).splitlines()
        return json.dumps(document, indent=2, ensure_ascii=False).splitlines()

    new = masked(new)
    if isinstance(old, dict):
        old = {key: value if new.get(key) == value else HIDDEN for key, value in old.items()}
    elif old is not None:
        old = HIDDEN
    return "\n".join(unified_diff(lines(old), lines(new), str(path), str(path), n=99, lineterm=""))
