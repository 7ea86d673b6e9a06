"""Keeps each finished week's report in $CCWATCH_HOME/reports/."""

from datetime import date

from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.query import times
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.render.html import html
from ccwatch.reports.periods import Period
from ccwatch.reports.weekly.page import layout
from ccwatch.reports.weekly.report import rollup
from ccwatch.utils import atomic


def save_reports(home: Home) -> int:
    """Write the weekly reports that are missing or out of date, and return how many."""
    with locks.copy_lock(home):
        return _save_reports(home)


def _save_reports(home: Home) -> int:
    this_week = Period.around("week", times.today())
    with open_scope(home, Filters(until=this_week.start)) as scope:
        weeks = scope.result(
            "SELECT week, turns, round(cost_usd, 4) FROM weekly_cost WHERE week > '1971'"
        )
    written = 0
    for week, *totals in reversed(weeks.rows):
        path, stamp = home.reports / f"{week}.html", f"\n<!-- turns and dollars: {totals} -->\n"
        if not (path.exists() and path.read_bytes().endswith(stamp.encode())):
            home.reports.mkdir(mode=0o700, exist_ok=True)
            report = rollup(home, "week", date.fromisoformat(week), Filters())
            report.limits = []  # a saved page outlives the windows that are open now
            page = html(layout(report))
            with atomic.replacing(path) as draft:
                draft.write_text(page + stamp, encoding="utf-8", errors="replace")
            written += 1
    return written
