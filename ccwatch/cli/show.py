from functools import partial

import click

from ccwatch.cli import output
from ccwatch.cli.options import PAGE_FORMATS, PLACE_FILTERS, Listing, shared


@click.command("show")
@click.argument("thing")
@click.option("--all", "is_whole", is_flag=True, help="Fold no steps, and cut no list short.")
@shared("since", "until", "tz", *PLACE_FILTERS, "agent", "model", formats=PAGE_FORMATS)
def command(given: Listing, thing: str, is_whole: bool) -> None:
    """Show the details of anything that ccwatch prints.

    THING is the id of a session, prompt, agent run, tool call or limit window, or a unique
    prefix of it. Or it is the name of an agent type, tool, program, MCP server, skill, command, model
    or project; the filters then select among its uses. To choose between things of one name, put the
    kind first, as in skill:review.

    \b
    ccwatch show Explore --since 7d
    ccwatch show /commit
    ccwatch show 3fa85f64
    """
    from ccwatch.reports.show.page import layout

    details = given.history.show(thing, given.filters)
    output.show_report(details, partial(layout, is_whole=is_whole), given.format, given.filters.tz)
