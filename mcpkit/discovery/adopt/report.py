"""A plan in words. It names entries and their keys, and never shows a value."""

from __future__ import annotations

from collections.abc import Iterator

from mcpkit.discovery.adopt.plan import Move, Plan, is_gateway
from mcpkit.discovery.entry import definition_of
from mcpkit.discovery.servers import discover
from mcpkit.support.console import as_command

_RESTRICTIONS = (
    *("enabled", "allowTools", "denyTools", "toolRules"),
    *("inheritEnv", "passEnv", "envRules", "sandbox"),
)
_CONSENTS = ("autoApprove", "alwaysAllow", "trust")


def described(plan: Plan) -> Iterator[str]:
    """What is about to change, file by file, and what stays."""
    for step in plan.steps:
        moves = {move.entry.name: move for move in step.moves}
        for edit in (edit for edit in step.edits.values() if edit.changes):
            yield f"{edit.path}:"
            for change in edit.changes:
                if change.new is None:
                    yield f"  - {change.name}"
                elif edit.own:
                    yield f"  + {change.name}{_details(moves[change.name])}"
                else:
                    yield f"  + {change.name}, which runs `mcpkit gateway --shared`"
    for entry, reason in plan.staying:
        yield f'"{entry.name}" stays in {entry.path}, because {reason}.'
    if plan.steps and plan.others:
        yield f"The gateway also offers the servers of other configs: {', '.join(plan.others)}."
    if plan.steps and any(entry.enabled and entry.config for entry, _ in plan.staying):
        yield "The gateway offers a server that stays too, unless you `mcpkit disable` it."


def _details(move: Move) -> str:
    kept = [key for key in _RESTRICTIONS if key in move.fields]
    lost = [key for key in _CONSENTS if move.entry.written.get(key)]
    text = f", with its {', '.join(kept)}" if kept else ""
    return text + (f"; without {lost[0]}, so the editor will ask again" if lost else "")


def aftermath(plan: Plan) -> Iterator[str]:
    """What the user still has to do once a plan has been carried out."""
    paths = {edit.path for step in plan.steps for edit in step.edits.values() if not edit.own}
    found = discover()
    for entry in (*found.servers, *found.shadowed):
        source = definition_of(entry)
        closed = "*" in source.deny_tools or any("!*" in rules for rules in source.tool_rules)
        on = source.enabled and entry.written.get("enabled")
        if entry.path in paths and is_gateway(entry) and (closed or not on):
            yield f'The settings of {plan.tool} hold back "{entry.name}". Allow it there.'
    for move in (move for step in plan.steps for move in step.moves):
        if "url" in move.fields and not move.fields.get("headers"):
            name = as_command(move.entry.name)
            yield f'If "{move.entry.name}" needs a login, run `mcpkit reauth {name}`.'
    if any(edit.project and not edit.own for step in plan.steps for edit in step.edits.values()):
        yield "The gateway's entry in the project names paths of this machine. Do not commit it."
    yield f"Restart {plan.tool}. `mcpkit adopt {plan.tool} --undo` takes this back."
