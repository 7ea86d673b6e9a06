"""Spend that the client bills but writes no usage for: the growth of its totals, less the turns."""

import sqlite3
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from ccwatch.db.pricing import cost_sql
from ccwatch.facts import COPIED_SUMMARY
from ccwatch.store import stale, undercount

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "cache_read_tokens",
    "web_searches",
)
_ZERO = (0,) * len(_COUNTS)
_SESSION_TURNS = "threads CROSS JOIN turns t ON t.thread_id = threads.id AND threads.session_id = ?"


class Total(NamedTuple):
    session_id: str
    id: int
    thread_id: int
    place_id: int
    started_at: str
    at: str
    resumed_at: str | None
    origin_turn_id: int | None
    total_usd: float

    @property
    def end(self) -> str:
        """It covers the turns before this time.

        A background agent can work on after the main thread's last row, so that is no bound.
        """
        return max(self.at + "+", self.resumed_at or stale.NEVER)


class Baseline(NamedTuple):
    """What a total grew from, and the time from which turns count against that growth."""

    total_id: int | None
    total_usd: float
    since: str


_COLUMNS = ", ".join(Total._fields)
_TOTALS = f"""
SELECT since, {_COLUMNS} FROM stale_sessions CROSS JOIN client_totals USING (session_id)
ORDER BY session_id, started_at, at, total_usd, id"""

# A fork continues its parent's chain, so a new total may be the one that it started from.
_FORKS_OF_STALE_SESSIONS = f"""
SELECT fork.session_id, '' FROM client_totals fork LEFT JOIN turns t ON t.id = fork.origin_turn_id
WHERE (origin_turn_id = {COPIED_SUMMARY}
        OR t.session_id != fork.session_id AND t.session_id IN (SELECT session_id FROM stale_sessions))
    AND fork.started_at IN (
        SELECT started_at FROM stale_sessions CROSS JOIN client_totals USING (session_id)
        WHERE since <= at
    )"""

_INSERT = f"""
INSERT INTO unlogged_spend (
    total_id, model, session_id, region, thread_id, place_id, prompt_id, at, covers_since, covers_until,
    {", ".join(_COUNTS)}
) VALUES ({", ".join("?" * (10 + len(_COUNTS)))})"""
_PRICE = f"""
UPDATE unlogged_spend AS u SET cost_usd = {cost_sql("u", is_one_request=False)} WHERE total_id = ?"""


def refresh(db: sqlite3.Connection) -> None:
    """Work out the unlogged spend of stale sessions, then estimate what no total covers."""
    stale.mark_sessions(db, db.execute(_FORKS_OF_STALE_SESSIONS).fetchall())
    rows = [(row[0], Total._make(row[1:])) for row in db.execute(_TOTALS)]
    for _, chain in groupby(rows, lambda row: (row[1].session_id, row[1].started_at)):
        previous = None
        for changed_since, total in chain:
            if changed_since < total.end:
                if previous:
                    _settle(db, total, Baseline(previous.id, previous.total_usd, previous.end))
                else:
                    _settle(db, total, _first_baseline(db, total))
            previous = total
    undercount.refresh(db)


def _first_baseline(db: sqlite3.Connection, total: Total) -> Baseline | None:
    """Zero, unless the session is a fork that inherited a total. None while that is unknown."""
    from_zero = Baseline(None, 0, total.started_at)
    query = "SELECT session_id, at FROM turns WHERE id = ? AND session_id != ?"
    copied = db.execute(query, [total.origin_turn_id, total.session_id]).fetchone()
    if total.origin_turn_id == COPIED_SUMMARY:
        query = "SELECT NULL, min(at) FROM places WHERE session_id = ?"
        copied = db.execute(query, [total.session_id]).fetchone()
    if copied is None:
        return from_zero
    parent_id, copied_at = copied
    query = f"SELECT min(t.at) FROM {_SESSION_TURNS}"
    forked_at = min(db.execute(query, [total.session_id]).fetchone()[0] or total.at, total.at)
    inherited = db.execute(
        """SELECT id, total_usd FROM client_totals
        WHERE coalesce(session_id = ?, session_id != ?) AND started_at = ? AND at <= ? AND total_usd <= ?
        ORDER BY at DESC, total_usd DESC LIMIT 1""",
        [parent_id, total.session_id, total.started_at, forked_at, total.total_usd],
    ).fetchone()
    if inherited:
        return Baseline(inherited[0], inherited[1], "")
    # /branch copies history too, but starts a chain of its own after it.
    return from_zero if total.started_at > copied_at else None


def _settle(db: sqlite3.Connection, total: Total, baseline: Baseline | None) -> None:
    growth_usd = max(total.total_usd - baseline.total_usd, 0) if baseline else None
    db.execute("UPDATE client_totals SET growth_usd = ? WHERE id = ?", [growth_usd, total.id])
    undercount.mark_covered_turns(db, total.id)
    db.execute("DELETE FROM unlogged_spend WHERE total_id = ?", [total.id])
    if baseline is None:
        return
    counts = ", ".join(_COUNTS)
    usage = f"SELECT model, region, {counts} FROM client_usage WHERE total_id = ?"
    before = {row[0]: row[2:] for row in db.execute(usage, [baseline.total_id])}
    logged: dict[str, tuple[int, ...]] = defaultdict(lambda: _ZERO)
    for row in db.execute(
        f"""SELECT model, {", ".join(f"sum({count})" for count in _COUNTS)} FROM {_SESSION_TURNS}
        WHERE t.at >= ? AND t.at < ? GROUP BY model""",
        [total.session_id, baseline.since, total.end],
    ):
        logged[row[0]] = row[1:]

    for model, region, *now in db.execute(usage, [total.id]).fetchall():
        parts = zip(_COUNTS, now, before.get(model, _ZERO), logged[model], strict=True)
        extra = {name: max(count - old - seen, 0) for name, count, old, seen in parts}
        extra["cache_write_1h_tokens"] = min(
            extra["cache_write_1h_tokens"], extra["cache_write_tokens"]
        )
        if any(extra.values()):
            where = _last_turn(db, total) or (total.thread_id, total.place_id, None, total.at)
            values = [*where, baseline.since, total.end, *extra.values()]
            db.execute(_INSERT, [total.id, model, total.session_id, region, *values])
            db.execute(_PRICE, [total.id])
    undercount.mark_covered_turns(db, total.id)


def _last_turn(db: sqlite3.Connection, total: Total) -> tuple[int, int, int | None, str] | None:
    row: tuple[int, int, int | None, str] | None = db.execute(
        f"""SELECT t.thread_id, t.place_id, t.prompt_id, t.at FROM {_SESSION_TURNS}
        WHERE t.at < ? ORDER BY t.at DESC, t.id LIMIT 1""",
        [total.session_id, total.end],
    ).fetchone()
    return row
