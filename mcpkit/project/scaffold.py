"""Writes a new project from one of the templates."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpkit.errors import ConfigError
from mcpkit.project.installer import find_installer
from mcpkit.project.source import ROOT, find_source


def template_folder(kind: str) -> Path:
    """A wheel has the templates beside this file, and a checkout at its top."""
    shipped = Path(__file__).parent / "cookiecutter"
    return (shipped if shipped.is_dir() else ROOT / "cookiecutter") / kind


def check_ready(target: Path) -> None:
    """Raise now what would stop `create`, before anyone is asked a question."""
    try:
        # Not the package itself: a checkout's folder of templates would pass for it.
        import_module("cookiecutter.generate")
    except ImportError:
        command = find_installer().command_line("cookiecutter>=2.6")
        raise ConfigError(f"This needs the scaffold extra. Run:\n  {command}") from None
    find_source()
    if os.path.lexists(target):
        raise ConfigError(f"{target} already exists. Choose another name or --output-dir.")


def create(kind: str, target: Path, answers: Mapping[str, str | bool]) -> None:
    """Make the folder `target`, whose name is from `project_name`, whole or not at all."""
    check_ready(target)
    from cookiecutter.exceptions import CookiecutterException  # type: ignore[import-untyped]
    from cookiecutter.generate import (  # type: ignore[import-untyped]
        generate_context,
        generate_files,
    )
    from cookiecutter.prompt import prompt_for_config  # type: ignore[import-untyped]

    # In steps, since cookiecutter's own entry point leaves a replay file in the user's home.
    template = template_folder(kind)
    try:
        context = generate_context(str(template / "cookiecutter.json"))
        context["cookiecutter"].update(
            name=target.name, _extensions=["mcpkit.project.filters.Filters"]
        )
        values = {**prompt_for_config(context, no_input=True), **answers}
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".mcpkit-", dir=target.parent.absolute()) as scratch:
            Path(generate_files(template, {"cookiecutter": values}, scratch)).rename(target)
    except OSError as error:
        raise ConfigError(f"Cannot create {target}: {error.strerror or error}.") from error
    except CookiecutterException as error:
        raise ConfigError(f"Cannot create {target}: {error}") from error
