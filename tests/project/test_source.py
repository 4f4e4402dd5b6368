import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from mcpkit import ConfigError, __version__
from mcpkit.project.commands import redacted
from mcpkit.project.first_party import plugins_in
from mcpkit.project.source import Source, find_source
from tests.peers import ROOT
from tests.project.helpers import make_wheel


def recorded(folder, record):
    info = folder / "mcpkit-1.dist-info"
    info.mkdir()
    if record is not None:
        text = record if isinstance(record, str) else json.dumps(record)
        (info / "direct_url.json").write_text(text)
    return find_source(folder)


def test_a_checkout_is_its_own_source():
    assert find_source() == Source(ROOT.as_uri(), editable=True)


def test_git_is_pinned_to_the_installed_commit(tmp_path):
    vcs = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
    record = {"url": "ssh://git@example.test/a.git", "vcs_info": vcs, "subdirectory": "my kit"}
    assert recorded(tmp_path, record).without_secrets().requirement("mcpkit") == (
        "mcpkit @ git+ssh://git@example.test/a.git@abc123#subdirectory=my%20kit"
    )


@pytest.mark.parametrize("record", [None, "", "[]", "{}", '{"url": 1}', '{"url": "mcpkit"}'])
def test_an_unknown_source_is_refused_with_the_cure(record, tmp_path):
    with pytest.raises(ConfigError, match=r"does not record.*Set MCPKIT_SOURCE"):
        recorded(tmp_path, record)


@pytest.mark.parametrize("kind", [{"dir_info": {}}, {"vcs_info": {"vcs": "git", "commit_id": "a"}}])
def test_a_source_that_has_gone_is_named(kind, tmp_path):
    with pytest.raises(ConfigError, match=r"old place, which is not there.*Set MCPKIT_SOURCE"):
        recorded(tmp_path, {"url": (tmp_path / "old place").as_uri(), **kind})


@pytest.mark.parametrize(
    ("setting", "reference"),
    [
        ("git+https://t0ken@example.test/a.git@v1", "git+https://example.test/a.git@v1"),
        ("git+ssh://git:t0ken@example.test:22/a", "git+ssh://git@example.test:22/a"),
        ("https://me:t0ken@example.test/a.zip?sig=t0ken", "https://example.test/a.zip"),
        ("git+https://example.test/a#subdirectory=b", "git+https://example.test/a#subdirectory=b"),
    ],
)
def test_credentials_stay_out_of_projects_and_reprs(setting, reference, monkeypatch):
    monkeypatch.setenv("MCPKIT_SOURCE", setting)
    assert find_source().without_secrets().requirement("mcpkit") == f"mcpkit @ {reference}"
    assert "t0ken" not in repr(find_source()) + redacted(f"Cannot reach '{setting}'.")


@pytest.mark.parametrize("setting", ["mcpkit", ".", "https://me:t0ken@example.test/a", "git+x://["])
def test_a_bad_setting_is_refused(setting, project, monkeypatch):
    monkeypatch.setenv("MCPKIT_SOURCE", setting)
    with pytest.raises(ConfigError, match="Set MCPKIT_SOURCE") as refusal:
        find_source()
    assert "t0ken" not in str(refusal.value)


@given(st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1))
def test_any_folder_makes_one_direct_reference(name):
    parsed = Requirement(Source(f"file:///a/{quote(name)}x").requirement("mcpkit"))
    assert parsed.marker is None
    assert Source(parsed.url).path.name == f"{name}x"


def test_the_wheel_built_with_this_mcpkit_is_preferred(tmp_path):
    core = make_wheel(tmp_path, "mcpkit", version=__version__)
    zed = [make_wheel(tmp_path, "mcpkit-zed", version=v) for v in (__version__, "99")]
    cursor = [make_wheel(tmp_path, "mcpkit-cursor", version=v) for v in ("100", "99")]
    make_wheel(tmp_path, "mcpkit-strangers")
    (tmp_path / "mcpkit_half.whl").touch()
    found = plugins_in(Source(core.as_uri()))
    assert {name: one.path for name, one in found.items()} == {"zed": zed[0], "cursor": cursor[0]}


def test_plugins_of_remote_archives():
    wheel = plugins_in(Source("https://example.test/v1/mcpkit-1-py3-none-any.whl"))["zed"]
    assert wheel.url == f"https://example.test/v1/mcpkit_zed-{__version__}-py3-none-any.whl"
    assert plugins_in(Source("https://example.test/main.zip"))["zed"].requirement("z") == (
        "z @ https://example.test/main.zip#subdirectory=plugins/mcpkit-zed"
    )


def test_a_folder_of_wheels_may_hold_older_ones(tmp_path, monkeypatch):
    make_wheel(tmp_path, "mcpkit", version="0.0.1")
    core = make_wheel(tmp_path, "mcpkit", version=__version__)
    monkeypatch.setenv("MCPKIT_SOURCE", str(tmp_path))
    assert find_source().path == core
