"""`ccwatch budget`."""

import sys

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, shared


@click.command("budget")
@shared("tz")
def command(given: Listing) -> None:
    """Show spend against your limits, and exit with 1 if any is exceeded.

    Limits are dollars in config.toml:

    \b
    [budget]
    weekly = 100
    [budget.projects.shop]
    monthly = 150
    """
    result = given.history.budgets(given.filters.tz)
    if not result.rows:
        result.caveats.append(
            f"No limits are set in {given.history.home.config}; see: ccwatch budget -h"
        )
    output.show(result, given.format, given.filters.tz)
    if any(row["status"] == "over" for row in result):
        sys.exit(1)
