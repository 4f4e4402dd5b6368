"""The host for scripts, plain tests and notebooks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self, Unpack

from mcpkit.client import SyncClient
from mcpkit.client.settings import Target
from mcpkit.discovery.servers import StrPath
from mcpkit.discovery.variables import Inputs
from mcpkit.host.host import Host
from mcpkit.host.link import ServerStatus
from mcpkit.host.options import HostOptions
from mcpkit.host.tools import Tools
from mcpkit.support.blocking import LoopThread, blocking, off_loop


class SyncHost:
    """`Host` without `await`. Its servers are looked after in a thread, between calls too."""

    def __init__(
        self, servers: Mapping[str, Target] | None = None, **options: Unpack[HostOptions]
    ) -> None:
        self._loop = LoopThread()
        self._wrap(Host(servers, **off_loop(options)))

    def _wrap(self, host: Host) -> None:
        self._inner = host
        host._fleet.call = self.call

    @classmethod
    def discover(
        cls,
        project: StrPath | None = None,
        *,
        config: StrPath | None = None,
        trust_all: bool = False,
        inputs: Inputs | None = None,
        **options: Unpack[HostOptions],
    ) -> Self:
        twin, moved = cls(), off_loop(options)
        twin._wrap(
            Host.discover(project, config=config, trust_all=trust_all, inputs=inputs, **moved)
        )
        return twin

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def connect(self) -> None:
        was_open = self._inner._open
        try:
            self._loop.run(self._inner.connect)
        except BaseException:
            if not was_open:
                self.close()
            raise

    def close(self) -> None:
        self._loop.run(self._inner.close)
        self._loop.stop()

    @property
    def tools(self) -> Tools:
        return self._inner.tools

    @property
    def servers(self) -> dict[str, ServerStatus]:
        return self._inner.servers

    @property
    def errors(self) -> dict[str, str]:
        return self._inner.errors

    @property
    def warnings(self) -> list[str]:
        return self._inner.warnings

    def client(self, server: str) -> SyncClient:
        """One server's present connection, for its resources and prompts. The host closes it."""
        twin = SyncClient.__new__(SyncClient)
        twin._inner, twin._loop = self._loop.run(self._inner.client, server), self._loop
        return twin

    wait = blocking(Host.wait)
    refresh = blocking(Host.refresh)
    reload = blocking(Host.reload)
    call = blocking(Host.call)
    start_tool = blocking(Host.start_tool)
    get_task = blocking(Host.get_task)
    wait_task = blocking(Host.wait_task)
    cancel_task = blocking(Host.cancel_task)
    command = blocking(Host.command)
