"""What the store holds of one task, and the changes that it can go through. No I/O."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Literal

from mcpkit.errors import ProtocolError
from mcpkit.protocol.messages import Json, error_object, present
from mcpkit.protocol.names import INTERNAL_ERROR

Status = Literal["working", "input_required", "completed", "failed", "cancelled"]

FINAL = ("completed", "failed", "cancelled")
MAX_QUESTIONS = 1000
MIN_POLL_MS = 100
MAX_POLL_MS = 2000


@dataclass(kw_only=True)
class Task:
    """Times are seconds since the epoch."""

    id: str
    tool: str
    owner: str
    idempotent: bool
    queue: str
    created: float
    updated: float
    # When the status last changed.
    since: float
    # When it fails if unfinished; and is forgotten, once finished.
    expires: float
    # When a worker should next take it up.
    due: float
    status: Status = "working"
    message: str | None = None
    # Names the run that holds the lease.
    run: str | None = None
    deaths: int = 0
    # A replay's state, and the answers that have come since, by the replay's keys.
    state: Json = field(default_factory=dict)
    answers: Json = field(default_factory=dict)
    # By the key that the client sees: the replay's key, and the question.
    questions: dict[str, tuple[str, Json]] = field(default_factory=dict)
    used_keys: list[str] = field(default_factory=list)
    result: Json | None = None
    error: Json | None = None

    @property
    def final(self) -> bool:
        return self.status in FINAL

    def seed(self) -> Json:
        """The members that every form of a task has."""
        waited_ms = (time.time() - self.since) * 1000
        return present(
            taskId=self.id,
            status=self.status,
            statusMessage=self.message,
            createdAt=_timestamp(self.created),
            lastUpdatedAt=_timestamp(self.updated),
            ttlMs=max(1, round((self.expires - self.created) * 1000)),
            # Short tasks are noticed soon, and long ones are polled seldom.
            pollIntervalMs=int(min(max(waited_ms / 4, MIN_POLL_MS), MAX_POLL_MS)),
        )

    def detailed(self) -> Json:
        asked = {key: question for key, (_, question) in self.questions.items()}
        return self.seed() | present(
            inputRequests=asked or None, result=self.result, error=self.error
        )

    def _become(self, status: Status, due: float = 0, message: str | None = None) -> None:
        self.status, self.message, self.run = status, message, None
        self.updated = self.since = time.time()
        self.due = due or self.updated
        if self.final:
            self.state, self.answers, self.questions, self.used_keys = {}, {}, {}, []

    def lease(self, run: str, seconds: float, message: str | None = None) -> None:
        self.run, self.due = run, time.time() + seconds
        if message is not None and message != self.message:
            self.message, self.updated = message, time.time()

    def complete(self, result: Json) -> None:
        self._become("completed")
        self.result = result

    def fail(self, error: ProtocolError | str) -> None:
        error = ProtocolError(INTERNAL_ERROR, error) if isinstance(error, str) else error
        self._become("failed", message=error.message)
        self.error = error_object(error)

    def cancel(self) -> None:
        if not self.final:
            self._become("cancelled")

    def expire(self) -> None:
        self.fail(f"The task did not finish within {self.expires - self.created:g} s.")

    def interrupt(self, cause: str, *, again: bool) -> None:
        """Its run ended half way."""
        if self.idempotent and again:
            self._become("working", message=f"{cause}, so it will run again.")
        else:
            self.fail(f"{cause}. It may have done part of its work.")

    def ask(self, pending: Json, state: Json) -> None:
        if len(self.used_keys) + len(pending) > MAX_QUESTIONS:
            self.fail(f"The task asked more than {MAX_QUESTIONS:,} questions.")
            return
        self._become("input_required", self.expires)
        self.state, self.answers = state, {}
        for key, question in pending.items():
            names = (f"{key}~{number}" if number > 1 else key for number in count(1))
            fresh = next(name for name in names if name not in self.used_keys)
            self.used_keys.append(fresh)
            self.questions[fresh] = (key, question)

    def answer(self, responses: Json) -> None:
        """Responses to anything but an open question are ignored."""
        for key in self.questions.keys() & responses.keys():
            self.answers[self.questions.pop(key)[0]] = responses[key]
            self.updated = time.time()
            if not self.questions:
                self._become("working")


def _timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
