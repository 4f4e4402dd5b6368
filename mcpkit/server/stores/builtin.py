"""The store that needs no service, registered as any plugin's would be."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote, unquote

from mcpkit.errors import ConfigError
from mcpkit.plugin.hooks import hookimpl
from mcpkit.server.stores.base import Store, StoreBackend
from mcpkit.support.files import absolute, make_state_dir

_START = "sqlite:///"


class SqliteBackend(StoreBackend):
    name = "sqlite"

    def open(self, url: str) -> Store:
        from mcpkit.server.stores.sqlite import SqliteStore

        path = unquote(url[len(_START) :])
        if not url.lower().startswith(_START) or path in ("", ":memory:") or "?" in url:
            raise ConfigError(
                "A SQLite store's URL names a file and nothing else: "
                "sqlite:///relative.db or sqlite:////absolute/path.db."
            )
        return SqliteStore(absolute(path))


def private_url(*identity: object, folder: str | None = None) -> str:
    """The URL of the SQLite store for `identity`, by default in the user's state folder."""
    from hashlib import sha256

    name = sha256(ascii(identity).encode()).hexdigest()[:32]
    return _START + quote(str(Path(folder or make_state_dir("stores")).absolute() / f"{name}.db"))


@hookimpl
def mcpkit_stores() -> list[StoreBackend]:
    return [SqliteBackend()]
