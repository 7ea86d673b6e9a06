"""Keeps each finished week's report in $CCWATCH_HOME/reports/."""

from datetime import date

from ccwatch.config import Home
from ccwatch.pages.rollup import layout
from ccwatch.query import times
from ccwatch.query.filters import Filters
from ccwatch.query.run import scope
from ccwatch.render.html import html
from ccwatch.reports.periods import Period
from ccwatch.reports.rollup import rollup


def save_missing(home: Home) -> int:
    """Returns how many it wrote. Weeks with no use get none."""
    this_week = Period.around("week", times.today())
    with scope(home, Filters(until=this_week.start)) as view:
        weeks = [
            week for (week,) in view.result("SELECT week FROM weekly_cost WHERE week > '1971'").rows
        ]
    missing = [week for week in weeks if not (home.reports / f"{week}.html").exists()]
    for week in reversed(missing):
        home.reports.mkdir(mode=0o700, exist_ok=True)
        page = html(layout(rollup(home, "week", date.fromisoformat(week), Filters())))
        unfinished = home.reports / ".unfinished"
        unfinished.write_text(page, encoding="utf-8", errors="replace")
        unfinished.replace(home.reports / f"{week}.html")
    return len(missing)
