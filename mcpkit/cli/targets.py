"""A file, a module or a URL that stands where a configured server's name would."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import click

from mcpkit.check.target import python_server
from mcpkit.cli.options import F, as_typed, debugging
from mcpkit.cli.sources import as_wrong_usage
from mcpkit.discovery import discover
from mcpkit.discovery.options import parse_headers
from mcpkit.errors import ConfigError
from mcpkit.support.endpoints import is_url, origin_of
from mcpkit.transports.config import ServerConfig

# How many folders below a server's own are watched for edits.
MAX_WATCHED_FOLDERS = 200
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages", "venv")
# Cached bytecode misses an edit that keeps a file's size and second.
_ENV = {"PYTHONDONTWRITEBYTECODE": "1"}


def header_option(command: F) -> F:
    """Adds the parameter `headers`."""
    names = ("--header", "-H", "headers")
    return click.option(*names, multiple=True, metavar='"NAME: VALUE"', help="For a URL.")(command)


def direct_target(
    word: str | None, config: Path | None, headers: Sequence[str] = ()
) -> ServerConfig | None:
    """The server that `word` names with no config; None if it is, or can only be, a name."""
    target = _described(word) if word else None
    if target:
        found = discover(config=config)
        if any(entry.name == word for entry in (*found.servers, *found.invalid)):
            target = None
    if headers and not (target and target.url):
        raise click.UsageError("--header goes with a URL. A configured server has its own.")
    if target and (source := source_of(target)) and not source.exists():
        raise ConfigError(f"{source} does not exist, and no server has that name.")
    with as_wrong_usage():
        return target and replace(target, headers=parse_headers(headers))


def _described(word: str) -> ServerConfig | None:
    if is_url(word):
        # Only the host: the rest of a URL may hold a key.
        return ServerConfig(urlsplit(origin_of(word) or "").netloc or "server", url=word)
    file, colon, name = word.rpartition(":")
    if not (colon and name.isidentifier()):
        file, colon, name = word, "", ""
    if file.endswith(".py") and "://" not in file:
        source = as_typed(file).absolute()
        server = python_server(source, name)
    elif module := _module_source(file, must_be_here=word.isidentifier()):
        source, run = module, ["-m", "mcpkit", "run", word]
        server = ServerConfig(file.rpartition(".")[2], command=sys.executable, args=run)
    else:
        return None
    debug = ["--debug"] if debugging() and server.args[0] == "-m" else []
    return replace(server, args=[*server.args, *debug], env=_ENV, options={"source": source})


def _module_source(name: str, must_be_here: bool) -> Path | None:
    """The file of a module's top-level package, found without running any of it."""
    top = name.partition(".")[0]
    if not all(map(str.isidentifier, name.split("."))):
        return None
    path = Path(*name.split(".")).absolute()
    if here := next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None):
        package = Path(top, "__init__.py").absolute()
        return package if package.is_file() else here
    # A misspelt server's name must not run an installed library that happens to be called that.
    spec = None if must_be_here or top in (*sys.stdlib_module_names, "__main__") else find_spec(top)
    return Path(spec.origin) if spec and spec.origin else None


def source_of(target: ServerConfig) -> Path | None:
    """The Python file of a target that has one."""
    source = target.options.get("source")
    return source if isinstance(source, Path) else None  # A config file may use that key too.


def edit_times(source: Path, suffixes: Sequence[str] = ()) -> dict[Path, tuple[int, int]]:
    """What changes when `source`, or a Python or `suffixes` file beside or below it, is saved."""
    files = [source]
    for folder, folders, names in islice(os.walk(source.parent), MAX_WATCHED_FOLDERS):
        folders[:] = sorted(one for one in folders if one[0] != "." and one not in _NOT_SOURCE)
        files += [Path(folder, name) for name in names if name.endswith((".py", *suffixes))]
    times = {}
    for file in files:
        try:
            status = file.stat()
        except OSError:  # An editor may be replacing it.
            continue
        times[file] = status.st_mtime_ns, status.st_size
    return times
