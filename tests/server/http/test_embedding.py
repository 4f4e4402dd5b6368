"""The app inside other apps: its checks go with it, and a wrong set-up is explained."""

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from tests.server.http.helpers import call
from tests.server.http.sample import build


def attached(mcp):
    mcp.attach(app := FastAPI())
    return app


def mounted(mcp):
    (app := FastAPI(lifespan=mcp.lifespan)).mount("/", mcp)
    return app


@pytest.mark.parametrize(
    "embed", [lambda mcp: mcp, attached, mounted], ids=["bare", "attached", "mounted"]
)
@pytest.mark.parametrize(
    ("headers", "public"),
    [
        ({"host": "tools.example"}, "tools.example"),
        ({"host": "tools.example", "x-forwarded-host": "localhost"}, "tools.example"),
        ({"origin": "https://page.example"}, "https://page.example"),
    ],
    ids=["host", "forwarded", "origin"],
)
def test_a_stranger_is_refused_until_the_advice_is_taken(embed, headers, public):
    def post(**options):
        with TestClient(embed(build()[0].asgi(**options)), base_url="http://localhost") as http:
            return http.post("/mcp", **call("add", headers, a=1, b=2))

    refused = post()
    assert refused.status_code == 403
    assert f"public=[{public!r}]" in refused.json()["error"]["message"]
    assert post(public=[public]).json()["result"]["structuredContent"] == 3


def test_attaching_to_an_inner_app_says_which_app_to_use():
    (outer := FastAPI()).mount("/", attached(build()[0].asgi()))
    with TestClient(outer, base_url="http://localhost") as http:
        assert "on the outermost app" in http.post("/mcp", **call("state")).text
