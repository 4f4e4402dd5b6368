"""`mcpkit skills`."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mcpkit.plugin import printable, with_host
from mcpkit_skills._protocol import MAIN

if TYPE_CHECKING:
    from mcpkit import Host
    from mcpkit_skills._entries import Skill

_SUMMARY_LENGTH = 100


@click.command("skills", short_help="List skills, or read one after verifying it.")
@click.argument("server", required=False)
@click.argument("skill", required=False)
@click.argument("path", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print entries as JSON, and read no file.")
@click.option("--dynamic", is_flag=True, help="Read a generated skill, which cannot be verified.")
@with_host()
async def skills_command(
    host: Host,
    server: str | None,
    skill: str | None,
    path: str | None,
    as_json: bool,
    dynamic: bool,
) -> int:
    """List the skills of every server, or of one, or print a skill's file once it is verified.

    SERVER is a configured name, a Python file, a module or a URL. SKILL is a name or a URI.
    PATH is a file of the skill, by default SKILL.md, or a folder that ends in a slash.
    """
    from mcpkit_skills._reader import SkillReader

    if as_json and path:
        raise click.UsageError("--json prints entries, and so takes no PATH.")
    reader = SkillReader(host, dynamic=dynamic)
    if skill is None:
        skills = await reader.list_skills(server)
        if as_json:
            listing = {"skills": [_as_json(one) for one in skills], "errors": reader.problems}
            click.echo(json.dumps(listing, indent=2))
        else:
            _show_list(skills)
        return int(bool(reader.problems) and bool(server or not skills))
    found = await reader.get_skill(skill, server)
    if as_json:
        click.echo(json.dumps(_as_json(found), indent=2))
    elif path and (path == "." or path.endswith("/")):
        click.echo(printable("\n".join(await reader.list_folder(found, path))))
    else:
        _show_file(await reader.read(found, path or MAIN))
    return 0


def _as_json(skill: Skill) -> dict[str, Any]:
    files = {path: asdict(file) for path, file in skill.files.items()} if skill.files else None
    return vars(skill) | {"files": files, "fingerprint": skill.fingerprint}


def _show_list(skills: list[Skill]) -> None:
    if not skills:
        click.echo("No skills are listed.", err=True)
        return
    rows = [("SERVER", "NAME", "FILES", "URI", "DESCRIPTION")]
    for skill in skills:
        count = str(len(skill.files)) if skill.files else "dynamic"
        summary = " ".join(skill.description.split())
        if len(summary) > _SUMMARY_LENGTH:  # Not at a word, since some languages have no spaces.
            summary = summary[: _SUMMARY_LENGTH - 1] + "…"
        rows.append((skill.server, skill.name, count, skill.uri, summary))
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def _show_file(data: bytes) -> None:
    """A pipe gets the very bytes that were verified. A terminal gets nothing that it would obey."""
    if not sys.stdout.isatty():
        click.echo(data, nl=False)
        return
    try:
        click.echo(printable(data.decode("utf-8-sig")).removesuffix("\n"))
    except UnicodeDecodeError:
        click.echo(f"It has {len(data):,} bytes that are not text. Redirect the output to save it.")
