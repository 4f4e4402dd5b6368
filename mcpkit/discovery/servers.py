"""Finds every configured server."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from mcpkit.discovery import capability
from mcpkit.discovery.approvals import Approvals, read_approvals
from mcpkit.discovery.entry import Entry, read_entry
from mcpkit.discovery.explicit import NamedFile
from mcpkit.discovery.known import warn_of_missing_plugins
from mcpkit.discovery.provider import Definition, Provider, Scan
from mcpkit.discovery.variables import Inputs
from mcpkit.errors import ConfigError
from mcpkit.support.text import shorten, suggestion

StrPath: TypeAlias = str | os.PathLike[str]

_OPTIONAL_ESCAPES = re.compile(r"\\(?:/|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)")


@dataclass(frozen=True)
class Discovery:
    """What was found, strongest first.

    Attributes:
        servers: The valid entry of each name, disabled and untrusted ones included.
        invalid: Entries that won their name and cannot be used; each has a `problem`.
        shadowed: Entries that lost their name.
        warnings: All that was wrong with files, providers and the winning entries.
    """

    project: Path
    servers: Sequence[Entry]
    invalid: Sequence[Entry]
    shadowed: Sequence[Entry]
    warnings: Sequence[str]
    # Every file that was looked for, whether or not it was there and could be read.
    _files: Sequence[Path] = field(default=(), repr=False, compare=False)

    def find(self, name: str) -> Entry:
        """The entry that holds a name, valid or not."""
        entries = {entry.name: entry for entry in (*self.servers, *self.invalid)}
        if name not in entries:
            cure = suggestion(name, entries) or " `mcpkit list` shows those that are."
            raise ConfigError(f'Server "{name}" is not configured.{cure}')
        return entries[name]


def discover(
    project: StrPath | None = None,
    *,
    config: StrPath | None = None,
    trust_all: bool = False,
    inputs: Inputs | None = None,
) -> Discovery:
    """Read every provider's files. Nothing is run or contacted, and no file can make it fail.

    Args:
        project: The project's folder; by default the working directory.
        config: Read this file alone. Naming it approves it, and it must exist.
        trust_all: Approve the project's entries for this call.
        inputs: Values for `${input:id}` by id, or a function that is asked for each.
    """
    scan = Scan(project)
    workspace = scan.project
    if config is None:
        providers = capability.providers_of("servers", scan)
        warn_of_missing_plugins(scan, [provider.name for provider in providers])
    else:
        named = NamedFile(config)
        named.check(scan)
        providers, workspace = [named], named.workspace(scan)
    approvals = Approvals()
    if config is None and not trust_all:
        try:
            approvals = read_approvals(scan.project)
        except ConfigError as error:
            scan.warn(f"{error} Until then no project is trusted.")
    switches: dict[str, bool] = {}
    lost_switches: dict[Path, str | None] = {}
    for provider in reversed(providers):
        with capability.guarded(provider, scan):
            switches.update(provider.switches(scan))
        lost_switches |= scan._missed
    searchable = cache(_searchable)

    def read(provider: Provider, definition: Definition) -> Entry:
        entry = read_entry(provider.name, definition, workspace)
        own = trust_all or entry.scope == "user"
        trusted = own or (not entry.problem and approvals.cover(definition))
        entry = replace(entry, trusted=trusted, enabled=switches.get(entry.name, entry.enabled))
        # A tool's file that cannot be opened at all, such as an administrator's, stops nothing.
        missed = {path: text for path, text in scan._missed.items() if text}
        broken = {
            path: text and searchable(text) for path, text in (missed | lost_switches).items()
        }
        return _held_back(entry, broken)

    kept, shadowed = capability.load(providers, scan, read)
    entries = [entry.resolved(inputs) for entry in kept]
    for entry in entries:
        for text in filter(None, [entry.problem, *entry.warnings]):
            scan.warn(f'Server "{shorten(entry.name)}" in {entry.path}: {text.rstrip(".")}.')
    if config is not None and not entries and not scan.warnings:
        scan.warn(f'{named.path} defines no servers. They belong under "mcpServers".')
    return Discovery(
        scan.project,
        servers=[entry for entry in entries if not entry.problem],
        invalid=[entry for entry in entries if entry.problem],
        shadowed=shadowed,
        warnings=scan.warnings,
        _files=list(scan._documents),
    )


def _held_back(entry: Entry, broken: Mapping[Path, str | None]) -> Entry:
    """A server that a broken file may have disabled must not start."""
    if entry.enabled and not entry.problem:
        for path, text in broken.items():
            if text is None or _mentions(text, entry.name):
                problem = f"It is held back, since {path} may disable it and cannot be read"
                return replace(entry, problem=f"{problem}. Repair that file.", _held=True)
    return entry


def _searchable(text: str) -> str:
    """In lower case, and also without the escapes that JSON writers differ on."""
    unescaped = _OPTIONAL_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return (text if unescaped == text else f"{text}\n{unescaped}").lower()


def _mentions(text: str, name: str) -> bool:
    spellings = {name, json.dumps(name, ensure_ascii=False)[1:-1]}
    words = [re.escape(spelling.lower()) for spelling in spellings]
    # The word comes first in the pattern, which makes the search of a large file quick.
    return any(re.search(rf"{word}(?<![\w-]{word})(?![\w-])", text) for word in words)
