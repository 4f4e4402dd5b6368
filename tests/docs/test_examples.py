"""The manual's examples run, and its links lead somewhere.

Each Python block is a script. A block with a title is a file for the page's later blocks.
"""

import re
import subprocess
import sys
import textwrap

import pytest

from tests.peers import ROOT
from tests.server.stores.services import program
from tests.test_public_surface import PACKAGES

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")])
BLOCK = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?\n(.*?)^\1```', re.MULTILINE | re.DOTALL)


# test_tutorials.py runs these.
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text()], ids=name)
def test_examples_run(page, project):
    if name(page) == "docs/controls.md":
        program("bwrap", "bubblewrap")
    run_examples(page, project, sys.executable)


def run_examples(page, project, python):
    for _, language, title, indented in BLOCK.findall(page.read_text()):
        code = textwrap.dedent(indented)
        path = project / (title or "example_block.py")
        if title or language == "python":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
        if language == "python":
            run_name = path.stem if title else "__main__"
            load = f"import runpy; runpy.run_path({str(path)!r}, run_name={run_name!r})"
            done = subprocess.run(
                [python, "-c", load], input="", capture_output=True, text=True, timeout=90
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "code", BLOCK.sub("", page.read_text()))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_site_has_every_page_and_every_public_package():
    navigation = (ROOT / "mkdocs.yml").read_text()
    assert [page for page in map(name, ROOT.glob("docs/**/*.md")) if page not in navigation] == []
    reference = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    assert set(PACKAGES.split()) <= set(re.findall(r"^::: (.*)", reference, re.MULTILINE))
