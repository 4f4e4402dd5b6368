"""From a URL to a client, refusing at once what could never connect. No error shows the URL."""

from __future__ import annotations

import math
import re
import ssl
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mcpkit.plugin import ConfigError

# The store needs its values as bytes, and a script whose reply was lost must not be sent again.
_FIXED_OPTIONS = ("decode_responses", "encoding", "encoding_errors", "retry")


def client_for(url: str, timeout: float) -> Any:
    try:
        parts = urlsplit(url)
        local = parts.scheme == "redis+unix"
        # redis-py reads no host as localhost, so an unset variable would split the replicas.
        placed = parts.path if local else parts.hostname and re.fullmatch(r"/?\d*", parts.path)
        # An unescaped password would be taken for the host, and be shown as that.
        if not placed or "@" in parts.query + parts.fragment:
            raise ValueError
        if fixed := [name for name in parse_qs(parts.query) if name in _FIXED_OPTIONS]:
            raise ConfigError(f"The store's URL cannot set {fixed[0]}. Leave it out.")
        client: Any = redis.Redis.from_url(
            "unix:" + url.partition(":")[2] if local else url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )
        options = client.connection_pool.connection_kwargs
        client.connection_pool.connection_class(**options)  # Refuses unknown options.
    except (ValueError, TypeError, redis.RedisError):
        raise ConfigError(
            "The store's URL is not valid. Write redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// "
            "for TLS and its options, with a host even if it is localhost, any punctuation in the "
            "password percent-encoded, and only options that redis-py knows."
        ) from None
    for name in ("socket_timeout", "socket_connect_timeout"):
        if not 0 < options[name] < math.inf:
            raise ConfigError(f"The store's {name} must be a number of seconds above 0.")
    _check_tls_files(options)
    return client


def _check_tls_files(options: dict[str, Any]) -> None:
    """redis-py reads them as it connects, and reports a bad one as a failure to connect."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ssl_ca_certs" in options:
            context.load_verify_locations(options["ssl_ca_certs"])
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The store's ssl_ca_certs cannot be used: {error}. Name a PEM file of authorities."
        ) from None
    try:
        if "ssl_certfile" in options or "ssl_keyfile" in options:
            # With no password at all, OpenSSL would wait for one at the terminal.
            password = options.get("ssl_password", "")
            certificate, key = options.get("ssl_certfile", ""), options.get("ssl_keyfile")
            context.load_cert_chain(certificate, key, password)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The store's ssl_certfile and ssl_keyfile cannot be used: {error}. Name a PEM "
            "certificate and its key, and give ssl_password if the key is encrypted."
        ) from None
