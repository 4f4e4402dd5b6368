"""The twenty typed tools that every Python contender serves."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, Field

ROW_COUNT = 1000


class Row(BaseModel):
    id: int
    name: str
    score: float
    tags: list[str]


class Filter(BaseModel):
    text: str
    after: date | None = None


ROWS = [Row(id=n, name=f"row {n}", score=n / 4, tags=["a", "b"]) for n in range(ROW_COUNT)]


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def add_in_thread(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def rows() -> list[Row]:
    """Return every row."""
    return ROWS


async def length(text: str) -> int:
    """Count characters."""
    return len(text)


def search_tool(number: int):
    async def search(
        where: Filter,
        limit: Annotated[int, Field(ge=1, le=100)] = 10,
        order: Literal["id", "name"] = "id",
        tags: list[str] | None = None,
    ) -> list[Row]:
        """Find rows.

        Args:
            where: What to look for.
            limit: The most to return.
        """
        return [row for row in ROWS if where.text in row.name][:limit]

    search.__name__ = f"search_{number}"
    return search


def tools(count: int = 20) -> list:
    return [add, add_in_thread, rows, length, *map(search_tool, range(count - 4))]
