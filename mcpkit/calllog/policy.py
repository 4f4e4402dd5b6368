"""The policy that writes the log."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

from mcpkit.calllog.files import Record, Series, log_folder, writer_for
from mcpkit.discovery.listing import HIDDEN
from mcpkit.errors import ConfigError, ProtocolError
from mcpkit.host.redaction import is_secret_name, log
from mcpkit.plugin.policy import Policy, ServerEvent, ToolCall, Upstream
from mcpkit.support.text import quoted, suggestion

VARIABLE = "MCPKIT_LOG"
# A longer text or value is kept as the start of its text.
MAX_VALUE_CHARS = 16_000
_DETAILS = ("arguments", "results", "traffic")


def timestamp(moment: datetime) -> str:
    """Of one length and zone, so that such texts sort as their times do."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def chosen_log() -> list[Policy]:
    """The log as `MCPKIT_LOG` asks for it; nothing if that is "off".

    Raises:
        ConfigError: The variable has an unknown word.
    """
    words = set(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())
    if words == {"off"}:
        return []
    if word := min(words - {*_DETAILS}, default=""):
        raise ConfigError(
            f"{VARIABLE} has {quoted(word)}. Set it to off, or to any of {', '.join(_DETAILS)}."
            + suggestion(word, _DETAILS)
        )
    return [CallLog(words)]


class CallLog(Policy):
    """Records calls, states and stderr; and of arguments, results and traffic, those in `keep`."""

    def __init__(self, keep: Collection[str] = ()) -> None:
        self.traffic = "traffic" in keep
        self._keep = keep
        self._folder = log_folder()
        self._complained = False

    async def call(
        self, call: ToolCall, call_next: Callable[[ToolCall], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        began, outcome = perf_counter(), dict[str, Any](ok=False, error="It was cancelled.")
        try:
            result = await call_next(call)
            outcome = self._outcome(result)
            return result
        except ProtocolError as error:  # Its text is the server's, and may quote the arguments.
            said = f": {error}" if "results" in self._keep else "."
            outcome["error"] = f"The server answered with error {error.code}{said}"
            raise
        except Exception as error:
            outcome["error"] = str(error)
            raise
        finally:
            ms = round((perf_counter() - began) * 1000, 2)
            record = {"kind": "call", "tool": call.tool, "name": call.name, "ms": ms} | outcome
            if "arguments" in self._keep:
                record["arguments"] = call.arguments
            self._write("calls", call.server, record)

    def _outcome(self, result: dict[str, Any]) -> Record:
        outcome: Record = {"ok": not result.get("isError")}
        if result.get("resultType") == "input_required":
            outcome["kind"] = "question"  # The call is counted by the round that ends it.
        elif result.get("resultType") == "task":
            outcome["task"] = True
        return outcome | ({"result": result} if "results" in self._keep else {})

    def observe(self, server: Upstream, event: ServerEvent) -> None:
        record: Record = {"kind": event.kind}
        if event.kind in ("send", "receive"):
            self._write("output", server, record | {"message": event.message})
        elif event.kind == "stderr":
            self._write("output", server, record | {"text": event.text})
        elif event.kind in ("connected", "stopped"):
            self._write("calls", server, record)
        elif event.kind in ("restarting", "failed", "refused"):
            named = {"name": event.name} if event.name else {}
            self._write("calls", server, record | named | {"text": event.text})

    def _write(self, series: Series, server: Upstream, record: Record) -> None:
        """Whatever goes wrong here, the call goes on."""
        try:
            for key in record.keys() & {"arguments", "result", "message", "error", "text"}:
                record[key] = _bounded(_masked(server.redact(record[key])))
            head = {"time": timestamp(datetime.now(UTC)), "server": server.name}
            writer_for(self._folder, series).append(head | record)
        except (OSError, ConfigError, ValueError, TypeError, RecursionError) as error:
            if not self._complained:
                self._complained = True
                why = getattr(error, "strerror", None) or error
                log.warning("The log in %s is missing records: %s", self._folder, why)


def _masked(value: Any) -> Any:
    """Without what is given under a name such as "password", which no config has told us of."""
    if isinstance(value, dict):
        return {
            key: HIDDEN if isinstance(item, str) and is_secret_name(str(key)) else _masked(item)
            for key, item in value.items()
        }
    return [_masked(item) for item in value] if isinstance(value, list) else value


def _bounded(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= MAX_VALUE_CHARS else f"{text[:MAX_VALUE_CHARS]}…"
