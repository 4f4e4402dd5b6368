"""`OpenAPI`: a source of tools, one for each operation of a document."""

from __future__ import annotations

import logging
import math
import os
import ssl
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import anyio
from pydantic_core import from_json, to_json

from mcpkit import ConfigError, Request, Server, ToolResult
from mcpkit.plugin import RawTool, Source
from mcpkit_openapi.catalog import read_tools
from mcpkit_openapi.credentials import Credentials, checked_headers
from mcpkit_openapi.document import Document, shown, table
from mcpkit_openapi.loading import Loader
from mcpkit_openapi.model import Operation
from mcpkit_openapi.network import Network
from mcpkit_openapi.operations import OperationReader
from mcpkit_openapi.redaction import Redactor
from mcpkit_openapi.selection import Selection
from mcpkit_openapi.settings import MAX_RESPONSE_BYTES, NO_SERVER, TIMEOUT, Settings
from mcpkit_openapi.urls import is_web, origin

if TYPE_CHECKING:
    from mcpkit_openapi.service import Service

log = logging.getLogger("mcpkit.openapi")


class DescribedApp(Protocol):
    """A FastAPI app."""

    def openapi(self) -> dict[str, Any]: ...


class OpenAPI(Source):
    """The operations of a REST API, as tools for `server.add()`. The document is read at once.

    Patterns may hold `*` and ignore letter case. An operation must match each kind that is given.

    Args:
        spec: A document's path or URL, the parsed document, or a FastAPI app to call in process.
        base_url: Where the service is, in place of the document's servers.
        credentials: A secret for each security scheme, by the scheme's name in the document.
        headers: Sent with every request.
        tags: Patterns for the tags to offer.
        methods: Patterns for the methods to offer.
        paths: Patterns for the paths to offer.
        names: Patterns for the tool names or operation ids to offer.
        exclude: Patterns for tags, methods, paths or names to leave out.
        read_only: Whether to offer only methods that change nothing.
        allow_refs: Whether to follow references to other files and URLs.
        timeout: The seconds that a call may take in all.
        max_response_bytes: How much of an answer is read.
        verify: Whether to check certificates, or a file or context with the authorities to trust.
        proxy: The URL of a proxy, in place of the environment's.
        app_lifespan: Whether to start and stop the app. Turn it off if something else does.

    Attributes:
        warnings: What was left out, and why. Each is logged too.

    Raises:
        ConfigError: The document cannot be read, or an option is unusable.
    """

    def __init__(
        self,
        spec: str | os.PathLike[str] | Mapping[str, Any] | DescribedApp,
        *,
        base_url: str | None = None,
        credentials: Mapping[str, str | Mapping[str, str]] | None = None,
        headers: Mapping[str, str] | None = None,
        tags: Sequence[str] = (),
        methods: Sequence[str] = (),
        paths: Sequence[str] = (),
        names: Sequence[str] = (),
        exclude: Sequence[str] = (),
        read_only: bool = False,
        allow_refs: bool = False,
        timeout: float = TIMEOUT,
        max_response_bytes: int = MAX_RESPONSE_BYTES,
        verify: bool | str | os.PathLike[str] | ssl.SSLContext = True,
        proxy: str | None = None,
        app_lifespan: bool = True,
    ) -> None:
        if base_url is not None and not origin(base_url):
            raise ConfigError("The base URL must be whole, such as https://api.example.com/v1.")
        if not (0 < timeout < math.inf and 0 < max_response_bytes < math.inf):
            raise ConfigError("The timeout and the limit on responses must be above 0.")
        app = spec if hasattr(spec, "openapi") else None
        base_url = base_url or ("http://localhost" if app else None)
        redactor, network = Redactor(), Network.of(verify, proxy)
        headers = checked_headers(headers or {}, redactor)
        loader = Loader(
            headers, origin(base_url or (spec if isinstance(spec, str) else "")), network
        )
        document = _load(spec, loader, allow_refs)
        self._title = str(table(document.root.get("info")).get("title") or "OpenAPI")
        self.warnings: list[str] = []
        # By the thread of their event loop, since no other loop can use their connections.
        self._services: dict[int, _LazyService] = {}
        self._settings = Settings(
            app=app,
            app_lifespan=app_lifespan,
            credentials=Credentials(document, credentials or {}, headers, redactor),
            redactor=redactor,
            paths=list(table(document.root.get("paths"))),
            network=network,
            timeout=timeout,
            max_response_bytes=int(max_response_bytes),
        )
        reader = OperationReader(document, base_url, self._settings.credentials.supplied)
        selection = Selection(
            _patterns(tags),
            _patterns(methods),
            _patterns(paths),
            _patterns(names),
            _patterns(exclude),
            read_only,
        )
        tools = list(read_tools(document, reader, selection, self._warn))
        if not tools:
            self._warn("There are no tools: the document has no usable operation that is chosen.")
        elif not all(operation.server for _, operation, _ in tools):
            self._warn(NO_SERVER)
        self.offer(RawTool(wire, partial(self._call, each), tags=own) for wire, each, own in tools)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Keep the connections to the service, or the app, open while the server runs."""
        try:
            async with AsyncExitStack() as stack:
                lazy = self._services[threading.get_ident()] = _LazyService(self._settings, stack)
                if self._settings.app:
                    await lazy.opened()
                yield
        finally:
            del self._services[threading.get_ident()]

    async def _call(self, operation: Operation, request: Request) -> ToolResult:
        service = await self._services[threading.get_ident()].opened()
        return await service.call(operation, request.params.get("arguments") or {})

    def _warn(self, text: str) -> None:
        self.warnings.append(text)
        log.warning("%s", text)


class _LazyService:
    """Listing tools needs no HTTP client and no validator, so those wait for a call."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self._opening = anyio.Lock()
        self._service: Service | None = None

    async def opened(self) -> Service:
        if self._service is None:
            from mcpkit_openapi.service import open_service

            async with self._opening:
                opening = open_service(self._settings)
                self._service = self._service or await self._stack.enter_async_context(opening)
        return self._service


def server_for(spec: str, *, search: bool = False, **options: Any) -> Server:
    """A whole server for one document, as the command and a config entry have it."""
    source = OpenAPI(spec, **options)
    server = Server(source._title, search=search)  # noqa: SLF001 - of this module
    server.add(source)
    return server


def _patterns(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else list(given)


def _load(spec: Any, loader: Loader, allow_refs: bool) -> Document:
    label, uri = "the OpenAPI document", ""
    try:
        if isinstance(spec, str) and is_web(spec):
            label += f" at {origin(spec) or 'that URL'}"  # The rest may hold a key.
            root, uri = loader.load(spec)
        elif isinstance(spec, str | os.PathLike):
            label += f" {shown(spec)}"
            path = Path(os.path.expanduser(spec))  # noqa: PTH111 - Path's can raise.
            is_uri = str(spec).startswith("file://")
            root, uri = loader.load(str(spec) if is_uri else path.resolve().as_uri())
        elif isinstance(spec, Mapping) or hasattr(spec, "openapi"):
            # By way of JSON, since a YAML library may have left dates in it, or numbers as keys.
            content = dict(spec) if isinstance(spec, Mapping) else spec.openapi()
            root = from_json(to_json(content, inf_nan_mode="null"))
        else:
            raise ValueError("give a path, a URL, a parsed document or a FastAPI app")
        return Document(root, uri, loader if allow_refs else None)
    except ValueError as error:
        raise ConfigError(f"Cannot read {label}: {error}.") from None
