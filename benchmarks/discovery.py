"""Times discovery of 100 and of 1,000 servers, and fails if it grows faster than linearly."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from mcpkit.discovery import approve, discover

SIZES = (100, 1000)
ROUNDS = 15
# Linear growth gives 10, and quadratic 100.
MOST_GROWTH = 15


def lay_out(project: Path, count: int) -> None:
    """Approved project servers in three files, two with comments. A tenth are shadowed too."""

    def entry(number: int) -> dict[str, object]:
        if number % 2:
            return {"url": f"https://example.test/{number}", "headers": {"X-Key": "${KEY:-none}"}}
        return {"command": "node", "args": ["${HOME}/server.js", str(number)], "env": {"N": number}}

    half = count // 2
    files = {
        ".mcpkit/mcp.json": ("", range(half)),
        ".xcsh/mcp.json": ("// A comment.\n", range(half, count)),
        "mcp.json": ("// A comment.\n", range(count // 10)),
    }
    for name, (comment, numbers) in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        document = {"mcpServers": {f"server-{number}": entry(number) for number in numbers}}
        (project / name).write_text(comment + json.dumps(document, indent=2))
    approve(discover(project).servers)


def measure(root: Path) -> dict[int, float]:
    """The least processor time for each size. Sizes take turns, so that load hits both alike."""
    for size in SIZES:
        os.environ["MCPKIT_HOME"] = str(root / f"state-{size}")
        lay_out(root / str(size), size)
    best = dict.fromkeys(SIZES, float("inf"))
    for size in SIZES * ROUNDS:
        os.environ["MCPKIT_HOME"] = str(root / f"state-{size}")
        start = time.process_time()
        found = discover(root / str(size))
        best[size] = min(best[size], time.process_time() - start)
        ready = sum(entry.config is not None for entry in found.servers)
        if (ready, len(found.shadowed), found.warnings) != (size, size // 10, []):
            sys.exit(f"Expected {size} ready servers and found {ready}. {found.warnings}")
    return best


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "XDG_CONFIG_HOME"], folder)
        )
        best = measure(Path(folder))
    for size, seconds in best.items():
        print(f"{size:>5} servers  {seconds * 1e3:6.1f} ms  {seconds / size * 1e6:4.0f} us each")
    growth = best[SIZES[1]] / best[SIZES[0]]
    print(f"Ten times the servers take {growth:.1f} times as long.")
    sys.exit(growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
