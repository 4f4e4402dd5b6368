"""Notices edits to the config that another process makes, such as `mcpkit add`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import anyio

from mcpkit.discovery.servers import Discovery, files_sought
from mcpkit.errors import HttpError, McpkitError
from mcpkit.host.fleet import Fleet
from mcpkit.host.redaction import log
from mcpkit.support.files import state_dir

POLL_SECONDS = 1.0


def _stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_mtime_ns, status.st_size
    return stamps


def _problems(found: Discovery) -> list[str]:
    untrusted = [entry.name for entry in found.servers if entry.enabled and not entry.trusted]
    advice = [
        f'Server "{name}" is not trusted. Review it with `mcpkit trust`.' for name in untrusted
    ]
    return [*found.warnings, *advice]


async def follow_config(fleet: Fleet) -> None:
    """Watch every file that discovery looks for, and the user's state, until cancelled."""
    applied = previous = None
    said: list[str] = []
    while found := fleet.sources.found:
        problems = _problems(found)
        for text in problems:
            if text not in said:
                log.warning("%s", text)
        said = problems
        # A plugin's provider may read its files by other means.
        sources = {entry.path for entry in (*found.servers, *found.invalid, *found.shadowed)}
        sources |= {path for name in fleet.links for path in fleet.sources.pin_files(name)}
        # Approvals and credentials are among the files in the state folder.
        stamps = _stamps({*files_sought(found), *sources}), _stamps(state_dir().glob("*.json"))
        applied = stamps if applied is None else applied
        if stamps != applied and stamps == previous:  # Not while a file is still being written.
            # A new login may help those. Another tool's file, which may change often, cannot.
            links = fleet.links if stamps[1] != applied[1] else {}
            refused = [name for name, link in links.items() if isinstance(link.error, HttpError)]
            applied = stamps
            try:
                await fleet.refresh(refused)
            except McpkitError as error:
                log.warning("The servers stay as they were: %s", error)
        previous = stamps
        await anyio.sleep(POLL_SECONDS)
