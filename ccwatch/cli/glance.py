"""What `ccwatch` alone shows: today and this week."""

import sys
from datetime import date, timedelta

from ccwatch.api import Filters, Result
from ccwatch.cli import options, output
from ccwatch.query import times
from ccwatch.query.caveats import about_last_use
from ccwatch.query.cost import known_sum
from ccwatch.query.run import open_scope
from ccwatch.render import cells
from ccwatch.reports import limits
from ccwatch.reports.periods import Period
from ccwatch.utils import clock

_BAR_CELLS = 24
_TOP = 3


def show(no_ingest: bool, tz: str | None) -> None:
    """Print the spend of today, this week and last week, with this week's top entries."""
    with times.in_zone(tz):
        today = times.today()
    monday = Period.around("week", today).first_day
    this_week = Filters(since=monday, until=today, tz=tz)
    history = options.history(no_ingest)
    days = history.cost("day", this_week)
    history.auto_ingest = False
    last_week = Filters(since=monday - timedelta(days=7), until=monday - timedelta(days=1), tz=tz)

    bold = output.styler(sys.stdout, bold=True)
    week_before = history.cost("week", last_week)
    for label, rows in (
        ("Today", [row for row in days if row["day"] == str(today)]),
        ("This week", list(days)),
        ("Last week", list(week_before)),
    ):
        turns, unpriced = (sum(row[name] for row in rows) for name in ("turns", "unpriced_turns"))
        usd, missing = (
            known_sum(row[name] for row in rows) for name in ("cost_usd", "undercount_usd")
        )
        cost = cells.total_cost(usd, unpriced)
        notes = filter(None, (cells.count_of(turns, "turn"), cells.undercount_note(missing, usd)))
        print(f"{bold(f'{label:<10}{cost:>10}')}  {', '.join(notes)}")

    with open_scope(history.home, Filters(tz=tz)) as scope:
        if not (days or week_before):
            days.caveats += about_last_use(scope.db, clock.now())
        for note in limits.notes(limits.open_windows(scope)).notes:
            print(
                f"\n{bold(cells.escape_control(note.headline))}\n  {note.lines[0]}\n  {note.command}"
            )

    if days:
        print()
        _show_days(days, monday, today)
        print()
        _show_top("Projects", history.cost("project", this_week, limit=_TOP), "cost_usd")
        _show_top("Models", history.cost("model", this_week, limit=_TOP), "cost_usd")
        _show_top("Slowest", history.query("agent-latency", this_week, limit=_TOP), "avg_ms")
    output.notes([*days.caveats, "More: ccwatch query, ccwatch cost --by week,project, ccwatch -h"])


def _show_days(days: Result, monday: date, today: date) -> None:
    cost_by_day = {row["day"]: row["cost_usd"] for row in days}
    highest = max(cost or 0 for cost in cost_by_day.values()) or 1
    color = output.styler(sys.stdout, fg="cyan")
    for day in (monday + timedelta(days=nth) for nth in range((today - monday).days + 1)):
        cost = cost_by_day.get(str(day), 0)
        bar = color(cells.bar((cost or 0) / highest, _BAR_CELLS))
        print(f"{day:%a %d %b}{cells.formatter('cost_usd')(cost):>10}  {bar}".rstrip())


def _show_top(label: str, result: Result, column: str) -> None:
    name, figure = result.columns[0], cells.formatter(column)
    entries = [
        f"{cells.escape_control(cells.last_part(row[name]))} {figure(row[column])}"
        for row in result
    ]
    if entries:
        print(f"{label:<10}{', '.join(entries)}")
