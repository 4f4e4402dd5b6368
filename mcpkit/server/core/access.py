"""Who may see and use a feature: its scopes, and the server's `visible` function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator

from mcpkit.errors import DefinitionError, ProtocolError
from mcpkit.protocol.names import FORBIDDEN
from mcpkit.protocol.uritemplate import MAX_URI_LENGTH
from mcpkit.server.core.failures import log
from mcpkit.server.core.feature import (
    Feature,
    Item,
    Listing,
    ResourceFeature,
    plain_spelling,
    spellings,
)
from mcpkit.server.core.registry import Registry
from mcpkit.server.core.request import Request
from mcpkit.support.text import quoted

Visible = Callable[[Request, Item], bool]


def scopes_of(request: Request) -> frozenset[str]:
    identity = request.identity
    return identity.scopes if identity else frozenset()


class Access:
    def __init__(self, registry: Registry, visible: Visible | None) -> None:
        self.visible = visible
        self._registry = registry

    def shows(self, feature: Feature, request: Request) -> bool:
        """False if, to this caller, the feature does not exist."""
        if feature.shown is not None and not feature.shown(request):
            return False
        if self.visible is None:
            return True
        verdict = self.visible(request, feature.item)
        if inspect.iscoroutine(verdict):  # It would count as a yes.
            verdict.close()
            raise DefinitionError("visible must be a plain function, not an async one.")
        return bool(verdict)

    def allows(self, feature: Feature, request: Request) -> bool:
        return feature.scopes <= scopes_of(request) and self.shows(feature, request)

    def require_scopes(self, feature: Feature, request: Request) -> None:
        if feature.scopes and not feature.scopes <= scopes_of(request):
            needed = sorted(feature.scopes)
            raise ProtocolError(
                FORBIDDEN,
                f"{quoted(feature.key)} needs the scope {' and '.join(needed)}. Log in with it.",
                {"requiredScopes": needed},
            )

    def hides(self, listing: Listing) -> bool:
        """Whether more than a caller's scopes decides what it sees of a list."""
        found = self._registry.features[listing].values()
        return self.visible is not None or self._registry.cached(
            ("hides", listing), lambda: any(each.shown for each in found)
        )

    def varies(self, listing: Listing) -> bool:
        """Whether callers may see different lists."""
        found = self._registry.features[listing].values()
        return self.hides(listing) or self._registry.cached(
            ("scoped", listing), lambda: any(each.scopes for each in found)
        )

    @property
    def guards_resources(self) -> bool:
        return self.varies("resources") or self.varies("resourceTemplates")

    def guards_of(self, uri: str, server: Feature | None) -> Iterator[Feature]:
        """The feature that serves `uri`, and those that have it under another spelling.

        A template decodes its variables, and a source may `find` anything, so either would also
        serve what those guard.
        """
        if server is not None:
            yield server
        if not self.guards_resources or uri in self._registry.features["resources"]:
            return
        aliases = set(
            server.aliases(uri) if isinstance(server, ResourceFeature) else spellings(uri)
        )
        if server is not None and server.listing == "resources":
            aliases |= {server.key, *spellings(server.key)}
        for alias in aliases:
            yield from self._fixed().get(plain_spelling(alias), ())
            if rival := self._rival(alias, server):
                yield rival

    def _rival(self, alias: str, server: Feature | None) -> Feature | None:
        # Only a more specific template would have taken the URI from this one.
        for template in self._registry.templates():
            if template is server:
                break
            if template.matches(alias):
                return template
        return None

    def _fixed(self) -> dict[str, list[Feature]]:
        def build() -> dict[str, list[Feature]]:
            found: dict[str, list[Feature]] = {}
            for uri, feature in self._registry.features["resources"].items():
                found.setdefault(plain_spelling(uri), []).append(feature)
            return found

        return self._registry.cached("by plain spelling", build)

    def may_read(self, uri: str, request: Request) -> bool:
        """A resource need not exist yet: only one that is closed to the caller gives False."""
        if len(uri) > MAX_URI_LENGTH:
            return False
        server = self._registry.resource(uri) if self.guards_resources else None
        return all(self.allows(guard, request) for guard in self.guards_of(uri, server))

    def may_hear(self, request: Request, uri: str) -> bool:
        """Whether a listener is told of a change now. A check that fails ends no stream."""
        try:
            return self.may_read(uri, request)
        except Exception:
            log.exception("A change was not announced, since visible failed")
            return False
