"""Stores what filled each thread's context and what it cost, from the first changed segment on."""

import sqlite3
from typing import Any

from msgspec.structs import astuple

from ccwatch.metrics import segments
from ccwatch.metrics.attribution.ledger import Ledger
from ccwatch.store.derive.stale import QUARTER_TURNS
from ccwatch.store.merge import insert

_COLUMNS = {
    "stretches": ("thread_id", "position", "started_at", "ended_at"),
    "context_totals": tuple(
        (
            "thread_id position kind name hash loads entered_tokens split_tokens estimated_tokens "
            "turns carried_tokens cost_usd rebuild_usd"
        ).split()
    ),
    "rebuilds": tuple(
        "thread_id position turn_id cause pause_ms rebuilt_tokens excess_usd".split()
    ),
}
_MAX_BUFFERED_ROWS = 5000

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
    """Mark each thread's context as stale from its earliest new item."""
    earliest: dict[int, int] = {}
    for item in rows["context_items"]:
        if item[1] < earliest.get(item[0], segments.END):
            earliest[item[0]] = item[1]
    insert(db, "stale_context", ("thread_id", "position"), list(earliest.items()))


def refresh(db: sqlite3.Connection) -> None:
    """Work out the stale context segments again."""
    new: dict[str, list[Any]] = {table: [] for table in _COLUMNS}
    for thread_id, position, at, is_stored in db.execute(_CHANGES).fetchall():
        first, last, since = (1, segments.END, "") if position else (0, 0, "")
        if is_stored:
            first, since = segments.start_of(db, thread_id, position, last) or (first, "")
            for table in _COLUMNS:
                query = f"DELETE FROM {table} WHERE thread_id = ? AND position BETWEEN ? AND ?"
                db.execute(query, (thread_id, first, last))
        for segment in segments.read(db, thread_id, first, min(since, at), last):
            ledger = Ledger(segment)
            times = [turn.at for turn in segment.turns]
            new["stretches"].append((thread_id, segment.position, min(times), max(times)))
            new["context_totals"] += ledger.rows(thread_id)
            new["rebuilds"] += ((thread_id, segment.position, *astuple(r)) for r in ledger.rebuilds)
        if len(new["context_totals"]) > _MAX_BUFFERED_ROWS:
            _save(db, new)
    _save(db, new)


def _save(db: sqlite3.Connection, new: dict[str, list[Any]]) -> None:
    for table, rows in new.items():
        insert(db, table, _COLUMNS[table], rows)
        rows.clear()
