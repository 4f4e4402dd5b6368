"""The stateless contract of 2026-07-28, as far as it shows without running a tool."""

from __future__ import annotations

from contextlib import suppress

from mcpkit.check.probe import EVERY_CAPABILITY, KINDS, Lists, Probe, greeting, meta
from mcpkit.check.report import Report
from mcpkit.check.wire import Reply
from mcpkit.errors import McpkitError
from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.names import (
    CAPABILITIES_KEY,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MODERN_VERSION,
    SERVER_INFO_KEY,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
)
from mcpkit.support.endpoints import is_loopback
from mcpkit.support.text import quoted

# The wait for a request that needs no work.
REFUSAL_SECONDS = 10.0
MAX_READ_BYTES = 1024 * 1024
_UNKNOWN_VERSION = "2099-01-01"


def check_discovery(report: Report, result: Json) -> Json:
    """Returns the server's name and version, as far as it gave them."""
    versions = optional(result, "supportedVersions", list) or []
    if MODERN_VERSION not in versions:
        report.add(
            "discovery", f'"supportedVersions" is {quoted(result.get("supportedVersions"))}.'
        )
    if not isinstance(result.get("capabilities"), dict):
        report.add("discovery", f'"capabilities" is {quoted(result.get("capabilities"))}.')
    info: Json = optional(optional(result, "_meta", dict) or {}, SERVER_INFO_KEY, dict) or {}
    if not (optional(info, "name", str) and isinstance(info.get("version"), str)):
        report.add("server-info", "server/discover does not give the server's name and version.")
    return info


async def undeclared(probe: Probe, declared: Json) -> Json:
    """The capabilities that the server has, and does not declare."""
    found: Json = {}
    for name in ("tools", "resources", "prompts"):
        if name not in declared:
            reply = await _ask(probe, KINDS[name].method, {"_meta": meta()})
            if reply and reply.result and reply.result.get(name):
                found[name] = {}
    return found


def compare(report: Report, first: Lists, second: Lists, where: str) -> None:
    for name in [name for name in first if name in second and first[name] != second[name]]:
        kind = KINDS[name]
        one, other = ({item[kind.key]: item for item in each[name]} for each in (first, second))
        if one.keys() == other.keys() and list(one) != list(other):
            report.add("unstable-order", f"{kind.method} came in another order {where}.")
        # Resources are data, which may change at any time.
        elif name != "resources" and (changed := _changed(one, other)):
            report.add("unstable-list", f"{kind.method} differed {where}, in {quoted(changed)}.")


def check_memory(report: Report, before: Lists, capable: Lists, after: Lists) -> set[str]:
    """Of lists from before, with and after a declaration, the kinds that it changed for good."""
    kept = {
        name
        for name in before.keys() & capable.keys() & after.keys() - {"resources"}
        if _keys(name, before) != _keys(name, capable) == _keys(name, after)
    }
    for name in sorted(kept):
        seen = f"{KINDS[name].method} changed when a request declared capabilities, and stayed so."
        report.add("remembered-capabilities", seen)
    return kept


def _keys(name: str, lists: Lists) -> set[str]:
    return {item[KINDS[name].key] for item in lists[name]}


def _changed(one: dict[str, Json], other: dict[str, Json]) -> list[str]:
    return [key for key in one | other if one.get(key) != other.get(key)]


def without(key: str) -> Json:
    """Parameters whose `_meta` lacks one member."""
    return {"_meta": {name: value for name, value in meta().items() if name != key}}


async def check_refusals(probe: Probe, method: str, strict_at_first: bool) -> None:
    """Send `method` wrongly in several ways, on a connection that has seen it sent rightly.

    `strict_at_first` says that it was refused without capabilities as a connection's first request.
    """
    add = probe.report.add
    what = f"{method} with the revision {_UNKNOWN_VERSION}"
    params = {"_meta": meta() | {VERSION_KEY: _UNKNOWN_VERSION}}
    reply = await _ask(probe, method, params, what)
    if reply and _refused(probe, reply, "version-validation", what, UNSUPPORTED_VERSION):
        supported = optional(optional(reply.error, "data", dict) or {}, "supported", list)
        if MODERN_VERSION not in (supported or ()):
            add("version-validation", f'The refusal has {quoted(supported)} as "data.supported".')

    what = "A request for a method that does not exist"
    if reply := await _ask(probe, "mcpkit/no-such-method", {"_meta": meta()}, what):
        _refused(probe, reply, "unknown-method", what, METHOD_NOT_FOUND)

    what = f"{method} without clientCapabilities"
    if reply := await _ask(probe, method, without(CAPABILITIES_KEY), what):
        if reply.result is not None and strict_at_first:
            seen = f"{what} is refused at first, and served once another request has had them."
            add("remembered-capabilities", seen)
        else:
            _refused(probe, reply, "meta-validation", what, INVALID_PARAMS)

    # These come last, and more answers are right: a server of both eras may take them for old.
    for lack, params in (("protocolVersion", without(VERSION_KEY)), ("_meta", {})):
        what = f"{method} without {lack}"
        probe.modern = False
        reply = await _ask(probe, method, params, what)
        probe.modern = True
        if reply and reply.result and "resultType" in reply.result:
            add("meta-validation", f"{what} got a {MODERN_VERSION} result.")


async def check_after_handshake(probe: Probe, method: str, strict_at_first: bool) -> None:
    """A server of both eras must not let a handshake stand in for a request's own `_meta`."""
    if not (probe.alive and strict_at_first):
        return
    ask, seconds = probe.wire.ask, _patience(probe)
    with suppress(McpkitError):  # It owes an older client nothing.
        if (await ask("initialize", greeting(EVERY_CAPABILITY), seconds)).result is not None:
            reply = await ask(method, without(CAPABILITIES_KEY), seconds)
            if reply.result and "resultType" in reply.result:
                seen = (
                    f"{method} without clientCapabilities is served once initialize has had them."
                )
                probe.report.add("remembered-capabilities", seen)


async def check_reading(probe: Probe, resources: list[Json] | None) -> None:
    if resources is None:
        return
    what = "resources/read of a URI that names nothing"
    params = probe.stamped({"uri": "mcpkit-check://no-such-resource"})
    reply = await _ask(probe, "resources/read", params, what)
    # A template may match any URI, so only an empty result is surely wrong.
    if reply and reply.code != INVALID_PARAMS and not (reply.result or {}).get("contents"):
        got = reply if reply.result is None else "a result with no contents"
        probe.report.add("unknown-resource", f"{what} got {got}.")
    small = (r for r in resources if (optional(r, "size", int) or 0) <= MAX_READ_BYTES)
    if probe.alive and (resource := next(small, None)):
        params = probe.stamped({"uri": resource["uri"]})
        with suppress(McpkitError):  # A slow or huge resource breaks no rule.
            reply = await probe.wire.ask("resources/read", params, _patience(probe))
            probe.inspect("resources/read", reply)
        if lost := probe.wire.lost:
            what = f"resources/read of {quoted(resource['uri'])}"
            probe.report.add("no-reply", f"{what} lost the connection. {lost}")


async def check_headers(probe: Probe, method: str) -> None:
    params = {"_meta": meta()}
    other = "prompts/list" if method == "tools/list" else "tools/list"
    for header, value in (("Mcp-Method", other), ("MCP-Protocol-Version", _UNKNOWN_VERSION)):
        what = f"{method} with the header {header}: {value}"
        reply = await _ask(probe, method, params, what, {header: value})
        if reply and not (value == _UNKNOWN_VERSION and reply.code == UNSUPPORTED_VERSION):
            _refused(probe, reply, "header-validation", what, HEADER_MISMATCH)


async def check_origin(probe: Probe, method: str) -> None:
    """Only for a local server: a public one may mean to serve every origin."""
    if probe.alive and is_loopback(probe.wire.config.url or ""):
        origin = {"Origin": "https://mcpkit-check.invalid"}
        with suppress(McpkitError):
            reply = await probe.wire.ask(method, {"_meta": meta()}, _patience(probe), origin)
            if reply.result is not None:
                probe.report.add("origin-validation", "A request from a foreign Origin was served.")


def _patience(probe: Probe) -> float:
    return min(probe.timeout, REFUSAL_SECONDS)


async def _ask(
    probe: Probe, method: str, params: Json, what: str = "", headers: Json | None = None
) -> Reply | None:
    return await probe.ask(method, params, what, seconds=_patience(probe), headers=headers)


def _refused(probe: Probe, reply: Reply, rule: str, what: str, code: int) -> bool:
    if reply.code != code:
        probe.report.add(rule, f"{what} got {reply}, not error {code}.")
        return False
    status = 404 if code == METHOD_NOT_FOUND else 400
    if reply.status not in (None, status):
        probe.report.add(
            "http-status", f"Error {code} came with HTTP {reply.status}, not {status}."
        )
    return True
