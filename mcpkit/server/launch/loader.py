"""Turns a Python file or module into a server."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import anyio

from mcpkit.errors import DefinitionError
from mcpkit.plugin.manager import plugins
from mcpkit.server.functions.decorators import marked_in
from mcpkit.server.server import Server, endpoint_of
from mcpkit.support.files import absolute

HTTP_TRANSPORTS = ("http", "sse")
# The methods that take `auth=`, those of `mcpkit.compat` included.
_WAYS_TO_START = (
    *("asgi", "run", "serve", "http_app", "streamable_http_app", "sse_app"),
    *("run_async", "run_http_async", "run_streamable_http_async", "run_sse_async"),
)


def run_file(target: str, transport: str = "stdio", **options: Any) -> None:
    # First, so that what the file prints while it is imported stays off the wire.
    plugins().transport(transport).prepare()
    load_server(target, transport).run(transport, **options)


class Target(NamedTuple):
    """`source` is as it was typed: a file, or the module that `path` holds. `name` may be ""."""

    source: str
    path: Path
    name: str
    is_module: bool


def find_target(target: str) -> Target:
    """Locate `FILE`, `pkg.module` or either with `:NAME`, without importing it. A file wins."""
    source, colon, name = target.rpartition(":")
    if not (colon and name.isidentifier()) or Path(target).is_file():
        source, name = target, ""
    if (path := absolute(source)).is_file():
        return Target(source, path, name, is_module=False)
    if source.endswith(".py") or not all(part.isidentifier() for part in source.split(".")):
        raise DefinitionError(f"{source} is not a file. Give the path of a Python file.")
    if (origin := _module_file(source)) is None:
        raise DefinitionError(
            f"{source} is not a file, nor a module that is here or installed. "
            "Give the path of a Python file, or a module such as shop.app."
        )
    return Target(source, origin, name, is_module=True)


def _module_file(module: str) -> Path | None:
    if (here := str(Path.cwd())) not in sys.path:  # As `python -m` does.
        sys.path.insert(0, here)
    top, *rest = module.split(".")
    spec = find_spec(top) if top != "__main__" else None
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def load_server(target: str, transport: str = "stdio") -> Server:
    """The server that `target` names or makes. A file with none gets one, of its functions."""
    file, path, name, is_module = find_target(target)
    with _explained("import", path):
        module = import_module(file) if is_module else _import(path)
    servers = {key: value for key, value in vars(module).items() if issubclass(type(value), Server)}
    if not name and len(set(servers.values())) > 1:
        name = "server"
    elif name not in servers and callable(factory := getattr(module, name, None)):
        servers = {name: _make(factory, f"{file}:{name}", path)}
    if name and name not in servers:
        choices = " or ".join(f"{file}:{key}" for key in servers) or f"{file} alone"
        raise DefinitionError(f"{file} has no Server named {name!r}. Use {choices}.")
    if servers:
        server: Server = servers[name] if name else next(iter(servers.values()))
        if not any(endpoint_of(each).registry.all() for each in servers.values()) and any(
            marked_in(module)
        ):
            server.add(module)
    else:
        server = Server(
            file.rpartition(".")[2] if is_module else path.stem,
            instructions=(module.__doc__ or "").strip() or None,
        )
        server.add(module)
    if transport in HTTP_TRANSPORTS and not endpoint_of(server).http_options.get("auth"):
        _refuse_unseen_auth(path, sees_servers=bool(servers))
    return server


def _make(factory: Callable[[], object], label: str, path: Path) -> Server:
    advice = "Name a Server, or a function that takes no arguments and returns one."
    try:
        inspect.signature(factory).bind()
    except (TypeError, ValueError):
        raise DefinitionError(f"{label} needs arguments. {advice}") from None
    with _explained("make the server in", path):
        made = anyio.run(factory) if inspect.iscoroutinefunction(factory) else factory()
    if not isinstance(made, Server):
        raise DefinitionError(f"{label} returned {type(made).__name__}, not a Server. {advice}")
    return made


def _refuse_unseen_auth(path: Path, sees_servers: bool) -> None:
    """A file that guards its own way of starting must not be served here with no guard."""
    import ast

    for node in ast.walk(ast.parse(path.read_bytes())):
        if not isinstance(node, ast.Call):
            continue
        given = {keyword.arg: keyword.value for keyword in node.keywords}
        starts = getattr(node.func, "attr", None) in _WAYS_TO_START
        hidden_server = not sees_servers and "http" in given
        if (starts and "auth" in given) or (hidden_server and "auth" in ast.unparse(given["http"])):
            raise DefinitionError(
                f"{path}, line {node.lineno}, gives auth to a call that `mcpkit run` does not use, "
                'so anyone would be let in. Move it to a Server(..., http={"auth": ...}) at the '
                "top level of the file."
            )


def _import(path: Path) -> ModuleType:
    folder, name = path.parent, path.stem
    # Inside a package it is imported as part of it, so that relative imports work.
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder, name = folder.parent, f"{folder.name}.{name}"
    if folder != path.parent and path.suffix == ".py" and _is_free(name.partition(".")[0], folder):
        sys.path[:0] = [str(folder)]
        sys.path.append(str(path.parent))
        return import_module(name)
    return _import_alone(path)


@contextmanager
def _explained(act: str, path: Path) -> Iterator[None]:
    try:
        yield
    except DefinitionError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise DefinitionError(
            f"Cannot {act} {where}: {type(error).__name__}: {error}. --debug shows the traceback."
        ) from error


def _is_free(name: str, folder: Path) -> bool:
    """Whether importing `name` from `folder` would hide no other module."""
    if not name.isidentifier() or name in sys.stdlib_module_names or name == "__main__":
        return False
    spec = find_spec(name)
    return (
        spec is None
        or spec.origin is None
        or Path(spec.origin).is_relative_to(folder / name)
        or Path(spec.origin) == folder / f"{name}.py"
    )


def _import_alone(path: Path) -> ModuleType:
    # A file called calendar.py must not stand in for the standard library's.
    free = _is_free(path.stem, path.parent)
    sys.path.insert(0 if free else len(sys.path), str(path.parent))
    name = path.stem if free else f"_served_{path.stem.replace('.', '_')}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module
