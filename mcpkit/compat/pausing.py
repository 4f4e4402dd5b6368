"""Keeps a function waiting at its question, where mcpkit would run it again from the top.

Code for the peers charges a card and then asks, so nothing of it may repeat. The function gets a
task of its own, and what mcpkit replays is only the loop here that carries its questions.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

import anyio

from mcpkit import CallNext, Context, DefinitionError, Limits, Request, ToolError
from mcpkit.support.loop import asyncio_loop

Ask = Callable[[Context[Any], str], Awaitable[Any]]

CLEANUP_SECONDS = 10.0

_responses: ContextVar[Any] = ContextVar("responses", default=None)


async def note_responses(request: Request, call_next: CallNext) -> dict[str, Any]:
    """Middleware that keeps answers as they came: `ctx.ask` tells no "cancel" from "decline"."""
    _responses.set(request.params.get("inputResponses"))
    return await call_next(request)


class Call:
    """One run of a function, across all the requests that its questions take.

    Attributes:
        ctx: The context of the latest of those requests.
    """

    def __init__(self, ctx: Context[Any]) -> None:
        self.ctx = ctx
        self._task: asyncio.Task[None] | None = None
        self._questions: list[tuple[str, Ask, asyncio.Future[Any]]] = []
        self._asked = 0
        self._news = asyncio.Event()
        self._outcome: tuple[Any, BaseException | None] | None = None

    async def ask(self, question: Ask) -> tuple[Any, dict[str, Any]]:
        """The answer, and the response that held it."""
        if asyncio_loop() is None:
            raise DefinitionError(
                "With mcpkit.compat, a question needs asyncio. Under trio, use mcpkit.Server."
            )
        if self._task is None:  # The client takes no questions, as mcpkit will now say.
            return await question(self.ctx, "question"), {}
        if self._outcome is not None:
            raise ToolError("The call has ended, so it can ask nothing more.")
        self._asked += 1
        answer = asyncio.get_running_loop().create_future()
        self._questions.append((f"question-{self._asked}", question, answer))
        self._news.set()
        return await answer  # type: ignore[no-any-return]

    def start(self, work: Callable[[Call], Awaitable[Any]]) -> None:
        async def run() -> None:
            try:
                self._outcome = await work(self), None
            except BaseException as error:  # Raised again in the request that waits for it.
                self._outcome = None, error
            self._news.set()

        self._task = asyncio.create_task(run())

    async def carry_on(self) -> Any:
        """Pass on questions and answers until the function ends, or mcpkit stops this round."""
        while self._outcome is None:
            if not self._questions:
                self._news.clear()
                await self._news.wait()
                continue
            key, question, answer = self._questions[0]
            try:
                value = await question(self.ctx, key)
            except Exception as error:
                if not answer.done():
                    answer.set_exception(error)
            else:
                if not answer.done():
                    answer.set_result((value, (_responses.get() or {}).get(key, {})))
            del self._questions[0]
        value, failure = self._outcome
        if failure is not None:
            raise failure
        return value

    @property
    def ended(self) -> bool:
        return self._outcome is not None

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def stop(self) -> None:
        """Cancel the function, and let it tidy up."""
        self.cancel()
        with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
            await asyncio.wait([self._task] if self._task else [])


class WaitingRoom:
    """A server's calls that wait for an answer, each for at most `limits.answer_timeout`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._waiting: dict[str, tuple[Call, asyncio.TimerHandle]] = {}

    async def run(self, ctx: Context[Any], work: Callable[[Call], Awaitable[Any]]) -> Any:
        """Start `work`, or go on with the run that this request brings an answer for."""
        if not (ctx.capabilities.keys() & {"elicitation", "sampling", "roots"} and asyncio_loop()):
            return await work(Call(ctx))
        fresh = os.urandom(16).hex()
        # Sealed into the request state, which is good for this caller and this call alone.
        ticket = await ctx.once(_recorded, fresh)
        if ticket == fresh:
            call = Call(ctx)
            call.start(work)
        elif ticket in self._waiting:
            call = self._leave(ticket)
            call.ctx = ctx
        else:
            raise ToolError(
                "The call that asked is no longer waiting: it has had its answer, has timed out, "
                "or ran in another process. What it did before it asked was not undone."
            )
        try:
            return await call.carry_on()
        except BaseException as stop:
            if call.ended:
                raise
            if isinstance(stop, asyncio.CancelledError):
                await call.stop()
            else:
                self._enter(ticket, call)
            raise

    def _enter(self, ticket: str, call: Call) -> None:
        if len(self._waiting) >= self._limits.max_requests:
            self._give_up(next(iter(self._waiting)))
        loop = asyncio.get_running_loop()
        timer = loop.call_later(self._limits.answer_timeout, self._give_up, ticket)
        self._waiting[ticket] = call, timer

    def _leave(self, ticket: str) -> Call:
        call, timer = self._waiting.pop(ticket)
        timer.cancel()
        return call

    def _give_up(self, ticket: str) -> None:
        self._leave(ticket).cancel()


async def _recorded(ticket: str) -> str:
    return ticket
