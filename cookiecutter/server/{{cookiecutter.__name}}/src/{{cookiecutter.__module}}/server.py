{# Not valid Python, so that installers leave no bytecode in the template. -#}
"""What the server offers. Type hints become schemas, and docstrings become descriptions."""

from collections import Counter
from typing import Annotated

from mcpkit import ResourceNotFoundError, Server, ToolError
from pydantic import BaseModel, Field

server = Server(
    "{{ cookiecutter.__name }}",
    version="0.1.0",
    instructions="Measures text, and gives advice on writing.",
    # Whether to serve clients that open with `initialize`, as all did before 2026-07-28.
    legacy={{ "True" if cookiecutter.legacy else "False" }},
)

GUIDES = {
    "brevity": "Cut each word that the reader would not miss.",
    "clarity": "Say who does what, in that order.",
}


class WordCount(BaseModel):
    words: int = Field(description="How many words the text has.")
    commonest: list[str] = Field(description="Its most frequent words, in order.")


@server.tool(read_only=True, open_world=False)
def count_words(text: str, top: Annotated[int, Field(ge=1, le=50)] = 3) -> WordCount:
    """Count the words of a text, and find the most frequent.

    Args:
        text: The text to measure.
        top: How many of the most frequent words to return.
    """
    words = text.lower().split()
    if not words:
        # The model sees the text of a ToolError. Any other exception is only logged.
        raise ToolError("The text is empty. Send at least one word.")
    commonest = [word for word, _ in Counter(words).most_common(top)]
    return WordCount(words=len(words), commonest=commonest)


@server.resource("guide://{topic}", mime_type="text/plain", complete={"topic": list(GUIDES)})
def guide(topic: str) -> str:
    """Advice on one topic of writing."""
    if topic not in GUIDES:
        raise ResourceNotFoundError(f"There is no such guide. Try {' or '.join(GUIDES)}.")
    return GUIDES[topic]


@server.resource("guides://topics", mime_type="text/plain")
def topics() -> str:
    """The topics that have a guide, one a line."""
    return "\n".join(GUIDES)


@server.prompt
def shorten(text: str, words: int = 50) -> str:
    """Ask for a shorter version of a text.

    Args:
        text: The text to shorten.
        words: The most words that the result may have.
    """
    return f"Rewrite this in at most {words} words:\n\n{text}"
