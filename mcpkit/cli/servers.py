"""`mcpkit list`."""

from __future__ import annotations

from pathlib import Path

import click

from mcpkit.cli import output
from mcpkit.cli.sources import source_options
from mcpkit.discovery.listing import HEADINGS, listing_json, listing_rows
from mcpkit.discovery.servers import discover


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@source_options
def list_command(as_json: bool, config: Path | None, trust_all: bool) -> None:
    """Show every configured server, where it came from and what it shadows. Nothing is run."""
    found = discover(config=config, trust_all=trust_all)
    if as_json:
        output.result_json(listing_json(found))
        return
    if rows := listing_rows(found):
        output.table(HEADINGS, rows)
    else:
        output.note("No servers are configured. Add one with `mcpkit add`.")
    for text in found.warnings:
        output.warning(text)
    if any(entry.enabled and not entry.trusted for entry in found.servers):
        output.note("Untrusted servers will not start. Review them with `mcpkit trust`.")
