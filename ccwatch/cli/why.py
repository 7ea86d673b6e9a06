"""`ccwatch why`."""

from functools import partial

import click

from ccwatch.cli import output
from ccwatch.cli.options import PAGE_FORMATS, PLACE_FILTERS, Listing, shared
from ccwatch.cli.subjects import narrowed


@click.command("why")
@click.argument("what", required=False)
@shared("since", "until", "tz", *PLACE_FILTERS, "agent", "model", formats=PAGE_FORMATS)
def command(given: Listing, what: str | None) -> None:
    """Explain why a day, a range or a session cost more than usual.

    WHAT is a day (default: today), a range DAY..DAY, an age such as 7d, or a session's id.

    \b
    ccwatch why yesterday
    ccwatch why 2026-06-08..2026-06-14
    """
    from ccwatch.reports.why.page import layout

    filters = given.filters
    has_subject = filters.since or filters.until or filters.session
    what = what or (None if has_subject else "today")
    if what:
        filters = narrowed(filters, what)

    subject = what or f"{filters.since or 'the start'} to {filters.until or 'now'}"
    subject = f"session {filters.session}" if filters.session else subject
    output.show_report(
        given.history.why(filters), partial(layout, subject), given.format, filters.tz
    )
