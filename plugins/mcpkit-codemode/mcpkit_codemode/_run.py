"""One program in the sandbox, from which the host's tools are the only way out."""

from __future__ import annotations

import asyncio
import atexit
import json
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from datetime import date, time
from functools import cache
from time import sleep
from typing import Any, Literal

from mcpkit import ConfigError, Text
from mcpkit.client import Question
from mcpkit.host import CallResult, HostTool
from mcpkit_codemode._stubs import Stub, module

MAX_ARGUMENT_CHARS = 1_000_000
MAX_PARALLEL_CALLS = 8
_SHOWN_ARGUMENT_CHARS = 120
_EXIT_PAUSE_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class CodeLimits:
    """What one program may use.

    Args:
        timeout: Seconds from start to end, with the time in tools and in questions to the user.
        compute_seconds: Seconds of its own work.
        memory_bytes: Its memory, with the results that it holds.
        calls: Calls of tools.
        output_chars: What it prints, and again what it returns. The rest is cut.

    Raises:
        ConfigError: A limit is not a finite number above 0.
    """

    timeout: float = 120
    compute_seconds: float = 10
    memory_bytes: int = 256 * 1024 * 1024
    calls: int = 100
    output_chars: int = 20_000

    def __post_init__(self) -> None:
        for limit in fields(self):
            value, whole = getattr(self, limit.name), limit.type == "int"
            if not (isinstance(value, int if whole else int | float) and 0 < value < math.inf):
                raise ConfigError(f"{limit.name} must be a {'whole ' * whole}number above 0.")


@dataclass
class CodeCall:
    """A call that a program made.

    Attributes:
        name: The tool's name.
        arguments: What it was given.
        outcome: `"ok"`, `"failed"`, or `"interrupted"`, in which case it may have taken effect.
    """

    name: str
    arguments: dict[str, Any]
    outcome: Literal["ok", "failed", "interrupted"] = "interrupted"


@dataclass(frozen=True)
class CodeResult:
    """What running a program came to.

    Attributes:
        text: For the model: what was printed, then the value or the error.
        is_error: Whether the program failed.
        calls: The tool calls that it made.
    """

    text: str
    is_error: bool
    calls: Sequence[CodeCall] = ()


@dataclass(frozen=True)
class Watcher:
    """Who hears of each call before it is made, and who answers its questions and approvals."""

    on_call: Callable[[int, str], Awaitable[None]] | None = None
    on_elicit: Callable[[Question], Awaitable[Any]] | None = None


class Run:
    """Runs one program, once."""

    def __init__(self, stubs: Sequence[Stub], limits: CodeLimits, watcher: Watcher) -> None:
        self._stubs, self._limits, self._watcher = stubs, limits, watcher
        self._calls: list[CodeCall] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._printed = ""
        self._ended = False

    async def result(self, code: str, turn: asyncio.Semaphore) -> CodeResult:
        """Waiting for `turn` counts towards the timeout."""
        import pydantic_monty as monty

        limit, failed = self._limits.output_chars, True
        try:
            async with asyncio.timeout(self._limits.timeout), turn:
                value = await self._evaluate(code)
            text = value if isinstance(value, str) else await asyncio.to_thread(_json, value, limit)
            text, failed = "" if value is None else text, False
        except TimeoutError:
            text = f"The program was stopped after {self._limits.timeout:g} s."
        except monty.MontyTypingError as error:
            text = f"The program did not pass the type check, so none of it ran.\n{error.display()}"
            if "unresolved-reference" in text:
                text += "Import the modules that you use, and find tools' names with search_tools."
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            text = error.display()
        except monty.MontyError as error:
            text = f"The sandbox stopped: {error}"
        except _NotJsonError as error:
            text = f"The program ran, but its value is not JSON: {error}."
        parts = [_cut(self._printed, limit).rstrip("\n"), _cut(text, limit), self._report(failed)]
        return CodeResult("\n".join(filter(None, parts)) or "(no output)", failed, self._calls)

    async def _evaluate(self, code: str) -> Any:
        from pydantic_monty import AsyncMonty

        _pause_at_exit()
        limits = self._limits
        functions = {stub.tool.name: self._function(stub) for stub in self._stubs}
        # A process for each program, so that nothing of one caller's is left for the next.
        async with (
            AsyncMonty(max_processes=1) as pool,
            pool.checkout(
                type_check=True,
                type_check_stubs=module(self._stubs),
                type_check_format="concise",
                limits={
                    "max_feed_duration_secs": limits.compute_seconds,
                    "max_memory": limits.memory_bytes,
                    "max_total_sleep_secs": limits.timeout,
                    # A call takes a few of these, and so does reading the clock.
                    "max_suspensions": 1000 + 4 * limits.calls,
                },
            ) as session,
        ):
            try:
                return await session.feed_run(
                    code, external_lookup=functions, print_callback=self._print
                )
            finally:
                # The sandbox leaves running the calls that the program no longer waits for.
                self._ended = True
                for task in self._tasks:
                    task.cancel()

    def _print(self, stream: str, text: str) -> None:
        self._printed += text[: self._limits.output_chars + 1 - len(self._printed)]

    def _function(self, stub: Stub) -> Callable[..., Awaitable[Any]]:
        async def call(**given: Any) -> Any:
            task = asyncio.current_task()
            assert task
            self._tasks.add(task)
            try:
                async with self._slots:
                    named = {stub.keys.get(name, name): value for name, value in given.items()}
                    return await self._call(stub.tool, await asyncio.to_thread(_arguments, named))
            finally:
                self._tasks.discard(task)

        return call

    async def _call(self, tool: HostTool, arguments: dict[str, Any]) -> Any:
        if self._ended:
            raise RuntimeError("The program has ended.")
        if len(self._calls) >= self._limits.calls:
            raise RuntimeError(f"A program may make at most {self._limits.calls} calls.")
        self._calls.append(record := CodeCall(tool.name, arguments))
        if self._watcher.on_call:
            await self._watcher.on_call(len(self._calls), tool.name)
        options = {"on_elicit": self._watcher.on_elicit} if self._watcher.on_elicit else {}
        result: CallResult = await tool(arguments, **options)
        record.outcome = "failed" if result.is_error else "ok"
        if result.is_error:
            raise RuntimeError(f"{tool.name}: {result.text}")
        if tool.output_schema:
            return result.structured_content
        # The host's cap on a result protects a model's context, which this does not enter.
        texts = [block.text for block in result.content if isinstance(block, Text)]
        return "\n\n".join(texts) if result.truncated and texts else result.text

    def _report(self, failed: bool) -> str:
        """All calls if the program failed; otherwise those that the model may think went well."""
        lines = [
            f"{n}. {call.name} {_shown(call.arguments)}: {call.outcome}"
            + ", and may have taken effect" * (call.outcome == "interrupted")
            for n, call in enumerate(self._calls, 1)
            if failed or call.outcome != "ok"
        ]
        if not lines:
            return "No tool was called." * failed
        heading = "Calls already made, which are not undone:" if failed else "Unsuccessful calls:"
        return "\n".join([heading, *lines])


@cache
def _pause_at_exit() -> None:
    """Monty's native threads cannot be joined, and one that is late leaving Python aborts it."""
    atexit.register(sleep, _EXIT_PAUSE_SECONDS)


class _NotJsonError(TypeError):
    pass


def _json(value: Any, limit: int) -> str:
    """Stops just past `limit`: a small value whose parts are shared can have a vast text."""
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)
    pieces, size = [], 0
    try:
        for piece in encoder.iterencode(value):
            pieces.append(piece)
            if (size := size + len(piece)) > limit:
                break
    except (TypeError, ValueError, RecursionError) as error:
        raise _NotJsonError(error) from None
    return "".join(pieces)


def _as_json(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, date | time):
        return value.isoformat()
    raise TypeError("use only text, numbers, lists and dicts")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    text = _json(given, MAX_ARGUMENT_CHARS)
    if len(text) > MAX_ARGUMENT_CHARS:
        raise ValueError(f"A call's arguments may have at most {MAX_ARGUMENT_CHARS:,} characters.")
    arguments: dict[str, Any] = json.loads(text)
    return arguments


def _shown(arguments: dict[str, Any]) -> str:
    text = _json(arguments, _SHOWN_ARGUMENT_CHARS)
    return text if len(text) <= _SHOWN_ARGUMENT_CHARS else text[:_SHOWN_ARGUMENT_CHARS] + "…"


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[Cut at {limit:,} characters.]"
