"""For running a coroutine by hand until it first waits, so that a quick one costs no set-up."""

from __future__ import annotations

import inspect
import types
from collections.abc import Coroutine, Generator
from opcode import opmap
from typing import Any, TypeVar

T = TypeVar("T")


def can_suspend(fn: object) -> bool:
    """False for an `async def` with no await of any kind in it, which ends in its first step."""
    fn = fn.__func__ if type(fn) is types.MethodType else fn
    if type(fn) is not types.FunctionType or not fn.__code__.co_flags & inspect.CO_COROUTINE:
        return True
    return opmap["YIELD_VALUE"] in fn.__code__.co_code[::2]


@types.coroutine
def resume(steps: Coroutine[Any, Any, T], signal: object) -> Generator[Any, Any, T]:
    """Await the rest of `steps`, given what `steps.send(None)` returned in this task just now."""
    try:
        while True:
            try:
                value = yield signal
            except BaseException as error:
                signal = steps.throw(error)
            else:
                signal = steps.send(value)
    except StopIteration as stop:
        result: T = stop.value
        return result
