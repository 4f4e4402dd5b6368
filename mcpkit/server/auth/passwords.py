"""Names and passwords, sent by HTTP Basic authentication (RFC 7617)."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from hmac import compare_digest
from unicodedata import normalize

from mcpkit.errors import DefinitionError
from mcpkit.server.auth.static import digest
from mcpkit.server.core.request import Identity

Check = Callable[[str, str], Identity | Awaitable[Identity | None] | None]


class Passwords:
    """Has `Auth` take Basic authentication instead of bearer tokens.

    Args:
        users: Each name's password; or a plain or async function from a name and a password to
            an `Identity` or None, which may be an async context manager as any verifier may.

    Raises:
        DefinitionError: The table is empty, or has a name or password that cannot be sent.
    """

    def __init__(self, users: Mapping[str, str] | Check) -> None:
        self._check: Check = users if callable(users) else _table_check(users)

    def __call__(self, token: str) -> Identity | Awaitable[Identity | None] | None:
        """Verify what follows "Basic " in the header."""
        pair = name_and_password(token)
        return self._check(*pair) if pair else None


def check_of(passwords: Passwords) -> Check:
    return passwords._check  # noqa: SLF001 - of this module


def name_and_password(token: str) -> tuple[str, str] | None:
    try:
        name, colon, password = b64decode(token, validate=True).decode().partition(":")
    except ValueError:
        return None
    return (name, password) if colon else None


def _table_check(users: Mapping[str, str]) -> Check:
    if not isinstance(users, Mapping) or not users:
        raise DefinitionError(
            'Passwords needs a table, such as {"alice": password}, or a function.'
        )
    for place, (name, password) in enumerate(users.items(), 1):
        if not all(isinstance(text, str) and text for text in (name, password)) or ":" in name:
            raise DefinitionError(
                f"Entry {place} of Passwords must map a name with no colon to a password. "
                "If that comes from a variable, check that it is set."
            )
    known = [(_fingerprint(name, password), name) for name, password in users.items()]

    async def check(name: str, password: str) -> Identity | None:
        # All are compared, so the time taken does not even tell which names exist.
        offered = _fingerprint(name, password)
        matches = [user for expected, user in known if compare_digest(expected, offered)]
        return Identity(matches[0]) if matches else None

    return check


def _fingerprint(name: str, password: str) -> bytes:
    # Keyboards differ in how they compose an accent.
    return digest(normalize("NFC", f"{name}:{password}"))
