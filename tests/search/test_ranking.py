"""A host's search: what the keyword ranker finds, and how another ranker takes its place."""

import json
import threading

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit import ConfigError, Host, Server, SyncHost
from mcpkit.plugin import KeywordRanker, Ranker, ToolText
from tests.host.helpers import run_here, tiny, user_config

CATALOGUE = {
    "getUserByID": "Returns one account.",
    "listS3Buckets": "",
    "shortenURLs": "",
    "base64encode": "",
    "k8s_pods": "Pods of a cluster.",
    "translate": "Internationalization of a page.",
    "create_issue": "Open a ticket.",
    "comment": "Comment on an issue.",
    "create_directory": "",
    "fork_repository": "On GitHub.",
    "mount": "Attach a filesystem.",
    "turn_on": "A light.",
    "turn_off": "A light.",
    "me": "",
    "zh": "查询城市的天气",
    "ja": "メールを送信します",
    "ko": "파일을 삭제합니다",
    "th": "ค้นหาร้านอาหารใกล้เคียง",
    "hi_in": "किताब खोजें",
    "ru": "Новая задача",
    "fr": "Réserver un café",
}


def nothing() -> None: ...


def serving(catalogue):
    server = Server("s")
    for name, description in catalogue.items():
        server.tool(nothing, name=name, description=description)
    return server


@pytest.fixture(scope="module")
def tools():
    server = serving(CATALOGUE)
    schema = {"type": "object", "properties": {"as": {"enum": ["pdf", 1]}, "odd": True}}
    server.tool(lambda **_: None, name="export", input_schema=schema)
    server.tool(nothing, name="confirm", meta={"ui": {"visibility": ["app"]}})
    with SyncHost({"s": server}) as host:
        return host.tools


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("user id", "getUserByID"),
        ("getuserbyid", "getUserByID"),
        ("S3", "listS3Buckets"),
        ("url", "shortenURLs"),
        ("encoding", "base64encode"),
        ("k8s", "k8s_pods"),
        ("Kubernetes", "k8s_pods"),
        ("i18n", "translate"),
        ("creating issues", "create_issue"),
        ("How do I make a folder?", "create_directory"),
        ("repo", "fork_repository"),
        ("github", "fork_repository"),
        ("file system", "mount"),
        ("turn the light off", "turn_off"),
        ("turn the light on", "turn_on"),
        ("about me", "me"),
        ("mcp_s_comment", "comment"),
        ("PDF", "export"),
        ("ＰＤＦ", "export"),
        ("北京明天的天气", "zh"),
        ("上司にメールしたい", "ja"),
        ("파일 삭제", "ko"),
        ("ร้านอาหาร", "th"),
        ("किताब", "hi_in"),
        ("задачу", "ru"),
        ("cafe", "fr"),
    ],
)
def test_the_tool_that_is_meant_comes_first(tools, query, best):
    assert tools.search(query)[0].tool == best


@pytest.mark.parametrize("query", ["zebra", "what is on a zebra", "?!", "confirm", "कि"])
def test_what_matches_nothing_finds_nothing(tools, query):
    assert tools.search(query) == []


def test_two_synonyms_of_one_word_count_once():
    score = KeywordRanker().index([ToolText(name="add")])
    assert score("make new") == score("make") > [0]


def test_the_limit_holds(tools):
    assert tools.search(" ", 2) == tools[:2]
    assert [len(tools.search("light", limit)) for limit in (0, 1, 5)] == [0, 1, 2]


@given(st.lists(st.text(max_size=20), max_size=4), st.text(max_size=20))
def test_any_text_gives_each_tool_a_score(texts, query):
    scores = KeywordRanker().index([ToolText(name=t, description=t[::-1]) for t in texts])(query)
    assert len(scores) == len(texts) and all(score >= 0 for score in scores)


class Longest(Ranker):
    name = "longest"

    def __init__(self):
        self.threads = []

    def index(self, tools):
        self.threads.append(threading.current_thread())
        return lambda query: [len(tool.name) for tool in tools]


@pytest.mark.anyio
async def test_a_ranker_indexes_off_the_loop_once_for_each_change():
    server, ranker, changed = serving({"a": "", "bb": ""}), Longest(), anyio.Event()
    async with Host({"s": server}, on_change=lambda _: changed.set()) as host:
        for query in ("x", "y"):
            assert (await host.tools.search_async(query, ranker=ranker))[0].tool == "bb"
        server.tool(nothing, name="ccc")
        await changed.wait()
        assert (await host.tools.search_async("x", ranker=ranker))[0].tool == "ccc"
    assert len(ranker.threads) == 2 and threading.current_thread() not in ranker.threads


@pytest.mark.parametrize(
    ("score", "reason"), [(lambda _: 1 / 0, "division by zero"), (lambda _: [1], "1 scores for")]
)
def test_keywords_answer_for_a_broken_ranker_and_say_so_once(tools, caplog, score, reason):
    class Broken(Ranker):
        name = "broken"

        def index(self, tools):
            return score

    for _ in range(2):
        assert tools.search("pods", ranker=Broken())[0].tool == "k8s_pods"
    assert caplog.text.count(reason) == 1 and '"broken"' in caplog.text


@pytest.mark.anyio
async def test_keywords_answer_while_a_ranker_is_slow(tools, caplog, monkeypatch):
    class Slow(Longest):
        def index(self, tools):
            release.wait(10)
            return super().index(tools)

    release = threading.Event()
    monkeypatch.setattr("mcpkit.search.finding.RANKER_SECONDS", 0.05)
    found = await tools.search_async("pods", ranker=Slow())
    release.set()
    assert found[0].tool == "k8s_pods" and "by keywords" in caplog.text


def test_an_unknown_ranker_is_refused(tools, monkeypatch):
    monkeypatch.setenv("MCPKIT_SEARCH", "psychic")
    with pytest.raises(ConfigError, match=r"ranker 'psychic'.*keywords"):
        tools.search("pods")
    assert tools.search("pods", ranker="keywords")


@pytest.mark.parametrize("limit", [-1, "3", 2.5])
def test_a_limit_that_is_no_count_is_refused(tools, limit):
    with pytest.raises(ConfigError, match="limit must be a whole number"):
        tools.search("pods", limit)


def test_the_command_prints_the_best_of_every_server(home, project):
    user_config(home, disk=tiny("read_file", "create_folder"), tracker=tiny("create_issue"))
    found = json.loads(run_here("search", "create", "issue", "--json").stdout)
    assert [tool["tool"] for tool in found["tools"]] == ["create_issue", "create_folder"]
    assert "1 tool from" in run_here("search", "create", "--limit", "1").stdout
    none = run_here("search", "zebra")
    assert (none.returncode, none.stdout) == (0, "") and "No tool matches" in none.stderr
    assert run_here("search").returncode == 2
