"""What the commands that read configured servers share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpkit.cli import output
from mcpkit.cli.options import F, TypedPath, project_option
from mcpkit.errors import ConfigError
from mcpkit.support.text import printable

if TYPE_CHECKING:
    from mcpkit.discovery import Input


def config_option(command: F) -> F:
    """Adds the parameter `config`, and `--project`."""
    return click.option(
        "--config",
        type=TypedPath(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Use this file alone. Naming it approves it.",
    )(project_option(command))


@contextmanager
def as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise click.UsageError(str(error)) from None


def scope_option(text: str) -> Callable[[F], F]:
    return click.option("--scope", type=click.Choice(["project", "user"]), help=text)


def source_options(command: F) -> F:
    """Adds the parameters `config` and `trust_all`."""
    trust_all = click.option(
        "--trust-all", is_flag=True, help="Approve the project's servers for this run."
    )
    return config_option(trust_all(command))


def terminal_inputs() -> Callable[[Input], str | None] | None:
    """For `inputs=`: asks for each of a server's inputs once. None without a terminal."""
    if not output.can_prompt():
        return None
    answers: dict[tuple[str, str], str] = {}

    def ask(question: Input) -> str:
        # By server, so that a secret typed for one never goes to another.
        key = (question.server, question.id)
        if key not in answers:
            plain = all(map(str.isprintable, [*question.options, question.default or ""]))
            answers[key] = click.prompt(
                printable(f"{question.server}: {question.description or question.id}"),
                default=question.default,
                type=click.Choice(question.options) if question.options and plain else str,
                hide_input=question.password,
                show_default=plain and not question.password,
                err=True,
            )
        return answers[key]

    return ask
