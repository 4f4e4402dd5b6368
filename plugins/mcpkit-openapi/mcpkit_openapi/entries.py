"""Config entries of type `openapi`."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcpkit.plugin import ConfigError, Transport
from mcpkit_openapi.urls import is_web

if TYPE_CHECKING:
    from mcpkit.plugin import Connection, ConnectOptions, ServerConfig

_PATTERNS = list, "a list of strings"
_SWITCH = bool, "true or false"
# Each key of an entry, the option that it sets, and what its value must be.
_KEYS = {
    "baseUrl": ("base_url", str, "a URL"),
    "credentials": ("credentials", dict, "an object of scheme names and secrets"),
    **{key: (key, *_PATTERNS) for key in ("tags", "methods", "paths", "names", "exclude")},
    "readOnly": ("read_only", *_SWITCH),
    "search": ("search", *_SWITCH),
    "allowRefs": ("allow_refs", *_SWITCH),
    "maxResponseBytes": ("max_response_bytes", int, "a whole number"),
}
_SPELLINGS = {key.lower(): key for key in _KEYS}


class OpenAPITransport(Transport):
    """Serves the entry's document in the client's own process."""

    name = "openapi"
    config_keys = tuple(_KEYS)

    async def connect(self, config: ServerConfig, options: ConnectOptions) -> Connection:
        import anyio.to_thread

        from mcpkit.plugin import MemoryConnection
        from mcpkit_openapi.source import server_for

        if not (spec := config.url):
            raise ConfigError('An openapi server requires "url": the URL or path of its document.')
        if not (is_web(spec) or spec.startswith(("file://", "~"))):
            spec = str(Path(config.cwd or "", spec))
        chosen = _options(config)
        chosen.update(verify=options.verify, proxy=options.proxy, headers=config.headers)
        if config.timeout:
            chosen["timeout"] = config.timeout
        build = partial(server_for, spec, **chosen)
        server = await anyio.to_thread.run_sync(build, abandon_on_cancel=True)
        return MemoryConnection(server.endpoint, options)


def _all_text(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _options(config: ServerConfig) -> dict[str, Any]:
    options = {}
    for written, value in config.options.items():
        # In any spelling, since a passed-over "read_only" would offer every operation.
        if not (key := _SPELLINGS.get(re.sub(r"(?<=[a-z])[-_ ]", "", written.lower()))):
            continue
        option, kind, wanted = _KEYS[key]
        if kind is list and isinstance(value, str):
            value = [value]
        if not isinstance(value, kind) or (kind is list and not _all_text(value)):
            raise ConfigError(f'"{key}" must be {wanted}.')
        if key == "credentials" and re.search(r"\$\{[\w:]+\}", str(value)):
            raise ConfigError('"credentials" names a variable that is not set. Set it first.')
        options[option] = value
    return options
