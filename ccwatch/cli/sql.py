"""`ccwatch sql`: run one SQL statement."""

import sys

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, listing


@click.command("sql")
@click.argument("text")
@listing
def command(given: Listing, text: str) -> None:
    """Run one read-only SQL statement.

    With - as TEXT, it is read from standard input. `ccwatch db schema` shows what there is.

    \b
    ccwatch sql "SELECT branch, sum(cost_usd) AS cost_usd FROM spend GROUP BY 1" --since 30d
    """
    text = sys.stdin.read() if text == "-" else text
    result = given.history.sql(text, filters=given.filters, limit=given.limit)
    output.show_listing(result, given)
