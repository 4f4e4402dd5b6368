"""Runs git and the installers."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence

from mcpkit.errors import McpkitError

TIMEOUT = 900.0
_LAST_LINES = 25


def redacted(text: str) -> str:
    """Text with the userinfo and the query of each URL hidden."""
    text = re.sub(r"(:/+)[^/\s]+@", r"\1***@", text)
    return re.sub(r"(:/[^\s?]*)\?[^\s'\"]+", r"\1?***", text)


def run(command: Sequence[str], doing: str) -> str:
    """A command's output. `doing` opens the error message if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
        )
    except OSError as error:
        raise McpkitError(f"{doing} failed: cannot run {command[0]}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise McpkitError(
            f"{doing} took over {TIMEOUT:g} s, and was stopped. Check the network, and try again."
        ) from None
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()[-_LAST_LINES:]
        raise McpkitError(redacted("\n".join([f"{doing} failed:", *lines])))
    return done.stdout
