"""Writing a server."""

from typing import TYPE_CHECKING

from mcpkit.support.lazy import lazy_exports

if TYPE_CHECKING:
    from mcpkit.server.core.feature import Item
    from mcpkit.server.core.limits import Limits
    from mcpkit.server.core.middleware import AccessLog, RateLimit
    from mcpkit.server.core.request import CallNext, Identity, Middleware, Request
    from mcpkit.server.functions.context import Context
    from mcpkit.server.functions.decorators import prompt, resource, tool
    from mcpkit.server.functions.files import folder
    from mcpkit.server.hints.signature import Depends
    from mcpkit.server.search import ToolSearch
    from mcpkit.server.server import Server
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "mcpkit.server.core.feature": ["Item"],
            "mcpkit.server.core.limits": ["Limits"],
            "mcpkit.server.core.middleware": ["AccessLog", "RateLimit"],
            "mcpkit.server.core.request": ["CallNext", "Identity", "Middleware", "Request"],
            "mcpkit.server.functions.context": ["Context"],
            "mcpkit.server.functions.decorators": ["prompt", "resource", "tool"],
            "mcpkit.server.functions.files": ["folder"],
            "mcpkit.server.hints.signature": ["Depends"],
            "mcpkit.server.search": ["ToolSearch"],
            "mcpkit.server.server": ["Server"],
        },
    )

__all__ = [
    "AccessLog",
    "CallNext",
    "Context",
    "Depends",
    "Identity",
    "Item",
    "Limits",
    "Middleware",
    "RateLimit",
    "Request",
    "Server",
    "ToolSearch",
    "folder",
    "prompt",
    "resource",
    "tool",
]
