"""A FastAPI app, called in process."""

from contextlib import asynccontextmanager
from typing import Annotated

import anyio
import pytest
from fastapi import FastAPI, Form, Request, UploadFile
from fastapi.responses import StreamingResponse
from mcpkit_openapi import OpenAPI
from pydantic import BaseModel

from mcpkit import Client, Server, SyncClient


class Note(BaseModel):
    text: str


def make_app(events):
    @asynccontextmanager
    async def lifespan(_):
        events.append("start")
        yield {"pool": "open"}
        events.append("stop")

    app = FastAPI(lifespan=lifespan)

    @app.post("/notes/{id}", operation_id="note")
    async def note(id: str, request: Request, note: Note | None = None):
        return {"id": id, "text": note and note.text, "pool": request.state.pool}

    @app.post("/notes/{id}/purge", include_in_schema=False)
    async def purge(id: str):
        events.append("purged")

    @app.get("/files/{path:path}", operation_id="file")
    async def file(path: str):
        return {"path": path}

    @app.post("/upload", operation_id="upload")
    async def upload(file: UploadFile, label: Annotated[str, Form()]):
        return {"name": file.filename, "size": len(await file.read()), "label": label}

    @app.get("/crash", operation_id="crash")
    async def crash():
        raise RuntimeError("private detail")

    @app.get("/endless", operation_id="endless")
    async def endless():
        async def chunks():
            while True:
                yield "a" * 1000
                await anyio.lowlevel.checkpoint()

        return StreamingResponse(chunks(), media_type="text/plain")

    return app


@pytest.mark.anyio
async def test_an_app_runs_with_the_server():
    server, events = Server("app"), []
    server.add(OpenAPI(make_app(events), max_response_bytes=5000))
    async with Client(server) as client:

        async def call(name, **arguments):
            return await client.call_tool(name, arguments)

        note = await call("note", id="é 1", text="hi")
        assert note.structured_content == {"id": "é 1", "text": "hi", "pool": "open"}
        assert (await call("note", id="1")).structured_content["text"] is None
        assert (await call("note", id="1/purge")).is_error
        assert (await call("file", path="a/b")).structured_content == {"path": "a/b"}
        upload = await call("upload", file="data:;name=a.bin;base64,AP8=", label="x")
        assert upload.structured_content == {"name": "a.bin", "size": 2, "label": "x"}
        crash = await call("crash")
        assert crash.text == "HTTP 500 Internal Server Error\nInternal Server Error"
        assert "[Cut at 5,000 bytes" in (await call("endless")).text
    assert events == ["start", "stop"]


def test_an_app_that_something_else_starts(connect):
    events = []
    assert (
        not connect(make_app(events), app_lifespan=False).call_tool("file", {"path": "a"}).is_error
    )
    assert not events


def test_each_event_loop_has_a_service_of_its_own():
    server, events = Server("app"), []
    server.add(OpenAPI(make_app(events)))
    with SyncClient(server) as first:
        with SyncClient(server) as second:
            assert second.call_tool("note", {"id": "1"}).structured_content["pool"] == "open"
        assert first.call_tool("note", {"id": "1"}).structured_content["pool"] == "open"
        assert events == ["start", "start", "stop"]
