import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpkit.host.naming import Namer, unused


def named(servers, server, *tools, **options):
    return list(Namer(servers, **options).name(server, tools)[0].values())


@pytest.mark.parametrize(
    ("server", "tool", "name"),
    [
        ("notes", "search", "mcp_notes_search"),
        ("My Files.v2", "Read--File", "mcp_my_files_v_read_file"),
        ("puppeteer", "puppeteer_screenshot", "mcp_puppeteer_screenshot"),
        ("a", "a_a_b", "mcp_a_a_b"),
        ("git", "git", "mcp_git_git"),
        ("context7", "__get__", "mcp_context_get"),
        ("文件", "読む", "mcp_server_tool"),
    ],
)
def test_the_plain_rule(server, tool, name):
    assert Namer([server]).name(server, [tool]) == ({tool: name}, [])


def test_digits_are_kept_on_request_or_to_end_a_collision():
    assert named(["context7"], "context7", "v2", keep_digits=True) == ["mcp_context7_v2"]
    assert named(["s1", "s2"], "s2", "get") == ["mcp_s2_get"]
    names, (warning,) = Namer(["s"]).name("s", ["get_v2", "get_v1", "put3"])
    assert list(names.values()) == ["mcp_s_get_v1", "mcp_s_get_v2", "mcp_s_put"]
    assert "'get_v1' is mcp_s_get_v1" in warning


def test_hashes_are_the_same_on_every_run():
    assert named(["my-s", "my.s"], "my.s", "x") == ["mcp_my_s_x_rtoelr"]
    assert named(["a", "a_b"], "a_b", "c") == ["mcp_a_b_c"]
    assert named(["a", "a_b"], "a", "b_c", "d") == ["mcp_a_b_c_izdpgc", "mcp_a_d"]


def test_a_long_server_name_leaves_room_for_the_tool():
    (name,) = named(["s" * 100], "s" * 100, "create_issue")
    assert "_create_issue_" in name


def test_a_name_that_copies_a_hash_is_moved_aside():
    assert unused("mcp_a_b", {"mcp_a_b"}).startswith("mcp_a_b_")


words = st.text("ab_-.12A é", max_size=6) | st.text("ab_1", min_size=20, max_size=70)


@given(st.dictionaries(words, st.sets(words, max_size=5), max_size=5), st.booleans())
def test_names_are_legal_distinct_traceable_and_free_of_order(servers, digits):
    namer, backwards, seen = Namer(servers, digits), Namer(reversed(servers), digits), []
    for server, tools in servers.items():
        names, _ = namer.name(server, sorted(tools))
        assert names == backwards.name(server, sorted(tools, reverse=True))[0]
        assert names.keys() == tools
        for name in names.values():
            assert re.fullmatch(r"mcp_[a-z0-9_]{1,60}", name)
            assert server in namer.candidates(name)
        seen += names.values()
    assert len(set(seen)) == len(seen)
