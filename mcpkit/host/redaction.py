"""Keeps a server's secrets out of errors and logs, even when the server repeats them."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote
from weakref import WeakSet

from mcpkit.discovery.listing import HIDDEN, SWITCH_WORDS, masked
from mcpkit.support.text import printable

E = TypeVar("E", bound=BaseException)

# Hiding shorter text would garble messages and protect nothing.
MIN_SECRET = 4
# For a value that only may be a secret, and may as well be "true" or "debug".
MIN_SUSPECT = 8
# A placeholder that was left as written, which a warning has to name.
_UNRESOLVED = re.compile(r"(\$\{|\{env:|\{file:)[^{}]+\}")

log = logging.getLogger("mcpkit.host")


def is_secret_name(name: str) -> bool:
    return bool(masked("value", name) == HIDDEN)


def _is_local_path(text: str) -> bool:
    """An error that hid the file it is about would be of no use."""
    path = Path(text)
    with suppress(OSError, ValueError):
        return path.is_absolute() and (path if len(path.parts) < 3 else path.parent).exists()
    return False


class Redactor:
    def __init__(self) -> None:
        self._forms: list[str] = []
        _redactors.add(self)

    def add(self, secret: str, shortest: int = MIN_SECRET) -> None:
        if len(secret) < shortest or secret.lower() in SWITCH_WORDS or _is_local_path(secret):
            return
        # A key may be printed line by line, and a token without its "Bearer".
        pieces = {secret, *secret.splitlines(), re.sub(r"^\w+ (?=\S+$)", "", secret)}
        forms = set(self._forms)
        for piece in map(str.strip, pieces):
            if len(piece) >= shortest and not _UNRESOLVED.fullmatch(piece):
                forms |= {piece, json.dumps(piece)[1:-1], repr(piece)[1:-1], printable(piece)}
                forms |= {quote(piece, safe="", errors="replace"), unquote(piece)}
        self._forms = sorted(forms, key=len, reverse=True)

    def add_named(self, values: Mapping[str, Any], shortest: int = MIN_SECRET) -> None:
        for name, value in values.items():
            if isinstance(value, str) and len(value) >= shortest and is_secret_name(name):
                self.add(value, shortest)

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, HIDDEN)
        if "…" in text:
            *cut, rest = text.split("…")
            text = "…".join([*map(self._without_stump, cut), rest])
        return text

    def _without_stump(self, text: str) -> str:
        """Shortening a line may leave the start of a secret at its end."""
        for form in self._forms:
            start = text.find(form[:MIN_SECRET], max(0, len(text) - len(form)))
            while start >= 0:
                if form.startswith(text[start:]):
                    return text[:start] + HIDDEN
                start = text.find(form[:MIN_SECRET], start + 1)
        return text

    def value(self, value: Any, only: str | None = None) -> Any:
        """A JSON value with its text redacted; or only the text under the key `only`."""
        if isinstance(value, dict):
            return {
                key: self.value(item, None if key == only and isinstance(item, str) else only)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, only) for item in value]
        return self.text(value) if isinstance(value, str) and only is None else value

    def reveals(self, text: str) -> bool:
        return any(form in text for form in self._forms)

    def error(self, error: E) -> E:
        """Clean an error in place. What caused it is dropped, since a traceback would show that."""
        error.args = tuple(map(self.value, error.args))
        vars(error).update(self.value(vars(error)))
        error.__cause__ = error.__context__ = None
        return error


_redactors: WeakSet[Redactor] = WeakSet()


def redacted(text: str) -> str:
    """Without any server's secrets."""
    for redactor in list(_redactors):
        text = redactor.text(text)
    return text


def _redact_record(record: logging.LogRecord) -> bool:
    if _redactors:
        record.msg, record.args = redacted(record.getMessage()), None
    return True


for _name in ("mcpkit.host", "mcpkit.client", "mcpkit.oauth"):
    logging.getLogger(_name).addFilter(_redact_record)
