"""What lets a plugin's command reach servers as the built-in commands do."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, Unpack

from mcpkit.cli.hosting import run_host
from mcpkit.cli.sources import source_options
from mcpkit.cli.targets import direct_target, header_option
from mcpkit.host.options import HostOptions

Work = Callable[..., Awaitable[int | None]]


def with_host(**options: Unpack[HostOptions]) -> Callable[[Work], Callable[..., None]]:
    """Make `async def f(host, ...)` a command's function. Put it below click's decorators.

    The command gains `--config`, `--project`, `--trust-all` and `--header`. Its host has the
    user's servers, each started when it is needed and stopped at the end or on a signal. If it
    has a parameter `server` that names a Python file, a module or a URL, the host has that one
    server, and `f` gets its name. What `f` returns is the exit status.

    Args:
        **options: As for `Host`: `lazy`, `patience`, `cache`, `apps`, `keep_digits`, `inherit_env`,
            `max_result_chars`, `policies`, `registry`, `on_change` and `on_approve`; and for each
            server's client `timeout`, `max_timeout`, `connect_timeout`, `max_message_bytes`,
            `capabilities`, `middleware`, `roots`, `log_level`, `verify`, `proxy`, `on_progress`,
            `on_log`, `on_elicit`, `on_sample` and `on_input`.
    """

    def decorate(work: Work) -> Callable[..., None]:
        @wraps(work)
        def command(
            config: Path | None, trust_all: bool, headers: tuple[str, ...], **given: Any
        ) -> None:
            if target := direct_target(given.get("server"), config, headers):
                given["server"] = target.name
            run_host(partial(work, **given), config, trust_all, target=target, **options)

        return header_option(source_options(command))

    return decorate
