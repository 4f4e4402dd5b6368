"""From a server's entry and its host's options to what one `Client` is given."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from mcpkit.client.settings import CONNECT_TIMEOUT
from mcpkit.discovery.entry import Entry
from mcpkit.host.options import ConnectionOptions
from mcpkit.host.secrets import Secrets, is_remote
from mcpkit.host.shared import Shared
from mcpkit.host.upstream import Offer
from mcpkit.protocol.messages import Json
from mcpkit.transports.builtin import CONNECTOR
from mcpkit.transports.config import ServerConfig

# An entry's `timeout` covers connecting too, but some tools write hours there.
MAX_CONNECT_SECONDS = 300.0


class Dialled(Protocol):
    """What is needed here of a link."""

    entry: Entry | None
    offer: Offer
    secrets: Secrets


L = TypeVar("L", bound=Dialled)


async def launch_for(link: L, shared: Shared[L]) -> ServerConfig:
    """Its config with the secrets filled in, as the policies leave it."""
    config = await link.secrets.resolve(link.offer.config, link.entry)
    inherit = config.inherit_env and shared.options.get("inherit_env", True)
    env = {**config.env, **(shared.identity.env if shared.serving else {})}
    config = replace(config, name=link.offer.name, env=env, inherit_env=inherit)
    config = shared.policies.launch(link.offer, config)
    if shared.connector and config.transport == "stdio":
        connector = {CONNECTOR: partial(shared.connector, link, config)}
        config = replace(config, options={**config.options, **connector})
    return config


async def options_for(link: L, shared: Shared[L], config: ServerConfig) -> dict[str, Any]:
    """The options of a client of `config`. They always have a `connect_timeout`."""
    policies = shared.policies

    def saw(direction: Any, message: Json) -> None:
        if shared.on_wire:
            shared.on_wire(link, direction, message)
        if policies.traffic:
            link.offer.report(policies, direction, message=message)

    def heard(line: str) -> None:
        if shared.on_stderr:
            shared.on_stderr(link, line)
        link.offer.report(policies, "stderr", line)

    options = {key: shared.options.get(key) for key in ConnectionOptions.__optional_keys__}
    options["timeout"] = config.timeout or options["timeout"]
    options["connect_timeout"] = (
        config.connect_timeout
        or min(config.timeout or 0, MAX_CONNECT_SECONDS)
        or options["connect_timeout"]
        or CONNECT_TIMEOUT
    )
    if shared.stray_input and not options["on_input"]:
        options["on_input"] = partial(shared.stray_input, link)
    if shared.on_wire or policies.traffic:
        options["on_wire"] = saw
    if shared.on_stderr or policies.observes:
        options["on_stderr"] = heard
    if is_remote(config):
        options["auth"] = await link.secrets.http_auth(config)
    return options
