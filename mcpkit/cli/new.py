"""`mcpkit new`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from mcpkit.cli import output
from mcpkit.cli.options import F
from mcpkit.cli.sources import as_wrong_usage
from mcpkit.project.names import project_name
from mcpkit.project.scaffold import check_ready, create, template_folder
from mcpkit.project.source import find_source
from mcpkit.support.console import as_command


@click.group("new")
def new_command() -> None:
    """Start a server or a plugin from a template."""


def _common_options(command: F) -> F:
    folder = click.Path(file_okay=False, path_type=Path)
    for add in (
        click.option("--no-input", is_flag=True, help="Ask nothing, and take the defaults."),
        click.option("--output-dir", "-o", type=folder, default=".", help="Where its folder goes."),
        click.option("--description", help="One line about it."),
        click.argument("name"),
    ):
        command = add(command)
    return command


@new_command.command("server")
@_common_options
@click.option("--transport", type=click.Choice(["stdio", "http"]), help="Default: stdio.")
@click.option(
    "--legacy/--no-legacy", default=None, help="Serve clients older than 2026-07-28. Default: yes."
)
def server_command(**options: Any) -> None:
    """Make a packaged server, with tests, in a new folder NAME."""
    folder = _new("server", **options)
    steps = ["python -m venv .venv", ".venv/bin/pip install -e '.[dev]'", ".venv/bin/pytest"]
    output.note("\n  ".join(["Next:", f"cd {folder}", *steps]))


@new_command.command("plugin")
@_common_options
@click.option(
    "--kind",
    type=click.Choice(["provider", "transport", "policy", "extension", "source"]),
    help="Default: provider.",
)
def plugin_command(**options: Any) -> None:
    """Make a plugin, with tests, in a new folder NAME."""
    output.note(f"Next:\n  mcpkit plugins install --editable {_new('plugin', **options)}")


def _new(template: str, name: str, output_dir: Path, no_input: bool, **given: Any) -> str:
    """Make the project, and return its path as a shell would take it."""
    with as_wrong_usage():
        target = output_dir / project_name(name, template)
    check_ready(target)
    if target.name != name:
        output.note(f"It is named {target.name}, to suit a package and a command.")
    answers = {key: value for key, value in given.items() if value is not None}
    if not no_input and output.can_prompt():
        questions = json.loads((template_folder(template) / "cookiecutter.json").read_bytes())
        for key, question in questions["__prompts__"].items():
            if key in given and key not in answers:
                answers[key] = _ask(question, questions[key])
    create(template, target, answers)
    output.result(f"Created {target}.")
    if (source := find_source()) != source.without_secrets():
        output.warning("Its pyproject.toml has mcpkit's URL without the credentials or query.")
    return as_command(str(target))


def _ask(question: str, default: str | bool | list[str]) -> Any:
    if isinstance(default, bool):
        return click.confirm(question, default, err=True)
    if isinstance(default, list):
        return click.prompt(question, default[0], type=click.Choice(default), err=True)
    return click.prompt(question, default, err=True)
