"""Spend against the limits in config.toml. The status line uses this, so it imports little."""

import sqlite3
from datetime import datetime
from typing import NamedTuple

from ccwatch.reports.periods import Period
from ccwatch.utils import zones
from ccwatch.utils.clock import stored

# A forecast from less than this would be a guess.
_MIN_SHARE_ELAPSED = 0.25
_MIN_ACTIVE_DAYS = 3

_SPENT = """
SELECT total(cost_usd), count(DISTINCT date(at, 'localtime')), total(undercount_usd),
    coalesce(sum(unpriced_turns), 0)
FROM spend_totals
WHERE at >= :since AND at < :until
    AND (:project = '' OR project IN (SELECT project FROM projects WHERE :project IN (project, name)))"""


class Spent(NamedTuple):
    """The spend of one period."""

    #: Of the turns that have a price.
    cost_usd: float
    active_days: int
    undercount_usd: float
    unpriced_turns: int

    @property
    def known_usd(self) -> float | None:
        """The cost, or None if nothing that was used has a price."""
        return None if self.unpriced_turns and not self.cost_usd else self.cost_usd


class Budget(NamedTuple):
    """One limit, and the spend against it in the current period."""

    #: None for the limit on everything.
    project: str | None
    period: str
    limit_usd: float
    #: None if nothing that was used has a price.
    cost_usd: float | None
    used_rate: float | None
    #: For the whole period at the pace so far.
    forecast_usd: float | None
    #: over, heading over or ok; unknown in place of ok if some turns have no price.
    status: str
    undercount_usd: float | None
    unpriced_turns: int


def spent(db: sqlite3.Connection, period: Period, project: str = "") -> Spent:
    """Return the spend of a period, for one project or for all."""
    since, until = (stored(moment) for moment in (period.start, period.end))
    row = db.execute(_SPENT, {"since": since, "until": until, "project": project}).fetchone()
    return Spent._make(row)


def spent_in(db: sqlite3.Connection, session_id: str) -> float | None:
    """Return a session's cost, or None if none of it has a price."""
    query = """SELECT sum(cost_usd) FROM spend_totals
        WHERE thread_id IN (SELECT id FROM threads WHERE session_id = ?)"""
    usd: float | None = db.execute(query, [session_id]).fetchone()[0]
    return usd


def check(db: sqlite3.Connection, now: datetime) -> list[Budget]:
    """Compare each budget with the spend of the period that contains `now`."""
    budgets = []
    for project, unit, limit_usd in db.execute("SELECT * FROM budgets ORDER BY rowid").fetchall():
        period = Period.around(unit, zones.local(now).date())
        used = spent(db, period, project)
        cost_usd = used.known_usd
        elapsed = (now - period.start) / (period.end - period.start)
        can_forecast = elapsed >= _MIN_SHARE_ELAPSED and used.active_days >= _MIN_ACTIVE_DAYS
        forecast_usd = cost_usd / elapsed if can_forecast and cost_usd is not None else None
        if round(used.cost_usd, 6) > limit_usd:
            status = "over"
        elif (forecast_usd or 0) > limit_usd:
            status = "heading over"
        else:
            status = "unknown" if used.unpriced_turns else "ok"
        budgets.append(
            Budget(
                project or None,
                unit,
                limit_usd,
                cost_usd,
                None if cost_usd is None else cost_usd / limit_usd,
                forecast_usd,
                status,
                None if cost_usd is None else used.undercount_usd,
                used.unpriced_turns,
            )
        )
    return budgets


def unknown_projects(db: sqlite3.Connection) -> list[str]:
    """List the projects that have a budget but match no known project."""
    query = """SELECT DISTINCT project FROM budgets b WHERE project != ''
        AND NOT EXISTS (SELECT 1 FROM projects WHERE b.project IN (projects.project, name))"""
    return [project for (project,) in db.execute(query)]
