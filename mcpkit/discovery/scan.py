"""One run of discovery: where things are, and each file read once."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcpkit.discovery import documents
from mcpkit.errors import ConfigError
from mcpkit.support.text import printable


class Scan:
    """One run of discovery. Each file is parsed once, and a broken one becomes a warning.

    Args:
        project: The project's folder; by default the working directory.

    Raises:
        ConfigError: That folder cannot be found.
    """

    def __init__(self, project: str | os.PathLike[str] | None = None) -> None:
        try:
            self.project = Path(project or ".").expanduser().resolve()
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"Cannot find the project folder: {error}.") from error
        self._warnings: dict[str, None] = {}
        self._documents: dict[Path, Any] = {}
        # The text of each broken file; None if not even that can be read.
        self._broken: dict[Path, str | None] = {}
        # What has been asked for and could not be given, in the same form.
        self._missed: dict[Path, str | None] = {}

    @property
    def warnings(self) -> list[str]:
        """The problems reported so far."""
        return list(self._warnings)

    def warn(self, text: str) -> None:
        """Report the problem that `text` describes, once however often it is met."""
        self._warnings[printable(text).replace("\n", "\\n")] = None

    def locate(self, path: str | Path) -> Path:
        """The absolute form of a `ConfigFile`'s path.

        Args:
            path: It starts with `~`, `{app}` or `{config}`, is absolute, or is relative to the
                project.
        """
        first, _, rest = str(path).partition("/")
        if first not in ("~", "{app}", "{config}"):
            return self.project / path
        home = Path.home()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        app = {
            "darwin": home / "Library/Application Support",
            "win32": Path(os.environ.get("APPDATA") or home / "AppData/Roaming"),
        }.get(sys.platform, config)
        return {"~": home, "{app}": app, "{config}": config}[first] / rest

    def folders(self) -> list[Path]:
        """The project folder, then its parents up to the root of its git repository, if any."""
        chain = [self.project, *self.project.parents]
        top = next((n for n, folder in enumerate(chain) if os.path.lexists(folder / ".git")), 0)
        return chain[: top + 1]

    def read(self, path: str | Path, *keys: str) -> Any:
        """A JSON, TOML or YAML file's value under `keys`. None if it is missing or broken.

        Args:
            path: The file, in any form that `locate` takes.
            *keys: The keys that lead to the value, outermost first.
        """
        path = self.locate(path)
        if path not in self._documents:
            self._documents[path] = found = None
            try:
                if found := documents.read_text(path):
                    self._documents[path] = documents.parse(path, found[0], self.warn)
            except ConfigError as error:
                self.warn(str(error))
                if os.path.isfile(path):  # noqa: PTH113
                    self._broken[path] = found[0] if found else None
        if path in self._broken:
            self._missed[path] = self._broken[path]
        return documents.dig(self._documents[path], keys)

    def names(self, path: str | Path, *keys: str) -> list[str]:
        """The strings of a list in a file.

        Args:
            path: The file, in any form that `locate` takes.
            *keys: The keys that lead to the value, outermost first.
        """
        value = self.read(path, *keys)
        values = value if isinstance(value, list) else [value]
        odd = [name for name in values if not isinstance(name, str | None)]
        if isinstance(value, str) and "," in value:
            odd = values
        if odd:
            where = self.locate(path)
            self.warn(f'{where}: "{keys[-1]}" is not a list of names, such as ["a", "b"].')
            self.doubt(where, odd)
        return [name for name in values if isinstance(name, str)]

    def doubt(self, path: str | Path, value: Any) -> None:
        """Hold back the servers that are named in a part of a file that was not understood.

        Args:
            path: The file.
            value: That part of it.
        """
        path = self.locate(path)
        text = f"{self._missed.get(path) or ''} {json.dumps(value, default=str)}"
        self._missed[path] = text
        if self._broken.get(path):  # So that reading the file again does not lift the doubt.
            self._broken[path] = text


class Survey(Scan):
    """A scan as discovery itself sees it, with what providers are not shown."""

    @property
    def files(self) -> list[Path]:
        """Every file that was looked for, whether or not it was there and could be read."""
        return list(self._documents)

    @property
    def unreadable(self) -> list[Path]:
        """The files that are there and could not be read or parsed."""
        return list(self._broken)

    @property
    def missed(self) -> Mapping[Path, str | None]:
        """The text that was asked for and not understood; None if not even that can be read."""
        return self._missed

    def forget_missed(self) -> None:
        self._missed = {}
