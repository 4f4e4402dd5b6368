"""Starts a process, and ends it together with all that it started."""

from __future__ import annotations

import atexit
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcpkit.errors import ConfigError, TransportError, blame
from mcpkit.support.text import for_system, quoted
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.stdio.causes import locate, why_unrunnable
from mcpkit.transports.stdio.guardian import Guardian

# How long a server gets after its input closes, and again after SIGTERM.
EXIT_SECONDS = 2.0
# What a child gets even when it does not inherit the environment: programs break without these.
_BASIC_VARIABLES = {
    *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES"),
    *("SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
    *("PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES(X86)"),
}

_live: set[Tree] = set()
_guardian = Guardian()
# Held from a start until the process is in `_live`, since another thread may exit meanwhile.
_starting = threading.Lock()
# The threads that were still running at exit. Nobody would end what they start after that.
_left_behind: set[threading.Thread] = set()


class Tree:
    """A process in a session (on Windows, a job) of its own. This program's exit ends it."""

    def __init__(self, command: str | list[str], **options: Any) -> None:
        if sys.platform == "win32":
            from mcpkit.transports.stdio import windows

            options["creationflags"] = windows.CREATION_FLAGS
        with _starting:
            if threading.current_thread() in _left_behind:
                raise OSError("this program is exiting")
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command, bufsize=0, start_new_session=True, **options
            )
            self._groups = {self.process.pid}
            if sys.platform == "win32":
                self._job = windows.Job(self.process.pid)
            _live.add(self)
        _update_guardian()

    def survey(self) -> None:
        """Note the descendants that left the process group, while their parents still live."""
        if sys.platform == "win32":
            return
        table = _process_table()
        family: set[int] = set()
        while found := [
            (pid, group)
            for pid, parent, group in table
            if pid not in family and (parent in family or group in self._groups)
        ]:
            family.update(pid for pid, _ in found)
            self._groups = self._groups | {g for _, g in found if g > 1 and g != os.getpgrp()}
        _update_guardian()

    def alive(self) -> bool:
        running = self.process.returncode is None
        if running or sys.platform == "win32" or not self._signal(0):
            return running
        # Dead orphans still take signals, and a container's first process may never reap them.
        return any(group in self._groups for _, _, group in _process_table())

    def terminate(self) -> None:
        if sys.platform == "win32":
            self._job.close()
            self.process.kill()
        else:
            self._signal(signal.SIGTERM)

    def kill(self) -> None:
        if sys.platform == "win32":
            self.terminate()
        else:
            self._signal(signal.SIGKILL)
        self.release()

    def release(self) -> None:
        """Leave what remains of it alone. On Windows, its job still ends with this program."""
        _live.discard(self)
        _update_guardian()

    @property
    def groups(self) -> list[int]:
        return list(self._groups)

    def _signal(self, number: int) -> bool:
        if sys.platform == "win32":
            return False
        for group in list(self._groups):
            try:
                os.killpg(group, number)
            except OSError:
                self._groups.discard(group)  # It is gone, and its number may be used again.
        return bool(self._groups)


def _update_guardian() -> None:
    def groups() -> Iterator[int]:
        for tree in list(_live):
            yield from tree.groups

    if sys.platform != "win32":
        _guardian.watch(groups())


def _inherits(config: ServerConfig, variable: str) -> bool:
    for rule in reversed(config.env_rules):
        if fnmatchcase(variable.upper(), rule.removeprefix("!").upper()):
            return config.inherit_env and not rule.startswith("!")
    return config.inherit_env


def environment_for(config: ServerConfig) -> dict[str, str]:
    """All the variables that a server starts with."""
    env = {k: v for k, v in os.environ.items() if _inherits(config, k) or k in _BASIC_VARIABLES}
    given = {for_system(name): for_system(value) for name, value in config.env.items()}
    if sys.platform == "win32":  # "Path" has to replace "PATH", not stand beside it.
        return env | {name.upper(): value for name, value in given.items()}
    return env | given


class ProcessTree(Tree):
    """A server's process, with piped standard streams."""

    def __init__(self, config: ServerConfig, label: str) -> None:
        if not config.command:
            raise blame(label, ConfigError('has no "command" to run.'))
        if config.sandbox is not None:
            text = 'has a "sandbox", which only a Host sets up. Connect to it through one.'
            raise blame(label, ConfigError(text))
        env = environment_for(config)
        if (cwd := for_system(config.cwd)) and not Path(cwd).is_dir():
            text = f'cannot start: "cwd" {quoted(config.cwd)} is no folder.'
            raise blame(label, TransportError(text))
        command: str | list[str] = [for_system(word) for word in (config.command, *config.args)]
        try:
            if sys.platform == "win32":
                from mcpkit.transports.stdio import windows

                program = windows.find_program(config.command, env.get("PATH", ""), cwd)
                command = windows.command_line(program, config.args, env)
            super().__init__(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                cwd=cwd or None,
            )
        except (OSError, ValueError, TypeError) as error:
            why = _why(config.command, locate(config.command, env.get("PATH"), cwd), error)
            raise blame(label, TransportError(f"cannot start: {why}")) from None


def kill_family(pid: int) -> None:
    """Kill a process that shares our group, and its descendants."""
    if sys.platform == "win32":
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(
                ["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True, timeout=5
            )
    else:
        table, family = _process_table(), [pid]
        for member in family:
            family += [child for child, parent, _ in table if parent == member]
            with suppress(OSError):
                os.kill(member, signal.SIGKILL)


def program_in(command: str) -> str:
    """`command`, less what is there by mistake and may be secret: arguments, a value, a URL."""
    start = re.match(r"\s*(\w+=|\w+://|\S+(?=\s+\S))", text := str(command))
    return start[1] if start and not os.path.lexists(text) else text


def _why(command: str, file: Path | None, error: Exception) -> str:
    cut = (program := program_in(command)) != str(command)
    shown = quoted(f"{program} ..." if cut else program)
    if isinstance(error, UnicodeEncodeError):
        return f"{shown}: an argument or env value has half of a surrogate pair. Correct it."
    if file and isinstance(error, OSError) and (cause := why_unrunnable(file, error)):
        return f"{shown} {cause}."
    if not isinstance(error, FileNotFoundError):
        return f"{shown}: {getattr(error, 'strerror', None) or error}."
    if not cut:
        cure = "Install it, or give its path"
    elif program.endswith("="):
        cure = "No shell reads the command, so give variables as env"
    elif program.endswith("://"):
        cure = "Give a URL as url, not as a command"
    else:
        cure = "Check it, and give its arguments separately"
    return f"{shown} was not found. {cure}."


def _process_table() -> list[tuple[int, int, int]]:
    """Each process's id, parent and group."""
    table = []
    if sys.platform == "linux":
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                state, parent, group = (entry / "stat").read_bytes().rpartition(b")")[2].split()[:3]
                if state != b"Z":
                    table.append((int(entry.name), int(parent), int(group)))
    else:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            listing = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,pgid="], timeout=5)
            for pid, parent, group in map(bytes.split, listing.splitlines()):
                table.append((int(pid), int(parent), int(group)))
    return table


@atexit.register
def _end_forgotten() -> None:
    with _starting:
        _left_behind.update({*threading.enumerate()} - {threading.current_thread()})
        trees = list(_live)
    try:
        for tree in trees:
            tree.survey()
            tree.terminate()
        deadline = time.monotonic() + EXIT_SECONDS
        while any(tree.alive() for tree in trees) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        for tree in trees:
            tree.kill()


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()
    _live.clear()
    _guardian.after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
