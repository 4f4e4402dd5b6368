"""The author's side: views, and the `meta` that ties a tool to one."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from mcpkit import DefinitionError, ResourceNotFoundError, resource
from mcpkit.plugin import Extension, Source, view_faults

Audience = Literal["model", "app"]
Permission = Literal["camera", "microphone", "geolocation", "clipboardWrite"]

VIEW_TYPE = "text/html;profile=mcp-app"
MAX_VIEW_BYTES = 8 * 1024 * 1024
_URI = re.compile(r"ui://[^\s{}]+")


@dataclass(frozen=True, kw_only=True)
class Csp:
    """The origins that a view may reach, such as "https://*.example.com". By default, none.

    Args:
        connect: For `fetch` and WebSockets.
        resources: For scripts, styles, images, fonts and media.
        frames: For nested frames.
        base_uris: For the `<base>` element.
    """

    connect: Sequence[str] = ()
    resources: Sequence[str] = ()
    frames: Sequence[str] = ()
    base_uris: Sequence[str] = ()


_CSP_KEYS = {
    "connect": "connectDomains",
    "resources": "resourceDomains",
    "frames": "frameDomains",
    "base_uris": "baseUriDomains",
}


@dataclass(frozen=True)
class _Page:
    source: Path | str
    settings: dict[str, Any]

    def html(self) -> str:
        """Raises ValueError, which names no folder, since a client may see it."""
        if isinstance(self.source, str):
            return self.source
        try:
            with self.source.open("rb") as file:
                data = file.read(MAX_VIEW_BYTES + 1)
        except OSError as error:
            raise ValueError(f"it cannot be read ({error.strerror})") from None
        if len(data) > MAX_VIEW_BYTES:
            raise ValueError("it is over 8 MiB. Load its large parts from an origin in its Csp")
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeError:
            raise ValueError("it is not UTF-8 or UTF-16. Save it as UTF-8") from None

    def as_resource(self, uri: str) -> Callable[[], str]:
        meta = {"ui": self.settings} if self.settings else {}

        @resource(uri, name=uri.rpartition("/")[2] or uri, mime_type=VIEW_TYPE, meta=meta)
        def read() -> str:
            """A tool's view, for a client that shows MCP Apps."""
            try:
                return self.html()
            except ValueError as error:
                raise ResourceNotFoundError(f"The view {uri} is unusable: {error}.") from None

        return read


class Apps(Extension, Source):
    """MCP Apps for one server: pass it to `Server(extensions=[...])`, and call `view`."""

    id = "io.modelcontextprotocol/ui"

    def __init__(self) -> None:
        self._pages: dict[str, _Page] = {}
        self._resources: list[Callable[[], str]] = []

    def view(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        html: str | None = None,
        uri: str | None = None,
        csp: Csp | None = None,
        permissions: Iterable[Permission] = (),
        visibility: Iterable[Audience] | None = None,
        border: bool | None = None,
        domain: str | None = None,
    ) -> dict[str, Any]:
        """Serve an HTML document, and return the `meta=` of a tool whose calls it shows.

        Args:
            file: The document, which is read anew for each request. A relative path starts at
                the folder of the Python file that calls this.
            html: The document itself, in place of a file.
            uri: Its `ui://` address. By default it is made from the file's name, or the text.
            csp: The origins that it may reach.
            permissions: What it asks of the browser. A host may refuse.
            visibility: Who may call the tool; by default both "model" and "app".
            border: Whether it prefers a border. By default the host decides.
            domain: The origin that it asks to run in, in the form that its host defines.

        Raises:
            DefinitionError: The document is unusable, an option is malformed, or another view
                has that URI.
        """
        frame = inspect.currentframe()
        caller = frame and frame.f_back and frame.f_back.f_globals.get("__file__")
        source = _source(file, html, Path(caller).parent if caller else Path())
        label = str(source) if isinstance(source, Path) else uri or "from html="
        uri = _default_uri(source) if uri is None else uri
        ui = {"resourceUri": uri} | ({} if visibility is None else _audiences(visibility))
        try:
            self._add(uri, _Page(source, _settings(csp, permissions, border, domain)))
        except ValueError as error:
            raise DefinitionError(f"Cannot serve the view {label}: {error}.") from None
        # Hosts that predate `_meta.ui` read the flat key.
        return {"ui": ui, "ui/resourceUri": uri}

    def _add(self, uri: str, page: _Page) -> None:
        if not (isinstance(uri, str) and _URI.fullmatch(uri)):
            raise ValueError(f"its uri must be like 'ui://shop/cart.html', not {uri!r}")
        if not page.html().strip():
            raise ValueError("it is empty")
        if uri not in self._pages:
            self._pages[uri] = page
            self._resources.append(page.as_resource(uri))
            self.offer(self._resources)
        elif self._pages[uri] != page:
            raise ValueError(f"{uri} already has another document or policy. Give this one a uri=")


def visibility(*audiences: Audience) -> dict[str, Any]:
    """The `meta=` of a tool that has no view of its own, and is not for everyone.

    Args:
        audiences: "app" keeps it for the server's views, and "model" keeps it from them.

    Raises:
        DefinitionError: None is given, or one is neither of those.
    """
    return {"ui": _audiences(audiences)}


def _audiences(given: Iterable[str]) -> dict[str, Any]:
    audiences = _listed(given)
    if not audiences or any(each not in ("model", "app") for each in audiences):
        raise DefinitionError(f'A visibility is "model", "app" or both, not {audiences}.')
    return {"visibility": audiences}


def _listed(given: Any) -> list[Any]:
    """One word stands for a list of it, and not of its letters."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _source(file: object, html: object, folder: Path) -> Path | str:
    if file is None and isinstance(html, str):
        return html
    if html is not None or not isinstance(file, str | os.PathLike):
        raise DefinitionError('A view takes either a file, as in view("chart.html"), or html=.')
    if isinstance(file, str) and file.lstrip().startswith("<"):
        raise DefinitionError("That is a document, not a file's name. Write view(html=...).")
    return (folder / os.path.expanduser(file)).resolve()  # noqa: PTH111 - Path's can raise.


def _default_uri(source: Path | str) -> str:
    if isinstance(source, Path):
        return f"ui://views/{quote(source.name)}"
    return f"ui://views/{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:12]}.html"


def _settings(
    csp: Csp | None, permissions: Iterable[str], border: bool | None, domain: str | None
) -> dict[str, Any]:
    if not isinstance(csp, Csp | None):
        raise ValueError('its csp must be like Csp(connect=["https://example.com"])')
    lists = {key: _listed(getattr(csp or Csp(), name)) for name, key in _CSP_KEYS.items()}
    every: dict[str, Any] = {
        "csp": {key: origins for key, origins in lists.items() if origins} or None,
        "permissions": {str(name): {} for name in _listed(permissions)} or None,
        "prefersBorder": border,
        "domain": domain,
    }
    settings = {key: value for key, value in every.items() if value is not None}
    if faults := view_faults(settings):
        raise ValueError("; ".join(faults))
    return settings
