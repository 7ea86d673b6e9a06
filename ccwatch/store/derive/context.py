"""Keeps what filled each thread's context, and what that cost, from the stretch that has changed."""

import sqlite3
from typing import Any

from msgspec.structs import astuple

from ccwatch.metrics import segments
from ccwatch.metrics.attribution.ledger import Ledger
from ccwatch.store.derive.stale import QUARTER_TURNS
from ccwatch.store.merge import insert

_TABLES = ("stretches", "context_totals", "rebuilds")
_MAX_HELD_ROWS = 5000

# The turns outside the conversation, at position 0, depend on no others.
_CHANGES = f"""
SELECT thread_id, min(position), min(at), thread_id IN (SELECT thread_id FROM stretches)
FROM (
    SELECT q.thread_id, min({segments.POSITION}) AS position, min(q.at) AS at
    FROM {QUARTER_TURNS} GROUP BY q.thread_id, {segments.POSITION} > 0
    UNION ALL
    SELECT thread_id, position, '9999' FROM stale_context
)
GROUP BY thread_id, position > 0"""


def mark(db: sqlite3.Connection, rows: dict[str, list[list[Any]]]) -> None:
    earliest: dict[int, int] = {}
    for item in rows["context_items"]:
        if item[1] < earliest.get(item[0], segments.END):
            earliest[item[0]] = item[1]
    insert(db, "stale_context", list(earliest.items()))


def refresh(db: sqlite3.Connection) -> None:
    new: dict[str, list[Any]] = {table: [] for table in _TABLES}
    for thread_id, position, at, is_stored in db.execute(_CHANGES).fetchall():
        first, last, since = (1, segments.END, "") if position else (0, 0, "")
        if is_stored:
            first, since = segments.start_of(db, thread_id, position, last) or (first, "")
            for table in _TABLES:
                query = f"DELETE FROM {table} WHERE thread_id = ? AND position BETWEEN ? AND ?"
                db.execute(query, (thread_id, first, last))
        for stretch in segments.read(db, thread_id, first, min(since, at), last):
            ledger = Ledger(stretch)
            times = [turn.at for turn in stretch.turns]
            new["stretches"].append((thread_id, stretch.position, min(times), max(times)))
            new["context_totals"] += ledger.rows(thread_id)
            new["rebuilds"] += ((thread_id, stretch.position, *astuple(r)) for r in ledger.rebuilds)
        if len(new["context_totals"]) > _MAX_HELD_ROWS:
            _save(db, new)
    _save(db, new)


def _save(db: sqlite3.Connection, new: dict[str, list[Any]]) -> None:
    for table, rows in new.items():
        insert(db, table, rows)
        rows.clear()
