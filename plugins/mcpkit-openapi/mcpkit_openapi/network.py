"""The way to the network, for documents and for calls."""

from __future__ import annotations

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpkit import ConfigError


@dataclass(frozen=True, repr=False)
class Network:
    """The user's `verify` and `proxy`."""

    verify: bool | ssl.SSLContext
    proxy: str | None

    @classmethod
    def of(
        cls, verify: bool | str | os.PathLike[str] | ssl.SSLContext, proxy: str | None
    ) -> Network:
        """Raises ConfigError if `verify` names a file or folder that cannot be read."""
        if not isinstance(verify, str | os.PathLike):
            return cls(verify, proxy)
        try:
            if Path(verify).is_dir():
                return cls(ssl.create_default_context(capath=verify), proxy)
            return cls(ssl.create_default_context(cafile=verify), proxy)
        except OSError as error:
            raise ConfigError(f"Cannot read the certificates in {verify}: {error}.") from None

    def transport(self) -> Any:
        """One for an httpx2 client. Raises ValueError, which never repeats the proxy's URL."""
        import httpx2

        from mcpkit.plugin import http_transport

        try:
            return http_transport(verify=self.verify, proxy=self.proxy)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ValueError(
                f"the proxy or certificate settings are unusable ({type(error).__name__}); "
                "check proxy and verify, or HTTPS_PROXY and SSL_CERT_FILE"
            ) from None
