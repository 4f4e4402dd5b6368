"""Loads one capability from its providers. It knows nothing of what the entries mean."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from mcpkit.discovery.provider import Definition, Provider
from mcpkit.discovery.scan import Scan
from mcpkit.plugin.manager import plugins

T = TypeVar("T")


def providers_of(capability: str, scan: Scan) -> list[Provider]:
    """The installed providers, strongest first."""
    found = []
    for owner, provider in plugins().collect("mcpkit_providers"):
        if not isinstance(provider, Provider) or not isinstance(
            getattr(provider, "priority", None), int | float
        ):
            scan.warn(f'Plugin "{owner.name}" offered something that is not a Provider.')
        elif provider.capability == capability:
            found.append(provider)
    for failure in plugins().failures():
        scan.warn(failure)
    return sorted(found, key=lambda provider: -provider.priority)


@contextmanager
def guarded(provider: Provider, scan: Scan) -> Iterator[None]:
    """Turn a provider's failure into a warning that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        scan.warn(f'Provider "{provider.name}" failed: {type(error).__name__}: {error}')


def user_files(providers: Iterable[Provider], scan: Scan) -> set[str]:
    """The real paths of the files that are the user's own."""
    paths = []
    for provider in providers:
        with guarded(provider, scan):
            paths += [scan.locate(f.path) for f in provider.files(scan) if f.scope == "user"]
    return set(map(os.path.realpath, paths))


def load(
    providers: Sequence[Provider],
    scan: Scan,
    read: Callable[[Provider, Definition], T],
    before_each: Callable[[], None] = lambda: None,
) -> tuple[list[T], list[T]]:
    """The first entry of each name, and the shadowed ones. Being invalid does not lose a name."""
    kept: dict[str, T] = {}
    shadowed = []
    readers: dict[tuple[str, str], Provider] = {}
    real_path = cache(os.path.realpath)
    own = user_files(providers, scan)
    for provider in providers:
        before_each()
        with guarded(provider, scan):
            for definition in provider.load(scan):
                path = real_path(definition.path)
                # In the home folder, or by a symlink, a project's path names the user's own file.
                if definition.scope != "user" and path in own:
                    continue
                # Two tools may read one file, and an entry does not shadow itself.
                if readers.setdefault((path, definition.name), provider) is not provider:
                    continue
                entry = read(provider, definition)
                if definition.name in kept:
                    shadowed.append(entry)
                else:
                    kept[definition.name] = entry
    return list(kept.values()), shadowed
