"""Runs a query: chooses the ranker, keeps its indexes, and falls back when it fails."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TypeAlias, TypeVar

import anyio
import anyio.to_thread

from mcpkit.errors import ConfigError
from mcpkit.protocol.messages import Json, optional
from mcpkit.search.ranker import Ranker, ToolText
from mcpkit.support.text import quoted, shorten

T = TypeVar("T")

log = logging.getLogger("mcpkit.search")

DEFAULT_RANKER = "keywords"
MAX_QUERY_CHARS = 1000
MAX_FIELD_CHARS = 10_000
MAX_INDEXES = 16
RANKER_SECONDS = 20.0


# A tool that may be found: what to return for it, the name that it is called by, and its text.
Candidate: TypeAlias = tuple[T, str, ToolText]


class _Texts(tuple[ToolText, ...]):
    """The key of an index. Hashing every tool would cost more than the query that follows."""

    def __hash__(self) -> int:
        return len(self)


def tool_text(definition: Json, server: str = "") -> ToolText:
    """Read a definition, of which any member may be missing or of the wrong type."""
    schema = optional(definition, "inputSchema", dict) or {}
    lines = []
    for name, member in (optional(schema, "properties", dict) or {}).items():
        details = member if isinstance(member, dict) else {}
        parts = [name, details.get("description"), *(optional(details, "enum", list) or ())]
        lines.append(" ".join(part for part in parts if isinstance(part, str)))
    annotations = optional(definition, "annotations", dict) or {}
    title = optional(definition, "title", str) or optional(annotations, "title", str)
    return ToolText(
        name=(optional(definition, "name", str) or "")[:MAX_FIELD_CHARS],
        server=server,
        title=(title or "")[:MAX_FIELD_CHARS],
        description=(optional(definition, "description", str) or "")[:MAX_FIELD_CHARS],
        parameters="\n".join(lines)[:MAX_FIELD_CHARS],
    )


def chosen_ranker(ranker: str | Ranker | None) -> Ranker:
    """The ranker given or named; by default, the one that `MCPKIT_SEARCH` names.

    Raises:
        ConfigError: No plugin provides a ranker of that name.
    """
    from mcpkit.plugin.manager import plugins

    if isinstance(ranker, Ranker):
        return ranker
    if not isinstance(ranker, str | None):
        raise ConfigError(f"A ranker must be a Ranker or the name of one, not {quoted(ranker)}.")
    name = ranker or os.environ.get("MCPKIT_SEARCH", "").strip() or DEFAULT_RANKER
    found: Ranker = plugins().find("mcpkit_rankers", name, "ranker")
    return found


def find(
    tools: Sequence[Candidate[T]], query: str, limit: int | None, ranker: str | Ranker | None
) -> list[T]:
    """The best matches first, after any tool of just that name. An empty query matches all."""
    if not isinstance(query, str):
        raise ConfigError(f"The query must be text, not {quoted(query)}.")
    if not (limit is None or (isinstance(limit, int) and limit >= 0)):
        raise ConfigError(f"The limit must be a whole number, 0 or more, not {quoted(limit)}.")
    chosen, query = chosen_ranker(ranker), query.strip()[:MAX_QUERY_CHARS]
    if not (query and tools):
        return [value for value, _, _ in tools[:limit]]
    scores = _scores(chosen, _Texts([text for _, _, text in tools]), query)
    named = [n for n, (_, name, text) in enumerate(tools) if query in (name, text.name)]
    matching = [n for n, score in enumerate(scores) if score > 0]
    order = dict.fromkeys(named + sorted(matching, key=scores.__getitem__, reverse=True)[:limit])
    return [tools[n][0] for n in order][:limit]


async def find_async(
    tools: Sequence[Candidate[T]], query: str, limit: int, ranker: str | Ranker | None
) -> list[T]:
    """`find` in a thread. A ranker that is slow goes on preparing, for a later query."""
    search = partial(find, tools, query, limit)
    with anyio.move_on_after(RANKER_SECONDS):
        return await anyio.to_thread.run_sync(search, ranker, abandon_on_cancel=True)
    log.warning("The ranker took over %g s, so this search is by keywords.", RANKER_SECONDS)
    # A limiter of its own, since slow rankers may hold every thread of the usual one.
    return await anyio.to_thread.run_sync(search, DEFAULT_RANKER, limiter=anyio.CapacityLimiter(1))


def _scores(ranker: Ranker, tools: tuple[ToolText, ...], query: str) -> Sequence[float]:
    try:
        scores = _index(ranker.index, tools)(query)
        if len(scores) != len(tools):
            raise ValueError(f"it gave {len(scores)} scores for {len(tools)} tools")
    except Exception as error:
        if ranker is (keywords := chosen_ranker(DEFAULT_RANKER)):
            raise
        name = getattr(ranker, "name", type(ranker).__name__)
        _warn_once(name, shorten(str(error) or type(error).__name__, 500))
        return _scores(keywords, tools, query)
    return scores


@lru_cache(maxsize=MAX_INDEXES)
def _index(
    build: Callable[[Sequence[ToolText]], Callable[[str], Sequence[float]]],
    tools: tuple[ToolText, ...],
) -> Callable[[str], Sequence[float]]:
    return build(tools)


@lru_cache(maxsize=64)
def _warn_once(ranker: str, reason: str) -> None:
    log.warning('Searching by keywords, since the ranker "%s" failed: %s', ranker, reason)
