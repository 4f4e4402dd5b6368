import enum
import os
from typing import Literal

import pytest

from mcpkit import (
    DefinitionError,
    Image,
    Message,
    ResourceLink,
    ResourceNotFoundError,
    folder,
    prompt,
    resource,
)
from tests.server.wire import wire
from tests.systems import WINDOWS

pytestmark = pytest.mark.anyio


async def read(client, uri):
    (only,) = (await client.result("resources/read", uri=uri))["contents"]
    return only


async def test_text_binary_and_json_resources():
    @resource("n://text", audience=["user"], priority=1, ttl_ms=500, cache_scope="public")
    def words() -> str:
        """Some words."""
        return "hello"

    picture = resource("n://png", mime_type="image/png", name="picture")(lambda: b"png")

    @resource
    def settings():
        return {"a": 1}

    async with wire(words, picture, settings) as client:
        assert (await client.result("resources/list"))["resources"][1] == {
            "uri": "n://text",
            "name": "words",
            "description": "Some words.",
            "mimeType": "text/plain",
            "annotations": {"audience": ["user"], "priority": 1},
        }
        public = await client.result("resources/read", uri="n://text")
        private = await client.result("resources/read", uri="n://png")
        assert (public["ttlMs"], public["cacheScope"]) == (500, "public")
        assert (private["ttlMs"], private["cacheScope"]) == (0, "private")
        assert private["contents"] == [{"uri": "n://png", "mimeType": "image/png", "blob": "cG5n"}]
        assert (await read(client, "resource://settings"))["mimeType"] == "application/json"


@pytest.mark.parametrize(
    ("uri", "seen"),
    [
        ("n://a%20b/1", "'a b' [1] 10"),
        ("n://a%2Fb/1,2", "'a/b' [1, 2] 10"),
        ("n://a%2520b/%5B1,2%5D?limit=3", "'a%20b' [1, 2] 3"),
        ("n://null/1", "'null' [1] 10"),
    ],
)
async def test_variables_are_matched_then_decoded_once_then_converted(uri, seen):
    @resource("n://{name}/{ids}{?limit}")
    def show(name: str, ids: list[int], limit: int = 10):
        return f"{name!r} {ids} {limit}"

    async with wire(show) as client:
        assert (await read(client, uri))["text"] == seen


async def test_failures_to_read():
    @resource("n://{id}")
    def note(id: int):
        if id == 2:
            raise ResourceNotFoundError("It was deleted.")
        if id == 3:
            raise RuntimeError("hunter2")

    async with wire(note) as client:
        wrong = await client.error("resources/read", uri="n://abc")
        assert wrong["code"] == -32602
        assert "id: should be a valid integer" in wrong["message"]
        assert (await client.error("resources/read", uri="n://%FF"))["code"] == -32602
        for uri in "n://1", "n://2", "other://1":
            missing = await client.error("resources/read", uri=uri)
            assert (missing["code"], missing["data"]) == (-32602, {"uri": uri})
        crash = await client.error("resources/read", uri="n://3")
        assert crash["code"] == -32603
        assert "hunter2" not in crash["message"]


@pytest.mark.parametrize("step", [1, -1])
async def test_the_most_specific_template_wins_whatever_the_order(step):
    features = [
        resource("n://{+rest}")(lambda rest: "any"),
        resource("n://users/{id}")(lambda id: "user"),
        resource("n://users/me")(lambda: "me"),
    ]
    async with wire(*features[::step]) as client:
        uris = "n://x/y", "n://users/1", "n://users/me"
        assert [(await read(client, uri))["text"] for uri in uris] == ["any", "user", "me"]


async def test_a_listing_runs_at_each_request_and_may_be_a_method():
    class Notes:
        def __init__(self):
            self.ids = [2]

        def every(self):
            return [ResourceLink(f"n://{id}", f"note {id}") for id in self.ids]

        @resource("n://{id}", listing=every)
        def note(self, id: int) -> str:
            return str(id)

    notes = Notes()
    async with wire(notes) as client:
        notes.ids.append(1)
        listed = await client.result("resources/list")
    assert listed["cacheScope"] == "private"
    assert listed["resources"] == [
        {"uri": f"n://{id}", "name": f"note {id}", "mimeType": "text/plain"} for id in (1, 2)
    ]


async def test_a_folder_serves_its_files_and_cannot_be_walked_out_of(tmp_path):
    root = tmp_path / "docs"
    (root / "sub").mkdir(parents=True)
    (root / "sub" / "a b%.txt").write_text("inside")
    (root / "data.bin").write_bytes(b"\xff" * 20)
    (root / ".env").write_text("hidden")
    (tmp_path / "secret.txt").write_text("outside")
    if not WINDOWS:
        (root / "out.txt").symlink_to(tmp_path / "secret.txt")
        (root / "up").symlink_to(tmp_path)
        os.mkfifo(root / "pipe")
    async with wire(folder(root, "docs://", max_bytes=10)) as client:
        listed = [each["uri"] for each in (await client.result("resources/list"))["resources"]]
        assert listed == ["docs://data.bin", "docs://sub/a%20b%25.txt"]
        assert (await read(client, listed[1]))["text"] == "inside"
        assert "max_bytes" in (await client.error("resources/read", uri=listed[0]))["message"]
        for path in (
            *("../secret.txt", "%2E%2E%2Fsecret.txt", "sub/../../secret.txt", "up/secret.txt"),
            *(f"{tmp_path}/secret.txt", "out.txt", ".env", "sub", "pipe", "a%00b"),
            *("..%5Csecret.txt", "sub%5Ca%20b%25.txt", "data.bin::$DATA", "data.bin.", "NUL"),
        ):
            assert (await client.error("resources/read", uri=f"docs://{path}"))["code"] == -32602


class Tone(enum.Enum):
    WARM = "warm"
    DRY = "dry"


@prompt(complete={"topic": lambda typed, others: [f"{typed}{n}{others}" for n in range(150)]})
def write(ids: list[int], topic: str = "", tone: Tone = Tone.DRY, size: Literal[1, 2] = 1):
    """Write something.

    Args:
        ids: The notes.
    """
    return [f"{ids} {tone} {size}", Message(Image(b"png", "image/png"), "assistant")]


async def test_prompts_take_typed_arguments_from_text():
    async with wire(write) as client:
        (listed,) = (await client.result("prompts/list"))["prompts"]
        assert listed["arguments"][:2] == [
            {"name": "ids", "description": "The notes.", "required": True},
            {"name": "topic", "required": False},
        ]
        for ids in "1, 2", "[1, 2]":
            arguments = {"ids": ids, "tone": "warm", "size": "2"}
            first, second = (await client.result("prompts/get", name="write", arguments=arguments))[
                "messages"
            ]
            assert first == {
                "role": "user",
                "content": {"type": "text", "text": "[1, 2] Tone.WARM 2"},
            }
            assert (second["role"], second["content"]["type"]) == ("assistant", "image")
        error = await client.error("prompts/get", name="write", arguments={"ids": "x"})
        assert error["code"] == -32602
        assert "ids[0]" in error["message"]


async def test_completions():
    @resource("n://{tone}")
    def toned(tone: Tone):
        return ""

    async def complete(ref, name, value, **more):
        argument = {"name": name, "value": value}
        result = await client.result("completion/complete", ref=ref, argument=argument, **more)
        return result["completion"]

    of_prompt = {"type": "ref/prompt", "name": "write"}
    async with wire(write, toned) as client:
        assert (await complete(of_prompt, "tone", "W"))["values"] == ["warm"]
        assert (await complete(of_prompt, "size", ""))["values"] == ["1", "2"]
        assert (await complete(of_prompt, "ids", ""))["values"] == []
        of_template = {"type": "ref/resource", "uri": "n://{tone}"}
        assert (await complete(of_template, "tone", ""))["values"] == ["warm", "dry"]
        many = await complete(of_prompt, "topic", "a", context={"arguments": {"ids": "1"}})
        assert (len(many["values"]), many["total"], many["hasMore"]) == (100, 150, True)
        assert many["values"][0] == "a0{'ids': '1'}"


def test_a_folder_of_a_user_who_does_not_exist_is_named():
    with pytest.raises(DefinitionError, match=r"~no-such-user.*not a folder"):
        folder("~no-such-user/docs", "docs://")
