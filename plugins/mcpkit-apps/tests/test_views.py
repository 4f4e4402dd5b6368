"""Tying tools to views, as clients of both eras see it."""

import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcpkit_apps import Apps, Csp, visibility

from mcpkit import DefinitionError, ProtocolError, Server, SyncClient, SyncHost
from mcpkit.plugin import view_faults
from tests.peers import ROOT

PAGE = "<!doctype html><p>Grüße"


def serving(*arguments, **options):
    apps = Apps()
    server = Server("shop", extensions=[apps])
    server.tool(lambda: "2 items", name="cart", meta=apps.view(*arguments, **options))
    server.tool(lambda: "Emptied", name="empty", meta=visibility("app"))
    return server


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_every_option_reaches_the_wire(era):
    csp = Csp(
        connect=["wss://a.test"], resources=["https://*.b.test"], frames=["https://c.test:8443"]
    )
    options = {"permissions": ["clipboardWrite"], "border": False, "domain": "d.test"}
    server = serving(html=PAGE, uri="ui://shop/cart", csp=csp, visibility=["model"], **options)
    with SyncClient(server, era=era) as client:
        assert client.capabilities["extensions"] == {"io.modelcontextprotocol/ui": {}}
        (tool,), (entry,) = client.list_tools(), client.list_resources()
        (part,) = client.read_resource("ui://shop/cart")
        assert client.call_tool("cart").text == "2 items"
    assert tool.raw["_meta"] == {
        "ui": {"resourceUri": "ui://shop/cart", "visibility": ["model"]},
        "ui/resourceUri": "ui://shop/cart",
    }
    assert (part.data, part.mime_type) == (PAGE, "text/html;profile=mcp-app")
    assert part.meta == entry.raw["_meta"]
    assert part.meta["ui"] == {
        "csp": {
            "connectDomains": ["wss://a.test"],
            "resourceDomains": ["https://*.b.test"],
            "frameDomains": ["https://c.test:8443"],
        },
        "permissions": {"clipboardWrite": {}},
        "prefersBorder": False,
        "domain": "d.test",
    }


def test_a_host_shows_the_view_and_keeps_its_tool_from_the_model():
    with SyncHost({"shop": serving(html=PAGE)}, apps=True) as host:
        assert [tool.tool for tool in host.tools] == ["cart"]
        view = host.view("mcp_shop_cart")
        assert (view.html, host.call_from_view(view, "empty").text) == (PAGE, "Emptied")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_it_is_now(tmp_path, encoding):
    file = tmp_path / "my cart.html"
    file.write_text("<p>Old")
    with SyncClient(serving(file)) as client:
        file.write_text(PAGE, encoding)
        assert client.read_resource("ui://views/my%20cart.html")[0].data == PAGE
        file.unlink()
        with pytest.raises(ProtocolError, match="cannot be read") as caught:
            client.read_resource("ui://views/my%20cart.html")
    assert str(tmp_path) not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PAGE.encode("cp1252"), "Save it as UTF-8"),
        (b"\r\n", "it is empty"),
        (b"x" * (8 * 2**20 + 1), "over 8 MiB"),
    ],
    ids=["encoding", "empty", "huge"],
)
def test_an_unusable_file_is_refused_at_once(tmp_path, data, cause):
    (tmp_path / "cart.html").write_bytes(data)
    with pytest.raises(DefinitionError, match=f"cart.html: .*{cause}"):
        serving(tmp_path / "cart.html")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"html": None}, "either a file"),
        ({"file": "cart.html"}, "either a file"),
        ({"html": None, "file": "lost.html"}, "lost.html: it cannot be read"),
        ({"html": None, "file": "~lost.html"}, "lost.html: it cannot be read"),
        ({"html": None, "file": PAGE}, r"view\(html="),
        ({"uri": "https://a.test"}, "must be like 'ui://"),
        ({"uri": "ui://a/{id}"}, "must be like 'ui://"),
        ({"csp": {"connect": []}}, "must be like Csp"),
        ({"csp": Csp(connect=["a.test"])}, "'a.test', not an origin"),
        ({"csp": Csp(base_uris="https://a.test https://b.test")}, "not an origin"),
        ({"permissions": ["clipboard-write"]}, "none of .*clipboardWrite"),
        ({"visibility": []}, '"model", "app" or both'),
        ({"visibility": "user"}, r"not \['user'\]"),
        ({"border": "yes"}, "true or false"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(DefinitionError, match=cause):
        serving(**{"html": PAGE} | options)


def test_tools_may_share_a_view_but_not_an_address():
    apps = Apps()
    assert apps.view(html=PAGE) == apps.view(html=PAGE) != apps.view(html="<p>Other")
    with pytest.raises(DefinitionError, match="another document or policy"):
        apps.view(html=PAGE, permissions=["camera"])
    with SyncClient(Server("late", extensions=[apps])) as client:
        assert len(client.list_resources()) == 2


def test_a_mounted_server_keeps_its_view():
    outer = Server("mall", extensions=[Apps()])
    outer.mount(serving(html=PAGE), prefix="shop")
    with SyncHost({"mall": outer}, apps=True) as host:
        assert host.view("mcp_mall_shop_cart").html == PAGE


@given(st.text("a.:/* ;,'\"\n", max_size=6))
def test_an_accepted_origin_is_one_word_of_a_header(rest):
    faults = view_faults({"csp": {"connectDomains": [f"https://a{rest}"]}})
    assert faults or not set(rest) & set(" ;,'\"\n")


def test_the_example_finds_its_view_from_any_folder(project):
    server = runpy.run_path(str(ROOT / "examples" / "daylight.py"))["server"]
    with SyncClient(server) as client:
        assert "<title>Daylight" in client.read_resource("ui://views/daylight.html")[0].data
        london = client.call_tool("daylight", {"latitude": 51.5}).structured_content
    # Almanacs give 16 h 38 min and 7 h 50 min.
    assert london["longest_day_hours"] == pytest.approx(16.63, abs=0.05)
    assert london["shortest_day_hours"] == pytest.approx(7.83, abs=0.05)
