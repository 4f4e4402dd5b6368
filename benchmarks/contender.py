"""One Python contender, with default settings: `python contender.py NAME [PORT [run]]`.

With a port, plain uvicorn serves its ASGI app. With `run` too, mcpkit sets uvicorn up itself.
"""

import json
import sys

MODERN = {"resultType": "complete"}


def bare_answerer():
    """The limit: stdlib `json` in and out, with no checks."""
    names = ["add", "add_in_thread", "rows", "length", *(f"search_{n}" for n in range(16))]
    listing = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}
    rows = [{"id": n, "name": f"row {n}", "score": n / 4, "tags": ["a", "b"]} for n in range(1000)]

    def answer(data):
        request = json.loads(data)
        params, result = request["params"], listing
        if request["method"] == "tools/call":
            value = rows if params["name"] == "rows" else sum(params["arguments"].values())
            result = {"content": [{"type": "text", "text": json.dumps(value)}]}
            result["structuredContent"] = value
        return json.dumps(
            {"jsonrpc": "2.0", "id": request["id"], "result": result | MODERN}
        ).encode()

    return answer


def bare():
    answer = bare_answerer()

    def run():
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(answer(line) + b"\n")
            sys.stdout.buffer.flush()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            body = answer((await receive())["body"])
            headers = [
                (b"content-type", b"application/json"),
                (b"content-length", b"%d" % len(body)),
            ]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    return run, lambda: app


def mcpkit():
    from workload import tools

    from mcpkit import Server

    server = Server("bench")
    server.add(*tools())
    return server.run, server.asgi


def mcp():
    from mcp.server.mcpserver import MCPServer
    from workload import tools

    server = MCPServer("bench")
    for fn in tools():
        server.tool()(fn)
    return server.run, lambda: server.streamable_http_app(json_response=True)


def fastmcp():
    from fastmcp import FastMCP
    from workload import tools

    server = FastMCP("bench")
    for fn in tools():
        server.tool(fn)
    # Its banner would check the network for updates.
    return lambda: server.run(show_banner=False), lambda: server.http_app(json_response=True)


if __name__ == "__main__":
    run, make_app = {fn.__name__: fn for fn in (bare, mcpkit, mcp, fastmcp)}[sys.argv[1]]()
    if len(sys.argv) == 2:
        run()
    elif len(sys.argv) == 4:
        run("http", port=int(sys.argv[2]))
    else:
        import uvicorn

        options = {"loop": "uvloop", "http": "httptools", "log_level": "error", "access_log": False}
        uvicorn.run(make_app(), host="127.0.0.1", port=int(sys.argv[2]), **options)
