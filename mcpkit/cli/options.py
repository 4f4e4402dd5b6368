"""Options that mean the same on every command that has them."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_TYPED_IN = "mcpkit.typed_in"
_DEBUG = "mcpkit.debug"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def shared() -> dict[str, Any]:
    """What the options of the running command have noted."""
    context = click.get_current_context(silent=True)
    return context.meta if context else {}


def as_typed(path: str | Path) -> Path:
    """A path from the command line, which is relative to where that was typed."""
    expanded = os.path.expanduser(path)  # noqa: PTH111 - Path's raises for an unknown user.
    return Path(shared().get(_TYPED_IN, ""), expanded)


def json_on_stdin() -> str:
    """All of stdin. JSON has its own encodings, whatever the locale's is."""
    if sys.stdin.isatty() or not hasattr(sys.stdin, "buffer"):
        return sys.stdin.read()
    data = sys.stdin.buffer.read()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise click.UsageError("The JSON on stdin is not UTF-8 or UTF-16.") from None


class TypedPath(click.Path):
    """A `Path` that `--project` does not move."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(as_typed(value), param, ctx)


if TYPE_CHECKING:
    OptionType = click.ParamType[Any]
else:  # Older releases of click take no type argument.
    OptionType = click.ParamType


class Duration(OptionType):
    """A time such as 500ms, 30s, 2m or 1h, as seconds. A bare number counts seconds."""

    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip().lower()
        unit = next((unit for unit in _SECONDS if text.endswith(unit)), "")
        with suppress(ValueError):
            if (seconds := float(text.removesuffix(unit)) * _SECONDS.get(unit, 1)) > 0:
                return seconds
        raise click.BadParameter(
            "give a time above zero, such as 500ms, 30s, 2m or 1h.", ctx, param
        )


def _enter(context: click.Context, _: object, folder: Path | None) -> None:
    if folder:
        context.meta[_TYPED_IN] = Path.cwd()
        os.chdir(folder)
        os.environ["PWD"] = str(Path.cwd())


def project_option(command: F) -> F:
    """Adds `--project`, which moves there before the command runs, and so needs no parameter."""
    return click.option(
        "--project",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        is_eager=True,
        expose_value=False,
        callback=_enter,
        help="Act on this project. Default: the working directory.",
    )(command)


def debug_option() -> click.Option:
    def note(context: click.Context, _: object, given: bool) -> None:
        context.meta[_DEBUG] = given or debugging()

    text = "Show tracebacks, and what servers send and log."
    return click.Option(["--debug"], is_flag=True, expose_value=False, callback=note, help=text)


def debugging() -> bool:
    return bool(shared().get(_DEBUG))
