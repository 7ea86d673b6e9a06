"""Spend against the limits in config.toml. The status line uses this, so it imports little."""

import sqlite3
from datetime import datetime
from typing import NamedTuple

from ccwatch.clock import stored
from ccwatch.reports.periods import Period

# A forecast from less than this would be a guess.
_LEAST_SHARE_ELAPSED = 0.25
_LEAST_ACTIVE_DAYS = 3

_SPENT = """
SELECT total(cost_usd), count(DISTINCT date(at, 'localtime')) FROM spend_totals
WHERE at >= :since AND at < :until
    AND (:project = '' OR project IN (SELECT project FROM projects WHERE :project IN (project, name)))"""


class Budget(NamedTuple):
    #: None for the limit on everything.
    project: str | None
    period: str
    limit_usd: float
    cost_usd: float
    used_rate: float
    #: For the whole period at the pace so far.
    forecast_usd: float | None
    #: over, heading over or ok.
    status: str


def spent(db: sqlite3.Connection, period: Period, project: str = "") -> tuple[float, int]:
    """Dollars, and the number of days with any."""
    since, until = (stored(moment) for moment in (period.start, period.end))
    row = db.execute(_SPENT, {"since": since, "until": until, "project": project}).fetchone()
    return row[0], row[1]


def has_unpriced(db: sqlite3.Connection, since: datetime) -> bool:
    query = "SELECT 1 FROM turn_totals WHERE at >= ? AND unpriced_turns"
    return db.execute(query, [stored(since)]).fetchone() is not None


def spent_in(db: sqlite3.Connection, session_id: str) -> float | None:
    query = """SELECT sum(cost_usd) FROM spend_totals
        WHERE thread_id IN (SELECT id FROM threads WHERE session_id = ?)"""
    usd: float | None = db.execute(query, [session_id]).fetchone()[0]
    return usd


def check(db: sqlite3.Connection, now: datetime) -> list[Budget]:
    budgets = []
    for project, unit, limit_usd in db.execute("SELECT * FROM budgets ORDER BY rowid").fetchall():
        period = Period.around(unit, now.astimezone().date())
        cost_usd, active_days = spent(db, period, project)
        elapsed = (now - period.start) / (period.end - period.start)
        can_forecast = elapsed >= _LEAST_SHARE_ELAPSED and active_days >= _LEAST_ACTIVE_DAYS
        forecast_usd = cost_usd / elapsed if can_forecast else None
        status = "heading over" if (forecast_usd or 0) > limit_usd else "ok"
        if round(cost_usd, 6) > limit_usd:
            status = "over"
        budgets.append(
            Budget(
                project or None,
                unit,
                limit_usd,
                cost_usd,
                cost_usd / limit_usd,
                forecast_usd,
                status,
            )
        )
    return budgets


def unknown_projects(db: sqlite3.Connection) -> list[str]:
    query = """SELECT DISTINCT project FROM budgets b WHERE project != ''
        AND NOT EXISTS (SELECT 1 FROM projects WHERE b.project IN (projects.project, name))"""
    return [project for (project,) in db.execute(query)]
