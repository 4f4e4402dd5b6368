"""Drives the subject with no client library, and accounts for every request."""

import json
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlsplit

from tests.robustness.load import ASKS, measure
from tests.server.http import helpers
from tests.server.wire import CAPABILITIES, PATIENCE, YES, cancel, modern

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": ASKS,
    "clientInfo": {"name": "old", "version": "1"},
}


def answers(result):
    responses = dict.fromkeys(result["inputRequests"], YES)
    return {"requestState": result["requestState"], "inputResponses": responses}


class Pipes:
    """Pipelines each batch. A cancelled request may have one reply; any other must."""

    def __init__(self, process, legacy):
        self._process, self._legacy = process, legacy
        self._ids = count()
        self._owed, self._cancelled = {}, {}
        if legacy:
            process.send(self._message("hello", "initialize", HELLO))
            assert "result" in process.receive()
            process.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def _message(self, id, method, params):
        meta = {"progressToken": id}
        if self._legacy:
            params = params | {"_meta": meta}
            return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        return modern(id, method, meta | {CAPABILITIES: ASKS}, **params)

    def _start(self, call, **more):
        self._owed[id := next(self._ids)] = call
        method, params = call.request
        return self._message(id, method, params | more)

    def _cancel(self, id):
        self._cancelled[id] = self._owed.pop(id)
        self._process.send(cancel(id))

    def run(self, calls, rng):
        self._process.send(*map(self._start, calls))
        for id in rng.sample(list(self._owed), len(calls) // 50):
            self._cancel(id)
        while self._owed:
            self._take(self._process.receive(), rng)

    def _take(self, message, rng):
        assert message, "the server's output ended"
        if message.get("method") == "notifications/progress":
            id = message["params"]["progressToken"]
            if id in self._owed and self._owed[id].endless:
                self._cancel(id)
        elif message.get("method") == "elicitation/create":
            self._process.send({"jsonrpc": "2.0", "id": message["id"], "result": YES})
        elif "method" not in message:
            wanted = message["id"] in self._owed
            call = (self._owed if wanted else self._cancelled).pop(message["id"], None)
            assert call, f"a second reply: {message}"
            if "inputRequests" not in (result := message["result"]):
                call.check(result)
            elif wanted:
                self._process.send(self._start(call, **answers(result)))

    def measure(self):
        params = {"name": "inside", "arguments": {}}
        self._process.send(self._message("inside", "tools/call", params))
        while (message := self._process.receive()).get("id") != "inside":
            self._take(message, None)
        return measure(message["result"]["structuredContent"])

    def finish(self):
        for message in self._process.finish():
            if message.get("method") != "elicitation/create":
                self._take(message, None)
        assert self._process.child.returncode == 0


class Sockets:
    """One keep-alive connection, and another for each call that is walked away from."""

    def __init__(self, url, legacy):
        self._port = urlsplit(url).port
        self._ids = count(1)
        self._http = self._connect()
        self._session = None
        if legacy:
            response = self._post(self._http, helpers.legacy(helpers.BASE, "initialize", **HELLO))
            response.read()
            self._session = helpers.BASE | {"mcp-session-id": response.headers["mcp-session-id"]}

    def _connect(self):
        return HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)

    def _post(self, http, request):
        http.request("POST", "/mcp", json.dumps(request["json"]).encode(), request["headers"])
        return http.getresponse()

    def _tell(self, message):
        http = self._connect()
        assert self._post(http, {"json": message, "headers": self._session}).status == 202
        http.close()

    def _request(self, method, params, meta=None):
        if self._session:
            params = params | {"_meta": meta or {}}
            return helpers.legacy(self._session, method, next(self._ids), **params)
        return helpers.modern(method, ASKS, meta, **params)

    def result(self, method, params):
        response = self._post(self._http, request := self._request(method, params))
        replies = []
        streamed = response.headers["content-type"] != "application/json"
        for line in response if streamed else [b"data:" + response.read()]:
            if line.startswith(b"data:") and line[5:].strip():
                message = json.loads(line[5:])
                if message.get("method") == "elicitation/create":
                    self._tell({"jsonrpc": "2.0", "id": message["id"], "result": YES})
                elif "method" not in message:
                    replies.append(message)
        (reply,) = replies
        assert reply["id"] == request["json"]["id"]
        if "inputRequests" in reply["result"]:
            return self.result(method, params | answers(reply["result"]))
        return reply["result"]

    def _walk_away(self, call):
        http, request = self._connect(), self._request(*call.request, helpers.PROGRESS)
        with self._post(http, request) as response:
            assert any(b"notifications/progress" in line for line in response)
        http.close()
        if self._session:  # In these revisions a disconnect is not a cancellation.
            self._tell(cancel(request["json"]["id"]))

    def run(self, calls):
        for call in calls:
            if call.endless:
                self._walk_away(call)
            else:
                call.check(self.result(*call.request))
        self.close()

    def close(self):
        if self._session:
            self._http.request("DELETE", "/mcp", headers=self._session)
            assert self._http.getresponse().status < 300
        self._http.close()


def measure_at(url):
    sockets = Sockets(url, legacy=False)
    figures = measure(sockets.result("tools/call", {"name": "inside"})["structuredContent"])
    sockets.close()
    return figures
