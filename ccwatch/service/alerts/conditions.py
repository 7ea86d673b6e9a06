"""Finds the thresholds under `[alerts]` that recent work has reached."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from ccwatch.config import Alerts
from ccwatch.render.cells import dollars, duration, local_time
from ccwatch.reports import budgets
from ccwatch.reports.periods import Period
from ccwatch.service.alerts.alert import Alert
from ccwatch.utils.clock import stored

#: Anything older is history, and raises no alert.
RECENT = timedelta(minutes=15)

_THIS_MACHINE = "(SELECT value FROM settings WHERE name = 'machine')"
# turns has no index by time, so the quarter-hour totals choose the threads to look at.
_SPEND_SINCE = f"""
SELECT session_id, project, machine = {_THIS_MACHINE} AS is_local, total(cost_usd) AS cost_usd
FROM spend
WHERE at >= :since AND thread_id IN (
    SELECT thread_id FROM spend_totals
    WHERE at >= strftime('%Y-%m-%dT%H:%M:%fZ', :since, '-15 minutes')
)
GROUP BY 1, 2, 3"""
_NAMED_SPEND_SINCE = f"""
SELECT session_id, project, name, is_local, cost_usd
FROM ({_SPEND_SINCE}) LEFT JOIN projects USING (project)
ORDER BY cost_usd DESC"""
_LIMITS = f"""
SELECT root_id, account, hours, resets_at, max(used_rate)
FROM limit_readings JOIN roots ON roots.id = root_id
WHERE machine = {_THIS_MACHINE} AND resets_at > :now AND at >= :since AND used_rate >= :rate
GROUP BY root_id, hours, resets_at"""
# Parallel calls are asked about one after another, so a wait starts with the latest open request.
_WAITS = f"""
SELECT session_id, (SELECT name FROM projects WHERE project = w.project), tool, max(at, coalesce((
    SELECT max(r.at) FROM permission_requests r JOIN tool_timings t ON t.id = r.timing_id
    WHERE r.session_id = w.session_id AND t.ended_at IS NULL
), ''))
FROM (
    SELECT session_id, project, tool, max(at) AS at FROM running
    WHERE state = 'waiting' GROUP BY session_id
) w
WHERE coalesce(
    (SELECT max(machine = {_THIS_MACHINE}) FROM place_details WHERE session_id = w.session_id), true
)"""
_QUESTION_TOOLS = ("AskUserQuestion", "ExitPlanMode")


class Spend(NamedTuple):
    """What one session has lately spent in one project."""

    session_id: str
    project: str | None
    project_name: str | None
    is_local: bool
    cost_usd: float


class Wait(NamedTuple):
    """A session that is waiting for a person."""

    session_id: str
    project_name: str | None
    tool: str | None
    since: datetime


def spend_since(db: sqlite3.Connection, since: datetime) -> list[Spend]:
    """Return the spend from `since` on, largest first."""
    return list(map(Spend._make, db.execute(_NAMED_SPEND_SINCE, {"since": stored(since)})))


def local_sessions(recent: list[Spend]) -> dict[str, str | None]:
    """Return this machine's sessions in `recent`, each with the name of its main project."""
    return {each.session_id: each.project_name for each in reversed(recent) if each.is_local}


def session_cost(db: sqlite3.Connection, session_id: str) -> float:
    """Return the priced part of a session's cost, rounded so that it compares with a setting."""
    return round(budgets.spent_in(db, session_id) or 0, 6)


def session_label(session_id: str, project_name: str | None) -> str:
    """Name a session at the start of a message."""
    return f"Session {session_id[:8]}" + (f" in {project_name}" if project_name else "")


def spend_alerts(
    db: sqlite3.Connection, settings: Alerts, recent: list[Spend], now: datetime
) -> Iterator[Alert]:
    """Yield the session, hourly and budget alerts that the `recent` spend has caused."""
    sessions = local_sessions(recent)
    if settings.session_usd:
        yield from _sessions(db, settings.session_usd, sessions)
    if settings.hourly_usd and sessions:
        yield from _last_hour(db, settings.hourly_usd, now)
    if settings.budget_rate and recent:
        yield from _budgets(db, settings.budget_rate, recent, now)


def _sessions(
    db: sqlite3.Connection, max_usd: float, sessions: dict[str, str | None]
) -> Iterator[Alert]:
    for session_id, project in sessions.items():
        if (usd := session_cost(db, session_id)) >= max_usd:
            message = f"{session_label(session_id, project)} has cost {dollars(usd)}."
            yield Alert(
                "session", message, session_id, project, usd, max_usd, (session_id, max_usd)
            )


def _last_hour(db: sqlite3.Connection, max_usd: float, now: datetime) -> Iterator[Alert]:
    spend = [each for each in spend_since(db, now - timedelta(hours=1)) if each.is_local]
    if (usd := round(sum(each.cost_usd for each in spend), 6)) >= max_usd:
        top = spend[0]
        message = (
            f"The last hour has cost {dollars(usd)}. "
            f"{session_label(top.session_id, top.project_name)} spent {dollars(top.cost_usd)} of it."
        )
        yield Alert(
            "hourly", message, top.session_id, top.project_name, usd, max_usd, (max_usd,), 3600
        )


def _budgets(
    db: sqlite3.Connection, max_rate: float, recent: list[Spend], now: datetime
) -> Iterator[Alert]:
    for budget in budgets.check(db, now):
        causes = [
            each for each in recent if budget.project in (None, each.project, each.project_name)
        ]
        if causes and (rate := round(budget.used_rate or 0, 6)) >= max_rate:
            period = Period.around(budget.period, now.astimezone().date())
            whose = f" for {budget.project}" if budget.project else ""
            message = (
                f"{rate:.0%} of the {budget.period}'s budget{whose} is used: "
                f"{dollars(budget.cost_usd or 0)} of {dollars(budget.limit_usd)}."
            )
            occurrence = (budget.project, *period, budget.limit_usd, max_rate)
            yield Alert(
                "budget", message, causes[0].session_id, budget.project, rate, max_rate, occurrence
            )


def limit_alerts(db: sqlite3.Connection, max_rate: float, now: datetime) -> Iterator[Alert]:
    """Yield an alert for each usage limit that the status line has lately seen at `max_rate`."""
    values = {"now": stored(now), "since": stored(now - RECENT), "rate": max_rate}
    for root_id, account, hours, resets_at, rate in db.execute(_LIMITS, values).fetchall():
        message = (
            f"{rate:.0%} of the {'five-hour' if hours == 5 else 'weekly'} usage limit of {account} "
            f"is used. It resets at {local_time(resets_at)}."
        )
        occurrence = (root_id, hours, resets_at, max_rate)
        yield Alert("limit", message, None, None, rate, max_rate, occurrence)


def waits(db: sqlite3.Connection) -> list[Wait]:
    """Return this machine's sessions that are waiting for a person."""
    return [
        Wait(session_id, project, tool, datetime.fromisoformat(at))
        for session_id, project, tool, at in db.execute(_WAITS)
    ]


def wait_alerts(waiting: list[Wait], max_minutes: float, now: datetime) -> Iterator[Alert]:
    """Yield an alert for each wait that has lately reached `max_minutes`."""
    for session_id, project, tool, since in waiting:
        minutes = (now - since).total_seconds() / 60
        if 0 <= minutes - max_minutes <= RECENT.total_seconds() / 60:
            who, how_long = session_label(session_id, project), duration(minutes * 60_000)
            if tool in _QUESTION_TOOLS:
                message = f"{who} has waited {how_long} for your answer."
            else:  # no hook marks an approval, so the call may be running
                message = (
                    f"{who} asked for permission to use {tool or 'a tool'} {how_long} ago, "
                    "and has not gone on."
                )
            value, occurrence = round(minutes, 2), (session_id, since)
            yield Alert(
                "waiting", message, session_id, project, value, max_minutes, occurrence, 86400
            )
