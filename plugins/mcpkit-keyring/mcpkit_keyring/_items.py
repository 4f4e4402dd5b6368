"""JSON values of any size in the keyring, each replaced in one step."""

from __future__ import annotations

import json
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from mcpkit.plugin import ConfigError

FORMAT = 1
TIMEOUT = 20.0
# Windows keeps 2,560 bytes of UTF-16 in an item, which one Entra token exceeds.
ITEM_SIZE = 1200 if os.name == "nt" else 64 * 1024
_ACCOUNT = "mcpkit"
_READS = 3
# Calls that ran out of time. While one is pending, others would only wait as long again.
_overdue: set[Future[Any]] = set()


class Items:
    """An item holds its value, or else names the items that hold the pieces of it."""

    def __init__(self, home: Path) -> None:
        self._home = os.path.realpath(home)

    def read(self, key: str) -> Any:
        for _ in range(_READS):  # A writer may remove the pieces that we were told of.
            head = self._head(key)
            if "pieces" not in head:
                return head.get("value")
            pieces = [_call("get_password", name) for name in self._pieces(key, head)]
            if None not in pieces:
                return _decoded("".join(pieces), self._name(key), object)
        raise ConfigError("Part of a credential is missing from the keyring. Log in again.")

    def write(self, key: str, value: object) -> None:
        old, text = self._head(key), json.dumps(value)
        head: dict[str, Any] = {"version": FORMAT, "value": value}
        if len(json.dumps(head)) > ITEM_SIZE:
            starts = range(0, len(text), ITEM_SIZE)
            head = {"version": FORMAT, "pieces": len(starts), "edition": os.urandom(4).hex()}
            for name, start in zip(self._pieces(key, head), starts, strict=True):
                _call("set_password", name, text[start : start + ITEM_SIZE])
        _call("set_password", self._name(key), json.dumps(head))
        self._discard(self._pieces(key, old))

    def remove(self, key: str) -> None:
        self._discard([*self._pieces(key, self._head(key)), self._name(key)])

    def _name(self, key: str) -> str:
        """Hashed, because names can be read while the keyring is locked."""
        return f"mcpkit-{sha256(ascii((self._home, key)).encode()).hexdigest()[:24]}"

    def _pieces(self, key: str, head: dict[str, Any]) -> list[str]:
        return [f"{self._name(key)}-{head['edition']}-{n}" for n in range(head.get("pieces", 0))]

    def _head(self, key: str) -> dict[str, Any]:
        name = self._name(key)
        head: dict[str, Any] = _decoded(_call("get_password", name) or "{}", name, dict)
        if head.get("version", FORMAT) > FORMAT:
            raise ConfigError("A later mcpkit-keyring wrote these credentials. Upgrade it.")
        return head

    def _discard(self, names: list[str]) -> None:
        for name in names:
            if _call("get_password", name) is not None:
                _call("delete_password", name)


def _decoded(text: str, name: str, kind: type) -> Any:
    with suppress(ValueError):  # The error holds the text, which is secret.
        if isinstance(value := json.loads(text), kind):
            return value
    raise ConfigError(
        f"The keyring's item {name} is damaged. "
        f"Remove it with `keyring del {name} {_ACCOUNT}`, then log in again."
    )


def _call(method: str, name: str, *value: str) -> Any:
    """On a thread that can be left behind: a prompt to unlock may never be answered."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(_ask_keyring(method, name, *value))
        except Exception as error:
            outcome.set_exception(error)

    if _overdue:
        raise ConfigError("The system keyring has not answered yet. Unlock it, then try again.")
    threading.Thread(target=work, daemon=True).start()
    try:
        return outcome.result(TIMEOUT)
    except ConfigError:
        raise
    except TimeoutError:
        _overdue.add(outcome)
        outcome.add_done_callback(_overdue.discard)
        problem = f"did not answer within {TIMEOUT:g} s"
    except Exception as error:  # Its text may quote the value.
        problem = f"failed with {type(error).__name__}"
    raise ConfigError(f"The system keyring {problem}. Unlock it, then try again.")


def _ask_keyring(method: str, name: str, *value: str) -> Any:
    import keyring

    backend = keyring.get_keyring()
    # The library's stand-ins, one of which silently drops what it is given.
    if backend.priority <= 0:
        raise ConfigError(
            "No system keyring is available. On Linux it needs a Secret Service and "
            "DBUS_SESSION_BUS_ADDRESS; `keyring diagnose` says more."
        )
    return getattr(backend, method)(name, _ACCOUNT, *value)
