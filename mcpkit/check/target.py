"""From what the user typed to the server that it names."""

from __future__ import annotations

import ast
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from mcpkit.discovery import Entry, discover
from mcpkit.discovery.servers import StrPath
from mcpkit.errors import ConfigError
from mcpkit.host.commands import split
from mcpkit.support.endpoints import is_url
from mcpkit.transports.config import ServerConfig


def find_target(
    words: Sequence[str],
    *,
    is_command: bool,
    locate: Callable[[str], Path],
    config: StrPath | None,
    trust_all: bool,
) -> ServerConfig | Entry:
    """One word is tried as a URL, a Python file, a configured name and a command, in that order.

    `locate` gives the path of a Python file. A command runs in the working directory.
    """
    text = words[0]
    if is_command or len(words) > 1:
        return _command(words)
    if is_url(text):
        return ServerConfig(url=text)
    file = text if text.endswith(".py") else text.rpartition(":")[0]
    if config is None and file.endswith(".py") and _is_file(locate(file)):
        return python_server(locate(file).absolute(), text.removeprefix(file).removeprefix(":"))
    try:
        entry = discover(config=config, trust_all=trust_all).find(text)
    except ConfigError as unknown:
        if config is not None:
            raise
        parts = [text] if _is_file(text) else _split(text)
        if parts and (shutil.which(parts[0]) or (len(parts) > 1 and _is_file(parts[0]))):
            return _command(parts)
        if len(parts) > 1:  # The rest may hold a secret.
            raise ConfigError(f'"{parts[0]} ..." is neither a command nor a server.') from None
        if file.endswith(".py"):
            raise ConfigError(f"{file} does not exist.") from None
        raise ConfigError(
            f"{unknown} Nor is it a Python file, a program or an http(s) URL."
        ) from None
    where = f'Server "{entry.name}" in {entry.path}'
    if entry.problem:
        raise ConfigError(f"{where}: {entry.problem}")
    if not entry.enabled:
        raise ConfigError(f"{where} is disabled. Turn it on with `mcpkit enable`.")
    if not entry.trusted:
        raise ConfigError(f"{where} is not trusted. Review it with `mcpkit trust`.")
    return entry


def python_server(file: Path, name: str = "") -> ServerConfig:
    """How to start the server in a file, or the one called `name` there, on this interpreter."""
    launcher = [] if not name and _runs_itself(file) else ["-m", "mcpkit", "run"]
    path = f"{file}:{name}" if name else str(file)
    return ServerConfig(file.stem, command=sys.executable, args=[*launcher, path])


def _is_file(text: str | Path) -> bool:
    try:
        return Path(text).is_file()
    except OSError:
        return False


def _split(text: str) -> list[str]:
    try:
        return split(text)
    except ConfigError as error:
        raise ConfigError(f"The command cannot be read: {error} Give it after --.") from None


def _command(words: Sequence[str]) -> ServerConfig:
    if words[0].endswith(".py") and _is_file(words[0]) and not shutil.which(words[0]):
        words = [sys.executable, *words]
    return ServerConfig(command=words[0], args=words[1:])


def _runs_itself(path: Path) -> bool:
    """Whether `python FILE` serves on stdio, as far as that shows without running it."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True  # Python says best what is wrong.
    imported = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            if node.level:
                return False
            imported.add(node.module or "")
    if not any(name.partition(".")[0] == "mcpkit" for name in imported):
        return True
    tests = [ast.unparse(node.test) for node in nodes if isinstance(node, ast.If)]
    has_main = any("__name__" in test and "__main__" in test for test in tests)
    return has_main and not any(map(_serves_elsewhere, nodes))


def _serves_elsewhere(node: ast.AST) -> bool:
    """Such as `server.run("http")` and `uvicorn.run(app)`."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    if ast.unparse(node.func) == "uvicorn.run":
        return True
    given = [*node.args[:1], *(word.value for word in node.keywords if word.arg == "transport")]
    return node.func.attr in ("run", "serve") and any(
        isinstance(value, ast.Constant) and value.value != "stdio" for value in given
    )
