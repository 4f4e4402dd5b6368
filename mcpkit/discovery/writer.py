"""Changes mcpkit's own config files. Each function returns a sentence that says what it did."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcpkit.discovery.approvals import editing_approvals, fingerprint, read_approvals
from mcpkit.discovery.builtin import FORMAT_VERSION, OWN, check_format, own_file, project_folders
from mcpkit.discovery.controls import Layer, combine
from mcpkit.discovery.documents import dig, same_file
from mcpkit.discovery.editing import Draft, check_link, editing
from mcpkit.discovery.entry import Entry, definition_of, invalid, is_held, overlays_of
from mcpkit.discovery.fields import SWITCHES, read_fields, structural_faults
from mcpkit.discovery.listing import literal_secrets
from mcpkit.discovery.overlays import is_overlay
from mcpkit.discovery.provider import Definition, Scope, bare_table, inputs_by_id
from mcpkit.discovery.scan import Scan
from mcpkit.discovery.servers import StrPath, discover
from mcpkit.discovery.variables import Expander
from mcpkit.errors import ConfigError
from mcpkit.support.files import absolute
from mcpkit.support.text import quoted

_SERVERS = "mcpServers"
_LISTS = {True: "enabledServers", False: "disabledServers"}


def validate_server(entry: Mapping[str, Any]) -> list[str]:
    """What is wrong with an entry of mcpkit's format. Here a missing type means stdio.

    Args:
        entry: Its keys, as in the file.

    Returns:
        A phrase for each fault; none if the entry is sound.
    """
    faults: list[str] = []
    try:
        fields = read_fields(entry, replace(OWN, bare_url="stdio"), faults.append)
        json.dumps(dict(entry), allow_nan=False)
        combine(Layer(fields, Path.cwd(), True), (), lambda _: None, own=True)
    except (TypeError, ValueError):
        return ["it must hold only JSON values"]
    except ConfigError as error:
        return [str(error)]
    faults = [fault.partition(", so ")[0] for fault in faults] + structural_faults(fields)
    remote = fields["type"] in ("http", "sse") and "url" in fields
    if remote and not re.match(r"(?i)https?://[^\s/]|\$\{", fields["url"]):
        faults.append('"url" must start with http:// or https://')
    return faults


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,100}", name):
        raise ConfigError(
            f"Invalid server name {quoted(name)}: use 1 to 100 characters, "
            'each a letter, a digit, "_", "." or "-".'
        )


@dataclass(frozen=True)
class _File:
    """The file to change: mcpkit's own in a scope, or one that the user named."""

    project: Path
    scope: Scope
    config: StrPath | None

    @classmethod
    def at(cls, scope: str, project: StrPath | None, config: StrPath | None) -> _File:
        if scope not in ("project", "user"):
            raise ConfigError(f'The scope must be "project" or "user", not {quoted(scope)}.')
        scan = Scan(project)
        if config or scope == "user":
            return cls(scan.project, "user", config)
        return cls(next(iter(project_folders(scan)), scan.project), "project", None)

    @property
    def path(self) -> Path:
        return absolute(self.config) if self.config else own_file(self.scope, self.project)

    @contextmanager
    def edit(self) -> Iterator[Draft]:
        if self.scope == "project":
            check_link(self.path, self.project)
        with editing(self.path, private=self.scope == "user") as draft:
            check_format(self.path, draft.get("version"))
            if self.config and draft.value and not isinstance(draft.get(_SERVERS), dict):
                raise ConfigError(
                    f'{self.path} has no "{_SERVERS}" object, so it is not in mcpkit\'s format. '
                    "Change it by hand, or with the tool that owns it."
                )
            if _SERVERS not in draft.value and bare_table(draft.value):
                raise ConfigError(
                    f'Move the servers in {self.path} under "{_SERVERS}" first. It is unchanged.'
                )
            before = draft.text
            yield draft
            if draft.text != before and not self.config and "version" not in draft.value:
                draft.set(["version"], FORMAT_VERSION)

    def _definition(self, name: str, draft: Draft) -> Definition:
        inputs = inputs_by_id(draft.get("inputs"))
        return Definition(name, draft.get(_SERVERS, name), self.path, dialect=OWN, inputs=inputs)

    def trusts(self, name: str, draft: Draft) -> bool:
        if self.scope == "user":
            return True
        return read_approvals(self.project).cover(self._definition(name, draft))

    def approve(self, name: str, draft: Draft) -> None:
        """Approve the entry as the draft has it, or forget it if the draft has none."""
        if self.scope == "project":
            with editing_approvals(self.project) as approvals:
                approvals.servers.pop(name, None)
                if draft.get(_SERVERS, name) is not None:
                    approvals.servers[name] = fingerprint(self._definition(name, draft))


def add_server(
    name: str,
    entry: Mapping[str, Any],
    *,
    token: str | None = None,
    scope: Scope = "project",
    project: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Add an entry to one of mcpkit's config files. It needs no further approval.

    Args:
        name: From 1 to 100 letters, digits, `_`, `.` or `-`.
        entry: Its keys, as in the file, such as `command` and `args`, or `url`.
        token: A bearer token, which goes to the credential store and not into the file.
        scope: Whose file to change: `"project"` or `"user"`.
        project: The project's folder; by default the working directory.
        config: A config file to change instead.

    Returns:
        A sentence for the user on what was done.

    Raises:
        ConfigError: The name is invalid or taken, the entry is invalid, or the file cannot be
            changed.
    """
    check_name(name)
    check_entry(entry, token)
    file = _File.at(scope, project, config)
    with _stored(token, name, entry) as auth, file.edit() as draft:
        if draft.get(_SERVERS, name) is not None:
            raise ConfigError(f'Server "{name}" already exists in {file.path}')
        draft.set([_SERVERS, name], {**entry, **auth})
        file.approve(name, draft)
    notes = [f'Added "{name}" to {file.path}.']
    winner = discover(file.project, config=config).find(name)
    if not same_file(winner.path, file.path):
        notes.append(f"It is shadowed by the entry in {winner.path}.")
    elif not winner.enabled and entry.get("enabled", True):
        notes.append(f"That name is disabled; `mcpkit enable {name}` turns it on.")
    if file.scope == "project" and (secrets := literal_secrets(entry)):
        notes.append(
            f"{', '.join(secrets)} may be secret, and this file is part of the project. "
            "Prefer ${VARIABLE}, --token or --scope user."
        )
    return " ".join(notes)


def update_server(
    name: str,
    changes: Mapping[str, Any],
    *,
    token: str | None = None,
    scope: Scope | None = None,
    project: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Set some keys of an entry; None removes one. An unapproved entry stays unapproved.

    Args:
        name: The server's name.
        changes: The keys to set, as in the file.
        token: A new bearer token, which goes to the credential store.
        scope: Whose file to change, `"project"` or `"user"`; by default that of the server.
        project: The project's folder; by default the working directory.
        config: A config file to change instead.

    Returns:
        A sentence for the user on what was done.

    Raises:
        ConfigError: None of mcpkit's files has that server, the result is invalid, or the file
            cannot be changed.
    """
    file = _holder(name, scope, project, config)
    with file.edit() as draft:
        old = _existing(name, draft)
        if not isinstance(old, dict):
            raise ConfigError(invalid(["the entry must be an object; remove it and add it again"]))
        new = {key: value for key, value in {**old, **changes}.items() if value is not None}
        # The entry is already in use, where a bare URL is taken for HTTP.
        launch = {"type": "http"} if "url" in new and "command" not in new else {}
        overlay = is_overlay(Definition(name, new, file.path))
        check_entry(({"command": name} if overlay else launch) | new, token)
        trusted = file.trusts(name, draft)
        with _stored(token, name, new) as auth:
            for key, value in {**changes, **auth}.items():
                draft.set([_SERVERS, name, key], value)
            if trusted:
                file.approve(name, draft)
    if trusted:
        _release_credential(old, file)
    return f'Updated "{name}" in {file.path}.'


def remove_server(
    name: str,
    *,
    scope: Scope | None = None,
    project: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Remove an entry, with its approval and the token that was stored for it.

    Args:
        name: The server's name.
        scope: Whose file to change, `"project"` or `"user"`; by default that of the server.
        project: The project's folder; by default the working directory.
        config: A config file to change instead.

    Returns:
        A sentence for the user on what was done.

    Raises:
        ConfigError: None of mcpkit's files has that server, or the file cannot be changed.
    """
    file = _holder(name, scope, project, config)
    with file.edit() as draft:
        old = _existing(name, draft)
        trusted = file.trusts(name, draft)
        draft.set([_SERVERS, name], None)
        file.approve(name, draft)
    if trusted:  # Otherwise a clone could name, and so destroy, a credential of the user's.
        _release_credential(old, file)
    left = [one for one in discover(file.project, config=config).servers if one.name == name]
    unshadowed = f" The entry in {left[0].path} now has that name." if left else ""
    return f'Removed "{name}" from {file.path}.{unshadowed}'


def set_enabled(
    name: str,
    enabled: bool,
    *,
    scope: Scope | None = None,
    project: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Turn a server on or off, by default in its own scope. Another tool's file is not touched.

    Args:
        name: The server's name.
        enabled: Whether it may start.
        scope: Whose file to change, `"project"` or `"user"`; by default that of the server.
        project: The project's folder; by default the working directory.
        config: A config file to change instead.

    Returns:
        A sentence for the user on what was done.

    Raises:
        ConfigError: No server has that name, or the file cannot be changed.
    """
    entry = discover(project, config=config).find(name)
    file = _File.at(scope or entry.scope, project, config)
    if scope is None and config is None:
        _unlist(name, not enabled, _File.at("project", project, None))
    _unlist(name, not enabled, file)
    in_place = False
    if same_file(entry.path, file.path):
        with file.edit() as draft:
            if in_place := isinstance(draft.get(_SERVERS, name), dict):
                trusted = file.trusts(name, draft)
                for key in SWITCHES:
                    draft.set([_SERVERS, name, key], enabled if key == "enabled" else None)
                if trusted:
                    file.approve(name, draft)
    entry = discover(project, config=config).find(name)
    if entry.enabled != enabled or not (enabled or in_place):
        with file.edit() as draft:
            draft.set([_LISTS[enabled]], [*_others(draft, _LISTS[enabled], name), name])
            if enabled and file.scope == "project":
                with editing_approvals(file.project) as approvals:
                    approvals.enabled = sorted({*approvals.enabled, name})
        entry = discover(project, config=config).find(name)
    text = f'{"Enabled" if enabled else "Disabled"} "{name}" in {file.path}.'
    if entry.enabled != enabled:
        return f"{text} In this project, {own_file('project', file.project)} overrides that."
    if enabled and is_held(entry):
        return f"{text} {entry.problem}"
    if enabled and not entry.trusted:
        return f"{text} It still needs approval: run `mcpkit trust`."
    return text


def approve(entries: Iterable[Entry]) -> None:
    """Record approval of entries exactly as they were discovered, whatever the files hold now.

    Args:
        entries: Entries from `discover`, which the user has been shown.
    """
    pending = [entry for entry in entries if entry.scope == "project" and not entry.problem]
    for project in {entry.project for entry in pending}:
        with editing_approvals(project) as approvals:
            for entry in pending:
                if entry.project == project:
                    approvals.servers[entry.name] = fingerprint(
                        definition_of(entry), overlays_of(entry)
                    )


def revoke(names: Iterable[str], *, project: StrPath | None = None) -> None:
    """Withdraw the approval of a project's entries.

    Args:
        names: The servers' names, also of entries that have since changed or gone.
        project: The project's folder; by default the working directory.
    """
    names = [names] if isinstance(names, str) else list(names)
    for folder in Scan(project).folders():
        with editing_approvals(folder) as approvals:
            for name in names:
                approvals.servers.pop(name, None)


def check_entry(entry: Mapping[str, Any], token: str | None) -> None:
    if faults := validate_server(entry):
        raise ConfigError(invalid(faults))
    if token is not None and not entry.get("url"):
        raise ConfigError("--token requires --url (HTTP/SSE transport).")


def _existing(name: str, draft: Draft) -> Any:
    if (entry := draft.get(_SERVERS, name)) is None:
        raise ConfigError(f'Server "{name}" not found under "{_SERVERS}" in {draft.path}.')
    return entry


def _holder(name: str, scope: str | None, project: StrPath | None, config: StrPath | None) -> _File:
    """The file of ours that defines a name, the project's before the user's."""
    if scope or config:
        return _File.at(scope or "user", project, config)
    files = [_File(folder, "project", None) for folder in project_folders(Scan(project))]
    for file in (*files, _File.at("user", project, None)):
        if Draft(file.path).get(_SERVERS, name) is not None:
            return file
    entry = discover(project).find(name)
    raise ConfigError(
        f'Server "{name}" is defined in {entry.path}, which mcpkit does not change. '
        "Edit that file, or turn the server off with `mcpkit disable`."
    )


def _others(draft: Draft, key: str, name: str) -> list[Any]:
    listed = draft.get(key) or []
    return [one for one in (listed if isinstance(listed, list) else [listed]) if one != name]


def _unlist(name: str, enabled: bool, file: _File) -> None:
    """Take a name off a file's list of enabled, or of disabled, servers."""
    key = _LISTS[enabled]
    if name in Scan(file.project).names(file.path, key):
        with file.edit() as draft:
            draft.set([key], _others(draft, key, name))
    if enabled and file.scope == "project" and name in read_approvals(file.project).enabled:
        with editing_approvals(file.project) as approvals:
            approvals.enabled = [one for one in approvals.enabled if one != name]


@contextmanager
def _stored(token: str | None, name: str, entry: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Store a token and give the keys that refer to it. A failure takes it out again."""
    if token is None:
        yield {}
        return
    from mcpkit.credentials.store import CredentialStore

    here = Definition(name, entry, Path.cwd(), dialect=OWN)
    url = Expander(here, here.path, None, active=False).expand(entry["url"])
    credential_id = f"{name}-{os.urandom(6).hex()}"
    CredentialStore().save_token(credential_id, token, resource=url)
    try:
        yield {"auth": {"type": "oauth", "credentialId": credential_id}}
    except BaseException:
        CredentialStore().delete(credential_id)
        raise


def _release_credential(entry: Any, file: _File) -> None:
    """Delete the credential of an entry that has gone, unless another entry uses it."""
    keys = ("auth", "credentialId")
    if isinstance(credential_id := dig(entry, keys), str):
        # A named file may be a copy of one that is still in use.
        scans = [discover(file.project, config=config) for config in {file.config, None}]
        others = [one for s in scans for one in (*s.servers, *s.invalid, *s.shadowed)]
        if all(dig(other.written, keys) != credential_id for other in others):
            from mcpkit.credentials.store import CredentialStore

            CredentialStore().delete(credential_id)
