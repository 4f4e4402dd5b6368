"""What happens to an entry just before it is used: credentials, `!command` and variable names."""

from __future__ import annotations

import atexit
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio

from mcpkit.discovery.entry import Entry
from mcpkit.discovery.variables import PLACEHOLDER, TABLES, may_be_indirect
from mcpkit.errors import ConfigError, McpkitError
from mcpkit.host.redaction import MIN_SUSPECT, Redactor
from mcpkit.support.endpoints import canonical
from mcpkit.support.text import quoted
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.credentials import Credential, CredentialStore

COMMAND_SECONDS = 10.0
MAX_OUTPUT_BYTES = 1024 * 1024


class Commands:
    """Runs each `!command` once for all the servers that share it. Failures are not kept."""

    def __init__(self) -> None:
        self._locks: dict[str, anyio.Lock] = {}
        self._outputs: dict[str, str] = {}

    async def output(self, command: str, folder: str | None) -> str:
        async with self._locks.setdefault(command, anyio.Lock()):
            if command not in self._outputs:
                self._outputs[command] = await _run(command, folder)
            return self._outputs[command]


async def _run(command: str, folder: str | None) -> str:
    """Errors do not repeat the command or its stderr: either may hold a secret."""
    nothing = subprocess.DEVNULL
    try:
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                command, stdin=nothing, stderr=nothing, cwd=folder, start_new_session=True
            )
    except (OSError, ValueError) as error:
        raise ConfigError(f"could not start ({type(error).__name__})") from None

    def kill() -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)

    atexit.register(kill)  # For a host that is never closed.
    output, status = bytearray(), None
    try:
        with anyio.move_on_after(COMMAND_SECONDS):
            assert process.stdout
            async for chunk in process.stdout:
                output += chunk
                if len(output) > MAX_OUTPUT_BYTES:
                    raise ConfigError(f"printed over {MAX_OUTPUT_BYTES:,} bytes")
            status = await process.wait()
    finally:
        atexit.unregister(kill)
        if status is None:
            kill()
        with anyio.move_on_after(2, shield=True):
            await process.aclose()
    if status is None:
        raise ConfigError(f"did not finish within {COMMAND_SECONDS:g} s")
    if status:
        raise ConfigError(f"exited with status {status}")
    if not (text := output.decode(errors="replace").strip()):
        raise ConfigError("printed nothing")
    return text


def is_remote(config: ServerConfig) -> bool:
    return config.transport in ("http", "sse")


def credential_id(config: ServerConfig) -> str | None:
    """Where a server's login is stored: under the id that its entry gives, or under its URL."""
    named = config.auth.get("credentialId")
    if named and isinstance(named, str):
        return named
    return canonical(config.url or "") or None if is_remote(config) else None


def has_credential(config: ServerConfig) -> bool:
    id = credential_id(config)
    with suppress(ConfigError):
        return bool(id and CredentialStore().get(id))
    return False


class Secrets:
    """One server's. `warnings` say what the last `resolve` had to go on without."""

    def __init__(self, commands: Commands, warn: Callable[[str], None]) -> None:
        self.redactor = Redactor()
        self.warnings: list[str] = []
        self._commands = commands
        self._report = warn

    def warn(self, text: str) -> None:
        self.warnings.append(text := self.redactor.text(text))
        self._report(text)

    async def resolve(self, config: ServerConfig, entry: Entry | None) -> ServerConfig:
        self.warnings = []
        self._note_given(config)
        if entry:
            self._note_expanded(config, entry)
        for text in entry.warnings if entry else ():
            self.warn(f"{text.rstrip('.')}.")
        tables = {key: await self._table(key, getattr(config, key), entry) for key in TABLES}
        for table in tables.values():
            self.redactor.add_named(table)
        for name, value in tables["headers"].items():
            if name.lower() not in ("accept", "content-type", "user-agent"):
                self.redactor.add(value, MIN_SUSPECT)
        if config.transport == "stdio" and (id := credential_id(config)):
            from mcpkit.client.oauth.entries import access_token

            try:
                tables["env"]["OAUTH_ACCESS_TOKEN"] = token = await access_token(id)
                self.redactor.add(token)
            except McpkitError as error:
                self.warn(f"OAUTH_ACCESS_TOKEN is not set: {error}")
        return replace(config, **tables)

    def _note_given(self, config: ServerConfig) -> None:
        redactor = self.redactor
        redactor.add_named(os.environ, MIN_SUSPECT)
        for previous, word in zip(["", *config.args], config.args, strict=False):
            name, equals, value = word.partition("=")
            if equals or previous.startswith("-"):
                redactor.add_named({name: value} if equals else {previous: word})
        for text in (config.url or "", *config.args, *config.env.values()):
            if login := re.search(r"://(?:[^/\s:]*:)?([^/\s]+)@", text):
                redactor.add(login[1])
        for value in re.findall(r"=([^&#]+)", (config.url or "").partition("?")[2]):
            redactor.add(value, MIN_SUSPECT)

    def _note_expanded(self, config: ServerConfig, entry: Entry) -> None:
        """What was kept out of the file was kept out for a reason."""
        for found in PLACEHOLDER.finditer(str(entry.written)):
            variable = found[found.lastgroup or 0].partition(":-")[0].removeprefix("env:")
            self.redactor.add(os.environ.get(variable, ""), MIN_SUSPECT)
        for written, word in zip(entry.written.get("args", ()), config.args, strict=False):
            if written != word:
                self.redactor.add(word.removeprefix(written.partition("${")[0]), MIN_SUSPECT)

    async def _table(self, key: str, table: Mapping[str, Any], entry: Entry | None) -> Any:
        if entry is None:
            return dict(table)
        resolved, as_written = {}, entry.written.get(key, {})
        for name, value in table.items():
            # What a placeholder or an env file brought in is never taken for a command.
            written = as_written.get(name)
            if not (may_be_indirect(key, name) and isinstance(value, str)):
                pass
            elif entry.indirect_values and isinstance(written, str) and written.startswith("!"):
                try:
                    value = await self._commands.output(value[1:], str(entry._project))
                except ConfigError as problem:
                    what = f"{key.removesuffix('s')} {quoted(name)}"
                    self.warn(f"{what} is left out, because its command {problem}.")
                    continue
                self.redactor.add(value)
            else:
                if entry.indirect_values and written == value and value.isprintable():
                    value = os.environ.get(value, value)
                if value != written:
                    self.redactor.add(value, MIN_SUSPECT)
            resolved[name] = value
        return resolved

    def stored(self, config: ServerConfig) -> Credential | None:
        """A remote server's credential as it is now, which from then on is redacted."""
        id = credential_id(config) if is_remote(config) else None
        credential = CredentialStore().get(id) if id else None
        if credential:
            self.redactor.add_named(vars(credential) | {"token_endpoint": None})
        return credential

    def http_auth(self, config: ServerConfig) -> Any:
        """What sends a remote server its stored token and renews it; None if there is none."""
        id = config.auth.get("credentialId")
        try:
            credential = self.stored(config)
        except ConfigError as error:
            self.warn(f"No token is sent: {error}")
            return None
        if credential and credential.is_for(config.url or ""):
            from mcpkit.client.oauth.entries import oauth_for

            return oauth_for(config)
        if id:
            problem = "belongs to another URL" if credential else "is not stored"
            self.warn(f"No token is sent: credential {quoted(id)} {problem}.")
        return None
