"""Edits a config file under its lock. A change is parsed back before it is accepted."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from mcpkit.discovery import documents, jsonc, yamlfile
from mcpkit.discovery.capability import providers_of, user_files
from mcpkit.discovery.scan import Scan
from mcpkit.errors import ConfigError
from mcpkit.support.files import locked, write_atomically


class Draft:
    """A file's text with changes applied. A value of None removes its key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.text, self.encoding = documents.read_text(path) or ("", "utf-8")
            self.value = documents.parse(path, self.text)
            if not isinstance(self.value, dict):
                raise ConfigError(f"{path} does not hold an object.")
        except ConfigError as error:
            raise ConfigError(f"{error} Repair it first; nothing was written.") from None

    @property
    def data(self) -> bytes:
        # A lone surrogate, from undecodable arguments, becomes its JSON escape.
        return self.text.encode(self.encoding, "backslashreplace")

    def restore_comments(self, earlier: str) -> None:
        """Put back the lines of comment that went with a removed entry.

        TOML and YAML libraries take even the comment above the next entry for part of it.
        """
        old, new = earlier.splitlines(keepends=True), self.text.splitlines(keepends=True)
        comments = {line for line in old if line.lstrip().startswith(("#", "//"))}
        lost = {line for line in comments if line.strip() not in self.text}
        if not lost:
            return
        lines: list[str] = []
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            lines += [line for line in old[start:end] if line in lost] + new[new_start:new_end]
        with suppress(ConfigError):
            if _canonical(documents.parse(self.path, "".join(lines))) == _canonical(self.value):
                self.text = "".join(lines)

    def get(self, *keys: str) -> Any:
        return documents.dig(self.value, keys)

    def set(self, keys: Sequence[str], value: Any) -> None:
        if value is None and self.get(*keys) is None:
            return
        for depth in range(1, len(keys)):
            if not isinstance(self.get(*keys[:depth]), dict | None):
                raise ConfigError(
                    f'"{keys[depth - 1]}" in {self.path} is not an object. '
                    "Repair it first; nothing was written."
                )
        table = expected = dict(self.value)
        for key in keys[:-1]:
            table[key] = dict(table.get(key) or {})
            table = table[key]
        table.pop(keys[-1], None)
        if value is not None:
            table[keys[-1]] = json.loads(json.dumps(value))
        if documents.is_yaml(self.path):
            attempts = [yamlfile.set_value(self.text, keys, self.get(*keys), table.get(keys[-1]))]
        elif documents.is_toml(self.path, self.text):
            # Among dotted keys, a table's header would swallow the lines after it.
            attempts = [_set_toml(self.text, keys, value, inline) for inline in (False, True)]
        else:
            attempts = [jsonc.set_value(self.text, keys, self.get(*keys), table.get(keys[-1]))]
        for text in attempts:
            with suppress(ConfigError):
                if _canonical(documents.parse(self.path, text)) == _canonical(expected):
                    self.text, self.value = text, expected
                    return
        raise ConfigError(
            f"{self.path} is laid out in a way that mcpkit cannot change safely. "
            "Edit it by hand; nothing was written."
        )


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


@contextmanager
def editing(path: Path, *, private: bool, dry_run: bool = False) -> Iterator[Draft]:
    """Edit under the file's lock. `private` is for a new file; an old one keeps its mode."""
    with nullcontext() if dry_run else locked(path):
        draft = Draft(path)
        before = draft.text
        yield draft
        if draft.text != before and not dry_run:
            write_atomically(path, draft.data, private=private and not path.exists())


def check_link(path: Path, project: Path) -> None:
    """A clone's symlink must not steer a write to any file that it likes."""
    target = Path(os.path.realpath(path))
    if target.is_relative_to(project):
        return
    scan = Scan(project)
    fit = target.suffix == path.suffix and os.path.isfile(target)  # noqa: PTH113
    if not fit or str(target) in user_files(providers_of("servers", scan), scan):
        raise ConfigError(
            f"{path} is a link to {target}, which is outside the project and is not a config "
            "file for it. Remove the link, or use --scope user. Nothing was written."
        )


def _set_toml(text: str, keys: Sequence[str], value: Any, inline: bool) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        table: Any = (document := tomlkit.parse(text))
        while len(keys) > 1 and keys[0] in table:
            table, keys = table[keys[0]], keys[1:]
        key, inner = keys[0], documents.nested(keys[1:], value)
        if value is None:
            del table[key]
        else:
            table[key] = tomlkit.inline_table().append(key, inner)[key] if inline else inner
        changed = tomlkit.dumps(document)
    except (TOMLKitError, ValueError):
        return text
    return re.sub(r"\r?\n", "\r\n", changed) if "\r\n" in text else changed
