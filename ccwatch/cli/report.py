"""`ccwatch report`."""

import click

from ccwatch.cli import output
from ccwatch.cli.options import PAGE_FORMATS, PLACE_FILTERS, Listing, shared
from ccwatch.errors import UsageError
from ccwatch.utils import system


@click.command("report")
@click.option("--week", metavar="WHICH", help="this, last (the default), or a date in it.")
@click.option(
    "--month", is_flag=False, flag_value="last", metavar="[WHICH]", help="The same, or 2026-06."
)
@click.option("--for-daemon", is_flag=True, hidden=True)
@shared("since", "until", "tz", *PLACE_FILTERS, "agent", "model", formats=PAGE_FORMATS)
def command(given: Listing, week: str | None, month: str | None, for_daemon: bool) -> None:
    """Show what a week cost, what changed, and what to do about it.

    With --since, compare any range with the range of the same length before it.

    \b
    ccwatch report
    ccwatch report --month this --project .
    ccwatch report --since 2026-06-10 --until 2026-06-12
    ccwatch report --format html > week.html
    """
    if for_daemon:
        from ccwatch.reports.weekly.archive import save_reports

        system.lower_priority()
        if count := save_reports(given.history.home):
            click.echo(f"Weekly reports saved: {count}.")
        return
    if sum(map(bool, (week, month, given.filters.since or given.filters.until))) > 1:
        raise UsageError("give only one of --week, --month and a range with --since")
    from ccwatch.reports.weekly.page import layout

    unit = "month" if month else "week"
    report = given.history.report(month or week or "last", given.filters, unit=unit)
    output.show_report(report, layout, given.format, given.filters.tz)
