"""One run of a task's function, under a lease, from its start to a result or a question."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, RequestId, decode, encode, error_response
from mcpkit.server.core.results import decoded
from mcpkit.server.stores.access import RETRY_SECONDS
from mcpkit.server.stores.base import StoreError
from mcpkit.server.tasks.calls import TaskReplay, TaskRequest
from mcpkit.server.tasks.ledger import Ledger, topic
from mcpkit.server.tasks.record import FINAL, Task
from mcpkit.server.tasks.site import TaskSite
from mcpkit.support.loop import threadsafe_caller
from mcpkit.support.text import shorten
from mcpkit.support.threads import ThreadPool

Edit = Callable[[Task], object]
# Takes a task's id, its request's id, and what its function raised.
KeepCrash = Callable[[str, RequestId, BaseException], None]

# The least time between two saves of progress and steps.
SAVE_SECONDS = 0.1
MAX_MESSAGE_LENGTH = 1000


class Run:
    """It is also the function's `Outbox`, which turns progress into the status message."""

    full = False

    def __init__(
        self, task: Task, ledger: Ledger, site: TaskSite, threads: ThreadPool, keep_crash: KeepCrash
    ) -> None:
        self._on_crash = partial(keep_crash, task.id)
        self._task = task
        self._name = task.run or ""
        self._ledger = ledger
        self._site = site
        self._threads = threads
        self._message: str | None = None
        self._replay: TaskReplay | None = None
        self._news = anyio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + task.expires - time.time())
        self._outcome: Edit = Task.expire

    def send(self, message: bytes) -> None:
        sent = decode(message)
        if sent["method"] == "notifications/progress":
            params = sent["params"]
            amount = " of ".join(str(params[key]) for key in ("progress", "total") if key in params)
            self._message = shorten(str(params.get("message", amount)), MAX_MESSAGE_LENGTH)
            self._news.set()

    async def drain(self) -> None:
        pass

    def interrupt(self) -> None:
        """Stop the function, because this process is ending."""
        if not self._scope.cancel_called:
            cause = "The server shut down while the task ran"
            self._outcome = lambda task: task.interrupt(cause, again=True)
            self._scope.cancel()

    async def perform(self) -> None:
        def hear(status: bytes) -> None:
            if status.decode() in FINAL:
                self._scope.cancel()

        async with (
            self._ledger.store.subscribed(topic(self._task.id), hear),
            anyio.create_task_group() as group,
        ):
            group.start_soon(self._keep_lease)
            with self._scope:
                self._outcome = await self._execute()
            self._scope.cancel()  # From here on, `interrupt` leaves the outcome alone.
            group.cancel_scope.cancel()
        # A result outlasts an outage here, for as long as anyone could ask for it.
        while time.time() < self._task.expires + self._ledger.limits.task_ttl:
            with suppress(StoreError):
                await self._save(self._outcome)
                return
            await anyio.sleep(RETRY_SECONDS)

    async def _execute(self) -> Edit:
        while True:
            with suppress(StoreError):
                call = await self._ledger.call_of(self._task.id)
                break
            await anyio.sleep(RETRY_SECONDS)
        tool = self._site.registry.features["tools"].get(self._task.tool)
        if call is None or tool is None or not tool.task:
            return lambda task: task.fail(f"The server can no longer run this call of {task.tool}.")
        request = TaskRequest(call, self._task.tool, self, self._on_crash, self._threads)
        on_step = partial(threadsafe_caller(), lambda: self._news.set())
        responses = call["responses"] | self._task.answers
        replay = TaskReplay(request.capabilities, self._task.state, responses, on_step)
        self._replay = request.replay = replay
        result: Json | ProtocolError
        try:
            await self._site.feeds.ready(tool)
            result = decoded(await (await tool.origin()).call(request))
        except BaseException as error:
            result = self._site.recover(error, request)
        return self._edit_for(result, replay)

    def _edit_for(self, result: Json | ProtocolError, replay: TaskReplay) -> Edit:
        if isinstance(result, ProtocolError):
            error = ProtocolError(**decode(error_response(None, result))["error"])
            return lambda task: task.fail(error)
        if len(encode(result)) > (limit := self._ledger.limits.max_message_bytes):
            problem = f"The task ran, but its result exceeds {limit:,} bytes."
            return lambda task: task.fail(problem)
        if "inputRequests" in result:
            return lambda task: task.ask(replay.pending, replay.state())
        return lambda task: task.complete(result)

    async def _keep_lease(self) -> None:
        seconds = self._ledger.limits.task_lease
        while True:
            with anyio.move_on_after(seconds / 4):
                await self._news.wait()
            self._news = anyio.Event()
            with suppress(StoreError):
                if not await self._save(lambda t: t.lease(self._name, seconds, self._message)):
                    self._scope.cancel()
            await anyio.sleep(min(SAVE_SECONDS, seconds / 4))

    async def _save(self, edit: Edit) -> bool:
        """Save the steps so far, and make `edit`, if this run still holds the lease."""

        def if_held(task: Task) -> None:
            if task.run == self._name:
                if self._replay is not None:
                    task.state, task.answers = self._replay.state() | {"asked": {}}, {}
                edit(task)

        task = await self._ledger.change(self._task.id, if_held)
        return task is not None and task.run == self._name
