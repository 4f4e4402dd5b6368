"""The hooks. Each is synchronous and only registers things, so none runs per request."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from mcpkit.credentials.backend import CredentialBackend
    from mcpkit.discovery.provider import Provider
    from mcpkit.plugin.policy import Policy
    from mcpkit.search.ranker import Ranker
    from mcpkit.server.core.extension import Extension
    from mcpkit.server.stores.base import StoreBackend
    from mcpkit.transports.base import Transport

hookspec = pluggy.HookspecMarker("mcpkit")
hookimpl = pluggy.HookimplMarker("mcpkit")
"""Marks a plugin's function as the hook whose name it has, such as `mcpkit_providers`."""


@hookspec
def mcpkit_providers() -> Iterable[Provider]:
    """Return sources of configured servers."""
    return ()


@hookspec
def mcpkit_transports() -> Iterable[Transport]:
    """Return transports, for `server.run(name)` and for config entries of that `type`."""
    return ()


@hookspec
def mcpkit_stores() -> Iterable[StoreBackend]:
    """Return backends for what replicas share, each selected by the scheme of a URL."""
    return ()


@hookspec
def mcpkit_rankers() -> Iterable[Ranker]:
    """Return ways to order tools for a query, each selected by its name."""
    return ()


@hookspec
def mcpkit_credential_stores() -> Iterable[type[CredentialBackend]]:
    """Return classes that keep logins and tokens, of which the user chooses one by name."""
    return ()


@hookspec
def mcpkit_policies() -> Iterable[Policy]:
    """Return policies, which govern the servers of every host and gateway."""
    return ()


@hookspec
def mcpkit_extensions() -> Iterable[Extension]:
    """Return extensions of the protocol, which every gateway passes on as their `uris` say."""
    return ()


@hookspec
def mcpkit_commands() -> Iterable[click.Command]:
    """Return commands to add to the `mcpkit` command line."""
    return ()
