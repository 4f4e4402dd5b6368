"""The user's state folder, and writes that neither a crash nor a second process can spoil."""

from __future__ import annotations

import glob
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from mcpkit.errors import ConfigError

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
# How long Windows may refuse a file because another program has it open.
BUSY_SECONDS = 2.0


def absolute(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this bears the `~name` of a user who does not exist."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def state_dir() -> Path:
    """`MCPKIT_HOME`, or `~/.mcpkit`. It may not exist yet."""
    return absolute(os.environ.get("MCPKIT_HOME") or Path.home() / ".mcpkit")


def make_state_dir(*parts: str) -> Path:
    """Create the state folder, or one inside it, for this user alone."""
    folder = state_dir()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"Cannot create {folder}: {error.strerror}. Set MCPKIT_HOME to a writable folder."
        ) from error
    return folder


def _real(path: Path) -> Path:
    # Path.resolve raises RuntimeError for a loop of links before Python 3.13, and not after.
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise ConfigError(f"{path} is a link that leads back to itself. Remove or repair it.")
    return real


@contextmanager
def locked(path: Path, timeout: float = LOCK_TIMEOUT) -> Iterator[None]:
    """Hold the lock for `path`. Lock files live in the state folder, so projects stay clean."""
    from hashlib import sha256

    from filelock import FileLock, Timeout

    name = sha256(os.fsencode(_real(path))).hexdigest()[:32]
    lock = FileLock(make_state_dir("locks") / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(timeout=timeout)
    except Timeout:
        raise ConfigError(
            f"Another process has held {path} for {timeout:g} s. Let it finish, then try again."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot lock {path} with {lock.lock_file}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def when_free(use: Callable[[], T]) -> T:
    """Windows refuses to replace a file while it is read, and to read it while it is replaced."""
    deadline = time.monotonic() + BUSY_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            return use()
        time.sleep(0.005)
    return use()


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file in one step, through any symlink, keeping its mode unless `private`."""
    target = _real(path)
    scratch = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        old = target.stat() if target.exists() else None
        mode = 0o600 if private or old else 0o666
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old and hasattr(os, "chown"):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(scratch, old.st_uid, old.st_gid)
        if old and not private:
            scratch.chmod(stat.S_IMODE(old.st_mode))
        when_free(lambda: scratch.replace(target))
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
    _sweep_scratch(target)


def _sweep_scratch(target: Path) -> None:
    """Remove what a writer that was killed left beside `target`."""
    with suppress(OSError):
        for stale in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 12}.tmp"):
            if time.time() - stale.stat().st_mtime > 2 * LOCK_TIMEOUT:
                stale.unlink()


def read_state(path: Path, version: int) -> dict[str, Any]:
    """Read a JSON file that mcpkit alone owns. A missing file is an empty one."""
    try:
        state = json.loads(when_free(path.read_bytes))
    except FileNotFoundError:
        return {"version": version}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        state = None
    if not isinstance(state, dict) or type(state.get("version")) is not int:
        raise ConfigError(f"{path} is damaged. Repair it, or move it away to start afresh.")
    if state["version"] > version:
        raise ConfigError(
            f"{path} has format {state['version']}, and this mcpkit reads up to {version}. "
            "Upgrade mcpkit."
        )
    return state


@contextmanager
def editing_state(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """Read, change and rewrite such a file under its lock, readable by this user alone."""
    with locked(path):
        state = read_state(path, version)
        yield state
        write_atomically(path, json.dumps(state, indent=2).encode() + b"\n", private=True)
