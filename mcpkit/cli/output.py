"""Printing. Results go to stdout and all else to stderr; outside text never drives the terminal."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from mcpkit.support.console import is_terminal
from mcpkit.support.text import printable

# In a pipe, a longer cell juts out rather than widen every row.
_WIDEST = 160


def result(text: str) -> None:
    click.echo(printable(text))


def result_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def warning(text: str) -> None:
    note(f"Warning: {text}")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns that fit a terminal. In a pipe each row stays whole, on one line."""
    cells = [[printable(" ".join(cell.splitlines())) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        columns = zip(headings, *cells, strict=True)
        widths = [min(_WIDEST, max(map(len, column))) for column in columns]
        for row in (headings, *cells):
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(*(Column(text, overflow="fold") for text in headings), box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*map(Text, row))
    Console().print(grid)


def can_prompt() -> bool:
    return is_terminal(sys.stdin) and sys.stderr.isatty()
