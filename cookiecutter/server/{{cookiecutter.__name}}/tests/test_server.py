{# Not valid Python, so that installers leave no bytecode in the template. -#}
"""The server runs in this process, and is spoken to as any client would speak to it."""

from collections.abc import Iterator

import pytest
from mcpkit import ProtocolError, SyncClient

from {{ cookiecutter.__module }}.server import server


{% if cookiecutter.legacy -%}
@pytest.fixture(params=["modern", "legacy"])
def client(request: pytest.FixtureRequest) -> Iterator[SyncClient]:
    # With raise_exceptions, a bug in the server fails the test with its own traceback.
    with SyncClient(server, era=request.param, raise_exceptions=True) as client:
        yield client
{%- else -%}
@pytest.fixture
def client() -> Iterator[SyncClient]:
    # With raise_exceptions, a bug in the server fails the test with its own traceback.
    with SyncClient(server, raise_exceptions=True) as client:
        yield client
{%- endif %}


def test_words_are_counted(client: SyncClient) -> None:
    result = client.call_tool("count_words", {"text": "To be or not to be", "top": 2})
    assert result.structured_content == {"words": 6, "commonest": ["to", "be"]}


def test_an_empty_text_is_explained_to_the_model(client: SyncClient) -> None:
    result = client.call_tool("count_words", {"text": " "})
    assert result.is_error
    assert "at least one word" in result.text


def test_every_topic_has_a_guide(client: SyncClient) -> None:
    [topics] = client.read_resource("guides://topics")
    assert topics.text
    for topic in topics.text.splitlines():
        assert client.read_resource(f"guide://{topic}")[0].text


def test_an_unknown_guide_is_refused(client: SyncClient) -> None:
    with pytest.raises(ProtocolError, match="no such guide"):
        client.read_resource("guide://spelling")


def test_the_prompt_holds_its_arguments(client: SyncClient) -> None:
    [message] = client.get_prompt("shorten", {"text": "A long story", "words": 2}).messages
    assert message.content.to_wire()["text"].endswith("at most 2 words:\n\nA long story")
