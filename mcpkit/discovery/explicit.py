"""The provider for `--config FILE`: one file, of any tool's making."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path

from mcpkit.discovery.builtin import OWNERLESS, OwnFiles, check_file_keys, switches_in
from mcpkit.discovery.capability import guarded, providers_of
from mcpkit.discovery.provider import ConfigFile, Definition, Dialect, Provider
from mcpkit.discovery.scan import Scan
from mcpkit.errors import ConfigError
from mcpkit.support.files import absolute

# What would be misread in silence if these tools' plugins were not installed.
_BY_NAME = {
    "cline_mcp_settings.json": replace(OWNERLESS, timeout_unit="s", bare_url="sse"),
    "mcp_settings.json": replace(OWNERLESS, timeout_unit="s"),
}


class NamedFile(Provider):
    """Raises ConfigError if the file is not there, since it was asked for by name."""

    def __init__(self, path: str | os.PathLike[str], scan: Scan) -> None:
        self.path = absolute(path)
        if scan.read(self.path) is None and not os.path.lexists(self.path):
            raise ConfigError(f"There is no config file at {self.path}.")
        self._owner, dialect = _owner_of(self.path, scan)
        super().__init__("config", 0, [ConfigFile(self.path, _widened(dialect))])

    def workspace(self, scan: Scan) -> Path:
        """The project that the file belongs to, if it lies in one's `.vscode` or the like."""
        folder = self.path.parent
        in_project = folder.name in (".cursor", ".roo", ".vscode") and folder.parent != Path.home()
        return folder.parent.resolve() if in_project else scan.project

    def load(self, scan: Scan) -> Iterable[Definition]:
        if self._owner is None or isinstance(self._owner, OwnFiles):
            return super().load(scan)
        # Its tool's reader knows the restrictions that lie outside the entries.
        reader = copy(self._owner)
        vars(reader)["files"] = self.files
        found = (one for one in reader.load(scan) if one.path == self.path)
        return [replace(one, dialect=_widened(one.dialect)) for one in found]

    def switches(self, scan: Scan) -> Mapping[str, bool]:
        check_file_keys(scan, self.path, own=False)
        return switches_in(scan, self.path)


def _owner_of(path: Path, scan: Scan) -> tuple[Provider | None, Dialect]:
    """The tool whose file has this name and folder, with its dialect; or else a guess."""
    apart = Scan(scan.project)  # What the other tools' files hold is no concern of this run.
    for provider in providers_of("servers", scan):
        with guarded(provider, scan):
            for file in provider.files(apart):
                usual = Path(file.path).parts[-2:]
                telling = usual[-1] == path.name and path.stem == provider.name
                if telling or (len(usual) == 2 and usual == path.parts[-2:]):
                    return provider, file.dialect or provider.dialect
    if scan.read(path, "context_servers"):
        return None, replace(OWNERLESS, timeout_unit="s")
    return None, _BY_NAME.get(path.name, OWNERLESS)


def _widened(dialect: Dialect) -> Dialect:
    variables = {*dialect.variables, *OWNERLESS.variables}
    return replace(dialect, lenient=True, indirect_values=True, variables=variables)
