"""What clients can ask of tasks."""

from __future__ import annotations

import contextvars
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import anyio

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, RequestId
from mcpkit.protocol.names import INTERNAL_ERROR
from mcpkit.server.core.request import (
    Identity,
    Request,
    caller_of,
    invalid_params,
    member,
    principal,
)
from mcpkit.server.functions.replay import digest
from mcpkit.server.stores.base import StoreError
from mcpkit.server.tasks.calls import maker_of, require_tasks, saved_call
from mcpkit.server.tasks.ledger import Ledger, topic
from mcpkit.server.tasks.record import Task
from mcpkit.server.tasks.runner import DIED, Runner
from mcpkit.server.tasks.site import TaskSite
from mcpkit.support.text import quoted

MAX_FOLLOWED = 100
# The bus may lose a message, so a followed task is also read this often.
FOLLOW_SECONDS = 5.0

_ID = re.compile("[0-9a-f]{32}")


class Tasks:
    def __init__(self, site: TaskSite, contexts: Mapping[int, contextvars.Context]) -> None:
        self._site = site
        self._contexts = contexts
        self._ledger = Ledger(site.store, site.limits)
        # By the thread of their event loop.
        self._runners: dict[int, Runner] = {}
        # By task, for the callers in this process that want a function's own exception.
        self._crashes: dict[str, BaseException | None] = {}

    def could_own(self, id: object) -> bool:
        return isinstance(id, str) and bool(_ID.fullmatch(id))

    def _keep_crash(self, id: str, _request: RequestId, error: BaseException) -> None:
        if id in self._crashes:
            self._crashes[id] = error

    def runner(self) -> Runner:
        """This loop's runner. It starts on first need, free of any request's context variables."""
        key = threading.get_ident()
        if key not in self._runners:
            context = self._contexts.get(key) or contextvars.copy_context()
            self._runners[key] = context.copy().run(
                Runner, self._site, self._ledger, self._keep_crash
            )
        return self._runners[key]

    async def stop(self) -> None:
        if runner := self._runners.get(key := threading.get_ident()):
            try:
                await runner.stop()
            finally:
                del self._runners[key]

    async def create(self, tool: str, idempotent: bool, request: Request, state: Json) -> Json:
        now = time.time()
        task = Task(
            id=os.urandom(16).hex(),
            tool=tool,
            owner=_owner(request.identity),
            idempotent=idempotent,
            queue=self._ledger.queue(tool),
            created=now,
            updated=now,
            since=now,
            due=now,
            expires=now + self._ledger.limits.task_ttl,
            state=state,
        )
        if caller_of(request).on_crash is not None:
            self._crashes[task.id] = None
            if len(self._crashes) > self._ledger.limits.max_tasks:
                del self._crashes[next(iter(self._crashes))]
        with _outage_explained():
            await self._ledger.create(task, saved_call(request))
        self.runner().wake()
        return {"resultType": "task", **task.seed()}

    async def _find(
        self, id: str, owner: str, edit: Callable[[Task], object] | None = None
    ) -> Task | None:
        """The task, brought up to date and then edited. To all but its owner it does not exist."""
        wanted = False

        def if_owned(task: Task) -> None:
            nonlocal wanted
            if task.owner == owner and not task.final:
                before = task.status, task.queue
                self._catch_up(task)
                if edit is not None:
                    edit(task)
                wanted = task.status == "working" and (task.status, task.queue) != before

        if not self.could_own(id):
            return None
        with _outage_explained():
            task = await self._ledger.change(id, if_owned)
            if task is None and await self._is_in_doubt(id, owner):
                # Its write may be on the way, and a caller who hears "unknown" will start again.
                await self._ledger.withdraw(id)
                task = await self._ledger.change(id, if_owned)
        if task is None or task.owner != owner:
            return None
        if wanted:
            self.runner().wake()
        elif not task.final:
            self.runner()
        return task

    async def _is_in_doubt(self, id: str, owner: str) -> bool:
        """Whether `owner` began to create this task, of which the store has no record."""
        call = await self._ledger.call_of(id)
        return call is not None and _owner(maker_of(call)) == owner

    def _catch_up(self, task: Task) -> None:
        tool, now = self._site.registry.features["tools"].get(task.tool), time.time()
        if now >= task.expires:
            task.expire()
        elif tool is not None and tool.task:
            # Whoever has its id came here, so this is the successor of the process that made it.
            task.queue = self._ledger.queue(task.tool)
        elif task.run is not None and now > task.due + self._ledger.limits.task_lease:
            task.interrupt(DIED, again=False)  # No replica that has its tool has noticed.

    async def _named(self, request: Request, edit: Callable[[Task], object] | None = None) -> Task:
        id = member(request.params, "taskId", str)
        if (task := await self._find(id, _owner(request.identity), edit)) is None:
            raise invalid_params(
                f"Unknown task: {quoted(id)}. It may have expired, or belong to another caller."
            )
        return task

    async def answer(self, request: Request) -> Json:
        require_tasks(request, request.method)
        if request.method == "tasks/get":
            task, on_crash = await self._named(request), caller_of(request).on_crash
            if on_crash and task.final and (crash := self._crashes.pop(task.id, None)) is not None:
                on_crash(request.id, crash)
            return task.detailed()
        if request.method == "tasks/cancel":
            await self._named(request, Task.cancel)
            return {}
        responses = member(request.params, "inputResponses", dict)

        def take(task: Task) -> None:
            for key in task.questions.keys() & responses.keys():
                if type(responses[key]) is not dict:
                    raise invalid_params(f"The input response {quoted(key)} must be an object.")
            task.answer(responses)

        await self._named(request, take)
        return {}

    async def followable(self, request: Request, ids: list[object]) -> list[str]:
        """Those of `ids` whose notifications this caller may have."""
        require_tasks(request, "Following a task")
        named = [id for id in ids if type(id) is str]
        if len(ids) > MAX_FOLLOWED or len(named) < len(ids):
            raise invalid_params(f'"taskIds" takes up to {MAX_FOLLOWED} strings.')
        owner = _owner(request.identity)
        return [id for id in dict.fromkeys(named) if await self._find(id, owner)]

    async def follow(self, request: Request, ids: list[str], meta: Json) -> None:
        """Send each task's present state, and then each new one."""
        async with anyio.create_task_group() as group:
            for id in ids:
                group.start_soon(self._follow, request, id, meta)

    async def _follow(self, request: Request, id: str, meta: Json) -> None:
        news, sent = anyio.Event(), None
        async with self._ledger.store.subscribed(topic(id), lambda _: news.set()):
            while True:
                news = anyio.Event()
                with suppress(ProtocolError):
                    if (task := await self._find(id, _owner(request.identity))) is None:
                        return
                    if task.updated != sent:
                        sent, params = task.updated, {"_meta": meta, **task.detailed()}
                        await request.notify("notifications/tasks", params)
                    if task.final:
                        return
                with anyio.move_on_after(FOLLOW_SECONDS):
                    await news.wait()


def _owner(identity: Identity | None) -> str:
    return digest(principal(identity))


@contextmanager
def _outage_explained() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise ProtocolError(INTERNAL_ERROR, str(error)) from None
