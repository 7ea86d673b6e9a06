"""Derives the links, costs and totals of the turns in stale quarters."""

import json
import sqlite3
from collections.abc import Iterable

from ccwatch.metrics.pricing import cost_sql
from ccwatch.store.derive import stale
from ccwatch.store.derive.stale import QUARTER_TURNS

_LINK = f"""
UPDATE turns SET (invocation_id, agent_type, prompt_id) = (
    SELECT run.id, coalesce(run.agent_type, turns.agent_type), coalesce(run.prompt_id, (
        SELECT p.id FROM threads main JOIN prompts p ON p.thread_id = main.id
        WHERE main.session_id = turns.session_id AND main.agent_id IS NULL AND p.at <= turns.at
        ORDER BY p.at DESC, p.id LIMIT 1
    ))
    FROM (SELECT 1) LEFT JOIN agent_invocations run
        ON run.thread_id = turns.thread_id AND (run.kind != 'resumed' OR run.at <= turns.at)
    ORDER BY run.kind = 'resumed' DESC, run.at DESC LIMIT 1
)
WHERE rowid IN (
    SELECT t.rowid FROM {QUARTER_TURNS}
    WHERE (SELECT agent_id FROM threads WHERE id = q.thread_id) IS NOT NULL
)"""

# A new turn is priced as it is inserted; a merge can change its counts, its time and its thread.
_AFTER_MERGE = f"""
CREATE TEMP TRIGGER turn_repriced AFTER UPDATE OF output_tokens ON main.turns BEGIN
    UPDATE turns SET cost_usd = {cost_sql("new")}, invocation_id = NULL WHERE rowid = new.rowid;
END"""

_ADD_UP = f"""
INSERT INTO turn_totals (
    thread_id, at, place_id, agent_type, model, turns, cost_usd, unpriced_turns, undercounted_turns,
    input_tokens, output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens,
    web_searches, undercount_usd
)
SELECT q.thread_id, q.at, place_id, coalesce(agent_type, 'unknown'), model, count(*), sum(cost_usd),
    sum(cost_usd IS NULL), sum(is_undercounted), sum(input_tokens), sum(output_tokens),
    sum(cache_write_5m_tokens), sum(cache_write_1h_tokens), sum(cache_read_tokens), sum(web_searches),
    sum(undercount_usd)
FROM {QUARTER_TURNS}
GROUP BY 1, 2, 3, 4, 5"""


def install(db: sqlite3.Connection) -> None:
    """Create the trigger that prices a turn again after a merge."""
    db.execute(_AFTER_MERGE)


def reprice(db: sqlite3.Connection, models: Iterable[str]) -> None:
    """Price every turn of these models again."""
    db.execute(
        f"UPDATE turns SET cost_usd = {cost_sql('turns')} WHERE model IN (SELECT value FROM json_each(?))",
        [json.dumps(list(models))],
    )


def drop_partial_copies(db: sqlite3.Connection, candidates: set[int]) -> None:
    """Remove the turns that began with what is really a later row of another turn."""
    rows = [(turn_id,) for turn_id in candidates]
    is_copy = "IN (SELECT id FROM later_rows WHERE id = ?)"
    db.executemany(f"DELETE FROM tool_calls WHERE turn_id {is_copy}", rows)
    db.executemany(f"DELETE FROM turns WHERE id {is_copy}", rows)


def mark_those_after_new_prompts(db: sqlite3.Connection) -> None:
    """Mark the subagent turns that a new prompt may claim.

    A subagent's turn whose call is unknown belongs to the latest prompt before it.
    """
    db.execute(
        f"""INSERT OR IGNORE INTO stale_quarters (thread_id, at)
        SELECT t.thread_id, {stale.quarter("t.at")} FROM stale_sessions s
        CROSS JOIN threads ON threads.session_id = s.session_id AND agent_id IS NOT NULL
        CROSS JOIN turns t ON t.thread_id = threads.id AND t.at >= s.since"""
    )


def link(db: sqlite3.Connection) -> None:
    """Link the stale turns to their runs and prompts."""
    db.execute(_LINK)


def add_up(db: sqlite3.Connection) -> None:
    """Add up the stale quarters again."""
    db.execute("DELETE FROM turn_totals WHERE (thread_id, at) IN (SELECT * FROM stale_quarters)")
    db.execute(_ADD_UP)
