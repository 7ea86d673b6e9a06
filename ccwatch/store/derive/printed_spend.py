"""Derives unlogged spend from the results that `claude -p` printed.

A result counts only where no total in a transcript includes it. It then supplies what the printed
turns lack: their output, and the requests that have no row.
"""

import sqlite3
from itertools import groupby
from typing import NamedTuple

from ccwatch.facts import LAST_RESULT, PRINTED_RANK, TRANSCRIPT, UNKNOWN_START
from ccwatch.metrics.cost_parts import COUNTS
from ccwatch.store.derive import baselines, stale
from ccwatch.store.derive.baselines import Total, Usage

_SUMS = ", ".join(f"sum({count})" for count in COUNTS)
# The two sources add the same costs up in different orders.
_INCLUDES = "other.total_usd >= c.total_usd - 1e-9"
_IS_COVERED = f"""EXISTS (
    SELECT 1 FROM client_totals other WHERE other.session_id = c.session_id AND {_INCLUDES} AND iif(
        other.source = '{TRANSCRIPT}',
        other.growth_usd NOT NULL AND other.started_at <= c.at,
        c.source = '{LAST_RESULT}' AND other.source != c.source
    )
)"""
_RESULTS = f"""
SELECT printed_usd, is_fast, {_IS_COVERED}, {", ".join(Total._fields)}
FROM stale_sessions CROSS JOIN client_totals c USING (session_id) WHERE source != '{TRANSCRIPT}'
ORDER BY session_id, source = '{LAST_RESULT}', started_at, total_usd, at, id"""
_RESUMED_AT = f"""
SELECT min(at) FROM (
    SELECT at FROM turns WHERE thread_id = :thread AND at > :at AND copy_rank = {PRINTED_RANK}
    UNION ALL
    SELECT started_at FROM client_totals WHERE session_id = :session AND source != '{TRANSCRIPT}'
        AND started_at > :at AND total_usd > :usd
)"""


class Result(NamedTuple):
    """A printed result."""

    printed_usd: float
    is_fast: bool
    #: Whether another total includes it.
    is_covered: bool
    total: Total


class Run(NamedTuple):
    """What one process spent beyond its turns, which are those from `since` up to `until`."""

    last: Result
    growth_usd: float
    usage: Usage
    since: str
    until: str


def with_resumption(db: sqlite3.Connection, total: Total) -> Total:
    """End a transcript's last total where a later run starts that only printed output shows."""
    if total.resumed_at:
        return total
    values = {
        "thread": total.thread_id,
        "session": total.session_id,
        "at": total.at,
        "usd": total.total_usd,
    }
    return total._replace(resumed_at=db.execute(_RESUMED_AT, values).fetchone()[0])


def stale_results(db: sqlite3.Connection) -> list[Result]:
    """List the printed results of the stale sessions."""
    return [Result._make([*row[:3], Total._make(row[3:])]) for row in db.execute(_RESULTS)]


def by_process(results: list[Result]) -> list[list[Result]]:
    """Group the results that count. Those of a session that have no times form one group."""
    groups = groupby(
        (result for result in results if not result.is_covered),
        lambda result: (result.total.session_id, result.total.source, result.total.started_at),
    )
    return [list(group) for _, group in groups]


def run_of(db: sqlite3.Connection, results: list[Result]) -> Run:
    """Subtract a process's turns from its results. The runs before it must be saved."""
    last = results[-1]
    session_id, since = last.total.session_id, last.total.started_at
    is_running_total = last.total.source == LAST_RESULT
    counted = [last] if is_running_total else results
    until = stale.NEVER if since == UNKNOWN_START and not is_running_total else last.total.at + "+"
    query = f"""SELECT model, {_SUMS} FROM client_usage
        WHERE total_id IN (SELECT value FROM json_each(?)) GROUP BY model"""
    usage = baselines.usage_in(db, query, str([result.total.id for result in counted]))
    growth_usd = sum(result.printed_usd for result in counted)
    if is_running_total:
        earlier = "client_totals c {} WHERE c.session_id = ? AND c.at < ?"
        join = "CROSS JOIN unlogged_spend ON total_id = c.id"
        query = f"SELECT model, {_SUMS} FROM {earlier.format(join)} GROUP BY model"
        usage = baselines.subtract(usage, baselines.usage_in(db, query, session_id, until))
        query = f"SELECT total(growth_usd) FROM {earlier.format('')}"
        growth_usd = max(growth_usd - db.execute(query, [session_id, until]).fetchone()[0], 0)
    logged = baselines.logged_usage(db, session_id, since, until)
    return Run(last, growth_usd, baselines.subtract(usage, logged), since, until)
