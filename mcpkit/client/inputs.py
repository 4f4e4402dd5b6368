"""Answers a server's questions from the caller's callbacks, the same way in both eras."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mcpkit.client.types import Defaults, Question
from mcpkit.errors import ConfigError, McpkitError, ProtocolError
from mcpkit.protocol.content import as_block
from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.names import METHOD_NOT_FOUND
from mcpkit.support.text import quoted

ANSWERERS = ("on_elicit", "on_sample", "on_input")
_CURES = {
    "elicitation/create": "on_elicit",
    "sampling/createMessage": "on_sample",
    "roots/list": "roots",
}


async def invoke(callback: Callable[..., Any], *args: Any) -> Any:
    """Call a plain or an async function."""
    result = callback(*args)
    return await result if isinstance(result, Awaitable) else result


class Inputs:
    def __init__(
        self,
        server: str,
        roots: Sequence[str | PathLike[str]] | None,
        capabilities: Json | None,
        auth_extensions: Sequence[str] = (),
    ) -> None:
        self._auth_extensions = auth_extensions
        self._server = server
        if isinstance(roots, str | PathLike):
            roots = [roots]
        try:
            self._roots = None if roots is None else [_root(root) for root in roots]
        except (TypeError, ValueError):
            raise ConfigError("roots must be a list of paths or file:// URIs.") from None
        given = dict(capabilities or {})
        self._extensions = given.pop("extensions", None)
        if not isinstance(self._extensions, Mapping | None):
            raise ConfigError('"extensions" must be a dict, such as {"example.com/charts": {}}.')
        # To declare extensions is not to withdraw what the callbacks can answer.
        replaces = capabilities is not None and bool(given or not self._extensions)
        self._given = given if replaces else None

    def capabilities(self, options: Defaults, implied: Json) -> Json:
        """What the client declares. `implied` are the extensions that it has in this era."""
        declared = self._answerable(options) if self._given is None else dict(self._given)
        if self._extensions == {}:
            return declared | {"extensions": {}}
        merged = {**implied, **{id: {} for id in self._auth_extensions}, **(self._extensions or {})}
        extensions = {name: value for name, value in merged.items() if value is not None}
        return declared | {"extensions": extensions} if extensions else declared

    def _answerable(self, options: Defaults) -> Json:
        """What a server may ask, given these callbacks."""
        anything = options.get("on_input")
        declared: Json = {}
        if anything or options.get("on_elicit"):
            declared["elicitation"] = {"form": {}, "url": {}}
        if anything or options.get("on_sample"):
            declared["sampling"] = {}
        if anything or self._roots is not None:
            declared["roots"] = {}
        return declared

    async def answer(self, method: str, params: Json, options: Defaults) -> Json:
        try:
            if method == "elicitation/create" and (on_elicit := options.get("on_elicit")):
                question = _question(params, self._server)
                return _elicited(question, await invoke(on_elicit, question))
            if method == "sampling/createMessage" and (on_sample := options.get("on_sample")):
                return _sampled(await invoke(on_sample, params))
            if method == "roots/list" and self._roots is not None:
                return {"roots": self._roots}
            if on_input := options.get("on_input"):
                return dict(await invoke(on_input, method, params))
        except McpkitError:
            raise
        except Exception as error:
            text = f"The callback for {quoted(method)} failed: {type(error).__name__}: {error}"
            raise McpkitError(text) from error
        raise ProtocolError(
            METHOD_NOT_FOUND,
            f"The server asked for {quoted(method)}, which this client cannot answer. "
            f"Give it {_CURES.get(method, 'on_input')}.",
        )


def _root(root: str | PathLike[str]) -> Json:
    if isinstance(root, str) and root.startswith("file://"):
        return {"uri": root}
    path = Path(root).resolve()
    return {"uri": path.as_uri(), "name": path.name}


def _question(params: Json, server: str) -> Question:
    url = optional(params, "url", str) if params.get("mode") == "url" else None
    schema = optional(params, "requestedSchema", dict) or {}
    return Question(optional(params, "message", str) or "", schema, url, params, server)


def _elicited(question: Question, answer: Any) -> Json:
    if answer is None or answer is False:
        return {"action": "cancel" if answer is None else "decline"}
    if answer is not True and not isinstance(answer, Mapping):
        raise TypeError("on_elicit must return a dict of values, True, False or None")
    if question.url is not None:
        return {"action": "accept"}
    declared = optional(question.schema, "properties", dict) or {}
    fields = {name: field for name, field in declared.items() if isinstance(field, dict)}
    content = {name: field.get("default") for name, field in fields.items()}
    if answer is not True:
        content.update((name, value) for name, value in answer.items() if value is not None)
    elif [field.get("type") for field in fields.values()] == ["boolean"]:
        content = dict.fromkeys(fields, True)  # A yes to a yes-or-no question.
    return {"action": "accept", "content": {k: v for k, v in content.items() if v is not None}}


def _sampled(answer: Any) -> Json:
    members = answer if isinstance(answer, dict) else {"content": as_block(answer).to_wire()}
    return {"role": "assistant", "model": "unknown", **members}
