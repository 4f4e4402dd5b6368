"""What the commands that start servers share: warnings, and stopping in good order."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

import anyio

from mcpkit.cli import output, terminal
from mcpkit.cli.sources import terminal_inputs
from mcpkit.discovery import Input
from mcpkit.host import Host
from mcpkit.host.host import fleet_of
from mcpkit.host.redaction import redacted
from mcpkit.support.loop import sole_error, threadsafe_caller
from mcpkit.support.signals import handling

T = TypeVar("T")


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._last: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if error := record.exc_info and record.exc_info[1]:
            text = redacted(f"{text}: {type(error).__name__}: {error}")
        if text not in self._last:  # A server that is restarted would repeat itself.
            self._last = dict.fromkeys([*self._last, text][-200:])
            terminal.clear_status()
            output.warning(text)


def show_warnings() -> None:
    logging.getLogger("mcpkit").addHandler(_Warnings())


class Stoppable:
    """One event loop, whose work a signal cancels, so that no server is left running."""

    def __init__(self) -> None:
        self._received = 0
        self._cancel: Callable[[], object] = lambda: None
        self._signals = [signal.SIGINT, signal.SIGTERM]
        # Under nohup, a hang-up stays ignored.
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            self._signals.append(signal.SIGHUP)

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`. After a signal, the program exits instead."""

        async def main() -> None:
            scope = anyio.CancelScope()
            self._cancel = partial(threadsafe_caller(), scope.cancel)
            with handling(self._signals, self._stop), scope:
                results.append(await work())

        results: list[T] = []
        try:
            anyio.run(main)
        except BaseException as error:
            if not self._received:
                raise sole_error(error) from None
        finally:
            terminal.clear_status()
        if self._received:
            sys.exit(128 + self._received)
        return results[0]

    def prompt(self, ask: Callable[[], T]) -> T | None:
        """For a prompt that blocks the loop, which only an exception can end."""
        if self._received:
            return None
        with handling(self._signals, self._interrupt):
            terminal.clear_status()
            return ask()

    def _stop(self, number: int, _: object) -> None:
        self._received = self._received or number
        self._cancel()

    def _interrupt(self, number: int, frame: object) -> None:
        self._stop(number, frame)
        raise KeyboardInterrupt


def run_host(
    work: Callable[[Host], Awaitable[int | None]],
    config: Path | None,
    trust_all: bool,
    *,
    lazy: bool | Literal["all"] = "all",
    program: str = "mcpkit",
) -> None:
    """Run `work` and exit with its status. By default a server starts only once it is needed."""
    show_warnings()
    loop, typed = Stoppable(), terminal_inputs()

    def ask(question: Input) -> str | None:
        return loop.prompt(partial(typed, question)) if typed else None

    async def main() -> int | None:
        asking = terminal.answer if output.can_prompt() else None
        host = Host.discover(
            config=config, trust_all=trust_all, inputs=ask, lazy=lazy, on_elicit=asking
        )
        fleet_of(host).shared.program = program
        async with host:
            return await work(host)

    sys.exit(loop.run(main) or 0)
