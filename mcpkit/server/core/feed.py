"""Keeps a server's registry in step with what one source offers."""

from __future__ import annotations

from collections.abc import Callable

from mcpkit.errors import DefinitionError
from mcpkit.server.core.changes import Changes
from mcpkit.server.core.failures import Masking, log
from mcpkit.server.core.feature import Feature, Listing
from mcpkit.server.core.raw import Raw, RawItem
from mcpkit.server.core.registry import Registry, clash
from mcpkit.server.core.source import Source

# Makes the features of a function, or of whatever else `server.add` takes.
Build = Callable[[object], list[Feature]]


class Feed:
    """One source, in one server."""

    def __init__(
        self, source: Source, registry: Registry, changes: Changes, masking: Masking, build: Build
    ) -> None:
        self.source = source
        self.name = type(source).__name__
        self.publish = changes.publish
        self.served: dict[tuple[Listing, str], Feature] = {}
        self._registry = registry
        self._masking = masking
        self._build = build
        self._built: list[tuple[object, list[Feature]]] = []
        self._warned: set[str] = set()

    def show(self, items: list[object], strict: bool = False) -> None:
        old, new = self.served, dict[tuple[Listing, str], Feature]()
        known, self._built = {id(item): made for item, made in self._built}, []
        problems: list[DefinitionError] = []
        for item in items:
            try:
                features = known.get(id(item)) or self.features_of(item)
                for feature in features:
                    key = (feature.listing, feature.key)
                    rival = self._registry.features[feature.listing].get(feature.key)
                    if rival := new.get(key) or (None if rival is old.get(key) else rival):
                        raise clash(feature, rival)
                    new[key] = _kept(old.get(key), feature)
                if not isinstance(item, RawItem):
                    self._built.append((item, features))
            except DefinitionError as problem:
                problems.append(problem)
        if strict and problems:
            raise problems[0]
        try:
            self._serve(new)
        except DefinitionError:  # A server that this one is mounted in has one of the names.
            if strict or any(isinstance(item, Feature) for item in items):
                raise
            problems += self._serve_singly(new)
        for text in set(map(str, problems)) - self._warned:
            log.warning("%s", text)
        self._warned = set(map(str, problems))

    def _serve_singly(self, new: dict[tuple[Listing, str], Feature]) -> list[DefinitionError]:
        problems = []
        self._serve({key: feature for key, feature in new.items() if key in self.served})
        for key in new.keys() - self.served.keys():
            try:
                self._serve(self.served | {key: new[key]})
            except DefinitionError as problem:
                problems.append(problem)
        return problems

    def _serve(self, new: dict[tuple[Listing, str], Feature]) -> None:
        old = self.served
        self._registry.update(
            add=[feature for key, feature in new.items() if old.get(key) is not feature],
            remove=[feature for key, feature in old.items() if new.get(key) is not feature],
        )
        self.served = new

    def lost(self, feature: Feature) -> bool:
        """Whether the source offers it, but the server has removed it."""
        offered = (feature.listing, feature.key) in self.served
        return offered and feature.key not in self._registry.features[feature.listing]

    def features_of(self, item: object) -> list[Feature]:
        if isinstance(item, RawItem):
            return [Raw(item, self.name, self._masking)]
        return [item] if isinstance(item, Feature) else self._build(item)


def _kept(old: Feature | None, new: Feature) -> Feature:
    """Clients are told of each new feature, so one that looks the same stays."""
    if isinstance(old, Raw) and isinstance(new, Raw) and old.looks_like(new):
        old.raw = new.raw
        return old
    return new
