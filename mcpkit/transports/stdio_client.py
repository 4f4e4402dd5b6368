"""Talks to a server that runs as a child process."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from io import BufferedReader, RawIOBase
from typing import IO, cast

import anyio
import anyio.to_thread
from anyio.abc import ByteStream

from mcpkit.errors import ServerExitedError, TransportError
from mcpkit.support.loop import Background, Promise, asyncio_loop, threadsafe_caller
from mcpkit.support.text import printable, shorten
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import Connection, ConnectOptions, StreamConnection, log
from mcpkit.transports.process import ProcessTree

# How long a server gets after its input closes, and again after SIGTERM.
EXIT_SECONDS = 2.0
STDERR_LINES = 20
_CHUNK = 65536
# Windows cannot wait for an anonymous pipe without blocking a thread.
_POLLABLE = sys.platform != "win32"


class _Pipes(ByteStream):
    """A child's stdin and stdout."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._stdin, self._stdout = stdin, stdout
        self._threads = anyio.CapacityLimiter(2)
        if _POLLABLE:
            os.set_blocking(stdin.fileno(), False)
            os.set_blocking(stdout.fileno(), False)

    async def receive(self, max_bytes: int = _CHUNK) -> bytes:
        if not _POLLABLE:
            return await anyio.to_thread.run_sync(
                self._stdout.read, max_bytes, abandon_on_cancel=True, limiter=self._threads
            )
        while True:
            await anyio.wait_readable(self._stdout)
            if (chunk := self._stdout.read(max_bytes)) is not None:
                return chunk

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            if _POLLABLE:
                await anyio.wait_writable(self._stdin)
                written = self._stdin.write(rest)
            else:
                written = await anyio.to_thread.run_sync(
                    self._stdin.write, rest, abandon_on_cancel=True, limiter=self._threads
                )
            rest = rest[written or 0 :]

    async def send_eof(self) -> None:
        self._stdin.close()

    async def aclose(self) -> None:
        self._stdin.close()
        self._stdout.close()


class StdioConnection(StreamConnection):
    def __init__(self, tree: ProcessTree, options: ConnectOptions) -> None:
        process = tree.process
        assert process.stdin and process.stdout and process.stderr
        self._tree = tree
        self._stdin, self._stdout = process.stdin, process.stdout
        self._stderr: deque[str] = deque(maxlen=STDERR_LINES)
        self._exited = anyio.Event()
        self._heard = False
        self._on_loop = partial(threadsafe_caller(), copy_context().run)
        super().__init__(_Pipes(process.stdin, process.stdout), options)
        errors = threading.Thread(target=self._read_stderr, args=[process.stderr], daemon=True)
        errors.start()
        threading.Thread(target=self._await_exit, args=[errors], daemon=True).start()
        self._mourner = Background(self._report_exit)

    def _write(self, data: bytes) -> None:
        if _POLLABLE and not self._work.done and not self._closing:
            with suppress(OSError):  # The writer task meets the same error, and reports it.
                data = data[self._stdin.write(data) or 0 :]
            if not data:
                return
        super()._write(data)

    async def _pump(self) -> None:
        loop = asyncio_loop()
        if not (loop and _POLLABLE):
            return await super()._pump()
        # Staying registered saves two system calls and a task switch for each reply.
        ended: Promise[None] = Promise()

        def read() -> None:
            if chunk := self._stdout.read(_CHUNK):
                self._feed(chunk)
            elif chunk is not None:
                ended.resolve(None)

        descriptor = self._stdout.fileno()
        loop.add_reader(descriptor, read)
        try:
            return await ended.wait()
        finally:
            loop.remove_reader(descriptor)

    def _feed(self, chunk: bytes) -> None:
        self._heard = True
        super()._feed(chunk)

    def _read_stderr(self, pipe: RawIOBase) -> None:
        with BufferedReader(pipe) as lines, suppress(OSError):
            while data := lines.readline(_CHUNK):
                if line := printable(data.decode(errors="replace").rstrip()):
                    self._stderr.append(shorten(line, 500))
                    log.debug("%s: %s", self.options.label, line)
                    if self.options.on_stderr:
                        with suppress(RuntimeError):
                            self._on_loop(self.options.on_stderr, line)

    def _await_exit(self, stderr_reader: threading.Thread) -> None:
        self._tree.process.wait()
        stderr_reader.join(0.25)  # Not for longer: a grandchild may hold the pipe open.
        with suppress(RuntimeError):
            self._on_loop(self._exited.set)

    async def _report_exit(self) -> None:
        try:
            await self._exited.wait()
        except BaseException:
            self._tree.survey()  # The event loop is ending, and nobody closed the client.
            self._tree.kill()
            raise
        with anyio.move_on_after(0.1):  # Its last replies may be unread.
            await self._reader.wait()
        status = cast(int, self._tree.process.returncode)
        how = f"exited with status {status}"
        with suppress(ValueError):
            how = f"was ended by {signal.Signals(-status).name} (status {status})"
        stderr = "\n".join(self._stderr.copy())
        text = f"{self.options.label} {how}.{self._last_words()}"
        self.options.on_lost(ServerExitedError(text, status, stderr))

    async def _ended(self) -> None:
        if not await self._exits_within(1.0):
            text = f"{self.options.label} closed its standard input or output, but did not exit."
            self.options.on_lost(TransportError(text + self._last_words()))

    def _last_words(self) -> str:
        stderr = "\n".join(self._stderr.copy())
        return f" Its last lines on stderr:\n{stderr}" if stderr else ""

    async def _exits_within(self, seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            await self._exited.wait()
        return self._exited.is_set()

    async def close(self) -> None:
        tree = self._tree
        try:
            await anyio.to_thread.run_sync(tree.survey, limiter=anyio.CapacityLimiter(1))
            await self._flush()
            await self._stream.send_eof()
            # A server that never spoke has no work to finish.
            await self._exits_within(EXIT_SECONDS if self._heard else 0)
            tree.terminate()
            with anyio.move_on_after(EXIT_SECONDS):
                while tree.alive():
                    await anyio.sleep(0.01)
        finally:
            tree.kill()
        await self._exits_within(EXIT_SECONDS)
        self._mourner.cancel()
        await super().close()


async def connect(config: ServerConfig, options: ConnectOptions) -> Connection:
    return StdioConnection(ProcessTree(config, options.label), options)
