"""Telling from its code that a function cannot wait."""

import functools

import anyio
import pytest

from mcpkit.support.eager import can_suspend


async def sums(numbers=(1, 2)):
    return sum(number for number in numbers)


class Holder:
    async def method(self):
        return 1

    async def __call__(self):
        return await sums()


async def awaits_rarely(flag=False):
    return flag and await anyio.sleep(1)


async def enters(lock):
    async with lock:
        pass


async def iterates(source):
    return [item async for item in source]


@functools.wraps(sums)
async def wraps():
    await anyio.sleep(1)


def hands_back():
    return anyio.sleep(1)


@pytest.mark.parametrize("fn", [sums, Holder().method])
def test_without_an_await_it_ends_in_its_first_step(fn):
    assert not can_suspend(fn)
    with pytest.raises(StopIteration):
        fn().send(None)


@pytest.mark.parametrize(
    "fn", [awaits_rarely, enters, iterates, wraps, hands_back, Holder(), functools.partial(wraps)]
)
def test_all_else_may_wait(fn):
    assert can_suspend(fn)
