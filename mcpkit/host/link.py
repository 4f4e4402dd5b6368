"""One server of a host: its state, its connection, and restarting it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import anyio

from mcpkit.client import Change, Client, Tool
from mcpkit.client.client import session_of
from mcpkit.discovery.entry import Entry
from mcpkit.errors import (
    ConfigError,
    HttpError,
    McpkitError,
    ToolError,
    TransportError,
)
from mcpkit.host.advice import Advisor
from mcpkit.host.dialling import launch_for, options_for
from mcpkit.host.listing import Listing
from mcpkit.host.redaction import log
from mcpkit.host.secrets import Secrets, has_credential
from mcpkit.host.shared import Shared
from mcpkit.host.sources import Source, same_launch, with_controls_of
from mcpkit.host.states import ServerStatus, State, first_state, worth_retrying
from mcpkit.host.upstream import Offer
from mcpkit.protocol.messages import Json
from mcpkit.support.backoff import Backoff
from mcpkit.support.loop import Background
from mcpkit.support.text import printable, quoted
from mcpkit.transports.config import ServerConfig
from mcpkit.transports.connection import undelivered

T = TypeVar("T")

FIRST_DELAY_SECONDS = 0.25
MAX_DELAY_SECONDS = 30.0
# A connection that lasts this long sets the back-off to its start again.
STABLE_SECONDS = 30.0
# How long a server that a config edit has replaced or removed may go on with its calls.
DRAIN_SECONDS = 600.0


class RestingError(TransportError):
    """The daemon has taken a connection back. The server is not restarted until it is needed."""


class Link:
    """One server. If it is not `wanted`, the profile can have none of its tools."""

    def __init__(self, name: str, source: Source, shared: Shared[Link], wanted: bool) -> None:
        self.name = name
        self.label = f'Server "{printable(name)}"'
        self.source, self.wanted = source, wanted
        self.entry = entry = source if isinstance(source, Entry) else None
        config = (source.config if isinstance(source, Entry) else source) or ServerConfig(name)
        self.provider = entry.provider if entry else None
        self.state, self.error = first_state(name, source, shared.program)
        self.client: Client | None = None
        self.secrets = Secrets(shared.commands, partial(log.warning, 'Server "%s": %s', name))
        self.offer = Offer(name, config, self.secrets.redactor)
        self._shared = shared
        self._listing = Listing(self.offer, self.secrets.redactor)
        self._task: Background | None = None
        self._moved = anyio.Event()
        self._lost = anyio.Event()
        self._had_credential: bool | None = None
        self.closed = False
        self._retry_at = 0.0
        # The tool of each action under way, if it calls one.
        self._calls: list[str | None] = []
        self._drain: Background | None = None
        # Whether it has a share in the tools' names.
        self.usable = self.state == "idle"
        if self.usable and self._is_self({}):
            self.state, self.error, self.usable = "disabled", self._recursion(), False
        # A gateway to these same servers would double every tool, so it starts only by name.
        self.standby = self.usable and shared.identity.is_run_by(self.config)
        self.recall()

    def recall(self) -> None:
        """Take the tools that are cached for what the host now declares."""
        if self.usable:
            self._listing.recall(self._shared.asker)

    @property
    def config(self) -> ServerConfig:
        return self.offer.config

    @property
    def tools(self) -> list[Tool] | None:
        """What the policies allow. None while no definitions are known, whether live or cached."""
        return self.offer.tools

    @property
    def instructions(self) -> str | None:
        """The server's, as the policies leave them."""
        return self.offer.instructions

    @property
    def withheld(self) -> str | None:
        """Why the policies allow none of its tools, if one of them has refused the list."""
        error = self.offer.error
        return (
            self.secrets.redactor.text(f"{self.label} offers no tools: {error}") if error else None
        )

    def review(self) -> None:
        """Apply the policies again."""
        self.offer.review(self._shared.policies, self._shared.namer)

    def adopt(self, source: Source) -> bool:
        """Take on a new definition, if that needs no new connection."""
        if not same_launch(self.source, source):
            return False
        self.source = source
        if config := source.config if isinstance(source, Entry) else source:
            self.offer.config = with_controls_of(config, self.config)
        return True

    def succeed(self, old: Link) -> None:
        """Keep the same server's tools on offer while it reconnects."""
        self.offer.tools = old.tools  # So that an equal list is not announced as a change.
        if self.offer.known is None and same_launch(old.source, self.source):
            self.offer.known, self.offer.announced = old.offer.known, old.offer.announced

    def report(self, kind: Any, text: str = "", name: str | None = None) -> None:
        """Tell the policies that observe of a `ServerEvent`."""
        self.offer.report(self._shared.policies, kind, text, name)

    def _is_self(self, capabilities: Json) -> bool:
        return self._shared.serving and self._shared.identity.recognises(self.config, capabilities)

    def _recursion(self) -> ConfigError:
        return ConfigError(f'Server "{self.name}" is this gateway, and so is left out.')

    @property
    def expected(self) -> bool:
        """Whether it would be an error for this server to offer nothing."""
        by_name_only = self.standby or not self.wanted
        return self.state != "disabled" and not (by_name_only and self.state == "idle")

    async def is_outdated(self) -> bool:
        """Whether anyone has logged in or out since it last connected."""
        if self._had_credential is None:
            return False
        return await has_credential(self.config) != self._had_credential

    @property
    def pending(self) -> bool:
        return self.state in ("connecting", "restarting")

    @property
    def in_use(self) -> bool:
        return bool(self._calls)

    @property
    def status(self) -> ServerStatus:
        idle = "It is a gateway to these same servers." if self.standby else "Not started yet."
        idle = idle if self.wanted else "The profile includes none of its tools."
        waiting = {"idle": idle, "connecting": "Still connecting."}
        problem = self.error or self.withheld
        reason = printable(str(problem)) if problem else waiting.get(self.state)
        version = self.client.protocol_version if self.client else None
        return ServerStatus(self.name, self.state, reason, self.provider, version)

    def start(self) -> None:
        """Begin to connect, unless that is under way, forbidden, or has only just failed."""
        running = self._task and not self._task.done
        if running and self.state == "idle":  # It is resting, and its task waits for this.
            self._set("connecting")
        if running or self.closed or self.state not in ("idle", "failed"):
            return
        if self.state == "failed" and monotonic() < self._retry_at:
            return
        self.ask_for_inputs()
        self._task = Background(self._supervise)
        self._set("connecting")

    def ask_for_inputs(self) -> None:
        if self.entry and self.entry.unanswered and self._shared.inputs:
            self.entry = self.entry.resolved(self._shared.inputs)
            self.offer.config = with_controls_of(self.config, self.entry.config or self.config)

    async def settled(self) -> None:
        while self.pending:
            await self._moved.wait()

    async def ready(self) -> Client:
        """The live client, once there is one; or the reason why not, as an error."""
        while not (self.client and self.client.connected):
            if self.client:  # It was closed behind the host's back, or has only just been lost.
                self._lose(self._lost, TransportError(f'Server "{self.name}" was disconnected.'))
            self.start()
            if not self.pending and self.state != "connected":
                assert self.error
                raise copy(self.error)
            await self._moved.wait()
        return self.client

    async def use(
        self, action: Callable[[Client], Awaitable[T]], tool: str | None = None, resend: bool = True
    ) -> T:
        """Act on the connection; again only if it was lost before the server could have heard.

        Args:
            tool: The server's name for the tool that `action` calls. It has to be on offer at each
                sending, since the server may have restarted as another, or the config have changed.
        """
        client = await self.ready()
        if tool is not None and tool not in self.offer.allowed:
            raise self._refusal(tool)
        self._calls.append(tool)
        try:
            return await action(client)
        except McpkitError as error:
            unheard = isinstance(error, TransportError) and not error.may_have_arrived
            if not (resend and unheard and not client.connected):
                raise await self._advisor.on_use(error) from None
        finally:
            self._calls.remove(tool)
        return await self.use(action, tool, resend=False)

    async def _before_resend(self, method: str, params: Json) -> None:
        """The client has found the server changed, so its tool may no longer be on offer."""
        if method == "tools/call" and (tool := params.get("name")) and tool in self._calls:
            await self.relist()
            if tool not in self.offer.allowed:
                raise self._refusal(tool)

    def _refusal(self, tool: str) -> ToolError:
        why = self.withheld or self.offer.reasons.get(tool) or "It is no longer on offer."
        return ToolError(f"The call to {quoted(tool)} was not sent. {why}")

    @property
    def _advisor(self) -> Advisor:
        program = self._shared.program
        has_flags = program == "mcpkit" and not self._shared.serving
        return Advisor(self.name, self.config, self.entry, self.secrets, program, has_flags)

    def _set(self, state: State, error: McpkitError | None = None) -> None:
        self.state, self.error = state, error
        if state not in ("idle", "connecting", "connected", "restarting"):
            self.offer.known = None
            self.review()
        self.report("stopped" if self.closed or state == "idle" else state, str(error or ""))
        self._moved.set()
        self._moved = anyio.Event()
        self._tell(None)

    def _tell(self, change: Change | None) -> None:
        for watcher in self._shared.watchers:
            watcher(self, change)

    async def _supervise(self) -> None:
        backoff, failures = Backoff(FIRST_DELAY_SECONDS, MAX_DELAY_SECONDS, STABLE_SECONDS), 0
        while not self.closed:
            began = monotonic()
            error = await self._hold()
            if error is None and self.state in ("idle", "connecting"):
                while self.state == "idle":
                    await self._moved.wait()
                continue
            delay = backoff.pause(monotonic() - began if error is None else 0)
            if error is None:
                failures = 0
            else:
                failures += 1
                self._retry_at = monotonic() + max(delay, 1)
                if not worth_retrying(self.config, error, failures):
                    return
            await anyio.sleep(delay)

    async def _hold(self) -> McpkitError | None:
        """Connect, and stay until the connection is lost. Returns why it could not be made."""
        client = None
        self._lost = anyio.Event()
        try:
            client, deadline = await self._make_client()
            await client.connect()
            session_of(client).before_resend = self._before_resend
            if self._is_self(client.capabilities):
                self._set("disabled", self._recursion())
                return self.error
            await self._list(client, timeout=deadline, max_timeout=deadline)
            self.client = client
            self._set("connected")
            await self._listing.save(self.client)
            await self._lost.wait()
            return None
        except Exception as error:
            known = error if isinstance(error, McpkitError) else ConfigError(repr(error))
            self._set("failed", await self._advisor.on_start(known))
            if isinstance(error, HttpError) and error.status in (401, 403):
                self.forget_tools()
            return self.error
        finally:
            self.client = None
            self._lost.set()
            if client:
                await client.close()

    async def _make_client(self) -> tuple[Client, float]:
        self._had_credential = await has_credential(self.config)
        config = await launch_for(self, self._shared)
        options = await options_for(self, self._shared, config)
        options.update(on_change=self._changed, on_disconnect=partial(self._lose, self._lost))
        return Client(config, **options), options["connect_timeout"]

    def restart_if_idle(self, reason: str) -> bool:
        """Connect afresh, unless that would end a call. Says whether it does."""
        if not self._calls:
            self._lose(self._lost, TransportError(f"{self.label} is restarted: {reason}."))
        return not self._calls

    def _lose(self, lost: anyio.Event, error: TransportError) -> None:
        if lost is self._lost and self.state == "connected" and not self.closed:
            self.client = None
            if isinstance(error, RestingError):
                self._set("idle")
            else:
                self._set("restarting", self.secrets.redactor.error(copy(error)))
                log.info("%s", self.error)
        lost.set()

    async def _list(self, client: Client, refresh: bool = True, **options: Any) -> bool:
        """Fetch the tools, and say whether they have changed."""
        known = await self._listing.fetch(client, refresh=refresh, **options)
        if changed := not self.closed and self._listing.take(known):
            self.review()
        return changed

    def forget_tools(self) -> None:
        self._listing.forget()
        self.review()
        self._tell(None)

    async def relist(self, refresh: bool = True) -> None:
        try:
            if self.client and await self._list(self.client, refresh):
                self._tell(None)
                await self._listing.save(self.client)
        except McpkitError as error:
            log.info('Server "%s" keeps its old list of tools: %s', self.name, error)

    async def _changed(self, change: Change) -> None:
        while self.state != "connected" and not (self._lost.is_set() or self.closed):
            await self._moved.wait()  # The first list may already be on its way.
        if change.kind == "tools":
            await self.relist()
        else:
            self._tell(change)

    def stop(self, finish_calls: bool = False) -> None:
        """Begin to close. Those who wait for the connection get an error.

        Args:
            finish_calls: Let the calls that the server already has run to their end first.
        """
        if not self.closed:
            self.closed = True
            self.client = None
            self._set("failed", undelivered(TransportError(f'Server "{self.name}" was stopped.')))
        if finish_calls and self._calls:
            self._drain = Background(self._stop_when_idle)
            return
        drain, self._drain = self._drain, None
        for task in filter(None, (self._task, drain)):
            task.cancel()

    @property
    def draining(self) -> bool:
        return self._drain is not None

    async def _stop_when_idle(self) -> None:
        with anyio.move_on_after(DRAIN_SECONDS):
            while self._calls:
                await anyio.sleep(0.05)
        self.stop()

    async def stopped(self) -> None:
        if self._task:
            with anyio.CancelScope(shield=True):
                await self._task.wait()
                await self._listing.saved()  # A list change is saved outside that task.
