"""A function served as a resource, at one URI or at a template of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from mcpkit.errors import ResourceNotFoundError
from mcpkit.protocol.apps import ui_of
from mcpkit.protocol.content import ResourceContents, ResourceLink, annotations_to_wire
from mcpkit.protocol.messages import Json, present
from mcpkit.protocol.uritemplate import UriTemplate
from mcpkit.server.core.failures import not_found
from mcpkit.server.core.feature import ResourceFeature
from mcpkit.server.core.request import Request, invalid_params
from mcpkit.server.core.results import Result, cache_hints, decoded
from mcpkit.server.functions.completions import TextFeature, without_questions
from mcpkit.server.functions.decorators import Mark
from mcpkit.server.functions.home import Home
from mcpkit.server.functions.peers import as_ours
from mcpkit.server.functions.results import as_text
from mcpkit.server.hints.arguments import ArgumentError
from mcpkit.server.hints.signature import alternatives
from mcpkit.support.text import quoted

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S*")


class Resource(TextFeature, ResourceFeature):
    def __init__(self, fn: Callable[..., Any], mark: Mark, home: Home) -> None:
        super().__init__(fn, mark, home)
        options, error = self.options, self.signature.error
        variables = "".join(f"/{{{name}}}" for name in self.arguments.properties)
        self.key = uri = options.get("uri", f"resource://{self.name}{variables}")
        if not isinstance(uri, str) or not _SCHEME.fullmatch(uri):
            raise error(
                f"{uri!r} is not a URI. Give it a scheme and no spaces, as in 'notes://all'."
            )
        try:
            self.template = UriTemplate(uri)
            annotations = annotations_to_wire(
                options.get("audience"), options.get("priority"), options.get("last_modified")
            )
            self._hints = cache_hints(
                options.get("ttl_ms", 0), options.get("cache_scope", "private")
            )
        except ValueError as problem:
            raise error(f"the resource {uri!r} is not valid: {problem}.") from None
        if self.scopes and self._hints["cacheScope"] == "public":
            raise error(
                "it has scopes, so a public cache would leak it. Use cache_scope='private'."
            )
        self._check_variables()
        self._lists = {name for name in self.template.variables if self.arguments.takes_list(name)}
        self._lister = self.helper(options["listing"], 0) if "listing" in options else None
        self.lists = self._lister is not None
        self.listing = "resourceTemplates" if self.template.variables else "resources"
        if self.lists and not self.template.variables:
            raise error("listing= needs a URI template. Add a variable, or leave it out.")
        self._define(
            **{"uriTemplate" if self.template.variables else "uri": uri},
            mimeType=options.get("mime_type") or self._hinted_mime_type(),
            annotations=annotations,
        )

    def _check_variables(self) -> None:
        error, required = self.signature.error, self.arguments.schema.get("required", ())
        for name in self.template.variables:
            if name not in self.arguments.properties:
                raise error(
                    f"{self.key!r} has the variable {name!r}. Add a parameter of that name."
                )
        for name in required:
            if name not in self.template.variables:
                raise error(
                    f"parameter {name!r} is not in {self.key!r}. "
                    f"Add {{{name}}}, or give it a default."
                )

    def _hinted_mime_type(self) -> str | None:
        returns = [
            hint for hint in alternatives(self.signature.returns()) if hint is not type(None)
        ]
        return "text/plain" if returns == [str] else None

    async def call(self, request: Request) -> Result:
        uri = request.params["uri"]
        try:
            variables = self.template.match(uri, self._lists) or {}
        except UnicodeDecodeError:
            raise invalid_params(f"{quoted(uri)} has escapes that are not UTF-8.") from None
        try:
            values = self.arguments.check_text(variables)
            return await self.run(values, request, partial(self._render, uri))
        except ArgumentError as error:
            raise invalid_params(f"Invalid value in {quoted(uri)}: {error}") from None
        except ResourceNotFoundError as error:
            raise not_found(uri, str(error)) from None
        except BaseException as error:
            raise self.protocol_error(error, request) from None

    def aliases(self, uri: str) -> Iterable[str]:
        aliases: Callable[[str], Iterable[str]] = self.options.get("aliases", super().aliases)
        return aliases(uri)

    def _render(self, uri: str, value: Any) -> Result:
        if value is None:
            raise ResourceNotFoundError
        value = as_ours(value, uri)
        items = value if isinstance(value, list | tuple) else [value]
        parts = [as_ours(item, uri) for item in items]
        if not (parts and all(isinstance(part, ResourceContents) for part in parts)):
            if isinstance(value, bytes | bytearray):
                data, mime_type = bytes(value), "application/octet-stream"
                parts = [ResourceContents(uri, data, self.options.get("mime_type", mime_type))]
            else:
                mime_type = "text/plain" if isinstance(value, str) else "application/json"
                mime_type = self.options.get("mime_type", mime_type)
                parts = [ResourceContents(uri, as_text(value), mime_type)]
        contents = [part.to_wire() for part in parts]
        # Editors look for a view's policy on its contents first.
        for wire in contents if (ui := ui_of(self.definition)) else ():
            wire["_meta"] = {"ui": ui, **wire.get("_meta", {})}
        return {"contents": contents, **self._hints}

    async def listed(self, request: Request) -> list[Json]:
        assert self._lister
        try:
            execution = self.execution(request)
            result = await self.perform(self._lister.call, {}, execution, self._entries)
            entries: list[Json] = decoded(without_questions(result))["resources"]
            return entries
        except BaseException as error:
            raise self.protocol_error(error, request) from None

    def _entries(self, found: Iterable[ResourceLink | str]) -> Json:
        shared = present(mimeType=self.definition.get("mimeType"))
        links = (ResourceLink(each, each) if isinstance(each, str) else each for each in found)
        entries = [shared | link.to_wire() for link in links]
        for entry in entries:
            del entry["type"]
        return {"resources": entries}
