"""Puts a client's error in the operator's terms: which entry, which key, which command."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from mcpkit.client.settings import TIMEOUT
from mcpkit.discovery.entry import Entry, definition_of
from mcpkit.errors import (
    ConfigError,
    HttpError,
    McpkitError,
    ProtocolError,
    RequestTimeoutError,
    ServerExitedError,
    TransportError,
)
from mcpkit.host.secrets import Secrets, scope_advice
from mcpkit.protocol.names import METHOD_NOT_FOUND
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import undelivered

_UNITS = {"s": "seconds", "ms": "milliseconds"}
# The keys that state their own unit, strongest first.
_CONNECT_KEYS = {"connectTimeout": "ms", "startup_timeout_sec": "s", "startup_timeout_ms": "ms"}
_CALL_KEYS = {"tool_timeout_sec": "s", "timeoutMs": "ms", "timeout_ms": "ms"}


@dataclass
class Advisor:
    """For one server.

    Attributes:
        program: How advice spells a command.
        has_flags: Whether the user made the call on the command line.
    """

    name: str
    config: ServerConfig
    entry: Entry | None
    secrets: Secrets
    program: str
    has_flags: bool

    async def on_start(self, error: McpkitError) -> McpkitError:
        """Why a connection could not be made."""
        advice = await self._login(error) or list(self.secrets.warnings)
        if isinstance(error, RequestTimeoutError) and self.has_flags and not self.entry:
            advice.append("If it is only slow, give it an entry: `mcpkit add --timeout 2m`.")
        elif isinstance(error, RequestTimeoutError):
            setting = self._setting(connecting=bool(self.config.connect_timeout))
            advice.append(f"If it is only slow, raise {setting}.")
        if isinstance(error, ServerExitedError) and self.config.sandbox is not None:
            advice.append('If it lacks a file or the network, grant that in its "sandbox".')
        text = _joined(f'Failed to connect to "{self.name}": {error.reason}', advice)
        if isinstance(error, TransportError | RequestTimeoutError):
            error.args = (text,)
        else:
            error = ConfigError(text) if isinstance(error, ConfigError) else TransportError(text)
        if isinstance(error, TransportError):
            error = undelivered(error)
        return self.secrets.redactor.error(error)

    async def on_use(self, error: McpkitError) -> McpkitError:
        """Why a request has failed."""
        text, label = str(error), f'Server "{self.name}"'
        if isinstance(error, ProtocolError) and error.code == METHOD_NOT_FOUND:
            error.message = text = f"{label} does not support this request: {error.reason}"
        elif isinstance(error, RequestTimeoutError) and (cures := self._longer(error)):
            text = f"{label} {error.reason} If it needs longer, {' or '.join(cures)}."
        if (text := _joined(text, await self._login(error))) != str(error):
            error.args = (text,)
        return self.secrets.redactor.error(error)

    async def _login(self, error: McpkitError) -> list[str]:
        if not isinstance(error, HttpError):
            return []
        login = None
        with suppress(ConfigError):
            login = await self.secrets.stored(self.config)  # A renewed token is redacted too.
        if error.status not in (401, 403):
            return []
        own = "authorization" in map(str.lower, self.config.headers)
        verb = "Check its entry's Authorization header, or log in" if own else "Authenticate"
        named = "URL" if self.program == "mcpkit" and not self.entry else self.name
        cure = f"{verb} with `{self.program} reauth {named}`."
        return [*self.secrets.warnings, *scope_advice(error, login), cure]

    def _longer(self, error: RequestTimeoutError) -> list[str]:
        """Nothing, where the limit is the program's own and the client's advice holds."""
        if error.limit != "timeout":
            return []
        cures = ["give --timeout SECONDS"] if self.has_flags else []
        if self.entry and (self.has_flags or error.seconds == (self.config.timeout or TIMEOUT)):
            cures.append(f"raise {self._setting(connecting=False)}")
        return cures

    def _setting(self, connecting: bool) -> str:
        """A timeout as the entry's own file spells and counts it."""
        definition = self.entry and definition_of(self.entry)
        fields = definition.fields if definition and isinstance(definition.fields, Mapping) else {}
        usual = {"timeout": definition.dialect.timeout_unit if definition else "ms"}
        keys = _CONNECT_KEYS if connecting else usual | _CALL_KEYS
        key = next((key for key in keys if key in fields), next(iter(keys)))
        return f'"{key}" (in {_UNITS[keys[key]]}) in its entry'


def _joined(text: str, advice: list[str]) -> str:
    return ("\n" if "\n" in text else " ").join([text, *advice])
