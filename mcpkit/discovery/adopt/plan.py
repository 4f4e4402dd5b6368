"""Works out what adopting an editor's servers would change. Nothing is written here."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from mcpkit.discovery.adopt.carry import CannotCarry, carried, under_overlay, variables_of
from mcpkit.discovery.adopt.changes import FileEdit, entry_in
from mcpkit.discovery.builtin import FORMAT_VERSION, OWN, check_format, own_file
from mcpkit.discovery.capability import guarded, providers_of
from mcpkit.discovery.editing import check_link
from mcpkit.discovery.entry import Entry, definition_of
from mcpkit.discovery.fields import read_fields
from mcpkit.discovery.install import launch_of, rendered
from mcpkit.discovery.known import plugin_for
from mcpkit.discovery.overlays import is_overlay
from mcpkit.discovery.provider import USUAL_KEYS, Definition, Keys, bare_table, places
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.servers import discover, unreadable_files
from mcpkit.errors import ConfigError
from mcpkit.support.files import state_dir
from mcpkit.support.text import quoted, suggestion

SERVERS = ("mcpServers",)
# What the editors that count in seconds wait by default.
_USUAL_SECONDS = 60


@dataclass(frozen=True)
class Move:
    """A server that leaves the table under `keys` of its editor's file."""

    entry: Entry
    keys: Keys
    fields: dict[str, Any] = field(repr=False)
    destination: Path


@dataclass
class Step:
    """The servers of the user, or of one project, which are undone together."""

    project: Path | None
    moves: list[Move] = field(default_factory=list)
    edits: dict[Path, FileEdit] = field(default_factory=dict)


@dataclass
class Plan:
    """The steps, what stays with the reason for each, and the servers that will newly appear."""

    tool: str
    steps: list[Step] = field(default_factory=list)
    staying: list[tuple[Entry, str]] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def tool_files(tool: str, scan: Scan) -> list[Path]:
    """The files whose servers are a tool's own."""
    files: dict[str, list[Path]] = {}
    for provider in providers_of("servers", scan):
        with guarded(provider, scan):
            for file, path, _ in places(provider.files(scan), scan):
                if name := file.tool or file.install:
                    files.setdefault(name, []).append(path)
    if tool in files:
        return list(dict.fromkeys(files[tool]))
    if plugin := plugin_for(tool):
        raise ConfigError(
            f"Adopting {tool} needs its plugin. Run `mcpkit plugins install {plugin}`."
        )
    cure = suggestion(tool, files) or f" The plugins here offer: {', '.join(files) or 'none'}."
    raise ConfigError(f"Cannot adopt {quoted(tool)}.{cure}")


def is_gateway(entry: Entry) -> bool:
    """Whether it runs `mcpkit gateway`, by whatever launcher."""
    words = [*entry.written.get("command", "").split(), *entry.written.get("args", ())]
    pairs = pairwise(words)
    return any(Path(word).stem == "mcpkit" and then == "gateway" for word, then in pairs)


def plan(tool: str) -> Plan:
    """What adopting a tool's servers, the user's and this project's, comes to.

    Raises:
        ConfigError: The tool is unknown, or a file that would be changed needs repair.
    """
    scan, found = Scan(), discover()
    paths = tool_files(tool, scan)
    for path in set(paths) & set(unreadable_files(found)):
        said = next((text for text in found.warnings if str(path) in text), f"{path} is broken.")
        raise ConfigError(f"{said} Repair it first; nothing was written.")
    entries = [e for e in (*found.servers, *found.invalid, *found.shadowed) if e.path in paths]
    servers = [entry for entry in entries if not is_gateway(entry)]
    result = Plan(tool)
    groups: dict[Path | None, dict[str, list[Entry]]] = {None: {}}
    for entry in servers:
        groups.setdefault(_project_of(entry, scan), {}).setdefault(entry.name, []).append(entry)
    for project, by_name in groups.items():
        result.steps.append(step := Step(project))
        for namesakes in by_name.values():
            try:
                moves = [_move(entry, project, paths, scan) for entry in namesakes]
                _take_in(moves, result)
                step.moves += moves
            except CannotCarry as reason:
                result.staying += [(entry, str(reason)) for entry in namesakes]
        _take_out(result, [entry for entry in entries if is_gateway(entry)], scan)
    result.steps = [step for step in result.steps if step.moves]
    names = {entry.name for entry in entries}
    usable = (e for e in found.servers if e.enabled and e.trusted and not is_gateway(e))
    result.others = [entry.name for entry in usable if entry.name not in names]
    return result


def _keys_of(entry: Entry, scan: Scan, path: Path | None = None) -> Keys | None:
    """Where a file, by default the entry's own, has an entry of that name."""
    dialect = definition_of(entry).dialect
    for keys in (*dialect.keys, *((*USUAL_KEYS, ()) if dialect.lenient else ())):
        if isinstance(entry_in(scan.read(path or entry.path, *keys), entry.name), dict):
            return keys
    return None


def _project_of(entry: Entry, scan: Scan) -> Path | None:
    """A user's file may keep servers for one project, under that project's path."""
    if definition_of(entry).scope != "user":
        return entry.project
    keys = _keys_of(entry, scan) or ()
    return next((one for one in scan.folders() if {str(one), one.as_posix()} & {*keys}), None)


def _move(entry: Entry, project: Path | None, paths: Sequence[Path], scan: Scan) -> Move:
    fields = carried(entry, into_project=project is not None)
    keys = _keys_of(entry, scan)
    if keys is None or not isinstance(scan.read(entry.path), dict):
        raise CannotCarry("its file has no table of servers that could hold the gateway")
    holders = [path for path in paths if _keys_of(entry, scan, path) is not None]
    if definition_of(entry).dialect.partial_entries and len(holders) > 1:
        raise CannotCarry(f"its editor merges it from {holders[0]} and {holders[1]}")
    destination = own_file("project" if project else "user", project or scan.project)
    return Move(entry, keys, fields, destination)


def _edit(plan: Plan, path: Path, *, own: bool, in_project: bool) -> FileEdit:
    step = plan.steps[-1]
    if path not in step.edits:
        project = step.project if in_project else None
        if project:
            check_link(path, Scan(project).folders()[-1])
        earlier = [one.edits[path] for one in plan.steps if path in one.edits]
        step.edits[path] = FileEdit(
            path, own=own, project=project, after=next(reversed(earlier), None)
        )
    return step.edits[path]


def _take_in(moves: Sequence[Move], plan: Plan) -> None:
    """Put a server into mcpkit's file. Left behind, a weaker one of its name would come alive."""
    move, name = moves[0], moves[0].entry.name
    if any(other.fields != move.fields for other in moves):
        raise CannotCarry("its editor has different servers of that name; remove all but one")
    edit = _edit(plan, move.destination, own=True, in_project=True)
    check_format(edit.path, edit.draft.get("version"))
    if SERVERS[0] not in edit.draft.value and bare_table(edit.draft.value):
        raise ConfigError(f'Move the servers in {edit.path} under "mcpServers" first.')
    there = edit.get(SERVERS, name)
    if there is None:
        edit.put(SERVERS, name, move.fields)
    elif is_overlay(Definition(name, there, edit.path)) and not edit.project:
        edit.put(SERVERS, name, under_overlay(move.fields, there))
    elif not _same(there, move.fields):
        raise CannotCarry(f"{edit.path} has another entry of that name; rename one of them")
    if edit.changes and edit.draft.get("version") is None:
        edit.draft.set(["version"], FORMAT_VERSION)


def _same(one: Any, other: Any) -> bool:
    def meaning(entry: Any) -> dict[str, Any]:
        return {"args": [], "env": {}, **read_fields(entry, OWN, lambda _: None)}

    try:
        return meaning(one) == meaning(other)
    except ConfigError:
        return False


def _take_out(plan: Plan, gateways: Sequence[Entry], scan: Scan) -> None:
    """Replace the moved servers by the gateway, once among the files that lie side by side."""
    step = plan.steps[-1]
    folders: dict[Path, list[Move]] = {}
    for move in step.moves:
        folders.setdefault(move.entry.path.parent, []).append(move)
    for folder, moves in folders.items():
        in_project = definition_of(moves[0].entry).scope != "user"
        beside = (one for one in gateways if one.path.parent == folder)
        serving = (one for one in beside if "--config" not in str(one.written.get("args")))
        old = next((one for one in serving if _project_of(one, scan) == step.project), None)
        holder = old or moves[0].entry
        keys = _keys_of(holder, scan) or ()
        edit = _edit(plan, holder.path, own=False, in_project=in_project)
        name = old.name if old else next(n for n in _names() if edit.get(keys, n) is None)
        new = _gateway(name, moves, step.project, old)
        if isinstance(edit.draft.get(*keys), list):
            new = {"name": name} | new
        if new != edit.get(keys, name):
            edit.put(keys, name, new)
        for move in moves:
            source = _edit(plan, move.entry.path, own=False, in_project=in_project)
            source.put(move.keys, move.entry.name, None)


def _names() -> Iterator[str]:
    yield "mcpkit"
    yield from (f"mcpkit-{number}" for number in count(2))


def _gateway(
    name: str, moves: Sequence[Move], project: Path | None, old: Entry | None
) -> dict[str, Any]:
    source = definition_of(moves[0].entry)
    # An editor may start a server in any folder.
    launch = launch_of("gateway", "--shared", *(("--project", str(project)) if project else ()))
    env = dict(old.written.get("env", {})) if old else {}
    if os.environ.get("MCPKIT_HOME"):
        env["MCPKIT_HOME"] = str(state_dir().absolute())
    # Such an editor would keep from the gateway the variables that its servers were given.
    if source.dialect.pass_env is not None or source.env_rules:
        needed = [*(old.written.get("passEnv", ()) if old else ())]
        needed += [variable for move in moves for variable in variables_of(move.fields)]
        env = {v: f"${{{v}}}" for v in needed if v not in (source.dialect.pass_env or ())} | env
    entry = rendered(source.dialect, name, launch | ({"env": env} if env else {}))
    if old:
        entry = definition_of(old).fields | {k: entry[k] for k in ("env", "env_vars") if k in entry}
    for key in ("timeout", "tool_timeout_sec") if source.dialect.timeout_unit == "s" else ():
        given = [
            one.get(key) for one in (entry, *(definition_of(move.entry).fields for move in moves))
        ]
        longest = max((one for one in given if isinstance(one, int | float)), default=0)
        if longest > _USUAL_SECONDS:
            entry[key] = longest
    return entry
