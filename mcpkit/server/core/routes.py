"""Plain HTTP routes beside the MCP endpoint: what one is, what it is given and what it returns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote

from mcpkit.errors import DefinitionError, HttpError
from mcpkit.protocol.bulk import decode_bounded
from mcpkit.protocol.headers import TOKEN
from mcpkit.protocol.messages import MessageError, encode
from mcpkit.support.text import quoted

if TYPE_CHECKING:
    from mcpkit.server.core.request import Identity

MAX_FORM_FIELDS = 1000

_PARAMETER = re.compile(r"\{([A-Za-z_]\w*)(?::(str|path|int))?\}")
_PATTERNS = {None: "[^/]+", "str": "[^/]+", "path": ".*", "int": "[0-9]{1,18}"}
_FIELD_VALUE = re.compile(r"[\t\x20-\x7e\x80-\xff]*")

HeaderItems = Mapping[str, str] | Iterable[tuple[str, str]]


class BadRequestError(HttpError):
    """What a request's own body is to blame for, unlike a failure of some other server."""


def decode_query(data: bytes) -> dict[str, str]:
    """The parameters of a query or a form. Of a name that is repeated, the last value counts."""
    return dict(parse_qsl(data.decode(errors="replace"), keep_blank_values=True))


class HttpRequest:
    """What the handler of a route is given.

    `body`, `json` and `form` give what was sent.

    Attributes:
        method: The HTTP method, in capitals.
        path: The decoded path, with any prefix that the app is served under.
        path_params: The values of the route's `{name}` parts.
        headers: The headers, by lower-case name.
        identity: Who is calling; None if nobody was authenticated.
        scope: The ASGI scope, for the rest, such as `client` and `root_path`.
    """

    def __init__(
        self,
        scope: MutableMapping[str, Any],
        headers: Mapping[str, str],
        path_params: Mapping[str, Any],
        identity: Identity | None,
        body: bytes,
    ) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.path_params = path_params
        self.headers = headers
        self.identity = identity
        self.scope = scope
        self._body = body

    @cached_property
    def query(self) -> Mapping[str, str]:
        """The URL's decoded parameters. Of a name that is repeated, the last value counts."""
        return decode_query(self.scope.get("query_string", b""))

    @cached_property
    def cookies(self) -> Mapping[str, str]:
        """The cookies, by name. Of a name that is repeated, the first value counts."""
        pairs = (pair.partition("=") for pair in self.headers.get("cookie", "").split(";")[::-1])
        return {name.strip(): value.strip().strip('"') for name, equals, value in pairs if equals}

    async def body(self) -> bytes:
        """The body, which is within the route's `max_body_bytes`."""
        return self._body

    async def json(self) -> Any:
        """The body as JSON.

        Raises:
            HttpError: It is not JSON. Left to rise, this is answered with 400.
        """
        try:
            return decode_bounded(self._body)
        except MessageError as error:
            raise BadRequestError(error.message, 400) from None

    async def form(self) -> Mapping[str, str]:
        """The fields of an `application/x-www-form-urlencoded` body.

        Raises:
            HttpError: It is of another type (415), or has more than 1,000 fields (413).
        """
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind != "application/x-www-form-urlencoded":
            raise BadRequestError("Send Content-Type: application/x-www-form-urlencoded.", 415)
        if self._body.count(b"&") >= MAX_FORM_FIELDS:
            raise BadRequestError(f"A form may have {MAX_FORM_FIELDS:,} fields. Send fewer.", 413)
        return decode_query(self._body)


class HttpResponse:
    """A whole response.

    Args:
        body: Text, which is sent as UTF-8, or bytes.
        status: The status code.
        headers: A mapping, or pairs if a name such as `set-cookie` is repeated.
        content_type: By default `text/plain` for text and `application/octet-stream` for bytes.

    Raises:
        ValueError: The status is not one, or a header has a character that HTTP forbids.
    """

    def __init__(
        self,
        body: str | bytes = "",
        status: int = 200,
        headers: HeaderItems = (),
        *,
        content_type: str | None = None,
    ) -> None:
        if not (isinstance(status, int) and 200 <= status <= 599):
            raise ValueError(f"The status must be a number from 200 to 599, not {quoted(status)}.")
        self.status = status
        self.body = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
        self.headers = _pairs(headers)
        if self.body and all(name != "content-type" for name, _ in self.headers):
            text = isinstance(body, str)
            usual = "text/plain; charset=utf-8" if text else "application/octet-stream"
            self.headers += _pairs({"content-type": content_type or usual})

    @classmethod
    def json(cls, value: Any, status: int = 200, headers: HeaderItems = ()) -> HttpResponse:
        """A response that holds a value as JSON.

        Args:
            value: What to send.
            status: The HTTP status.
            headers: Further headers, as a mapping or as pairs.

        Raises:
            ValueError: JSON cannot hold the value.
        """
        return cls(encode(value), status, headers, content_type="application/json")

    @classmethod
    def html(cls, page: str, status: int = 200, headers: HeaderItems = ()) -> HttpResponse:
        """A page, as it is given: pass text from others through `html.escape` first.

        Args:
            page: The whole document.
            status: The HTTP status.
            headers: Further headers, as a mapping or as pairs.
        """
        return cls(page, status, headers, content_type="text/html; charset=utf-8")

    @classmethod
    def redirect(cls, url: str, status: int = 303, headers: HeaderItems = ()) -> HttpResponse:
        """Send the client to `url`, in which whatever a URL cannot hold is percent-encoded.

        Args:
            url: Where to go.
            status: The HTTP status.
            headers: Further headers, as a mapping or as pairs.
        """
        location = quote(url, safe="%/:?#[]@!$&'()*+,;=")
        return cls(b"", status, [*_pairs(headers), ("location", location)])


def _pairs(headers: HeaderItems) -> list[tuple[str, str]]:
    pairs = list(headers.items() if isinstance(headers, Mapping) else headers)
    for name, value in pairs:
        if not (TOKEN.fullmatch(name) and _FIELD_VALUE.fullmatch(value)):
            raise ValueError(f"The header {quoted(name)} has a character that HTTP forbids.")
    return [(name.lower(), value.strip()) for name, value in pairs]


@dataclass(frozen=True)
class Route:
    """A path that the HTTP app serves beside the MCP endpoint.

    Args:
        path: It starts with `/`. `{name}` matches a segment, `{name:int}` a number, and
            `{name:path}` the rest.
        handler: `async def handler(request)`, or a plain function, which runs in a thread. It
            returns text, bytes, a dict or list (as JSON), None (204), an `HttpResponse`, or an
            ASGI response such as Starlette's.
        methods: The HTTP methods. GET brings HEAD with it.
        auth: Whether callers need a token, if the server has `auth`.
        any_origin: Whether pages of every origin may call it, with CORS and without cookies.
        max_body_bytes: A larger body is refused with 413.

    Raises:
        DefinitionError: An argument is not as described.
    """

    path: str
    handler: Callable[[HttpRequest], Any]
    methods: Iterable[str] = ("GET",)
    auth: bool = True
    any_origin: bool = False
    max_body_bytes: int = 1024 * 1024

    def __post_init__(self) -> None:
        given = [self.methods] if isinstance(self.methods, str) else list(self.methods)
        if problem := self._problem(given):
            raise DefinitionError(f"Cannot make the route {quoted(self.path)}: {problem}.")
        methods = {method.upper() for method in given}
        methods |= {"HEAD"} if "GET" in methods else set()
        object.__setattr__(self, "methods", tuple(sorted(methods)))

    def _problem(self, methods: list[str]) -> str | None:
        if not (isinstance(self.path, str) and self.path.startswith("/")):
            return 'its path must start with "/", as in @server.route("/version")'
        if set(_PARAMETER.sub("", self.path)) & set("?#{}"):
            return "its path may hold {name}, {name:int} and {name:path}, but no query"
        if not (methods and all(type(each) is str and TOKEN.fullmatch(each) for each in methods)):
            return 'its methods must be a list such as ["GET", "POST"]'
        if not callable(self.handler):
            return "its handler must be a function that takes the request"
        if type(self.max_body_bytes) is not int or self.max_body_bytes < 0:
            return "its max_body_bytes must be a number of bytes"
        return None


class RouteTable:
    """A server's routes. A literal path wins; among the rest, the first that was added."""

    def __init__(self) -> None:
        self._entries: list[tuple[Route, re.Pattern[str], list[tuple[str, str]]]] = []

    def __iter__(self) -> Iterator[Route]:
        return (route for route, *_ in self._entries)

    def add(self, route: Route) -> None:
        """Raises DefinitionError if another route has that path and one of its methods."""
        parts = _PARAMETER.split(route.path)
        texts, parameters = parts[::3], list(zip(parts[1::3], parts[2::3], strict=True))
        groups = [f"({_PATTERNS[kind]})" for _, kind in parameters]
        source = "".join(re.escape(a) + b for a, b in zip(texts, [*groups, ""], strict=True))
        for other, pattern, _ in self._entries:
            if pattern.pattern == source and set(other.methods) & set(route.methods):
                raise DefinitionError(
                    f"The route {quoted(route.path)} is already served. Give it another path."
                )
        entries = [*self._entries, (route, re.compile(source, re.DOTALL), parameters)]
        self._entries = sorted(entries, key=lambda entry: bool(entry[2]))

    def matching(self, path: str) -> list[tuple[Route, dict[str, Any]]]:
        """The routes at `path`, whatever their methods, each with its parameters."""
        found = []
        for route, pattern, parameters in self._entries:
            if match := pattern.fullmatch(path):
                pairs = zip(parameters, match.groups(), strict=True)
                values = {name: int(v) if kind == "int" else v for (name, kind), v in pairs}
                found.append((route, values))
        return found
