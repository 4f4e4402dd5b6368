"""The real model, through a host and a server."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcpkit_embeddings import EmbeddingRanker

from mcpkit import Server, SyncClient, SyncHost
from mcpkit.plugin import ToolText
from tests.peers import ROOT

TOOLS = {
    "forecast": "Tomorrow's rain and temperature.",
    "payInvoice": "Settles a supplier's bill.",
    "reserve_table": "Books a restaurant.",
    "zxq_9000": "",
}
UMBRELLA = "will I need an umbrella?"


def server(**options):
    made = Server("home", **options)
    for name, description in TOOLS.items():
        made.tool(lambda: None, name=name, description=description)
    return made


@pytest.fixture(scope="module")
def tools():
    with SyncHost({"home": server()}) as host:
        return host.tools


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A Hugging Face cache that a first search has filled."""
    cache = os.environ.get("HF_HUB_CACHE") or str(tmp_path_factory.mktemp("hub"))
    code = "import mcpkit_embeddings as m; m.EmbeddingRanker().index([])"
    settings = {"HF_HUB_CACHE": cache, "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, timeout=110
    )
    assert (done.returncode, done.stdout) == (0, b""), done.stderr
    return Path(cache)


@pytest.fixture(scope="module")
def folder(hub):
    return next(hub.glob("models--Xenova--all-MiniLM-L6-v2/snapshots/*"))


@pytest.fixture(scope="module")
def ranker(folder):
    return EmbeddingRanker(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "best"),
    [
        (UMBRELLA, "forecast"),
        ("somewhere to eat tonight \ud83d", "reserve_table"),
        ("we owe money to a vendor " * 200, "payInvoice"),
        ("zxq", "zxq_9000"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_meaning_and_words_both_find_a_tool(tools, ranker, caplog, query, best):
    assert tools.search(query, ranker=ranker)[0].tool == best
    assert not caplog.text


@pytest.mark.slow
def test_the_variable_selects_it_and_a_cached_model_needs_no_network(hub, project):
    (project / "app.py").write_text(
        "from mcpkit import Server\nserver = Server('home', search=True)\n"
        f"for name, text in {TOOLS!r}.items():\n"
        "    server.tool(lambda: None, name=name, description=text)\nserver.run()\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCPKIT_SEARCH", "embeddings")
        patch.setenv("HF_HUB_CACHE", str(hub))
        patch.setenv("HF_HUB_OFFLINE", "1")
        with SyncClient([sys.executable, "app.py"]) as client:
            found = client.call_tool("search_tools", {"query": UMBRELLA}).structured_content
    assert found["tools"][0]["name"] == "forecast"


@pytest.mark.slow
def test_vectors_come_from_the_cache_and_a_damaged_one_is_replaced(ranker, home, caplog):
    def scores():
        return ranker.index([ToolText(name="umbrella"), ToolText(name="invoice")])("rain")

    path, first = home / ".mcpkit" / "cache" / "vectors-1.sqlite", scores()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE vectors SET vector = zeroblob(length(vector))")
    assert first[0] > 0 and scores() == [0, 0]
    path.write_bytes(b"not a database" * 100)
    assert scores() == first and "computed again" in caplog.text
    assert scores() == first and path.read_bytes().startswith(b"SQLite")


def test_a_cache_of_format_1_is_still_read(home):
    from mcpkit_embeddings._cache import cached_vectors

    (folder := home / ".mcpkit" / "cache").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "vectors-1.sqlite")) as db:
        db.executescript((ROOT / "tests" / "stored" / "vectors-1.sql").read_text())
    assert cached_vectors(b"model", ["text"], pytest.fail).tolist() == [[1.0, 0.0]]


def test_without_the_model_keywords_answer_and_a_warning_says_so(tools, tmp_path, caplog):
    ranker = EmbeddingRanker(tmp_path / "absent")
    for _ in range(2):
        assert tools.search("invoices", ranker=ranker)[0].tool == "payInvoice"
    (warning,) = caplog.messages
    assert "by keywords" in warning and "absent" in warning and "MCPKIT_EMBEDDINGS_MODEL" in warning


@pytest.mark.slow
def test_a_damaged_model_is_reported(tools, folder, tmp_path, caplog):
    shutil.copy(folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("version of a pointer file")
    assert tools.search("invoices", ranker=EmbeddingRanker(tmp_path))[0].tool == "payInvoice"
    assert "Cannot load the model" in caplog.text


def test_loading_the_plugin_loads_neither_a_model_nor_the_keyword_search():
    code = "import sys, mcpkit_embeddings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "snowballstemmer", "mcpkit.search.keywords"} & {*loaded}
