"""Find the servers that are configured on this machine, approve them and change them."""

from typing import TYPE_CHECKING

from mcpkit.support.lazy import lazy_exports

if TYPE_CHECKING:
    from mcpkit.discovery.entry import Entry
    from mcpkit.discovery.servers import Discovery, discover
    from mcpkit.discovery.variables import Input
    from mcpkit.discovery.writer import (
        add_server,
        approve,
        remove_server,
        revoke,
        set_enabled,
        update_server,
        validate_server,
    )
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "mcpkit.discovery.entry": ["Entry"],
            "mcpkit.discovery.servers": ["Discovery", "discover"],
            "mcpkit.discovery.variables": ["Input"],
            "mcpkit.discovery.writer": [
                "add_server",
                "approve",
                "remove_server",
                "revoke",
                "set_enabled",
                "update_server",
                "validate_server",
            ],
        },
    )

__all__ = [
    "Discovery",
    "Entry",
    "Input",
    "add_server",
    "approve",
    "discover",
    "remove_server",
    "revoke",
    "set_enabled",
    "update_server",
    "validate_server",
]
