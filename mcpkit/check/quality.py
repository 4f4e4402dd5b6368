"""How well a model, and the providers in front of it, can use what a server lists."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from mcpkit.check import schemas
from mcpkit.check.probe import KINDS, Lists
from mcpkit.check.report import Report
from mcpkit.host.naming import MAX_LENGTH, Namer, digest
from mcpkit.host.tools import estimate_tokens
from mcpkit.protocol import validation
from mcpkit.protocol.headers import header_params
from mcpkit.protocol.messages import Json, optional
from mcpkit.protocol.schemas import alternatives, properties
from mcpkit.support.text import quoted

MAX_TOOL_TOKENS = 2000
MAX_TOTAL_TOKENS = 20_000
_ADVISED_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


def check_quality(report: Report, server: str, lists: Lists) -> None:
    """`server` is the name that a host would bridge the tools under."""
    if not any(lists.values()) and not report.count("error"):
        report.add("nothing-served", "The server lists no tools, resources or prompts.")
    for kind, items in lists.items():
        for key, count in Counter(item[KINDS[kind].key] for item in items).items():
            if count > 1:
                report.add("duplicate-name", f"{count} {kind} are called {quoted(key)}.")
    for kind in ("tool", "prompt"):
        for item in lists.get(f"{kind}s", ()):
            if not _description(item):
                seen = f"{kind.title()} {quoted(item['name'])} has no description."
                report.add("missing-description", seen)
    tools = lists.get("tools", [])
    bridged = _check_names(report, server, [tool["name"] for tool in tools])
    for tool in tools:
        label = f"Tool {quoted(tool['name'])}"
        hints = optional(tool, "annotations", dict) or {}
        if hints.get("readOnlyHint") is not True and type(hints.get("destructiveHint")) is not bool:
            unsaid = "is destructive" if hints.get("readOnlyHint") is False else "changes anything"
            report.add("missing-hints", f"{label} does not say whether it {unsaid}.")
        if _check_schemas(report, label, tool):
            _check_parameters(report, label, tool)
            tokens = estimate_tokens(bridged[tool["name"]], _description(tool), tool["inputSchema"])
            report.tokens += tokens
            if tokens > MAX_TOOL_TOKENS:
                _too_costly(report, f"{label} takes", tokens, MAX_TOOL_TOKENS)
    if report.tokens > MAX_TOTAL_TOKENS:
        _too_costly(report, f"The {len(tools):,} tools take", report.tokens, MAX_TOTAL_TOKENS)


def _too_costly(report: Report, what: str, tokens: int, limit: int) -> None:
    report.add("token-cost", f"{what} about {tokens:,} tokens of every prompt, over {limit:,}.")


def _some(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")


def _description(item: Json) -> str:
    return (optional(item, "description", str) or "").strip()


def _check_names(report: Report, server: str, names: list[str]) -> dict[str, str]:
    namer = Namer([server])
    bridged, _ = namer.name(server, names)
    rivals = defaultdict(list)
    for name in dict.fromkeys(names):
        alone = namer.name(server, [name])[0][name]
        rivals[alone].append(name)
        if not _ADVISED_NAME.fullmatch(name):
            seen = f"{quoted(name)} is not 1 to 128 ASCII letters, digits, _, - and dots."
            report.add("tool-name", seen)
        elif alone.endswith(digest(server, name)):
            seen = f"{quoted(name)} is over {MAX_LENGTH} characters once bridged, so it is {alone}."
            report.add("tool-name", seen)
    for alone, group in rivals.items():
        if len(group) > 1:
            instead = _some([bridged[name] for name in group])
            seen = f"{_some(group)} would each be {alone} once bridged, so they are {instead}."
            report.add("name-collision", seen)
    return bridged


def _check_schemas(report: Report, label: str, tool: Json) -> bool:
    """Returns whether the input schema is sound enough to look into."""
    if (output := tool.get("outputSchema")) is not None:
        for fault in (
            validation.faults(output) if isinstance(output, dict) else ["is not an object"]
        ):
            report.add("invalid-schema", f"{label}: its outputSchema {fault}.")
    if not isinstance(schema := tool.get("inputSchema"), dict):
        report.add("invalid-schema", f"{label} has no inputSchema object.")
        return False
    faults = list(validation.faults(schema))
    if schema.get("type") != "object":
        faults.append('lacks "type": "object" at its root')
    if not faults:
        try:
            header_params(schema)
        except ValueError as error:
            faults.append(f"makes HTTP clients drop the tool: {error}")
    for fault in faults:
        report.add("invalid-schema", f"{label}: its inputSchema {fault}.")
    for refusal in () if faults else schemas.refusals(schema):
        report.add("provider-schema", f"{label}: its inputSchema {refusal}.")
    return not faults


def _check_parameters(report: Report, label: str, tool: Json) -> None:
    schema = tool["inputSchema"]
    # Some SDKs leave the parameters' text in the tool's own description.
    mentioned = set(
        re.findall(r"(\w+)(?:`|\s*(?:\([^()]{0,100}\))?\s*:)", _description(tool)[:20_000])
    )
    bare = [
        name
        for name, part in properties(schema).items()
        if name not in mentioned and not any(map(_description, alternatives(part, schema)))
    ]
    if bare:
        report.add("missing-parameter-description", f"{label} does not describe {_some(bare)}.")
