"""A client's arguments, checked once."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast
from urllib.parse import urlsplit

from mcpkit._version import __version__
from mcpkit.client.inputs import Inputs
from mcpkit.client.types import CallOptions, Change, Defaults, Middleware, OnWire
from mcpkit.errors import ConfigError, TransportError
from mcpkit.protocol.messages import MAX_MESSAGE_BYTES, Json
from mcpkit.protocol.names import LEGACY_VERSIONS, LOG_LEVELS, MODERN_VERSION, LogLevel
from mcpkit.support.endpoints import is_url
from mcpkit.support.text import printable, quoted, suggestion
from mcpkit.transports.config import ServerConfig, unresolved_in
from mcpkit.transports.stdio.process import program_in

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2

    from mcpkit.transports.base import Endpoint

TIMEOUT = 60.0
MAX_TIMEOUT = 3600.0
CONNECT_TIMEOUT = 30.0
MAX_ROUNDS = 20
_ERAS = ("auto", "modern", "legacy", MODERN_VERSION, *LEGACY_VERSIONS)
_MAPPINGS = ("meta", "headers", "info", "capabilities")
_NUMBERS = ("timeout", "max_timeout", "connect_timeout", "max_rounds", "max_message_bytes")


class InProcess(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...


class Caller(Protocol):
    """What an `Identity` looks like from here."""

    @property
    def scopes(self) -> Collection[str]: ...


Target: TypeAlias = "InProcess | ServerConfig | str | Sequence[str | os.PathLike[str]]"


class ClientOptions(Defaults, total=False):
    era: str
    connect_timeout: float | None
    max_rounds: int
    max_message_bytes: int
    cache: bool
    check_output: bool
    middleware: Sequence[Middleware]
    raise_exceptions: bool
    info: Json
    capabilities: Json | None
    roots: Sequence[str | os.PathLike[str]] | None
    log_level: LogLevel
    on_change: Callable[[Change], object] | None
    on_disconnect: Callable[[TransportError], object] | None
    on_stderr: Callable[[str], object] | None
    on_wire: OnWire | None
    identity: Caller | None
    headers: Mapping[str, str] | None
    auth: str | httpx2.Auth | None
    verify: bool | str | os.PathLike[str] | SSLContext
    proxy: str | None


def checked(options: Mapping[str, Any], known: frozenset[str]) -> Any:
    """The options that are set. None means "as if not given"."""
    for name, value in options.items():
        if name not in known:
            raise ConfigError(f"There is no option {quoted(name)}.{suggestion(name, known)}")
        if value is None:
            continue
        if name in _NUMBERS and not (isinstance(value, int | float) and value > 0):
            raise ConfigError(f"{name} must be a number above 0, not {quoted(value)}.")
        if name in _MAPPINGS and not isinstance(value, Mapping):
            raise ConfigError(f"{name} must be a dict, not a {type(value).__name__}.")
        if name == "middleware" and not (isinstance(value, Sequence) and all(map(callable, value))):
            raise ConfigError("middleware must be a list of async (request, call_next) functions.")
        if name.startswith("on_") and not callable(value):
            raise ConfigError(f"{name} must be a function.")
    return {name: value for name, value in options.items() if value is not None}


class Settings:
    def __init__(self, target: Target, given: ClientOptions) -> None:
        options = checked(given, ClientOptions.__optional_keys__)
        config = config_for(target)
        if unresolved := unresolved_in(config):
            raise ConfigError(
                f"{', '.join(unresolved)} of this config is a !command, which only a Host "
                "runs. Connect through one, as in Host([entry])."
            )
        if "identity" in options:
            config = _identified(config, options["identity"])
        self.config = config = replace(
            config, headers={**config.headers, **options.get("headers", {})}
        )
        server = config.name or _name(config)
        self.label = f'Server "{printable(server)}"'
        self.era: str = options.get("era", "auto")
        self.log_level: str = options.get("log_level", "info")
        for name, known in (("era", _ERAS), ("log_level", LOG_LEVELS)):
            if (value := getattr(self, name)) not in known:
                raise ConfigError(f"{name} must be one of {', '.join(known)}, not {quoted(value)}.")
        per_call = {name: options[name] for name in Defaults.__optional_keys__ if name in options}
        timeout = options.get("timeout") or config.timeout or TIMEOUT
        limits = {"timeout": timeout, "max_timeout": max(timeout, MAX_TIMEOUT)}
        self.defaults = cast(CallOptions, limits | per_call)
        self.connect_timeout: float = (
            options.get("connect_timeout") or config.connect_timeout or CONNECT_TIMEOUT
        )
        self.max_rounds: int = options.get("max_rounds", MAX_ROUNDS)
        self.max_message_bytes: int = options.get("max_message_bytes", MAX_MESSAGE_BYTES)
        self.cache: bool = options.get("cache", True)
        self.check_output: bool = options.get("check_output", False)
        self.middleware: Sequence[Middleware] = options.get("middleware", ())
        self.raise_exceptions: bool = options.get("raise_exceptions", False)
        self.info: Json = {"name": "mcpkit", "version": __version__, **options.get("info", {})}
        self.inputs = Inputs(
            server,
            options.get("roots"),
            options.get("capabilities"),
            getattr(options.get("auth"), "__mcpkit_extensions__", ()),
        )
        self.on_change = options.get("on_change")
        self.on_disconnect = options.get("on_disconnect")
        self.on_stderr = options.get("on_stderr")
        self.on_wire: OnWire | None = options.get("on_wire")
        self.auth = options.get("auth")
        self.verify = options.get("verify", True)
        self.proxy = options.get("proxy")


def config_for(target: Any) -> ServerConfig:
    if isinstance(target, ServerConfig):
        _check_fields(target)
        return target
    if isinstance(target, str) and is_url(target):
        return ServerConfig(url=target)
    parts = target if isinstance(target, list | tuple) else ()
    if parts and all(isinstance(part, str | os.PathLike) for part in parts):
        command, *args = map(os.fspath, parts)
        return ServerConfig(command=command, args=args)
    if (endpoint := getattr(target, "endpoint", None)) and hasattr(endpoint, "running"):
        return ServerConfig(endpoint.name, transport="memory", options={"endpoint": endpoint})
    raise ConfigError(
        "A client needs a Server, an http(s) URL, a ServerConfig, or a command as a list of "
        f'strings such as ["python", "server.py"]. This {type(target).__name__} is none of them.'
    )


def _identified(config: ServerConfig, identity: object) -> ServerConfig:
    if config.transport != "memory":
        raise ConfigError("identity is for a Server in this process. For a URL, give auth.")
    if not (hasattr(identity, "subject") and hasattr(identity, "scopes")):
        raise ConfigError('identity must be an Identity, such as Identity("ann", {"admin"}).')
    return replace(config, options={**config.options, "identity": identity})


def _check_fields(config: ServerConfig) -> None:
    limits = {"timeout": config.timeout or None, "connect_timeout": config.connect_timeout or None}
    checked(limits, frozenset(limits))
    if isinstance(config.args, str) or not isinstance(config.args, Sequence):
        raise ConfigError('args must be a list of strings, such as ["server.py"].')
    for name in ("env", "headers"):
        if not isinstance(value := getattr(config, name), Mapping):
            raise ConfigError(f"{name} must be a dict, not a {type(value).__name__}.")


def _name(config: ServerConfig) -> str:
    """A name made of nothing secret: no argument, user, path or query."""
    if config.command:
        return Path(program_in(config.command)).name
    with suppress(ValueError):
        parts = urlsplit(config.url or "")
        # A port that is no number raises: it is the start of a password with a slash in it.
        if parts.port != 0 and parts.hostname:
            return parts.netloc.rpartition("@")[2]
    return config.transport
