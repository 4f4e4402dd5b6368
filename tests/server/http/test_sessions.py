"""Handshake-era clients: on one process, and on replicas that take turns with every request."""

import itertools
import json
import socket
from contextlib import ExitStack

import pytest

from tests.server.http.helpers import (
    BASE,
    PROGRESS,
    call,
    events,
    handshake,
    legacy,
    messages,
    modern,
    raw,
    reply,
    sample,
    seen,
    text,
    until,
)
from tests.server.stores.services import Redis


@pytest.fixture(scope="module", params=["one process", "sqlite", "redis"])
def urls(request, url, tmp_path_factory):
    if request.param == "one process":
        yield [url, url]
        return
    folder = tmp_path_factory.mktemp("store")
    with ExitStack() as stack:
        store = f"sqlite:///{folder}/shared.db"
        if request.param == "redis":
            store = stack.enter_context(Redis(folder)).url
        servers = [stack.enter_context(sample(env={"MCPKIT_STORE": store})) for _ in range(2)]
        yield [server.url for server in servers]
    for server in servers:
        assert "Traceback" not in server.final_log, server.final_log


def tool(session, name_, id=1, **arguments):
    return legacy(session, "tools/call", id, name=name_, arguments=arguments, _meta=PROGRESS)


def test_a_session_from_start_to_end(http, urls):
    here, there = urls
    session = handshake(http, here)
    assert http.post(there, **legacy(session, "notifications/initialized", None)).status_code == 202
    assert text(http.post(there, **tool(session, "add", a=1, b=2))) == "3"
    assert http.delete(there, headers=session).status_code == 200
    assert [http.post(each, **legacy(session, "ping")).status_code for each in urls] == [404, 404]


def test_requests_outside_a_session(http, url):
    response = http.post(url, **legacy(BASE, "tools/list"))
    assert (response.status_code, "initialize" in response.text) == (400, True)
    session = handshake(http, url)
    assert http.post(url, **legacy(session | {"mcp-session-id": "x"}, "ping")).status_code == 404
    odd = session | {"mcp-protocol-version": "1999-01-01"}
    assert http.post(url, **legacy(odd, "ping")).status_code == 400
    failed = http.post(url, **legacy(BASE, "initialize"))
    assert ("error" in failed.json(), "mcp-session-id" in failed.headers) == (True, False)
    huge = {"protocolVersion": "2025-11-25", "capabilities": {"x": "x" * 70_000}}
    assert http.post(url, **legacy(BASE, "initialize", **huge)).status_code == 413


def test_the_log_level_holds_everywhere(http, urls):
    here, there = urls
    session = handshake(http, here)
    for level, said in (("debug", ["quiet", "loud"]), ("error", ["loud"])):
        http.post(there, **legacy(session, "logging/setLevel", level=level))
        *logs, _ = messages(http.post(here, **tool(session, "chatter")))
        assert [log["params"]["data"] for log in logs] == said


def test_a_question_goes_on_the_calls_stream(http, urls):
    here, there = urls
    session, stranger = handshake(http, there), handshake(http, there)
    with http.stream("POST", here, **tool(session, "confirm")) as stream:
        heard = messages(stream)
        question = next(heard)
        assert question["method"] == "elicitation/create"
        for headers, confirm in ((stranger, False), (session, True)):
            result = {"action": "accept", "content": {"confirm": confirm}}
            answer = {"jsonrpc": "2.0", "id": question["id"], "result": result}
            assert http.post(there, json=answer, headers=headers).status_code == 202
        assert next(heard)["result"]["content"][0]["text"] == "yes"


def test_the_deepest_answer_that_is_accepted_reaches_its_call(http, urls):
    here, there = urls
    session = handshake(http, there)
    with http.stream("POST", here, **tool(session, "confirm")) as stream:
        heard = messages(stream)
        answer = {"jsonrpc": "2.0", "id": next(heard)["id"], "result": {"action": "decline"}}
        answer["extra"] = json.loads("[" * 200 + "]" * 200)
        assert http.post(there, json=answer, headers=session).status_code == 202
        assert next(heard)["result"]["content"][0]["text"] == "no"


def test_an_answer_reaches_a_replica_that_was_off_the_bus_when_it_came(http, tmp_path):
    with ExitStack() as stack:
        store = stack.enter_context(Redis(tmp_path)).url
        redis = stack.enter_context(pytest.importorskip("redis").Redis.from_url(store))
        here, there = (stack.enter_context(sample(env={"MCPKIT_STORE": store})).url for _ in "ab")
        session = handshake(http, there)
        for id, cut_off in enumerate([slice(1), slice(1), slice(2)]):
            until(lambda: len(redis.client_list("pubsub")) == 2)
            with http.stream("POST", here, **tool(session, "confirm", id)) as stream:
                heard = messages(stream)
                answer = {"jsonrpc": "2.0", "id": next(heard)["id"]}
                answer["result"] = {"action": "decline"}
                # The one that has just come back is last, so each is cut off in turn.
                for subscriber in redis.client_list("pubsub")[cut_off]:
                    redis.client_kill_filter(subscriber["id"])
                assert http.post(there, json=answer, headers=session).status_code == 202
                assert next(heard)["result"]["content"][0]["text"] == "no"


def test_a_client_that_takes_no_stream_cannot_be_asked(http, url):
    session = handshake(http, url) | {"accept": "application/json"}
    assert reply(http.post(url, **tool(session, "confirm")))["result"]["isError"]


def test_cancellation(http, urls):
    here, there = urls
    session = handshake(http, here)
    with http.stream("POST", here, **tool(session, "hold", 7, name="cancelled")) as stream:
        heard = messages(stream)
        next(heard)
        http.post(there, **legacy(session, "notifications/cancelled", None, requestId=7))
        assert list(heard) == []
    assert not seen(http, here, "finished cancelled")


def test_ending_a_session_ends_its_calls_and_streams(http, urls):
    here, there = urls
    session = handshake(http, here)
    with (
        http.stream("POST", here, **tool(session, "hold", name="orphan")) as running,
        http.stream("GET", here, headers=session) as changes,
    ):
        http.delete(there, headers=session)
        assert "session ended" in reply(running)["error"]["message"]
        assert list(messages(changes)) == []


def test_subscriptions_reach_the_get_stream(http, urls):
    here, there = urls
    session = handshake(http, here)
    http.post(here, **legacy(session, "resources/subscribe", uri="a://1"))
    with http.stream("GET", here, headers=session) as stream:
        http.post(there, **legacy(session, "resources/subscribe", uri="a://2"))
        http.post(there, **legacy(session, "resources/unsubscribe", uri="a://1"))
        for uri in ("a://1", "a://2"):
            http.post(there, **call("touch", uri=uri))
        assert next(messages(stream))["params"] == {"uri": "a://2"}


def test_a_new_get_stream_replaces_the_last(http, urls):
    here, there = urls
    session = handshake(http, here)
    with (
        http.stream("GET", here, headers=session) as old,
        http.stream("GET", there, headers=session),
    ):
        assert list(messages(old)) == []


@pytest.mark.parametrize("finished", [False, True])
def test_a_broken_stream_is_resumed(http, urls, finished):
    here, there = urls
    session, name = handshake(http, here), f"resumed {finished}"
    with raw(here, tool(session, "hold", name=name)) as connection:
        lines = connection.makefile("r")
        primed = next(line for line in lines if line.startswith("id:")).split()[1]
        assert next(line for line in lines if line.startswith("data:")) == "data:\n"
        connection.shutdown(socket.SHUT_WR)
        lines.read()  # The server hangs up too, so it knows that its client has gone.
        lines.close()
    if finished:
        http.post(here, **call("release", name=name))
        until(lambda: seen(http, here, f"finished {name}"))
    stranger = handshake(http, here) | {"last-event-id": primed}
    if here == there:
        assert http.get(there, headers=stranger).status_code == 410
    with http.stream("GET", there, headers=session | {"last-event-id": primed}) as stream:
        http.post(here, **call("release", name=name))
        progress, last = messages(stream)
    assert progress["params"]["progress"] == 1
    assert last["result"]["content"][0]["text"] == "released"


def test_older_clients_get_no_empty_event(http, url):
    session = handshake(http, url, "2025-06-18")
    assert all(message for _, message in events(http.post(url, **tool(session, "count"))))


def test_streams_that_time_out_lose_nothing(http, tmp_path):
    options = {"env": {"MCPKIT_STORE": f"sqlite:///{tmp_path}/shared.db"}, "stream_timeout": 0.2}
    with sample(**options) as one, sample(**options) as two:
        session, turns = handshake(http, one.url), itertools.cycle([two.url, one.url])
        response, heard, resumed = (
            http.post(one.url, **tool(session, "count", to=20, pause=0.05)),
            [],
            0,
        )
        while True:
            ids, found = zip(*events(response), strict=True)
            heard += filter(None, found)
            if heard and "result" in heard[-1]:
                break
            response = http.get(next(turns), headers=session | {"last-event-id": ids[-1]})
            resumed += 1
    assert [step["params"]["progress"] for step in heard[:-1]] == list(range(1, 21))
    assert resumed


def test_sessions_are_bounded(http, tight):
    first, second = handshake(http, tight), handshake(http, tight)
    http.post(tight, **legacy(first, "ping"))
    third = handshake(http, tight)
    statuses = [http.post(tight, **legacy(s, "ping")).status_code for s in (first, second, third)]
    assert statuses == [200, 404, 200]
    with http.stream("GET", tight, headers=first), http.stream("GET", tight, headers=third):
        full = http.post(tight, **legacy(BASE, "initialize", protocolVersion="2025-11-25"))
        assert full.status_code == 503
        assert http.post(tight, **modern("tools/list")).status_code == 200


def test_a_number_that_json_cannot_carry_on_is_refused(http, urls):
    here, _ = urls
    session = handshake(http, here)

    def with_huge_number(request):
        body = json.dumps(request["json"]).replace("0.5", "1e999")
        return reply(http.post(here, content=body, headers=request["headers"]))

    hello = legacy(BASE, "initialize", protocolVersion="2025-11-25", capabilities={"x": 0.5})
    assert with_huge_number(hello)["error"]["code"] == -32602
    for request in (tool(session, "add", a=0.5, b=1), call("add", a=0.5, b=1)):
        assert "finite number" in with_huge_number(request)["result"]["content"][0]["text"]
    answer = '{"jsonrpc": "2.0", "id": "ask-1", "result": {"x": 1e999}}'
    assert http.post(here, content=answer, headers=session).status_code in (202, 400)


def test_calls_go_on_while_the_store_is_down(http, tmp_path):
    with Redis(tmp_path) as redis, sample(env={"MCPKIT_STORE": redis.url}) as server:
        url, session = server.url, handshake(http, server.url)
        hello = legacy(BASE, "initialize", protocolVersion="2025-11-25")
        redis.stop()
        assert text(http.post(url, **call("add", a=1, b=2))) == "3"
        assert text(http.post(url, **tool(session, "add", a=1, b=2))) == "3"
        assert http.get(url.replace("/mcp", "/health")).status_code == 200
        refused = http.post(url, **hello)
        assert (refused.status_code, "store is unavailable" in refused.text) == (503, True)
        redis.start()
        until(lambda: http.post(url, **hello).is_success)
