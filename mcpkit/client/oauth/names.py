"""The names under which a login is stored when it is given none."""

from __future__ import annotations

from hashlib import sha256
from urllib.parse import parse_qsl, urlsplit

from mcpkit.support.endpoints import canonical


def login_names(url: str) -> list[str]:
    """Where to look, in order. A new login goes under the first.

    A query may choose the tenant, so it has its own login; it may hold a key, so it is hashed.
    The URL without it names the same resource to the issuer, and its login serves until then.
    """
    if not (bare := canonical(url)):
        return []
    if not (query := sorted(parse_qsl(urlsplit(url).query, keep_blank_values=True))):
        return [bare]
    return [f"{bare}?{sha256(ascii(query).encode()).hexdigest()[:16]}", bare]
