"""Each tutorial works as written, from a fresh install and an empty home.

A block with a title is saved, and an `sh` block is run. A `text` block gives lines that the
commands before it print, in order, where "…" stands for anything.
"""

import re
import subprocess
import sys

import pytest

from tests.docs.test_examples import BLOCK, TUTORIALS
from tests.project.helpers import Environment, copy_checkout, prepare_installers, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sh"),
]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    with pytest.MonkeyPatch.context() as patch:
        prepare_installers(patch, tmp_path_factory)
        checkout = copy_checkout(folder / "clone")
        yield Environment.from_uv(folder / "venv", f"mcpkit[all] @ {checkout.as_uri()}", "pip")


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda p: p.stem)
def test_tutorial(page, reader, project):
    printed = ""
    try:
        for _, language, title, text in BLOCK.findall(page.read_text("utf-8")):
            if title:
                (project / title).write_text(text, "utf-8")
            elif language == "sh":
                printed = run_each(text.splitlines(), reader, may_fail="mcpkit call" in text)
            else:
                assert shows(text, printed), f"Expected:\n{text}\nPrinted:\n{printed}"
    finally:
        run(reader.python, "-m", "mcpkit", "daemon", "stop", env=reader.variables)


def shows(expected, printed):
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for wanted in expected.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        if wanted != "…" and not any(re.fullmatch(pattern, line) for line in lines):
            return False
    return True


def run_each(commands, reader, may_fail):
    printed = ""
    for command in commands:
        done = subprocess.run(
            ["/bin/sh", "-c", f"{command} 2>&1"],
            env=reader.variables,
            input="",
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode <= may_fail, f"{command}\n{done.stdout}"
        printed += done.stdout
    return printed
