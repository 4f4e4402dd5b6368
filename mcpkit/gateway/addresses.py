"""Which server a resource's URI means.

A URI is kept as it is, so that links in results still work. Where servers share one, the first
in the config has it, and the others' are shown as `mcp-<server>+<uri>`. Under an extension's
scheme, which clients insist on, every URI names its server: `<scheme>://mcp-<server>/<rest>`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from mcpkit.host.lookup import matches
from mcpkit.host.naming import digest
from mcpkit.protocol.messages import Json

MAX_REMEMBERED_LINKS = 10_000


def _mark(server: str) -> str:
    plain = re.fullmatch(r"[a-z0-9.-]+", server)
    return f"mcp-{server if plain else re.sub('[^a-z0-9]+', '-', server.lower()) + digest(server)}"


class Addresses:
    def __init__(self, kept_schemes: Collection[str]) -> None:
        self._kept = tuple(f"{scheme}://" for scheme in kept_schemes)
        # The servers of each URI or template, of which the first has it.
        self._fixed: dict[str, list[str]] = {}
        self._templates: dict[str, list[str]] = {}
        self._linked: dict[str, list[str]] = {}
        self._by_scheme: dict[str, set[str]] = {}
        self._marked: dict[str, str] = {}

    def update(self, lists: Mapping[str, Mapping[str, list[Json]]]) -> None:
        self._marked = {_mark(server): server for server in lists}
        self._fixed, self._by_scheme, templates = {}, {}, dict[str, list[str]]()
        for server, found in lists.items():
            for resource in found.get("resources", ()):
                self._fixed.setdefault(resource["uri"], []).append(server)
            for template in found.get("resourceTemplates", ()):
                templates.setdefault(template["uriTemplate"], []).append(server)
        for uri, servers in (*self._fixed.items(), *templates.items()):
            self._by_scheme.setdefault(uri.partition(":")[0], set()).update(servers)
        # The most specific first.
        ranked = sorted(templates, key=lambda template: -len(re.sub(r"\{.*?\}", "", template)))
        self._templates = {template: templates[template] for template in ranked}

    def resolve(self, uri: str) -> tuple[str, str] | None:
        """The server that a client's URI or template means, and what that server calls it."""
        if place := self._unqualified(uri):
            return place
        if uri.startswith(self._kept):  # As a view's script or a skill's text has it.
            servers = set(self._claimants(uri))
        else:
            servers = {owner} if (owner := next(self._claimants(uri), None)) else set()
        # A server need not list all that it has.
        servers = servers or self._by_scheme.get(uri.partition(":")[0], set())
        return (min(servers), uri) if len(servers) == 1 else None

    def knows(self, uri: str) -> bool:
        return bool(self._unqualified(uri) or next(self._claimants(uri), None))

    def _claimants(self, uri: str) -> Iterator[str]:
        yield from self._fixed.get(uri, ())
        yield from self._templates.get(uri, ())
        for form, servers in self._templates.items():
            yield from servers if matches(form, uri) else ()
        yield from self._linked.get(uri, ())

    def qualified(self, server: str, uri: str) -> str:
        """A spelling of a server's URI that can mean no other server's."""
        if uri.startswith(self._kept):
            return uri.replace("://", f"://{_mark(server)}/", 1)
        return f"{_mark(server)}+{uri}"

    def usual(self, server: str, uri: str) -> str:
        """How a server's URI is listed, if no other server has it."""
        return self.qualified(server, uri) if uri.startswith(self._kept) else uri

    def _unqualified(self, uri: str) -> tuple[str, str] | None:
        if uri.startswith(self._kept):
            scheme, _, path = uri.partition("://")
            mark, _, rest = path.partition("/")
            rest = f"{scheme}://{rest}"
        else:
            mark, _, rest = uri.partition("+")
        return (server, rest) if (server := self._marked.get(mark)) else None

    def public(self, server: str, uri: str) -> str:
        """The URI by which a client reaches one of a server's."""
        kept, owner = uri.startswith(self._kept), next(self._claimants(uri), None)
        if owner is None or (kept and server not in self._claimants(uri)):
            self._linked.setdefault(uri, []).append(server)
            if len(self._linked) > MAX_REMEMBERED_LINKS:
                del self._linked[next(iter(self._linked))]
        plain = owner in (None, server) and not kept and not self._unqualified(uri)
        return uri if plain else self.qualified(server, uri)

    def readdress(self, server: str, blocks: object) -> None:
        """Make the links in a result's content lead to the server that gave them."""
        for block in blocks if isinstance(blocks, list) else ():
            kind = block.get("type") if isinstance(block, dict) else "text"
            if kind in ("resource_link", "resource"):
                holder = block.get("resource", block)
                uri = holder.get("uri") if isinstance(holder, dict) else None
                # A web address is one that the client fetches for itself.
                if isinstance(uri, str) and not uri.startswith(("https://", "http://")):
                    holder["uri"] = self.public(server, uri)
