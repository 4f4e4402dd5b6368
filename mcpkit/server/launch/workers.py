"""Worker processes behind one listening socket, which stays open while they are replaced."""

from __future__ import annotations

import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

import anyio

from mcpkit.errors import McpkitError
from mcpkit.plugin.manager import plugins
from mcpkit.server.launch.events import POLL_SECONDS, START_SECONDS, Events, say, supervising
from mcpkit.server.launch.loader import HTTP_TRANSPORTS, find_target, load_server
from mcpkit.server.process import longest_stop, run_until_stopped
from mcpkit.server.stores.builtin import private_url
from mcpkit.support.files import make_state_dir
from mcpkit.support.loop import threadsafe_caller
from mcpkit.support.text import printable

_RESTART_SECONDS = 1.0


def run_workers(
    target: str, transport: str, options: dict[str, Any], count: int, reload: bool, debug: bool
) -> None:
    file = find_target(target).path
    plugins().transport(transport)
    with ExitStack() as stack:
        if transport in HTTP_TRANSPORTS:
            from mcpkit.transports.http.server import listen

            address = {key: options[key] for key in ("host", "port") if key in options}
            options["sock"] = stack.enter_context(listen(**address))
            if count > 1 and not os.environ.get("MCPKIT_STORE"):
                identity, folder = (str(file.resolve()), *options["sock"].getsockname()[:2]), None
                if address.get("port") == 0:  # No later run would have this address.
                    folder = stack.enter_context(TemporaryDirectory(dir=make_state_dir("stores")))
                os.environ["MCPKIT_STORE"] = private_url(*identity, folder=folder)
        events = stack.enter_context(supervising(file, reload))
        pool = _Pool(partial(_Worker, target, transport, options, debug), events)
        stack.callback(lambda: pool.stop(pool.workers))
        if "sock" in options:  # Closed first, so that new clients are refused and go elsewhere.
            stack.callback(options["sock"].close)
        try:
            say(pool.start(count, replace=True))
        except McpkitError:
            if not events.signals:
                raise
        restart_at = 0.0
        while not events.signals:
            try:
                if events.take_edit():
                    say(pool.start(count, replace=True))
                for worker in [each for each in pool.workers if not each.process.is_alive()]:
                    say(f"A worker ended with status {worker.process.exitcode}.")
                    pool.stop([worker])
                    restart_at = restart_at or time.monotonic()
                if restart_at and time.monotonic() >= restart_at and not events.signals:
                    restart_at = 0.0 if reload else time.monotonic() + _RESTART_SECONDS
                    pool.start(count - len(pool.workers), replace=False)
                    restart_at = 0.0
            except _StartError as error:
                if not events.signals:
                    still = " The last working version is still served." if pool.workers else ""
                    say(printable(f"Error: {error}{still if reload else ''}"))


class _StartError(McpkitError):
    pass


class _Worker:
    def __init__(self, *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self.link, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, *arguments))
        self.process.start()
        theirs.close()
        self.serving = False

    def expect(self, events: Events) -> str:
        """What the worker says when its next step has gone well."""
        deadline = time.monotonic() + START_SECONDS
        try:
            while not self.link.poll(POLL_SECONDS):
                if events.signals or time.monotonic() > deadline:
                    raise _StartError(f"A worker took over {START_SECONDS:g} s to start.")
            well, text = self.link.recv()
        except (EOFError, OSError):
            self.process.join(5)  # Its link closes a moment before it has a status.
            raise _StartError(
                f"A worker ended with status {self.process.exitcode} while starting. "
                "Check that the file does not exit when it is imported."
            ) from None
        if not well:
            raise _StartError(text)
        return str(text)


class _Pool:
    def __init__(self, spawn: Callable[[], _Worker], events: Events) -> None:
        self.workers: list[_Worker] = []
        self._spawn = spawn
        self._events = events

    def start(self, count: int, replace: bool) -> str:
        """Old workers stop once the new have imported the file, and before their lifespans run."""
        old, new, banner = list(self.workers), [self._spawn() for _ in range(count)], ""
        self.workers += new
        try:
            for worker in new:
                worker.expect(self._events)
            if replace:
                self.stop(old)
            for worker in new:
                with suppress(OSError):
                    worker.link.send(None)
                worker.serving = True
            for worker in new:
                banner = worker.expect(self._events)
        except _StartError:
            self.stop(new)
            raise
        return banner if count == 1 else f"{banner} with {count} workers"

    def stop(self, workers: list[_Worker]) -> None:
        """A closed link, unlike a signal, cannot be mistaken for a second Ctrl-C."""
        for worker in (leaving := list(workers)):
            worker.link.close()
        for worker in leaving:
            while worker.process.is_alive():
                if self._events.signals > 1 or not worker.serving:
                    worker.process.kill()
                worker.process.join(POLL_SECONDS)
            self.workers.remove(worker)


def _work(
    link: Connection, target: str, transport: str, options: dict[str, Any], debug: bool
) -> None:
    async def serve() -> None:
        scope, on_loop = anyio.CancelScope(), threadsafe_caller()

        def follow_parent() -> None:
            with suppress(EOFError, OSError):
                link.recv()
            with suppress(RuntimeError):  # The loop has closed.
                on_loop(scope.cancel)
            time.sleep(longest_stop(grace))
            os._exit(1)

        threading.Thread(target=follow_parent, daemon=True).start()
        if transport in HTTP_TRANSPORTS:
            options["_announce"] = lambda banner: link.send((True, banner))
        else:
            link.send((True, f"{server.name} is serving over {transport}"))
        with scope:
            await server.serve(transport, **options)

    try:
        plugins().transport(transport).prepare()
        server = load_server(target, transport)
        grace = server.endpoint.shutdown_grace
        link.send((True, ""))
        link.recv()
        run_until_stopped(serve, "asyncio", grace)
    except (KeyboardInterrupt, EOFError, BrokenPipeError):
        sys.exit(1)
    except McpkitError as error:
        if debug:
            traceback.print_exc()
        with suppress(OSError):
            link.send((False, str(error)))
        sys.exit(1)
