"""A server as a whole process: signals stop it in good order, and nothing keeps it from ending."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic, sleep

import anyio

from mcpkit.errors import ConfigError, McpkitError
from mcpkit.server.core.lifespan import CLEANUP_SECONDS
from mcpkit.support.signals import SignalRunner

# How long tasks and threads that ignore cancellation may delay the exit, once clean-up is done.
EXIT_SECONDS = 1.5


def longest_stop(grace: float) -> float:
    """The seconds after which a stop counts as stuck. Three are for connections to wind down."""
    return grace + CLEANUP_SECONDS + 3


class _Watchdog:
    """Ends the process at a deadline, from a thread, since what is stuck may be the loop."""

    def __init__(self) -> None:
        self._deadline: float | None = None
        self._status = 0
        self._changed = threading.Event()
        threading.Thread(target=self._watch, name="mcpkit-exit", daemon=True).start()

    def set(self, seconds: float | None, status: int = 0) -> None:
        self._deadline, self._status = None if seconds is None else monotonic() + seconds, status
        self._changed.set()

    def _watch(self) -> None:
        while (deadline := self._deadline) is None or monotonic() < deadline:
            self._changed.wait(None if deadline is None else deadline - monotonic())
            self._changed.clear()
        os._exit(self._status)


class _Runner(SignalRunner):
    """A second signal ends the process at once, and so does a stop that takes too long."""

    def __init__(self, grace: float) -> None:
        super().__init__()
        self.watchdog, self.status = _Watchdog(), 1
        self._patience = longest_stop(grace)

    def stop(self, number: int, frame: object) -> None:
        self.watchdog.set(0 if self.received else self._patience, 128 + number)
        super().stop(number, frame)

    def finished(self, failed: bool) -> None:
        self.status = int(failed)
        _flush()
        self.watchdog.set(EXIT_SECONDS, self.status)


def run_until_stopped(serve: Callable[[], Awaitable[None]], backend: str, grace: float) -> None:
    """Run `serve` on a new event loop, until it ends or a signal cancels it."""
    _check_backend(backend)
    loop_options = _loop_options(backend)
    with suppress(RuntimeError):  # There is no loop.
        anyio.current_time()
        raise McpkitError("An event loop is already running. Use `await server.serve()` in it.")
    if threading.current_thread() is not threading.main_thread():
        anyio.run(serve, backend=backend)
        return
    runner = _Runner(grace)
    # What the imports made lives as long as the process, and need not be searched at each
    # collection, which a large argument or result sets off.
    gc.freeze()
    try:
        runner.until_signal(serve, backend=backend, backend_options=loop_options)
    finally:
        gc.unfreeze()
        runner.watchdog.set(None)
        main_thread = threading.main_thread()
        if stragglers := [
            t for t in threading.enumerate() if not t.daemon and t is not main_thread
        ]:
            arguments = (runner.watchdog, runner.status, stragglers)
            threading.Thread(target=_limit_exit, args=arguments, daemon=True).start()


def _check_backend(backend: str) -> None:
    if backend == "trio":
        from importlib.util import find_spec

        if not find_spec("trio"):
            raise ConfigError('backend="trio" needs trio. Install it, or leave the option out.')
    elif backend != "asyncio":
        raise ConfigError(f'backend must be "asyncio" or "trio", not {backend!r}.')


def _limit_exit(watchdog: _Watchdog, status: int, stragglers: list[threading.Thread]) -> None:
    """The program may go on after `run`. Once it ends, threads get only a moment to follow."""
    ended = threading.Event()

    def all_have_ended() -> None:  # Other exit hooks may take their time.
        ended.set()
        watchdog.set(None)

    atexit.register(all_have_ended)
    while any(thread.is_alive() for thread in stragglers):
        if _is_exiting():
            _flush()
            watchdog.set(EXIT_SECONDS, status)
            if ended.is_set():
                watchdog.set(None)
            return
        sleep(0.2)


def _is_exiting() -> bool:
    """Python waits for its executors before the main thread ends, and refuses them new work."""
    try:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as probe:
            probe.submit(int)
    except RuntimeError:
        return True
    return not threading.main_thread().is_alive()


def _flush() -> None:
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()


def _loop_options(backend: str) -> dict[str, bool]:
    """uvloop if it is installed, unless something needs asyncio's own loop."""
    from importlib.util import find_spec

    chosen = os.environ.get("MCPKIT_LOOP", "").strip().lower()
    if chosen not in ("", "asyncio"):
        raise ConfigError(f"MCPKIT_LOOP is {chosen!r}. Set it to asyncio, or leave it unset.")
    nested = any(name in sys.modules for name in ("nest_asyncio", "nest_asyncio2"))
    wanted = backend == "asyncio" and not (chosen or nested)
    return {"use_uvloop": True} if wanted and find_spec("uvloop") else {}
