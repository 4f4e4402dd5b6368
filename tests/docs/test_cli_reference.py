"""docs/cli.md ends with the commands' real help. Run this module to rewrite that part."""

import click

from mcpkit.cli.app import app
from tests.peers import ROOT

PAGE = ROOT / "docs" / "cli.md"
HEADING = "## Commands\n"


def sections(group, parent):
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name)
        options = [p for p in command.params if isinstance(p, click.Option)]
        rows = [p.get_help_record(context) for p in options if "--debug" not in p.opts]
        formatter = click.HelpFormatter(width=96)
        command.format_usage(context, formatter)
        command.format_help_text(context, formatter)
        if any(rows):
            with formatter.section("Options"):
                formatter.write_dl([row for row in rows if row])
        yield f"\n### {context.command_path}\n\n```text\n{formatter.getvalue()}```\n"
        if isinstance(command, click.Group):
            yield from sections(command, context)


def current():
    opening = PAGE.read_text().partition(HEADING)[0]
    return opening + HEADING + "".join(sections(app, click.Context(app, info_name="mcpkit")))


def test_the_reference_is_the_real_help():
    assert PAGE.read_text() == current()


if __name__ == "__main__":
    PAGE.write_text(current())
