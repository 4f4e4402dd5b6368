"""All that a plugin imports."""

from typing import TYPE_CHECKING

from mcpkit.support.lazy import lazy_exports

if TYPE_CHECKING:
    from mcpkit.cli.invocation import Invocation, takes_call
    from mcpkit.cli.seam import with_host
    from mcpkit.credentials.backend import CredentialBackend
    from mcpkit.discovery.globs import globs_after
    from mcpkit.discovery.provider import ConfigFile, Definition, Dialect, Provider
    from mcpkit.discovery.scan import Scan
    from mcpkit.errors import ConfigError, TransportError
    from mcpkit.plugin.hooks import hookimpl
    from mcpkit.plugin.policy import Policy, ServerEvent, ToolCall, Upstream
    from mcpkit.protocol.view_policy import view_faults
    from mcpkit.search.keywords import KeywordRanker
    from mcpkit.search.ranker import Ranker, ToolText
    from mcpkit.server.core.extension import Extension, Records, Site
    from mcpkit.server.core.raw import RawPrompt, RawResource, RawTool
    from mcpkit.server.core.routes import HttpRequest, HttpResponse, Route
    from mcpkit.server.core.source import Source
    from mcpkit.server.stores.base import Store, StoreBackend, StoreError
    from mcpkit.support.proxies import http_transport
    from mcpkit.support.text import printable
    from mcpkit.transports.base import Endpoint, Transport
    from mcpkit.transports.config import ServerConfig
    from mcpkit.transports.connection import Connection, ConnectOptions, StreamConnection
    from mcpkit.transports.memory import MemoryConnection
    from mcpkit.transports.streams.server import serve_stream
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "mcpkit.cli.invocation": ["Invocation", "takes_call"],
            "mcpkit.cli.seam": ["with_host"],
            "mcpkit.credentials.backend": ["CredentialBackend"],
            "mcpkit.discovery.globs": ["globs_after"],
            "mcpkit.discovery.provider": ["ConfigFile", "Definition", "Dialect", "Provider"],
            "mcpkit.discovery.scan": ["Scan"],
            "mcpkit.errors": ["ConfigError", "TransportError"],
            "mcpkit.plugin.hooks": ["hookimpl"],
            "mcpkit.plugin.policy": ["Policy", "ServerEvent", "ToolCall", "Upstream"],
            "mcpkit.protocol.view_policy": ["view_faults"],
            "mcpkit.search.keywords": ["KeywordRanker"],
            "mcpkit.search.ranker": ["Ranker", "ToolText"],
            "mcpkit.server.core.extension": ["Extension", "Records", "Site"],
            "mcpkit.server.core.routes": ["HttpRequest", "HttpResponse", "Route"],
            "mcpkit.server.core.raw": ["RawPrompt", "RawResource", "RawTool"],
            "mcpkit.server.core.source": ["Source"],
            "mcpkit.server.stores.base": ["Store", "StoreBackend", "StoreError"],
            "mcpkit.support.proxies": ["http_transport"],
            "mcpkit.support.text": ["printable"],
            "mcpkit.transports.base": ["Endpoint", "Transport"],
            "mcpkit.transports.config": ["ServerConfig"],
            "mcpkit.transports.connection": ["ConnectOptions", "Connection", "StreamConnection"],
            "mcpkit.transports.memory": ["MemoryConnection"],
            "mcpkit.transports.streams.server": ["serve_stream"],
        },
    )

__all__ = [
    "ConfigError",
    "ConfigFile",
    "ConnectOptions",
    "Connection",
    "CredentialBackend",
    "Definition",
    "Dialect",
    "Endpoint",
    "Extension",
    "HttpRequest",
    "HttpResponse",
    "Invocation",
    "KeywordRanker",
    "MemoryConnection",
    "Policy",
    "Provider",
    "Ranker",
    "RawPrompt",
    "RawResource",
    "RawTool",
    "Records",
    "Route",
    "Scan",
    "ServerConfig",
    "ServerEvent",
    "Site",
    "Source",
    "Store",
    "StoreBackend",
    "StoreError",
    "StreamConnection",
    "ToolCall",
    "ToolText",
    "Transport",
    "TransportError",
    "Upstream",
    "globs_after",
    "hookimpl",
    "http_transport",
    "printable",
    "serve_stream",
    "takes_call",
    "view_faults",
    "with_host",
]
