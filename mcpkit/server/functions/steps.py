"""`ctx.once`: work that is recorded, so that a replay does not repeat it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import anyio
from pydantic import TypeAdapter

from mcpkit.errors import DefinitionError, ProtocolError
from mcpkit.protocol.messages import decode, encode
from mcpkit.server.functions.decorators import enclosing_names
from mcpkit.server.functions.questions import AWAIT_IT, Question, in_step
from mcpkit.server.functions.replay import InputNeeded, Replay, digest
from mcpkit.server.hints.schema import adapter_for
from mcpkit.server.hints.signature import Signature

log = logging.getLogger("mcpkit.server")

_cached_adapter = lru_cache(maxsize=256)(adapter_for)


def _step_adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return _cached_adapter(hint)
    except TypeError:  # It cannot be hashed.
        return adapter_for(hint)


class Step(Question[Any]):
    """A call whose result is recorded. Each run gets it back as the function's return type."""

    _forgotten = False

    def __init__(
        self,
        replay: Replay,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        in_thread: Callable[[Callable[[], Any]], Awaitable[Any]] | None,
    ) -> None:
        if not callable(fn):
            raise DefinitionError("ctx.once takes a function: write ctx.once(fn, x), not fn(x).")
        named = getattr(fn, "func", fn)
        self._name = getattr(named, "__qualname__", type(named).__qualname__)
        # The line tells lambdas apart, should a replay take another branch.
        line = named.__code__.co_firstlineno if self._name.endswith("<lambda>") else ""
        self._key = replay.unique(f"{in_step.get()}{self._name}{line}")
        self._replay, self._steps = replay, replay.steps
        self._job = partial(fn, *args)
        self._in_thread = None if inspect.iscoroutinefunction(fn) else in_thread
        try:
            self._adapter: TypeAdapter[Any] = _step_adapter(
                Signature(fn, enclosing_names(fn)).returns()
            )
        except Exception:
            self._adapter = _step_adapter(Any)
        self._forgotten = True

    def __del__(self) -> None:
        # An open question stops the function before steps that the next run will reach.
        if self._forgotten and not self._replay.pending:
            log.warning("ctx.once(%s) never ran. %s", self._name, AWAIT_IT)

    @contextmanager
    def _inside(self) -> Iterator[None]:
        token = in_step.set(f"{digest(self._key)[:8]}-")
        try:
            yield
        finally:
            in_step.reset(token)

    def _is_due(self) -> bool:
        self._forgotten = False
        if self._key in self._steps:
            return False
        if self._replay.pending and not in_step.get():
            raise InputNeeded  # The run is stopping, and might end before the step does.
        return True

    def wait(self) -> Any:
        if self._is_due():
            with self._inside():
                value = self._job()
            if inspect.iscoroutine(value):
                value.close()
                raise DefinitionError(
                    f"{self._name} is async, so await ctx.once from an async def."
                )
            self._record(value)
        data = encode(self._steps[self._key])
        return self._adapter.validate_json(data, by_alias=False, by_name=True)

    async def _awaited(self) -> Any:
        if self._is_due():
            self._replay.running.add(ended := anyio.Event())
            try:
                with self._inside():
                    value = await self._in_thread(self._job) if self._in_thread else self._job()
                    self._record(await value if inspect.isawaitable(value) else value)
            finally:
                self._replay.running.remove(ended)
                ended.set()
        return self.wait()

    def _record(self, value: Any) -> None:
        try:
            # By name, since a field may be written under one alias and read under another.
            data = self._adapter.dump_json(value, by_alias=False, round_trip=True)
            self._steps[self._key] = decode(data)
        except (ValueError, ProtocolError) as error:
            raise DefinitionError(
                f"ctx.once cannot record what {self._name} returned. Return plain data or a model."
            ) from error
