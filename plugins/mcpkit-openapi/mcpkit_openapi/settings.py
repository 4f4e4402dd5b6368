"""What a source hands to the service that it opens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mcpkit_openapi.credentials import Credentials
from mcpkit_openapi.network import Network
from mcpkit_openapi.redaction import Redactor

TIMEOUT = 60.0
MAX_RESPONSE_BYTES = 2 * 1024 * 1024
NO_SERVER = (
    "The document does not say where the service is. "
    "Give its address as --base-url (baseUrl, base_url=)."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    """`paths` are all of the document's, whether or not they are offered."""

    app: Any
    app_lifespan: bool
    credentials: Credentials
    redactor: Redactor
    paths: Sequence[str]
    network: Network
    timeout: float
    max_response_bytes: int
