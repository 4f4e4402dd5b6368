"""Joins how near a tool is in meaning with how well its words match."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mcpkit.plugin import ConfigError, Ranker, ToolText

if TYPE_CHECKING:
    from mcpkit_embeddings._model import Model

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
RETRY_SECONDS = 300.0

# Scores are added, since ranks would lose how far ahead a tool is. Each is first scaled from its
# least possible value to the best that this query got.
_MEANING_SHARE = 0.8
# Texts about unrelated things have a cosine below this.
_UNRELATED = 0.1


class EmbeddingRanker(Ranker):
    """The ranker named `embeddings`. Its model is loaded at the first search.

    Args:
        model: A repository on Hugging Face, or a folder, that holds `tokenizer.json` and
            `onnx/model.onnx`. By default `MCPKIT_EMBEDDINGS_MODEL` names it, or it is
            `Xenova/all-MiniLM-L6-v2`.
    """

    name = "embeddings"

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self._source = model
        self._model: Model | None = None
        self._failure, self._retry_at = "", 0.0
        self._lock = threading.Lock()

    def index(self, tools: Sequence[ToolText]) -> Callable[[str], Sequence[float]]:
        """Embed the tools that are not cached, and return a function that scores them for a query.

        Args:
            tools: The tools to rank. The scores come in their order.

        Raises:
            ConfigError: The model cannot be loaded.
        """
        # Every command loads this module, and few of them search.
        from mcpkit.plugin import KeywordRanker
        from mcpkit_embeddings._cache import cached_vectors

        # A search that arrives meanwhile waits, and then finds this one's work in the cache.
        with self._lock:
            model = self._loaded()
            vectors = cached_vectors(model.fingerprint, list(map(_passage, tools)), model.embed)
        keywords = KeywordRanker().index(tools)

        def scores(query: str) -> list[float]:
            return _joined((vectors @ model.embed(query)).tolist(), keywords(query))

        return scores if tools else keywords

    def _loaded(self) -> Model:
        # A failure is remembered, or each search without a network would wait for its timeouts.
        if self._model is None and time.monotonic() >= self._retry_at:
            source = self._source or os.environ.get("MCPKIT_EMBEDDINGS_MODEL") or DEFAULT_MODEL
            try:
                from mcpkit_embeddings._model import Model

                self._model = Model(os.fspath(source))
            except Exception as error:  # Three libraries, each with errors of its own.
                reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
                self._retry_at = time.monotonic() + RETRY_SECONDS
                self._failure = (
                    f"Cannot load the model {source}: {reason.rstrip('.')}. Without a network, set "
                    "MCPKIT_EMBEDDINGS_MODEL to a folder with tokenizer.json and onnx/model.onnx."
                )
        if self._model is None:
            raise ConfigError(self._failure)
        return self._model


def _passage(tool: ToolText) -> str:
    """A tool as prose, which is what the model was trained on."""
    name = re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", tool.name)
    heading = " ".join(filter(None, (tool.server, name, tool.title)))
    return f"{heading}: {tool.description or tool.parameters}"


def _joined(cosines: Sequence[float], matches: Sequence[float]) -> list[float]:
    per_cosine = _MEANING_SHARE / (max(*cosines, 0) + 1)
    per_match = (1 - _MEANING_SHARE) / (max(matches) or 1)
    return [
        per_cosine * (cosine + 1) + per_match * match if match or cosine > _UNRELATED else 0.0
        for cosine, match in zip(cosines, matches, strict=True)
    ]
