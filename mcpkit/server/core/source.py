"""The `Source` seam: a changing set of tools, resources and prompts, with a lifespan."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from mcpkit.protocol.names import LIST_CHANGES, RESOURCE_UPDATED
from mcpkit.server.core.changes import Change
from mcpkit.server.core.lifespan import Lifespan
from mcpkit.server.core.request import Request

if TYPE_CHECKING:
    from mcpkit.server.core.raw import RawPrompt, RawResource, RawTool


class Source:
    """A changing set of tools, resources and prompts. Subclass it, and pass one to `server.add`.

    Call `offer` whenever the set changes, and override whichever other methods you need.
    """

    def offer(self, items: Iterable[object]) -> None:
        """Replace all that this source offers. Clients are told if anything differs.

        Any thread may call this, before or after the source is added. Once it has been added, an
        item that cannot be served, or whose name is taken, is left out with a warning.

        Args:
            items: Functions as `server.add` takes them, `RawTool`, `RawResource` and `RawPrompt`.
        """
        state = state_of(self)
        with changing:
            state.items = list(items)
            for outlet in list(state.outlets):
                outlet.show(state.items)

    def resource_updated(self, uri: str) -> None:
        """Tell the clients that follow `uri` to read it again. Any thread may call this."""
        for outlet in list(state_of(self).outlets):
            outlet.publish((RESOURCE_UPDATED, str(uri)))

    def resources_changed(self) -> None:
        """Tell clients that a `listing=` function would now name other resources."""
        for outlet in list(state_of(self).outlets):
            outlet.publish((LIST_CHANGES["resourcesListChanged"], None))

    def lifespan(self) -> AbstractAsyncContextManager[object]:
        """Override this to hold what the source needs while a server runs.

        It is entered after the server's own lifespan, and before any item is used.
        """
        return nullcontext()

    async def refresh(self, request: Request) -> None:
        """Override this to bring the offer up to date before a list's first page is sent.

        Args:
            request: Its `method` says which list is wanted.
        """

    async def find(self, request: Request) -> RawTool | RawResource | RawPrompt | None:
        """Override this to serve a name or a URI that the server does not list.

        Args:
            request: A call, a read, or a request for a prompt or a completion.

        Returns:
            The item for this one request. One of another kind counts as None, and one that has
            been offered meanwhile wins. If a resource has another URI than was asked for, whatever
            guards that URI applies too.
        """
        return None

    async def renamed(self, name: str) -> Iterable[str]:
        """Override this if you rename the tools of servers that have views (MCP Apps).

        Args:
            name: What a view has called. Its script knows only its own server's names.

        Returns:
            Your name for each such server's tool of that name, even one that you withhold.
            The call goes on only if all sources together give exactly one.
        """
        return ()

    def followed(self, uris: frozenset[str]) -> None:
        """Override this to learn which resources clients want updates of, at each change.

        Args:
            uris: All that are followed on the server now, whatever their source.
        """


class Outlet(Protocol):
    """A server that a source has been added to."""

    def show(self, items: list[object]) -> None: ...

    def publish(self, change: Change) -> None: ...


class SourceState:
    def __init__(self, lifespan: Lifespan) -> None:
        self.lifespan = lifespan
        self.items: list[object] = []
        self.outlets: list[Outlet] = []


# One for all sources, since a change climbs through any number of mounts.
changing = threading.RLock()


def state_of(source: Source) -> SourceState:
    """Made on first use, so that a subclass need not call `Source.__init__`."""
    state: SourceState | None = vars(source).get("_mcpkit_state")
    if state is None:
        lifespan = Lifespan(None, None, f"{type(source).__name__}'s")
        lifespan.services.append(source.lifespan)
        state = vars(source).setdefault("_mcpkit_state", SourceState(lifespan))
    return state
