"""Keeps secrets out of what a service echoes back."""

from __future__ import annotations

import json
import re
from urllib.parse import quote, quote_plus

# Shorter text turns up in ordinary answers, where replacing it would spoil the data.
MIN_SECRET_IN_RESULTS = 8
_MIN_SECRET = 3
_HIDDEN = "[redacted]"


class Redactor:
    """Replaces secrets, in their usual encodings."""

    def __init__(self) -> None:
        # Each spelling, and whether it is hidden from successful results too.
        self._secrets: dict[str, bool] = {}

    def add(self, secret: str, *, certain: bool = True) -> None:
        """What is not `certain` to be a secret is hidden from errors alone."""
        if len(secret) < _MIN_SECRET:
            return
        everywhere = certain and len(secret) >= MIN_SECRET_IN_RESULTS
        in_json = json.dumps(secret)[1:-1]
        in_urls = quote(secret), quote(secret, safe=""), quote_plus(secret)
        for spelling in (secret, in_json, in_json.replace("/", "\\/"), *in_urls):
            self._secrets[spelling] = everywhere or self._secrets.get(spelling, False)

    def hide(self, text: str, *, in_result: bool = False) -> str:
        """`text` without the secrets."""
        known = self._secrets.copy()  # Another thread may be adding a token.
        found = [s for s, always in known.items() if (always or not in_result) and s in text]
        if not found:
            return text
        return re.sub("|".join(map(re.escape, sorted(found, key=len, reverse=True))), _HIDDEN, text)
