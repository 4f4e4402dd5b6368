"""Splits a docstring into its parameters' descriptions and all the rest."""

from __future__ import annotations

import inspect
import re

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


def split_docstring(doc: str | None) -> tuple[str | None, dict[str, str]]:
    """The prose, dedented, and each parameter's text, in Google, NumPy or Sphinx style.

    The sections are cut out here because docstring-parser drops the prose that follows them.
    """
    text = inspect.cleandoc(doc or "")
    text = re.sub(_FLAT_GOOGLE, lambda found: "Args:\n" + re.sub("(?m)^(?=.)", " ", found[1]), text)
    described: dict[str, str] = {}
    for sign, pattern, style, heading in (
        (":", _GOOGLE, "google", "Args:"),
        ("---", _NUMPY, "numpydoc", "Parameters\n----------"),
        (":", _SPHINX, "rest", ""),
    ):
        sections = list(re.finditer(pattern, text, re.MULTILINE)) if sign in text else []
        for found in reversed(sections):
            section = heading + re.sub(f"(?m)^{found[1]}", "", found[2])
            if (entries := _parse(style, section)) is not None:
                described.update(entries)
                text = text[: found.start()] + text[found.end() :]
    return re.sub(r"\n{3,}", "\n\n", text).strip() or None, described


def _parse(style: str, section: str) -> dict[str, str] | None:
    import docstring_parser

    try:
        parsed = getattr(docstring_parser, style).parse(f"Summary.\n\n{section}")
    except docstring_parser.ParseError:
        return None
    return {
        name.strip(" *"): re.sub(r"(?<!\n)\n(?![\n*-]|\s+[*-] )\s*", " ", entry.description.strip())
        for entry in parsed.params
        if entry.description
        for name in entry.arg_name.split(",")
    }
