"""What is going on right now."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ccwatch.config import Home
from ccwatch.query import times
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.reports import budgets
from ccwatch.reports.context.window import window_at
from ccwatch.reports.periods import Period
from ccwatch.utils import clock

Rows = list[dict[str, Any]]

ACTIVE_FOR = timedelta(minutes=30)

_SESSIONS = """
SELECT s.session_id, s.project, s.title, s.ended_at AS last_at, last.model, last.context_tokens,
    last.id AS turn_id
FROM sessions s
LEFT JOIN turns last ON last.id = (
    SELECT turns.id FROM threads JOIN turns ON turns.thread_id = threads.id
    WHERE threads.session_id = s.session_id AND agent_id IS NULL ORDER BY at DESC, position DESC LIMIT 1
)
WHERE s.ended_at >= ? OR s.session_id IN (SELECT value FROM json_each(?))
ORDER BY s.ended_at DESC"""


@dataclass
class Activity:
    """The data of one frame of `ccwatch top`."""

    today: budgets.Spent
    week: budgets.Spent
    #: The last half hour's spend, doubled. None if none of it has a price.
    hourly_usd: float | None
    recent_unpriced_turns: int
    sessions: Rows
    running: Rows
    limits: Rows
    budgets: list[budgets.Budget]
    caveats: list[str]


def activity(home: Home, tz: str | None, *, with_limits: bool = True) -> Activity:
    """Gather the recent sessions, running work, limits and spend."""
    now = datetime.now(UTC)
    with open_scope(home, Filters(since=now - ACTIVE_FOR, tz=tz)) as scope:
        recent = scope.row(
            """SELECT iif(count(*), sum(cost_usd) * ?, 0.0) AS hourly_usd,
                coalesce(sum(unpriced_turns), 0) AS unpriced_turns FROM spend_totals""",
            [timedelta(hours=1) / ACTIVE_FOR],
        )
        today, week = (Period.around(unit, times.today()) for unit in ("day", "week"))
        since = min(week.start, now - ACTIVE_FOR)
    with open_scope(home, Filters(since=since, tz=tz)) as scope:
        caveats = scope.cost_caveats()
    with open_scope(home, Filters(tz=tz)) as scope:
        running = scope.rows("SELECT * FROM running")
        busy = {row["session_id"]: "working" for row in running}
        busy |= {row["session_id"]: "waiting" for row in running if row["state"] == "waiting"}
        sessions = scope.rows(_SESSIONS, [clock.stored(now - ACTIVE_FOR), json.dumps(list(busy))])
        for session in sessions:
            session["state"] = busy.get(session["session_id"], "idle")
            turn_id = session.pop("turn_id")
            window = None if turn_id is None else window_at(scope.db, turn_id)
            session["context_rate"] = (
                session["context_tokens"] / window.tokens if window and window.tokens else None
            )
            session["cost_usd"] = budgets.spent_in(scope.db, session["session_id"])
        return Activity(
            budgets.spent(scope.db, today),
            budgets.spent(scope.db, week),
            recent["hourly_usd"],
            recent["unpriced_turns"],
            sessions,
            running,
            scope.rows("SELECT * FROM limits WHERE resets_at > ?", [clock.stored(now)])
            if with_limits
            else [],
            budgets.check(scope.db, now),
            caveats,
        )
