"""Keeps short notes. Search before you create, to avoid duplicates."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from pydantic import BaseModel, Field

from mcpkit import Context, Depends, ResourceLink, ResourceNotFoundError, Server, ToolError


class Note(BaseModel):
    id: int
    title: str
    body: str


def open_database() -> Iterator[sqlite3.Connection]:
    """NOTES_DB names a file. Without it, the notes last as long as the process."""
    with closing(sqlite3.connect(os.environ.get("NOTES_DB", ":memory:"))) as db:
        db.row_factory = sqlite3.Row
        db.execute(
            "CREATE TABLE IF NOT EXISTS notes"
            " (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, body TEXT, owner TEXT)"
        )
        yield db


# The lifespan and async functions share the event loop's thread, as SQLite requires.
async def database(ctx: Context[sqlite3.Connection]) -> sqlite3.Connection:
    return ctx.lifespan


async def caller(ctx: Context) -> str:
    """A verified identity. The name that a client gives itself proves nothing."""
    return ctx.identity.subject if ctx.identity else "local"


Database = Annotated[sqlite3.Connection, Depends(database)]
Caller = Annotated[str, Depends(caller)]
NoteId = Annotated[int, Field(ge=1, lt=2**53, description="The note's number.")]

server = Server("notes", version="1.0", instructions=__doc__, lifespan=open_database)


@server.tool(destructive=False, open_world=False)
async def create(title: str, db: Database, owner: Caller, body: str = "") -> Note:
    """Create a note.

    Args:
        title: A few words to find it by.
        body: Its text.
    """
    with db:
        insert = "INSERT INTO notes (title, body, owner) VALUES (?, ?, ?) RETURNING *"
        row = db.execute(insert, (title, body, owner)).fetchone()
    server.resources_changed()
    return Note(**row)


@server.tool(name="list", read_only=True)
async def list_notes(db: Database, limit: Annotated[int, Field(ge=1, le=500)] = 50) -> list[Note]:
    """List notes, newest first.

    Args:
        limit: The most to return.
    """
    rows = db.execute("SELECT * FROM notes ORDER BY id DESC LIMIT ?", (limit,))
    return [Note(**row) for row in rows]


@server.tool(read_only=True)
async def search(
    query: str, db: Database, limit: Annotated[int, Field(ge=1, le=500)] = 10
) -> list[Note]:
    """Find notes.

    Args:
        query: Words to look for, in the title or the body.
        limit: The most to return.
    """
    select = "SELECT * FROM notes WHERE instr(lower(title || ' ' || body), lower(?)) LIMIT ?"
    return [Note(**row) for row in db.execute(select, (query, limit))]


@server.tool(destructive=True)
async def delete(id: NoteId, db: Database, user: Caller, ctx: Context) -> str:
    """Delete one of your own notes, after asking you."""
    row = db.execute("SELECT title, owner FROM notes WHERE id = ?", (id,)).fetchone()
    if row is None:
        raise ToolError(f"There is no note {id}. Use search or list to find its number.")
    # `destructive` is only a hint for clients, so the checks belong here.
    if row["owner"] != user:
        raise ToolError(f"Note {id} belongs to someone else.")
    if not await ctx.confirm(f"Delete note {id}, {row['title']!r}?"):
        raise ToolError("Not deleted.")
    with db:
        db.execute("DELETE FROM notes WHERE id = ?", (id,))
    server.resources_changed()
    server.resource_updated(f"notes://{id}")
    return f"Deleted note {id}."


async def every_note(db: Database) -> list[ResourceLink]:
    rows = db.execute("SELECT id, title FROM notes")
    return [ResourceLink(f"notes://{id}", title) for id, title in rows]


@server.resource("notes://{id}", mime_type="text/markdown", listing=every_note)
async def note(id: NoteId, db: Database) -> str:
    """One note."""
    row = db.execute("SELECT title, body FROM notes WHERE id = ?", (id,)).fetchone()
    if row is None:
        raise ResourceNotFoundError(f"There is no note {id}.")
    return f"# {row['title']}\n\n{row['body']}"


@server.prompt
async def review(id: NoteId, db: Database) -> str:
    """Ask for a note to be made clearer."""
    return f"Suggest how to make this note clearer:\n\n{await note(id, db)}"


if __name__ == "__main__":
    server.run()
