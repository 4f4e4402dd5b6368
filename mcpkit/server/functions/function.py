"""Calls an author's function: injection, teardown, and the thread that it runs on."""

from __future__ import annotations

import contextvars
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from types import CoroutineType
from typing import Any

import anyio

from mcpkit.server.core.lifespan import as_manager
from mcpkit.server.functions.context import Context
from mcpkit.server.functions.execution import Execution
from mcpkit.server.hints.signature import EMPTY, Signature

log = logging.getLogger("mcpkit.server")

TEARDOWN_SECONDS = 10.0


class Function:
    """A callable and its dependencies, analysed once."""

    def __init__(
        self,
        fn: Callable[..., Any],
        names: Mapping[str, Any],
        thread: bool = True,
        _within: tuple[Callable[..., Any], ...] = (),
    ) -> None:
        self.fn = fn
        self.signature = signature = Signature(fn, names, Context)
        if fn in _within:
            raise signature.error("it depends on itself. Break the circle of Depends.")
        self._threaded = thread and not signature.is_async
        self._yields = inspect.isgeneratorfunction(signature.code)
        if inspect.isasyncgenfunction(signature.code):
            self._yields, self._threaded = True, False
        if self._yields and not _within:
            raise signature.error("it is a generator. Return a list, and report with ctx.progress.")
        self._dependencies = {
            name: Function(dependency, names, thread, (*_within, fn))
            for name, dependency in signature.dependencies.items()
        }
        if not _within:
            self.check_dependencies(signature)
        self._simple = not (self._dependencies or signature.positional)

    @property
    def may_ask_first(self) -> bool:
        """Whether a dependency could put a question, before the function itself starts."""
        return any(
            one.signature.contexts or one.may_ask_first for one in self._dependencies.values()
        )

    def check_dependencies(self, outer: Signature) -> None:
        offered = {parameter.name for parameter in outer.arguments}
        for name, dependency in self._dependencies.items():
            for wanted in dependency.signature.arguments:
                if wanted.default is EMPTY and wanted.name not in offered:
                    raise outer.error(
                        f"parameter {name!r} depends on {dependency.signature.label}(), whose "
                        f"parameter {wanted.name!r} nothing supplies. Give it a default, inject "
                        f"it, or add an argument of that name to {outer.label}()."
                    )
            dependency.check_dependencies(outer)

    def call(self, values: dict[str, Any], execution: Execution) -> Awaitable[Any]:
        if not self._simple:
            return self._call_injected(values, execution)
        for name in self.signature.contexts:
            values[name] = Context(execution)
        if self.signature.is_async:
            coroutine: Awaitable[Any] = self.fn(**values)
            return coroutine
        return self._run(partial(self.fn, **values), execution)

    async def _call_injected(self, values: dict[str, Any], execution: Execution) -> Any:
        async with self._injecting(values, execution) as injection:
            return await self._run(await self._bind(values, injection), execution)

    async def call_dependencies(self, values: dict[str, Any], execution: Execution) -> None:
        """Do all that `call` does, except to run the function itself."""
        async with self._injecting(values, execution) as injection:
            await self._bind(values, injection)

    def _injecting(self, values: dict[str, Any], execution: Execution) -> _Injection:
        defaults = {p.name: p.default for p in self.signature.arguments if p.default is not EMPTY}
        return _Injection(execution, defaults | values)

    async def _run(self, job: Callable[[], Any], execution: Execution) -> Any:
        value = await execution.in_thread(job) if self._threaded else job()
        # Also covers a plain wrapper around an async function.
        return await value if type(value) is CoroutineType or inspect.isawaitable(value) else value

    async def _bind(self, values: dict[str, Any], injection: _Injection) -> Callable[[], Any]:
        values = values | dict.fromkeys(self.signature.contexts, injection.ctx)
        for name, dependency in self._dependencies.items():
            values[name] = await dependency.provide(injection)
        positional = [values.pop(p.name, p.default) for p in self.signature.positional]
        return partial(self.fn, *positional, **values)

    async def provide(self, injection: _Injection) -> Any:
        for fn, value in injection.provided:
            if fn == self.fn:
                return value
        offered, execution = injection.arguments, injection.execution
        wanted = {p.name: offered[p.name] for p in self.signature.arguments if p.name in offered}
        make = await self._bind(wanted, injection)
        if not self._yields:
            value = await self._run(make, execution)
        elif hasattr(manager := as_manager(make()), "__aenter__"):
            value = await injection.enter_async_context(_Shielded(manager))
        elif self._threaded:
            value = await _enter_in_thread(manager, execution, injection)
        else:
            value = manager.__enter__()
            injection.push(lambda *error: manager.__exit__(*error) and False)
        injection.provided.append((self.fn, value))
        return value


class _Injection(AsyncExitStack):
    """What one call's dependencies have provided. Leaving it tears them down."""

    def __init__(self, execution: Execution, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.execution = execution
        self.ctx: Context[Any] = Context(execution)
        self.arguments = arguments
        self.provided: list[tuple[Callable[..., Any], Any]] = []


class _Shielded:
    """Lets an async dependency's teardown run, for a while, although the call was cancelled."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        # Entered first, so that it encloses any cancel scope that the dependency holds open.
        self._scope = anyio.CancelScope()

    async def __aenter__(self) -> Any:
        self._scope.__enter__()
        try:
            return await self._manager.__aenter__()
        except BaseException:
            self._scope.__exit__(None, None, None)
            raise

    async def __aexit__(self, *error: Any) -> None:
        self._scope.shield = True
        self._scope.deadline = anyio.current_time() + TEARDOWN_SECONDS
        try:
            await self._manager.__aexit__(*error)
        except BaseException as raised:
            if not self._scope.__exit__(type(raised), raised, raised.__traceback__):
                raise
            log.error("A dependency's teardown was stopped after %g s", TEARDOWN_SECONDS)
        else:
            self._scope.__exit__(None, None, None)


async def _enter_in_thread(manager: Any, execution: Execution, teardown: AsyncExitStack) -> Any:
    entered: list[Any] = []
    # Entry and exit share a context, so that a ContextVar can be reset.
    context = contextvars.copy_context()

    def leave(*error: Any) -> None:
        if entered:
            context.run(manager.__exit__, *error)

    async def leave_on_that_thread(*error: Any) -> None:
        await execution.after_thread_work(partial(leave, *error), TEARDOWN_SECONDS)

    teardown.push_async_exit(leave_on_that_thread)
    await execution.in_thread(lambda: entered.append(context.run(manager.__enter__)))
    return entered[0]
