"""Carries out a plan and takes it back, in an order that an interruption cannot spoil.

The record is written first, then mcpkit's files, and the editor's last. Undoing goes the other
way. So at every moment each server is defined in at least one place.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

from mcpkit.discovery.adopt.changes import Change, FileEdit, bytes_of, entry_in, put
from mcpkit.discovery.adopt.plan import Plan, Step
from mcpkit.discovery.approvals import editing_approvals, read_approvals
from mcpkit.discovery.editing import editing
from mcpkit.discovery.entry import definition_of
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.servers import discover
from mcpkit.discovery.writer import approve
from mcpkit.errors import ConfigError
from mcpkit.support.files import (
    editing_state,
    locked,
    make_state_dir,
    read_state,
    state_dir,
    write_atomically,
)

Record: TypeAlias = dict[str, Any]

_VERSION = 1
_FILE = "adopted.json"


def apply(plan: Plan) -> None:
    """Write what a plan says.

    Raises:
        ConfigError: A file has changed since the plan was made, or cannot be written.
    """
    with locked(make_state_dir() / "adopting"):
        for step in plan.steps:
            edits = sorted(step.edits.values(), key=lambda edit: not edit.own)
            for edit in edits:
                _check_unchanged(edit)
            edits = [edit for edit in edits if edit.changes]
            with editing_state(state_dir() / _FILE, _VERSION) as state:
                _records(state).append(_record(plan.tool, step, edits))
            for edit in edits:
                with locked(edit.path):
                    _check_unchanged(edit)
                    write_atomically(
                        edit.path, edit.data, private=edit.before is None and not edit.project
                    )
                _approve(edit)


def _check_unchanged(edit: FileEdit) -> None:
    if bytes_of(edit.path) != edit.before:
        raise ConfigError(
            f"{edit.path} has just been changed by another program, and is left as it is. "
            "Close the editor, and run this again."
        )


def _approve(edit: FileEdit) -> None:
    """What the user had approved stays approved in its new place, and so is the gateway."""
    if edit.project:
        written = {change.name: change.new for change in edit.changes}
        found = discover(edit.project)
        ours = (e for e in (*found.servers, *found.shadowed) if e.path == edit.path)
        approve(e for e in ours if definition_of(e).fields == written.get(e.name))


def _record(tool: str, step: Step, edits: list[FileEdit]) -> Record:
    names = [change.name for edit in edits for change in edit.changes]
    approved = read_approvals(step.project).servers if step.project else {}
    return {
        "tool": tool,
        "project": step.project and str(step.project),
        "servers": [move.entry.name for move in step.moves],
        "approvals": {name: approved.get(name) for name in names} if step.project else {},
        "files": [
            {
                "path": str(edit.path),
                "own": edit.own,
                "before": None if edit.before is None else b64encode(edit.before).decode(),
                "after": sha256(edit.data).hexdigest(),
                "changes": json.loads(json.dumps([*map(asdict, edit.changes)], default=str)),
            }
            for edit in edits
        ],
    }


def _records(state: dict[str, Any]) -> list[Record]:
    records = state.setdefault("adoptions", [])
    keys = {"tool", "project", "servers", "approvals", "files"}
    if not (
        isinstance(records, list) and all(isinstance(r, dict) and keys <= {*r} for r in records)
    ):
        raise ConfigError(f"{state_dir() / _FILE} is damaged. Repair it, or move it away.")
    return records


def undo(tool: str, *, dry_run: bool = False) -> Iterator[str]:
    """Take back a tool's adoptions, the user's and this project's, saying what is done.

    Raises:
        ConfigError: There is none, or a file cannot be read or written.
    """
    path, here = state_dir() / _FILE, [None, *map(str, Scan().folders())]
    with nullcontext() if dry_run else locked(make_state_dir() / "adopting"):
        theirs = [r for r in _records(read_state(path, _VERSION)) if r["tool"] == tool]
        elsewhere = sorted({r["project"] for r in theirs if r["project"] not in here})
        advice = [f"To undo it in {one} too, add --project with that folder." for one in elsewhere]
        if not (mine := [record for record in theirs if record["project"] in here]):
            raise ConfigError(" ".join([f"Nothing of {tool} has been adopted here.", *advice]))
        for record in reversed(mine):
            others = [r for r in _records(read_state(path, _VERSION)) if r["tool"] != tool]
            yield from _undo(record, others, dry_run)
        yield from advice


def _undo(record: Record, others: list[Record], dry_run: bool) -> Iterator[str]:
    # Another tool may have brought the same server, and still reach it through the gateway.
    heirs = {
        name: other
        for other in others
        for name in other["servers"]
        if other["project"] == record["project"]
    }
    kept = {
        name: f"{heirs[name]['tool']} uses it too" for name in record["servers"] if name in heirs
    }
    for file in reversed(record["files"]):
        yield from _restore(file, kept, dry_run)
    if dry_run:
        return
    if record["project"]:
        with editing_approvals(Path(record["project"])) as approvals:
            for name in record["approvals"].keys() - kept.keys():
                approvals.servers.pop(name, None)
                if record["approvals"][name]:
                    approvals.servers[name] = record["approvals"][name]
    with editing_state(state_dir() / _FILE, _VERSION) as state:
        records = _records(state)
        del records[max(at for at, one in enumerate(records) if one == record)]
        for file in (file for file in record["files"] if file["own"]):
            for change in (change for change in file["changes"] if change["name"] in heirs):
                heir = next(
                    r
                    for r in records
                    if r["tool"] != record["tool"]
                    and r["project"] == record["project"]
                    and change["name"] in r["servers"]
                )
                heir["files"].insert(0, file | {"after": None, "changes": [change]})


def _restore(file: Record, kept: dict[str, str], dry_run: bool) -> Iterator[str]:
    """`kept` has the reason for each server that has to remain in mcpkit's file."""
    path, changes = Path(file["path"]), [Change(**change) for change in file["changes"]]
    before = None if file["before"] is None else b64decode(file["before"])
    whole = not (file["own"] and any(change.name in kept for change in changes))
    with nullcontext() if dry_run else locked(path):
        now = bytes_of(path)
        if now == before:
            return
        # An editor's file that has gone would otherwise take its servers with it.
        untouched = sha256(now).hexdigest() == file["after"] if now is not None else not file["own"]
        if whole and untouched:
            if not dry_run:
                _put_back(path, before)
            yield f"{'Would restore' if dry_run else 'Restored'} {path} as it was."
            return
    notes = []
    with editing(path, private=True, dry_run=dry_run) as draft:
        text = draft.text
        for change in reversed(changes):
            current = entry_in(draft.get(*change.keys), change.name)
            if _equal(current, change.old):
                continue
            if file["own"] and change.name in kept:
                notes.append(f'"{change.name}" stays in {path}, because {kept[change.name]}.')
            elif _equal(current, change.new) or (not file["own"] and change.old is None):
                put(draft, change.keys, change.name, change.old)
            elif current is not None:
                kept.setdefault(change.name, "the editor has another entry of that name now")
                notes.append(f'"{change.name}" stays in {path}, because it was changed since.')
        draft.restore_comments(text)
    if draft.text != text:
        yield f"{'Would merge' if dry_run else 'Merged'} with later edits of {path}."
    yield from notes


def _equal(one: Any, other: Any) -> bool:
    return bool(json.loads(json.dumps(one, default=str)) == other)


def _put_back(path: Path, data: bytes | None) -> None:
    if data is not None:
        write_atomically(path, data, private=not path.exists())
        return
    try:
        path.unlink()
    except OSError as error:
        raise ConfigError(f"Cannot remove {path}: {error.strerror}.") from error
    with suppress(OSError):  # Only an empty folder goes.
        path.parent.rmdir()
