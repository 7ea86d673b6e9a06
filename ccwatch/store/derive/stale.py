"""Tracks what a transaction has touched, so that only that is derived again.

The tables are temporary: they live in the writer's connection and empty with each transaction.
"""

import json
import sqlite3
from collections.abc import Iterable

from ccwatch.metrics import segments


def quarter(time: str) -> str:
    """SQL for the start of a time's quarter of an hour. Midnight in any zone falls on one."""
    return f"substr({time}, 1, 14) || printf('%02d:00.000Z', substr({time}, 15, 2) / 15 * 15)"


#: Joins stale_quarters, as `q`, to its turns. A minute of 60 sorts as the next hour would.
QUARTER_TURNS = """stale_quarters q CROSS JOIN turns t ON t.thread_id = q.thread_id AND t.at >= q.at
    AND t.at < substr(q.at, 1, 14) || (substr(q.at, 15, 2) + 15)"""
NEVER = "9999"
EVENT_TABLES = ("prompts", "compactions", "api_failures")

KEEP_EARLIEST = "ON CONFLICT (session_id) DO UPDATE SET since = min(since, excluded.since)"
_MARK_OLD_SEGMENT = (
    "INSERT INTO stale_context (thread_id, position) "
    f"VALUES (old.thread_id, {segments.position_sql('old')});"
)


def _mark_turn(row: str) -> str:
    return f"""INSERT INTO stale_quarters (thread_id, at) VALUES ({row}.thread_id, {quarter(f"{row}.at")})
        ON CONFLICT DO NOTHING;"""


def _mark_agents(row: str) -> str:
    return (
        f"INSERT INTO stale_agents (session_id) VALUES ({row}.session_id) ON CONFLICT DO NOTHING;"
    )


def _event_trigger(table: str) -> str:
    marks = (
        f"INSERT INTO stale_sessions (session_id, since) VALUES ({row}.session_id, {row}.at) {KEEP_EARLIEST};"
        for row in ("old", "new")
    )
    return f"""CREATE TEMP TRIGGER {table}_moved AFTER UPDATE ON main.{table}
        WHEN (old.thread_id, old.place_id, old.at) != (new.thread_id, new.place_id, new.at)
        BEGIN {" ".join(marks)} END;"""


# Inserts are found by their rowids, which is cheaper than a trigger. A merge can also move a row
# away from a session that the new facts never mention, and only a trigger sees that.
_TABLES_AND_TRIGGERS = f"""
CREATE TEMP TABLE stale_quarters (thread_id INTEGER, at TEXT, PRIMARY KEY (thread_id, at)) WITHOUT ROWID;
CREATE TEMP TABLE stale_sessions (session_id TEXT PRIMARY KEY, since TEXT) WITHOUT ROWID;
CREATE TEMP TABLE stale_agents (session_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TEMP TABLE stale_whole_sessions (session_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TEMP TABLE stale_context (thread_id INTEGER, position INTEGER);
CREATE TEMP TRIGGER turn_merged AFTER UPDATE OF output_tokens ON main.turns
BEGIN {_mark_turn("old")} {_mark_turn("new")} {_MARK_OLD_SEGMENT} END;
CREATE TEMP TRIGGER turn_linked AFTER UPDATE OF agent_type ON main.turns
WHEN old.agent_type IN {segments.ASIDES} AND new.agent_type IS NOT old.agent_type
BEGIN {_MARK_OLD_SEGMENT} END;
CREATE TEMP TRIGGER turn_moved AFTER UPDATE OF output_tokens ON main.turns
WHEN (old.thread_id, old.place_id, old.at, old.prompt_id)
    IS NOT (new.thread_id, new.place_id, new.at, new.prompt_id)
BEGIN {_mark_agents("old")} {_mark_agents("new")} END;
CREATE TEMP TRIGGER turn_deleted AFTER DELETE ON main.turns
BEGIN {_mark_turn("old")} {_mark_agents("old")} {_MARK_OLD_SEGMENT} END;
CREATE TEMP TRIGGER call_merged AFTER UPDATE OF status ON main.tool_calls
WHEN (old.status, old.error_class, old.wall_ms, old.at, old.work_ms, old.wait_ms)
    IS NOT (new.status, new.error_class, new.wall_ms, new.at, new.work_ms, new.wait_ms)
BEGIN
    INSERT INTO stale_quarters (thread_id, at)
        SELECT thread_id, {quarter("at")} FROM turns WHERE id = new.turn_id
        ON CONFLICT DO NOTHING;
    INSERT INTO stale_agents (session_id) SELECT session_id FROM turns
        WHERE id = new.turn_id AND new.bucket = 'agent_dispatch' ON CONFLICT DO NOTHING;
END;
CREATE TEMP TRIGGER call_timed AFTER UPDATE OF run_ms ON main.tool_calls
WHEN (old.run_ms, old.measured_wait_ms) IS NOT (new.run_ms, new.measured_wait_ms)
BEGIN
    INSERT INTO stale_sessions (session_id, since)
        SELECT session_id, at FROM turns WHERE id = new.turn_id {KEEP_EARLIEST};
    INSERT INTO stale_sessions (session_id, since) SELECT run.session_id, t.at FROM turns t
        CROSS JOIN agent_invocations run ON run.id = t.invocation_id WHERE t.id = new.turn_id {KEEP_EARLIEST};
END;
{"".join(map(_event_trigger, EVENT_TABLES))}
"""


def install(db: sqlite3.Connection) -> None:
    """Create the temporary tables and triggers on a writer's connection."""
    db.executescript(_TABLES_AND_TRIGGERS)


def last_rowids(db: sqlite3.Connection) -> dict[str, int]:
    """Return the last rowid of the turns and of each table of events."""
    return {
        table: db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0]
        for table in ("turns", *EVENT_TABLES)
    }


def mark_inserted(db: sqlite3.Connection, after: dict[str, int]) -> None:
    """Mark the turns and events added since `last_rowids` gave `after`."""
    mark_turns(db, "rowid > ?", [(after["turns"],)])
    for table in EVENT_TABLES:
        db.execute(
            f"INSERT INTO stale_sessions (session_id, since) "
            f"SELECT session_id, at FROM {table} WHERE rowid > ? {KEEP_EARLIEST}",
            [after[table]],
        )


def mark_turns(db: sqlite3.Connection, where: str, rows: Iterable[tuple[object, ...]]) -> None:
    """Mark the quarters of the turns that match `where`, with each row as its parameters."""
    db.executemany(
        f"INSERT OR IGNORE INTO stale_quarters (thread_id, at) SELECT thread_id, {quarter('at')} FROM turns "
        f"WHERE {where}",
        rows,
    )


def mark_sessions(db: sqlite3.Connection, sessions: Iterable[tuple[str, str]]) -> None:
    """Mark sessions, each given with the earliest time at which it changed."""
    db.executemany(
        f"INSERT INTO stale_sessions (session_id, since) VALUES (?, ?) {KEEP_EARLIEST}", sessions
    )


def mark_agents(db: sqlite3.Connection, session_ids: Iterable[str]) -> None:
    """Mark the sessions whose agent runs must be built again."""
    db.executemany(
        "INSERT OR IGNORE INTO stale_agents (session_id) VALUES (?)", zip(session_ids, strict=True)
    )


def mark_sessions_of_quarters(db: sqlite3.Connection) -> None:
    """Mark the session of every stale quarter."""
    db.execute(
        "INSERT INTO stale_sessions (session_id, since) SELECT session_id, q.at FROM stale_quarters q "
        f"CROSS JOIN threads ON threads.id = q.thread_id WHERE true {KEEP_EARLIEST}"
    )


def mark_everything(db: sqlite3.Connection) -> None:
    """Mark every session to be derived again in full, a batch at a time."""
    db.execute(
        "INSERT OR IGNORE INTO stale_whole_sessions (session_id) SELECT session_id FROM sessions"
    )
    # The batches make these marks again. Left here, they would all be derived at once.
    for table in ("stale_sessions", "stale_agents"):
        db.execute(f"DELETE FROM {table} WHERE session_id IN stale_whole_sessions")
    db.execute(
        f"DELETE FROM stale_quarters WHERE (thread_id, at) IN (SELECT q.* FROM {QUARTER_TURNS})"
    )


def mark_models(db: sqlite3.Connection, models: Iterable[str]) -> None:
    """Mark the sessions that used these models to be derived again in full."""
    db.execute(
        """WITH changed AS (SELECT value FROM json_each(?))
        INSERT OR IGNORE INTO stale_whole_sessions (session_id)
        SELECT session_id FROM turn_totals JOIN threads ON id = thread_id WHERE model IN changed
        UNION SELECT session_id FROM unlogged_spend WHERE model IN changed""",
        [json.dumps(list(models))],
    )


def mark_projects(db: sqlite3.Connection) -> None:
    """Mark every session, but only to have its project assigned again."""
    db.execute(
        f"INSERT INTO stale_sessions (session_id, since) "
        f"SELECT session_id, '{NEVER}' FROM sessions WHERE true {KEEP_EARLIEST}"
    )


def mark_next_whole_sessions(db: sqlite3.Connection) -> bool:
    """Mark the next batch of sessions to derive in full. Returns False if none are left.

    Batches bound the memory that deriving takes.
    """
    some = "(SELECT session_id FROM stale_whole_sessions ORDER BY 1 LIMIT 1000)"
    mark_turns(db, f"thread_id IN (SELECT id FROM threads WHERE session_id IN {some})", [()])
    db.execute(
        f"INSERT OR REPLACE INTO stale_sessions (session_id, since) SELECT session_id, '' FROM {some}"
    )
    db.execute(f"INSERT OR IGNORE INTO stale_agents (session_id) SELECT session_id FROM {some}")
    return db.execute(f"DELETE FROM stale_whole_sessions WHERE session_id IN {some}").rowcount > 0


def whole_sessions_left(db: sqlite3.Connection) -> int:
    """Count the sessions that still have to be derived in full."""
    return int(db.execute("SELECT count(*) FROM stale_whole_sessions").fetchone()[0])


def clear(db: sqlite3.Connection) -> None:
    """Clear the marks that have just been derived."""
    for table in ("stale_quarters", "stale_sessions", "stale_agents", "stale_context"):
        db.execute(f"DELETE FROM {table}")
