"""What happens to an entry just before it is used: credentials, `!command` and variable names."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
import anyio.to_thread

from mcpkit.credentials.names import grant_of, name_for
from mcpkit.credentials.store import Credential, CredentialStore, shown_id
from mcpkit.discovery.entry import Entry
from mcpkit.discovery.variables import PLACEHOLDER, TABLES, expand_home, may_be_indirect
from mcpkit.errors import ConfigError, HttpError, McpkitError
from mcpkit.host.redaction import MIN_SUSPECT, Redactor
from mcpkit.support.blocking import on_own_thread
from mcpkit.support.endpoints import scopes_in
from mcpkit.support.text import for_system, quoted, shorten
from mcpkit.transports.config import ServerConfig, unresolved_in
from mcpkit.transports.stdio.process import Tree

COMMAND_SECONDS = 10.0
MAX_OUTPUT_BYTES = 1024 * 1024


class Commands:
    """Runs each `!command` once for all the servers of a folder. Failures are not kept."""

    def __init__(self) -> None:
        self._locks: dict[tuple[str, str | None], anyio.Lock] = {}
        self._outputs: dict[tuple[str, str | None], str] = {}

    async def output(self, command: str, folder: str | None, refused: str | None = None) -> str:
        """It runs again if its last output is the one that a server has `refused`."""
        key = command, folder
        async with self._locks.setdefault(key, anyio.Lock()):
            if self._outputs.get(key) in (None, refused):
                self._outputs[key] = await _run(command, folder)
            return self._outputs[key]


async def _run(command: str, folder: str | None) -> str:
    """Errors do not repeat the command or its stderr: either may hold a secret."""
    command, nothing = for_system(command), subprocess.DEVNULL
    try:
        streams = {"stdin": nothing, "stdout": subprocess.PIPE, "stderr": nothing}
        # In the daemon, os.environ is a client's and not the process's.
        tree = Tree(command, shell=True, cwd=folder, env=dict(os.environ), **streams)
    except (OSError, ValueError) as error:
        raise ConfigError(f"could not start ({type(error).__name__})") from None
    output, status = bytearray(), None

    def collect() -> int:
        with tree.process as process:
            assert process.stdout
            while chunk := process.stdout.read(65536):
                output.extend(chunk)
                if len(output) > MAX_OUTPUT_BYTES:
                    tree.kill()
                    raise ConfigError(f"printed over {MAX_OUTPUT_BYTES:,} bytes")
            return process.wait()

    try:
        with anyio.move_on_after(COMMAND_SECONDS):
            status = await on_own_thread(collect, daemon=True)
    finally:
        if status is None:
            tree.kill()
        tree.release()  # A password manager may have left its agent running.
    if status is None:
        raise ConfigError(f"did not finish within {COMMAND_SECONDS:g} s")
    if status:
        raise ConfigError(f"exited with status {status}")
    if not (text := output.decode(errors="replace").strip()):
        raise ConfigError("printed nothing")
    return text


def is_remote(config: ServerConfig) -> bool:
    return config.transport in ("http", "sse")


def credential_id(config: ServerConfig) -> str:
    """Where a server's login is stored: under the id that its entry gives, by its URL, or ""."""
    named = config.auth.get("credentialId")
    if named and isinstance(named, str) and not grant_of(config):
        return named
    if not is_remote(config):
        return ""
    return name_for(config)


async def _read_login(id: str) -> Credential | None:
    """Off the event loop, since a locked keyring makes its reader wait."""
    return await anyio.to_thread.run_sync(lambda: CredentialStore().get(id), abandon_on_cancel=True)


async def has_credential(config: ServerConfig) -> bool:
    with suppress(ConfigError):
        return bool((id := credential_id(config)) and await _read_login(id))
    return False


def scope_advice(error: McpkitError, login: Credential | None) -> list[str]:
    """A host starts no login for a missing scope, and a new login is not told of it either."""
    if not (isinstance(error, HttpError) and error.status == 403):
        return []
    from mcpkit.credentials.challenge import challenge_in

    challenge = challenge_in(error.status, error.challenge or "")
    if not (challenge and challenge.scopes):
        return []
    scopes = shorten(json.dumps(scopes_in(login and login.scope, challenge.scopes)), 1000)
    return [f'A login needs more scopes: put "oauth": {{"scopes": {scopes}}} in its entry.']


class Secrets:
    """One server's. `warnings` say what the last `resolve` had to go on without."""

    def __init__(self, commands: Commands, warn: Callable[[str], None]) -> None:
        self.redactor = Redactor()
        self.warnings: list[str] = []
        self._commands = commands
        self._report = warn
        # The command and folder of each header that has one.
        self._header_commands: dict[str, tuple[str, str | None]] = {}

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
        tables = {key: await self._table(key, config, entry) for key in TABLES}
        for table in tables.values():
            self.redactor.add_named(table)
        for name, value in tables["headers"].items():
            if name.lower() not in ("accept", "content-type", "user-agent"):
                self.redactor.add(value, MIN_SUSPECT)
        if config.transport == "stdio" and (id := credential_id(config)):
            from mcpkit.credentials.entries import access_token

            try:
                tables["env"]["OAUTH_ACCESS_TOKEN"] = token = await access_token(id)
                self.redactor.add(token)
            except McpkitError as error:
                self.warn(f"OAUTH_ACCESS_TOKEN is not set: {error}")
        return replace(config, **tables, _unresolved=())

    def _note_given(self, config: ServerConfig) -> None:
        redactor = self.redactor
        redactor.add_named(os.environ, MIN_SUSPECT)
        for previous, word in zip(["", *config.args], config.args, strict=False):
            name, equals, value = word.partition("=")
            if equals or previous.startswith("-"):
                redactor.add_named({name: value} if equals else {previous: word})
            if previous in ("-u", "--user") and ":" in word:
                redactor.add(word.partition(":")[2], MIN_SUSPECT)
        for override in config.overrides.values():
            redactor.add_named(override.get("arguments", {}))
        for text in (config.url or "", *config.args, *config.env.values()):
            redactor.add_embedded(str(text))

    def _note_expanded(self, config: ServerConfig, entry: Entry) -> None:
        """What was kept out of the file was kept out for a reason."""
        for found in PLACEHOLDER.finditer(str(entry.written)):
            variable = found[found.lastgroup or 0].partition(":-")[0].removeprefix("env:")
            self.redactor.add(os.environ.get(for_system(variable), ""), MIN_SUSPECT)
        for written, word in zip(entry.written.get("args", ()), config.args, strict=False):
            if word not in (written, expand_home(written)):
                self.redactor.add(word.removeprefix(written.partition("${")[0]), MIN_SUSPECT)

    async def _table(self, key: str, config: ServerConfig, entry: Entry | None) -> Any:
        resolved, as_written = {}, entry.written.get(key, {}) if entry else {}
        for name, value in getattr(config, key).items():
            # What a placeholder or an env file brought in is never taken for a command.
            if f"{key}.{name}" in unresolved_in(config) and str(value).startswith("!"):
                command = value[1:], str(entry.project) if entry else config.cwd
                if key == "headers":
                    self._header_commands[name] = command
                try:
                    value = await self._commands.output(*command)
                except ConfigError as problem:
                    what = f"{key.removesuffix('s')} {quoted(name)}"
                    self.warn(f"{what} is left out, because its command {problem}.")
                    continue
                self.redactor.add(value)
                self.redactor.add_embedded(value)
            elif entry and may_be_indirect(key, name) and isinstance(value, str):
                written = as_written.get(name)
                if entry.indirect_values and written == value and value.isprintable():
                    value = os.environ.get(for_system(value), value)
                if value != written:
                    self.redactor.add(value, MIN_SUSPECT)
                    self.redactor.add_embedded(value)
            resolved[name] = value
        return resolved

    async def stored(self, config: ServerConfig) -> Credential | None:
        """A remote server's credential as it is now, which from then on is redacted."""
        credential = await _read_login(credential_id(config)) if is_remote(config) else None
        if credential:
            self.redactor.add_named(vars(credential) | {"token_endpoint": None})
        return credential

    async def http_auth(self, config: ServerConfig) -> Any:
        """What renews a remote server's stored token, or else its headers; or None."""
        if oauth := await self._oauth(config):
            return oauth
        # A login in the URL is sent only if there is no other `auth`.
        if not self._header_commands or re.match(r"\w+://[^/?#]*@", config.url or ""):
            return None
        from mcpkit.host.renewal import CommandHeaders

        sent = {
            name: config.headers[name] for name in self._header_commands & config.headers.keys()
        }
        return CommandHeaders(sent, self._renewed)

    async def _renewed(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        headers = dict(refused)
        for name, command in self._header_commands.items():
            try:
                value = await self._commands.output(*command, refused.get(name))
                self.redactor.add(value)
                if not (value.isascii() and value.isprintable()):
                    raise ConfigError("did not print one line of ASCII")
                headers[name] = value
            except ConfigError as problem:
                text = f"header {quoted(name)} is not renewed, because its command {problem}."
                if name in refused and text not in self.warnings:
                    self.warn(text)
        return headers

    async def _oauth(self, config: ServerConfig) -> Any:
        if grant_of(config):
            from mcpkit.credentials.entries import direct_grant_for

            return direct_grant_for(config)
        id = config.auth.get("credentialId")
        try:
            credential = await self.stored(config)
        except ConfigError as error:
            self.warn(f"No token is sent: {error}")
            return None
        if credential and credential.is_for(config.url or ""):
            from mcpkit.credentials.entries import oauth_for

            return oauth_for(config)
        if id:
            problem = "belongs to another URL" if credential else "is not stored"
            self.warn(f"No token is sent: credential {shown_id(str(id))} {problem}.")
        return None
