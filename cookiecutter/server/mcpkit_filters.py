"""Lends the template the mcpkit that it lies in, which `cookiecutter` may not have installed."""

import sys
from pathlib import Path

_roots = [str(up) for up in Path(__file__).resolve().parents if (up / "mcpkit/project").is_dir()]
sys.path[:0] = _roots[:1]  # Cookiecutter restores the path.

from mcpkit.project.filters import Filters  # noqa: E402

__all__ = ["Filters"]
