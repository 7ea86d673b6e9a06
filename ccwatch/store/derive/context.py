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

#: A row of pending_context: thread, whether in the conversation, first position and first time.
Change = tuple[int, int, int, str]
#: The ranges of positions to delete, each as thread, first and last; and the new rows by table.
Update = tuple[list[tuple[int, int, int]], dict[str, list[Any]]]

# The turns outside the conversation, at position 0, depend on no others.
CHANGES = f"""
SELECT thread_id, position > 0, min(position), min(at)
FROM (
    SELECT q.thread_id, min({segments.POSITION}) AS position, min(q.at) AS at
    FROM {QUARTER_TURNS} GROUP BY q.thread_id, {segments.POSITION} > 0
    UNION ALL
    SELECT thread_id, position, '9999' FROM stale_context
)
WHERE true GROUP BY 1, 2"""


def mark(db: sqlite3.Connection, rows: dict[str, list[list[Any]]]) -> None:
    """Mark each thread's context as stale from its earliest new item."""
    earliest: dict[int, int] = {}
    for item in rows["context_items"]:
        if item[1] < earliest.get(item[0], segments.END):
            earliest[item[0]] = item[1]
    insert(db, "stale_context", ("thread_id", "position"), list(earliest.items()))


def compute(db: sqlite3.Connection, changes: list[Change]) -> Update:
    """Attribute the changed segments. This only reads, so another process can do it."""
    query = "SELECT value FROM json_each(?) WHERE value IN (SELECT thread_id FROM stretches)"
    stored = {id for (id,) in db.execute(query, [str([change[0] for change in changes])])}
    outdated = []
    new: dict[str, list[Any]] = {table: [] for table in _COLUMNS}
    for thread_id, _, position, at in changes:
        first, last, since = (1, segments.END, "") if position else (0, 0, "")
        if thread_id in stored:
            first, since = segments.start_of(db, thread_id, position, last) or (first, "")
            outdated.append((thread_id, first, last))
        for segment in segments.read(db, thread_id, first, min(since, at), last):
            ledger = Ledger(segment)
            times = [turn.at for turn in segment.turns]
            new["stretches"].append((thread_id, segment.position, min(times), max(times)))
            new["context_totals"] += ledger.rows(thread_id)
            new["rebuilds"] += ((thread_id, segment.position, *astuple(r)) for r in ledger.rebuilds)
    return outdated, new


def save(db: sqlite3.Connection, update: Update) -> None:
    """Replace the changed segments' rows."""
    outdated, new = update
    for table, rows in new.items():
        db.executemany(
            f"DELETE FROM {table} WHERE thread_id = ? AND position BETWEEN ? AND ?", outdated
        )
        insert(db, table, _COLUMNS[table], rows)
