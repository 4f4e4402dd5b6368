"""Splits a docstring into its parameters' descriptions and all the rest."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable

_HEADING = r"(?:Args|Arguments|Params|(?:Other )?Parameters|Keyword Arg(?:ument)?s)"
# What follows a heading: indented lines, and blank lines between them.
_INDENTED = r"(?:\n+\1[ \t]+\S.*)"
_NAMES = r"\*{0,2}\w+(?:, *\w+)*"
_GOOGLE = rf"^( *){_HEADING}:[ \t]*({_INDENTED}+)"
_NUMPY = (
    rf"^( *){_HEADING}[ \t]*\n *-{{3,}}[ \t]*"
    rf"((?:(?:\n+\1{_NAMES}(?: +:.*|(?=\n\1 ))|\n\1{_NAMES}:.*){_INDENTED}*)+)"
)
_SPHINX = rf"^( *)(:(?:param|parameter|arg|argument|key|keyword|type) [^:\n]+:.*{_INDENTED}*)\n?"
# `cleandoc` takes the indentation from a section whose heading is the docstring's first line.
_FLAT_GOOGLE = rf"\A{_HEADING}:\n(?=\S)((?:.+\n?)+)"


# One entry of each style: its names, then its text.
_GOOGLE_ENTRY = r"(\*{0,2}\w+(?:, *\w+)*) *(?:\(.*?\))? *:(.*)"
_NUMPY_ENTRY = r"([^:\n]+)[^\n]*(.*)"
_SPHINX_ENTRY = r":(?!type )(?:[^:\n]* )([*\w]+) *:(.*)"


def split_docstring(doc: str | None) -> tuple[str | None, dict[str, str]]:
    """The prose, dedented, and each parameter's text, in Google, NumPy or Sphinx style.

    docstring-parser would drop the prose that follows a section, which is often a warning.
    """
    text = inspect.cleandoc(doc or "")
    text = re.sub(_FLAT_GOOGLE, lambda found: "Args:\n" + re.sub("(?m)^(?=.)", " ", found[1]), text)
    described: dict[str, str] = {}
    for sign, section, entry in (
        ("s:", _GOOGLE, _GOOGLE_ENTRY),
        ("---", _NUMPY, _NUMPY_ENTRY),
        (":", _SPHINX, _SPHINX_ENTRY),
    ):
        sections = list(re.finditer(section, text, re.MULTILINE)) if sign in text else []
        for found in reversed(sections):
            parts = re.split(r"\n+(?=\S)", inspect.cleandoc(f"\n{found[2]}"))
            entries = [re.match(entry, part, re.DOTALL) for part in parts]
            # A section that is not understood stays in the prose.
            if all(entries) or section is _SPHINX:
                described.update(_described(filter(None, entries)))
                text = text[: found.start()] + text[found.end() :]
    return re.sub(r"\n{3,}", "\n\n", text).strip() or None, described


def _described(entries: Iterable[re.Match[str]]) -> dict[str, str]:
    return {
        name.strip(" *"): _unwrapped(entry[2])
        for entry in entries
        if entry[2].strip()
        for name in entry[1].split(",")
    }


def _unwrapped(text: str) -> str:
    """Join wrapped lines, but keep paragraphs and list items apart."""
    joined = ""
    for line in map(str.strip, text.strip().splitlines()):
        apart = not line or line.startswith(("- ", "* ")) or joined.endswith("\n")
        joined += f"\n{line}" if apart else f" {line}"
    return joined.strip()
