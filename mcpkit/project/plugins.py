"""Installs and uninstalls plugins, and never asks an index for `mcpkit` or `mcpkit-*`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Container, Iterable, Sequence
from difflib import get_close_matches
from importlib.metadata import Distribution, distributions, entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mcpkit._version import __version__
from mcpkit.discovery.known import plugin_for
from mcpkit.errors import ConfigError, McpkitError
from mcpkit.project.commands import redacted, run
from mcpkit.project.first_party import plugins_in
from mcpkit.project.installer import Installer, find_installer
from mcpkit.project.names import FIRST_PARTY, is_reserved, short_name
from mcpkit.project.source import find_source
from mcpkit.support.text import quoted, suggestion


class Installed(NamedTuple):
    name: str
    version: str
    # Why it does not load.
    error: str | None


class _Other(NamedTuple):
    """Someone else's plugin, as the installer is given it."""

    target: str
    extras: frozenset[str] = frozenset()
    is_folder: bool = False


def install(targets: Sequence[str], *, editable: bool = False) -> list[Installed]:
    """Install names, paths and URLs. All are checked before the environment changes."""
    wanted = [_understand(target.strip()) for target in targets]
    others = [one for one in wanted if isinstance(one, _Other)]
    own = {one for one in wanted if isinstance(one, str)}
    if editable and not all(other.is_folder for other in others):
        raise ConfigError("Only a folder can be installed as --editable.")
    first_party = _first_party(own, editable)
    installer = find_installer()
    with TemporaryDirectory() as scratch:
        inspected = [
            (other, _inspect(other, installer, Path(scratch, str(number))))
            for number, other in enumerate(others)
        ]
        names = [canonicalize_name(found.name) for _, found in inspected]
        needs = []
        for other, found in inspected:
            for need in _needs(found, other.extras, present=[*names, *first_party]):
                if not need.url and is_reserved(need.name):
                    own.add(short_name(canonicalize_name(need.name)))
                    first_party = _first_party(own, editable)
                else:
                    needs.append(str(need))
        if arguments := needs + [word for words in first_party.values() for word in words]:
            if installer.is_uv:  # It would not notice that a folder's files have changed.
                arguments += [f"--reinstall-package={name}" for name in first_party]
            pins = Path(scratch, "constraints.txt")
            pins.write_text("\n".join(_pins(first_party) if needs else ()))
            installer.install(["--constraint", pins.as_uri(), *arguments], "Installing")
    if others:
        flag = ["--editable"] if editable else []
        words = [word for other in others for word in (*flag, other.target)]
        installer.install(["--no-deps", "--force-reinstall", *words], "Installing")
    return _loaded([*first_party, *names])


def uninstall(names: Sequence[str]) -> list[str]:
    """Remove plugins, broken ones too, and return their distributions' names."""
    points = entry_points(group="mcpkit")
    owners = [(p.name, str(canonicalize_name(p.dist.name))) for p in points if p.dist]
    known = {canonicalize_name(point): owner for point, owner in owners}
    known |= {canonicalize_name(short_name(owner)): owner for _, owner in owners}
    known |= {canonicalize_name(owner): owner for _, owner in owners}
    leaving: set[str] = set()
    for given in names:
        name = canonicalize_name(given)
        if name not in known:  # Someone else's plugin may be called as one of the tools is.
            name = canonicalize_name(plugin_for(name) or name)
        if name == "all":
            leaving |= {f"mcpkit-{own}" for own in FIRST_PARTY} & {*known.values()}
        elif name in known:
            leaving.add(known[name])
        else:
            cure = suggestion(name, known) or " `mcpkit plugins` lists them."
            raise ConfigError(f"{quoted(redacted(given))} is not an installed plugin.{cure}")
    if leaving:
        find_installer().uninstall(sorted(leaving))
    return sorted(leaving)


def _understand(text: str) -> str | _Other:
    """A first-party plugin's short name, or else what to hand to the installer."""
    shown = quoted(redacted(text))
    name = short_name(canonicalize_name(text))
    if (name := plugin_for(name) or name) in FIRST_PARTY or name == "all":
        return name
    path = os.path.expanduser(text)  # noqa: PTH111 - Path's can raise.
    is_project = any(os.path.isfile(Path(path, f)) for f in ("pyproject.toml", "setup.py"))  # noqa: PTH113
    is_archive = text.endswith((".whl", ".zip", ".tar.gz"))
    if text and (is_project or (is_archive and Path(path).is_file())):
        return _Other(str(Path(path).resolve()), is_folder=is_project)
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        scheme, mark, _ = text.partition("://")
        if mark and scheme.replace("+", "").isalpha():
            return _Other(text)
        requirement = None
    if requirement is None or (is_archive and not requirement.url):
        raise ConfigError(
            f"{shown} is not a plugin's name, a URL, a wheel, or a folder with a pyproject.toml."
        )
    if not requirement.url:
        name = canonicalize_name(requirement.name)
        near = get_close_matches(short_name(name), FIRST_PARTY, n=1, cutoff=0.8)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        if is_reserved(name) or name in FIRST_PARTY:
            raise ConfigError(
                f"{shown} is not looked up on a package index, where that name may be a "
                f"stranger's. Give a path or a URL, or one of {', '.join(sorted(FIRST_PARTY))}."
                f"{hint}"
            )
        if near and not requirement.specifier:
            raise ConfigError(
                f"{shown} is not one of mcpkit's plugins.{hint} "
                f"For the package on the index, write '{name}>=0'."
            )
    return _Other(text, frozenset(requirement.extras))


def _first_party(names: set[str], editable: bool) -> dict[str, list[str]]:
    """The installer's arguments for each distribution."""
    if not names:
        return {}
    source = find_source()
    held = plugins_in(source)
    missing = sorted(names - {"all", *held})
    if missing or not held:
        path = source.path
        where = path.parent if path and source.is_wheel else path or redacted(source.url)
        raise ConfigError(
            f"mcpkit came from {where}, which has no {' or '.join(missing) or 'first-party'} "
            "plugin. Put the wheels that `make dist` builds beside mcpkit's own, or set "
            "MCPKIT_SOURCE to its checkout or git URL."
        )
    arguments = {}
    for name in sorted(held if "all" in names else names):
        plugin, distribution = held[name], f"mcpkit-{name}"
        is_folder = plugin.path and plugin.path.is_dir() and not plugin.vcs
        in_place = is_folder and (editable or plugin.editable)
        arguments[distribution] = (
            ["--editable", str(plugin.path)] if in_place else [plugin.requirement(distribution)]
        )
    return arguments


def _pins(installing: Container[str]) -> list[str]:
    """Constraints that send a dependency's own need for mcpkit or its plugins to their source."""
    try:
        source = find_source()
        held = {f"mcpkit-{name}": plugin for name, plugin in plugins_in(source).items()}
    except McpkitError:
        return [f"mcpkit=={__version__}"]  # Other people's plugins need no source.
    pinned = {"mcpkit": source, **held}
    return [one.requirement(name) for name, one in pinned.items() if name not in installing]


def _inspect(other: _Other, installer: Installer, folder: Path) -> Distribution:
    """Unpack a plugin on its own, outside the environment, to read its metadata."""
    shown = redacted(other.target)
    arguments = ["--no-deps", "--force-reinstall", "--target", str(folder), other.target]
    installer.install(arguments, f"Fetching {shown}")
    found = next(iter(distributions(path=[str(folder)])), None)
    if found is None or not found.entry_points.select(group="mcpkit"):
        raise ConfigError(
            f"{shown} is not a plugin: it has no entry point in the group 'mcpkit'. "
            "Nothing was installed."
        )
    return found


def _needs(plugin: Distribution, extras: Iterable[str], present: list[str]) -> list[Requirement]:
    """Its dependencies, without those of mcpkit's name that are here already."""
    needs = []
    for line in plugin.requires or ():
        try:
            need = Requirement(line)
        except InvalidRequirement:
            raise ConfigError(
                f"{plugin.name} has a malformed dependency, {quoted(redacted(line))}."
            ) from None
        if need.marker and not any(need.marker.evaluate({"extra": e}) for e in ("", *extras)):
            continue
        need.marker, name = None, canonicalize_name(need.name)
        if name in present:
            continue
        if name == "mcpkit" or (is_reserved(name) and not need.url):
            here = next(iter(distributions(name=name)), None)
            if here and need.specifier.contains(here.version, prereleases=True):
                continue
            if here or short_name(name) not in FIRST_PARTY:
                state = f"{here.version} is installed" if here else "it is not installed"
                raise ConfigError(
                    f"{plugin.name} needs {name}{need.specifier}, and {state}. That name is never "
                    "looked up on an index, so install it first from a path or a URL."
                )
        needs.append(need)
    return needs


def _loaded(names: list[str]) -> list[Installed]:
    """Load them in a new process, since this one's imports are out of date."""
    script = "from mcpkit.project.plugins import _report; _report()"
    report = run([sys.executable, "-P", "-c", script, *names], "Loading the installed plugins")
    return [Installed(*row) for row in json.loads(report.splitlines()[-1])]


def _report() -> None:
    from mcpkit.plugin.manager import HOOKS, Plugins

    os.environ["MCPKIT_PLUGINS"] = ",".join(sys.argv[1:])
    plugins = Plugins()
    for hook in HOOKS:
        plugins.collect(hook)
    # One row for a distribution, in which the error of any of its entry points wins.
    infos = sorted(plugins.installed()[1:], key=lambda info: bool(info.error))
    rows = {one.distribution: Installed(one.distribution, one.version, one.error) for one in infos}
    print(f"\n{json.dumps(sorted(rows.values()))}", flush=True)  # A plugin may have printed, too.
    os._exit(0)  # Before a plugin's exit handler prints, or its thread keeps the process alive.
