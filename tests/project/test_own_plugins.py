"""Every first-party plugin installs far from the checkout, and then does its job."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.docs.test_examples import run_examples
from tests.peers import ROOT
from tests.project.helpers import (
    Environment,
    build_wheels,
    commit,
    copy_checkout,
    prepare_installers,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(sys.platform == "win32", reason="Windows lays environments out otherwise"),
]

PETS = """
openapi: 3.1.0
info: {title: Pets, version: "1"}
servers: [{url: "https://pets.invalid"}]
paths: {/pets: {get: {operationId: listPets}}}
"""


@pytest.fixture(scope="module", params=["wheels", "git"])
def user(request, tmp_path_factory):
    """An environment with every plugin, whose source is gone."""
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        prepare_installers(patch, tmp_path_factory)
        checkout = copy_checkout(folder / "source")
        if request.param == "wheels":
            url = build_wheels(checkout).as_uri()
        else:
            commit(checkout)
            url = f"git+{checkout.as_uri()}"
        environment = Environment.from_uv(folder / "env", f"mcpkit @ {url}")
        environment.mcpkit("plugins", "install", "all")
        shutil.rmtree(checkout)
        yield environment


def files(package):
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths if path.is_file()}


def test_each_loads_and_has_all_its_files(user):
    plugins = json.loads(user.mcpkit("plugins", "--json").stdout)["plugins"]
    loaded = {plugin["distribution"] for plugin in plugins if not plugin["error"]}
    [site] = user.bin.parent.glob("lib/*/site-packages")
    for package in ROOT.glob("plugins/*/mcpkit_*"):
        assert package.parent.name in loaded
        assert files(site / package.name) == files(package) | {Path("py.typed")}


@pytest.mark.parametrize("name", ["apps", "codemode", "oauth-proxy", "skills"])
def test_its_examples_run(name, user, project):
    run_examples(ROOT / f"plugins/mcpkit-{name}/README.md", project, user.python)


def test_heavy_dependencies_came_along(user):
    user.run("python", "-c", "import huggingface_hub, keyring, onnxruntime, tokenizers")


def test_an_api_becomes_tools(user, project):
    Path("pets.yaml").write_text(PETS)
    assert "listPets" in user.mcpkit("openapi", "pets.yaml", "--list").stdout


def test_editors_are_written_to_and_read(user, project):
    editors = ["amp", "continue", "copilot", "goose", "kiro"]
    for editor in editors:
        user.mcpkit("install", ROOT / "examples/notes.py", "--into", editor, "--name", editor)
    servers = json.loads(user.mcpkit("list", "--json").stdout)["servers"]
    assert {(each["name"], each["provider"]) for each in servers} == {(e, e) for e in editors}


def test_the_preview_serves_its_page(user, project):
    target = [ROOT / "examples/daylight.py", "daylight", "latitude=64.1", "place=North"]
    command = [user.bin / "mcpkit", "preview", "--no-open", *target]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as preview:
        try:
            [origin] = re.findall(r"http://127\.0\.0\.1:\d+", preview.stdout.readline())
            assert "page.js" in httpx2.get(origin, trust_env=False).text
        finally:
            preview.terminate()
