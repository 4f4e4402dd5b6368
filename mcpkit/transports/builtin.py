"""The built-in transports, registered through the same hook as a third party's.

Each side is imported on first use, so that a stdio server loads no HTTP or client code.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcpkit.plugin.hooks import hookimpl
from mcpkit.transports.base import Endpoint, Transport

if TYPE_CHECKING:
    from mcpkit.transports.config import ServerConfig
    from mcpkit.transports.connection import Connection, ConnectOptions


class Stdio(Transport):
    name = "stdio"

    def prepare(self) -> None:
        from mcpkit.transports.stdio_server import claim_stdio

        claim_stdio()

    async def serve(self, endpoint: Endpoint, **options: Any) -> None:
        from mcpkit.transports.stdio_server import serve

        await serve(endpoint, **options)

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        from mcpkit.transports.stdio_client import connect

        return await connect(config, options)


class StreamableHttp(Transport):
    name = "http"

    async def serve(self, endpoint: Endpoint, **options: Any) -> None:
        from mcpkit.transports.http_server import serve

        await serve(endpoint, **options)

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        from mcpkit.transports.http_client import connect

        return await connect(config, options)


class HttpSse(Transport):
    name = "sse"

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        from mcpkit.transports.sse_client import connect

        return await connect(config, options)


class Memory(Transport):
    name = "memory"

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        from mcpkit.transports.memory import connect

        return await connect(config, options)


@hookimpl
def mcpkit_transports() -> list[Transport]:
    return [Stdio(), StreamableHttp(), HttpSse(), Memory()]
