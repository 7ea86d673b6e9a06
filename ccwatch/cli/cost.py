"""`ccwatch cost`: spend by any mix of dimensions."""

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, listing
from ccwatch.query.cost import DIMENSIONS


def _complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    done, comma, last = typed.rpartition(",")
    return [done + comma + name for name in DIMENSIONS if name.startswith(last)]


@click.command("cost")
@click.option(
    "--by",
    multiple=True,
    default=["day"],
    metavar="A,B",
    shell_complete=_complete,
    help=f"Any of {', '.join(DIMENSIONS)}. Default: day.",
)
@listing
def command(given: Listing, by: tuple[str, ...]) -> None:
    """Show spend by any mix of time, place, model and agent.

    \b
    ccwatch cost --by week,project
    ccwatch cost --by prompt --since yesterday --limit 10
    ccwatch cost --by command --model opus --sort turns
    """
    result = given.history.cost(",".join(by), given.filters, limit=given.limit)
    output.show_listing(result, given, add_up=True)
