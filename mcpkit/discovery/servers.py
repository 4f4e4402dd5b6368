"""Finds every configured server."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from mcpkit.discovery import capability
from mcpkit.discovery.approvals import Approvals, approvals_file, read_approvals
from mcpkit.discovery.builtin import OWN, OwnFiles, own_file
from mcpkit.discovery.entry import Entry, overlays_of, read_entry, read_overlay
from mcpkit.discovery.explicit import NamedFile
from mcpkit.discovery.known import warn_of_missing_plugins
from mcpkit.discovery.overlays import controls_of, is_overlay, needs_approval
from mcpkit.discovery.profiles import Profiles
from mcpkit.discovery.provider import Definition, Provider
from mcpkit.discovery.scan import Survey
from mcpkit.discovery.spelling import nearest
from mcpkit.discovery.variables import Inputs
from mcpkit.errors import ConfigError
from mcpkit.support.text import shorten, suggestion

StrPath: TypeAlias = str | os.PathLike[str]

_OPTIONAL_ESCAPES = re.compile(r"\\(?:/|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)")


@dataclass(frozen=True)
class Discovery:
    """What was found, strongest first.

    Attributes:
        project: The project's folder.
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
    _files: Sequence[Path] = field(repr=False, compare=False)
    _unreadable: Sequence[Path] = field(repr=False, compare=False)
    _profiles: Profiles = field(repr=False, compare=False)

    @property
    def profiles(self) -> list[str]:
        """The names of the profiles that mcpkit's files define, for `Host.discover(profile=)`."""
        return self._profiles.names

    def find(self, name: str) -> Entry:
        """The entry that holds a name, valid or not.

        Args:
            name: The server's name.

        Raises:
            ConfigError: No server has that name.
        """
        entries = {entry.name: entry for entry in (*self.servers, *self.invalid)}
        if name not in entries:
            cure = suggestion(name, entries) or " `mcpkit list` shows those that are."
            raise ConfigError(f'Server "{name}" is not configured.{cure}')
        return entries[name]


def files_sought(found: Discovery) -> Sequence[Path]:
    """Every file that was looked for, whether or not it was there and could be read."""
    return found._files  # noqa: SLF001


def unreadable_files(found: Discovery) -> Sequence[Path]:
    """The files that are there and could not be read or parsed."""
    return found._unreadable  # noqa: SLF001


def profile_layers(found: Discovery, name: str) -> Sequence[Mapping[str, Any]]:
    """What each file says of a profile, the user's first. A tool has to pass them all.

    Raises:
        ConfigError: There is no such profile, or a file that may define it is faulty.
    """
    return found._profiles.layers(name)  # noqa: SLF001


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

    Raises:
        ConfigError: `config` does not exist, or the project's folder cannot be found.
    """
    scan = Survey(project)
    workspace = scan.project
    if config is None:
        providers = capability.providers_of("servers", scan)
        warn_of_missing_plugins(scan, [provider.name for provider in providers])
    else:
        named = NamedFile(config, scan)
        providers, workspace = [named], named.workspace(scan)
    approvals: list[Approvals] = []
    unreadable = []
    if config is None and not trust_all:
        try:
            approvals = [read_approvals(folder) for folder in scan.folders()]
        except ConfigError as error:
            scan.warn(f"{error} Until then no project is trusted.")
            unreadable.append(approvals_file())
    switches: dict[str, bool] = {}
    lost_switches: dict[Path, str | None] = {}
    for provider in reversed(providers):
        scan.forget_missed()
        with capability.guarded(provider, scan):
            switches.update(provider.switches(scan))
        lost_switches |= scan.missed
    ours: dict[str, list[Definition]] = {}
    for one in (d for p in providers if isinstance(p, OwnFiles) for d in p.definitions(scan)):
        ours.setdefault(one.name, []).append(one)
    searchable = cache(_searchable)

    def read(provider: Provider, definition: Definition) -> Entry:
        entry = read_entry(provider.name, definition, workspace)
        entry = _overlaid(entry, ours.get(entry.name, ()))
        covered = (one.cover(definition, overlays_of(entry)) for one in approvals)
        trusted = trust_all or entry.scope == "user" or (not entry.problem and any(covered))
        entry = replace(entry, trusted=trusted, enabled=switches.get(entry.name, entry.enabled))
        # A tool's file that cannot be opened at all, such as an administrator's, stops nothing.
        missed = {path: text for path, text in scan.missed.items() if text}
        broken = {
            path: text and searchable(text) for path, text in (missed | lost_switches).items()
        }
        return _held_back(entry, broken)

    kept, shadowed = capability.load(providers, scan, read, scan.forget_missed)
    entries = [entry.resolved(inputs) for entry in kept]
    names = {entry.name for entry in entries}
    idle = [one for name, (one, *_) in ours.items() if name not in names and is_overlay(one)]
    for one in idle:
        entries = _held_for_slip(one, entries, ours)
    for entry in entries:
        for text in filter(None, [entry.problem, *entry.warnings]):
            scan.warn(f'Server "{shorten(entry.name)}" in {entry.path}: {text.rstrip(".")}.')
    for one in idle:
        cure = suggestion(one.name, names) or ' To define one, give it "command" or "url".'
        scan.warn(f'{one.path}: "{shorten(one.name)}" controls no server here.{cure}')
    own_files = [own_file("user", scan.project), *(own_file("project", f) for f in scan.folders())]
    profiles = Profiles(scan, dict.fromkeys(own_files) if config is None else [named.path])
    if config is not None and not entries and not scan.warnings:
        scan.warn(f'{named.path} defines no servers. They belong under "mcpServers".')
    return Discovery(
        scan.project,
        servers=[entry for entry in entries if not entry.problem],
        invalid=[entry for entry in entries if entry.problem],
        shadowed=shadowed,
        warnings=scan.warnings,
        _files=scan.files,
        _unreadable=[*unreadable, *scan.unreadable],
        _profiles=profiles,
    )


def entry_from_dict(name: str, fields: Mapping[str, Any]) -> Entry:
    """An entry that a program gives in mcpkit's format. It needs no approval."""
    project = Path.cwd()
    definition = Definition(name, fields, project / "<dict>", "user", dialect=OWN)
    return replace(read_entry("mcpkit", definition, project), trusted=True).resolved()


def _overlaid(entry: Entry, ours: Sequence[Definition]) -> Entry:
    """With what mcpkit's files say of its name."""
    overlays, enabled = [], entry.enabled
    for one in ours:
        if is_overlay(one):
            overlays.append(one)
            with suppress(ConfigError):  # Reported when the entry is resolved.
                enabled = enabled and read_overlay(one)["enabled"]
        elif one.scope == "user" != entry.scope and (controls := controls_of(one)):
            overlays.append(controls)
    scope = "project" if any(map(needs_approval, overlays)) else entry.scope
    return replace(entry, _overlays=overlays, enabled=enabled, scope=scope)


def _held_for_slip(
    overlay: Definition, entries: list[Entry], ours: Mapping[str, Sequence[Definition]]
) -> list[Entry]:
    """The server that an idle overlay was probably meant for must not start without it."""

    def may_be_meant(name: str) -> bool:
        # "db" and "db2" are two servers, and so are any two that one file has.
        numbered = re.findall(r"\d+", name) != re.findall(r"\d+", overlay.name)
        return not numbered and all(one.path != overlay.path for one in ours.get(name, ()))

    meant = nearest(overlay.name, filter(may_be_meant, (one.name for one in entries)), 0.85)
    problem = (
        f'It is held back, since "{shorten(overlay.name)}" in {overlay.path} may be meant for it. '
        'Correct that name, or give this server an entry there too, such as {"denyTools": []}.'
    )
    return [
        replace(one, problem=problem, _held=True)
        if one.name == meant and one.enabled and not one.problem
        else one
        for one in entries
    ]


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
    # An underscore ends it, as in a rule on "mcp__name__tool", and "mcp__*" names every server.
    patterns = (rf"{word}(?<![^\W_]{word})(?<!-{word})(?![^\W_]|-)" for word in words)
    return "mcp__*" in text or any(re.search(pattern, text) for pattern in patterns)
