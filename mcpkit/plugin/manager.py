"""Loads plugins, and keeps each one's failure from the others."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pluggy

from mcpkit._version import __version__
from mcpkit.errors import ConfigError
from mcpkit.plugin import hooks
from mcpkit.support.text import quoted

if TYPE_CHECKING:
    from mcpkit.transports.base import Transport

CORE = "mcpkit"
HOOKS = [name for name in vars(hooks) if name.startswith("mcpkit_")]

# Named as text: these modules lie above this one, and each is needed for its hook alone.
_BUILT_IN = {
    "mcpkit_providers": "mcpkit.discovery.builtin",
    "mcpkit_transports": "mcpkit.transports.builtin",
    "mcpkit_rankers": "mcpkit.search.builtin",
    "mcpkit_credential_stores": "mcpkit.credentials.builtin",
    "mcpkit_stores": "mcpkit.server.stores.builtin",
}


@dataclass
class PluginInfo:
    """A plugin as installed. `name` is its entry point's."""

    name: str
    distribution: str
    version: str
    error: str | None = None


class Plugins:
    """The built-ins, and the installed plugins that `MCPKIT_PLUGINS` allows."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mcpkit")
        self._manager.add_hookspecs(hooks)
        self._core = PluginInfo(CORE, CORE, __version__)
        self._owners: dict[str, PluginInfo] = {}
        self._installed: list[PluginInfo] | None = None
        self._results: dict[tuple[str, str], list[Any]] = {}
        self._failed: set[tuple[str, str]] = set()
        self._lock = threading.RLock()

    def installed(self) -> list[PluginInfo]:
        """The core, then each third-party plugin. This imports them."""
        with self._lock:
            if self._installed is None:
                self._installed = [self._core]
                self._load(self._installed)
            return self._installed

    def _load(self, loaded: list[PluginInfo]) -> None:
        from importlib.metadata import entry_points

        for point in sorted(entry_points(group="mcpkit"), key=lambda point: point.name):
            origin = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
            info = PluginInfo(point.name, *origin)
            if _allowed(info):
                loaded.append(info)
                self._register(info, point.load)

    def _register(self, info: PluginInfo, load: Callable[[], object]) -> None:
        key = f"{info.distribution}:{info.name}"
        self._owners[key] = info
        try:
            with redirect_stdout(sys.stderr):  # Stdout may carry JSON, or the protocol.
                self._manager.register(load(), key)
            self._manager.check_pending()  # Catches a misspelt hook.
        except (Exception, SystemExit) as error:
            if self._manager.has_plugin(key):
                self._manager.unregister(name=key)
            info.error = f"{type(error).__name__}: {error}"

    def collect(self, hook: str, *, third_party: bool = True) -> list[tuple[PluginInfo, Any]]:
        """What the plugins return from `hook`, built-ins first, each with its owner."""
        module = _BUILT_IN.get(hook)
        with self._lock:
            if module and module not in self._owners:
                self._manager.register(import_module(module), module)
                self._owners[module] = self._core
            if third_party:
                self.installed()
            found = [
                (self._owners[impl.plugin_name], item)
                for impl in getattr(self._manager.hook, hook).get_hookimpls()
                if third_party or impl.plugin_name == module
                for item in self._call(hook, impl)
            ]
        return sorted(found, key=lambda pair: pair[0] is not self._core)

    def _call(self, hook: str, impl: pluggy.HookImpl) -> list[Any]:
        # One at a time: pluggy's own caller would stop at the first plugin that raises.
        key = (hook, impl.plugin_name)
        if key not in self._results:
            try:
                with redirect_stdout(sys.stderr):
                    returned: Any = impl.function()
                    self._results[key] = list(returned or ())
            except (Exception, SystemExit) as error:
                self._results[key] = []
                self._failed.add(key)
                self._owners[impl.plugin_name].error = f"{hook}: {type(error).__name__}: {error}"
        return self._results[key]

    def has_failed(self, info: PluginInfo, hook: str) -> bool:
        """Whether a plugin has raised in `hook`."""
        return any(name == hook and self._owners[owner] is info for name, owner in self._failed)

    def find(self, hook: str, name: str, kind: str) -> Any:
        """The thing called `name`. Third parties are loaded only if no built-in has that name."""
        for third_party in (False, True):
            offered = [item for _, item in self.collect(hook, third_party=third_party)]
            for item in offered:
                if getattr(item, "name", None) == name:
                    return item
        known = ", ".join(sorted(str(getattr(item, "name", "?")) for item in offered))
        failures = "".join(f" {failure}." for failure in self.failures())
        raise ConfigError(
            f"No plugin provides the {kind} {quoted(name)}. Use one of {known}, "
            f"or install its plugin with `mcpkit plugins install`.{failures}"
        )

    def transport(self, name: str) -> Transport:
        transport: Transport = self.find("mcpkit_transports", name, "transport")
        return transport

    def failures(self) -> list[str]:
        """A sentence for each plugin that has failed so far."""
        loaded = self._installed or ()
        return [f'Plugin "{info.name}" failed: {info.error}' for info in loaded if info.error]


def _allowed(info: PluginInfo) -> bool:
    setting = os.environ.get("MCPKIT_PLUGINS")
    if setting is None:
        return True
    from packaging.utils import canonicalize_name

    wanted = set(map(canonicalize_name, setting.replace(",", " ").split()))
    return any(canonicalize_name(name) in wanted for name in (info.name, info.distribution))


@cache
def _plugins_for(setting: str | None) -> Plugins:
    return Plugins()


def plugins() -> Plugins:
    """The process's plugins, under the current `MCPKIT_PLUGINS`."""
    return _plugins_for(os.environ.get("MCPKIT_PLUGINS"))
