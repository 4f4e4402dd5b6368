"""What the commands that start servers share: a host that signals close in good order."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal

import anyio

from mcpkit.cli import output, terminal
from mcpkit.cli.sources import terminal_inputs
from mcpkit.discovery import Input
from mcpkit.host import Host
from mcpkit.host.redaction import redacted
from mcpkit.support.loop import sole_error, threadsafe_caller
from mcpkit.support.signals import handling

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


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


def run_host(
    work: Callable[[Host], Awaitable[int | None]],
    config: Path | None,
    trust_all: bool,
    *,
    lazy: bool | Literal["all"] = "all",
    program: str = "mcpkit",
    **options: Any,
) -> None:
    """Run `work` and exit with its status. By default a server starts only once it is needed."""
    show_warnings()
    received: list[int] = []

    async def main() -> int | None:
        scope, on_loop = anyio.CancelScope(), threadsafe_caller()

        def stop(number: int, _: object) -> None:
            received.append(number)
            on_loop(scope.cancel)

        def interrupt(number: int, frame: object) -> None:
            stop(number, frame)
            raise KeyboardInterrupt

        def ask(question: Input) -> str | None:
            # The prompt blocks the loop, so only an exception can end it.
            if typed and not received:
                with handling(_SIGNALS, interrupt):
                    terminal.clear_status()
                    return typed(question)
            return None

        typed = terminal_inputs()
        asking = terminal.answer if output.can_prompt() else None
        host = Host.discover(
            config=config, trust_all=trust_all, inputs=ask, lazy=lazy, on_elicit=asking, **options
        )
        host._shared.program = program
        with handling(_SIGNALS, stop), scope:
            async with host:
                return await work(host)
        return None

    try:
        status = anyio.run(main)
    except BaseException as error:
        if not received:
            raise sole_error(error) from None
    finally:
        terminal.clear_status()
    sys.exit(128 + received[0] if received else status or 0)
