"""`mcpkit run`."""

from __future__ import annotations

import click


@click.command("run")
@click.argument("file")
@click.option("--transport", default="stdio", show_default=True, help="stdio, http, or a plugin's.")
def run_command(file: str, transport: str) -> None:
    """Serve FILE: its Server, or else its decorated functions. FILE:NAME picks a Server."""
    from mcpkit.server.loader import run_file

    run_file(file, transport)
