"""Replaces what an older parser read, once a newer one has read the same files again.

Meanwhile the new facts are merged into the tables as usual, and also into tables of their own
(see merge.py). At the end, the rows of every thread and session that was read again whole are
deleted, and the new facts merged in once more. So the result is that of a fresh ingest wherever the
transcripts still exist, and everything else stays.
"""

import os
import re
import sqlite3

from ccwatch import resources
from ccwatch.db import schema
from ccwatch.facts import PRINTED_RANK, TRANSCRIPT
from ccwatch.store.derive import stale, timings, turns
from ccwatch.store.merge import MERGES, reread_table

_SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IN_THREADS, _IN_SESSIONS = "IN temp.reread_threads", "IN temp.reread_sessions"
# Which rows were read again, for the tables that have no thread_id or session_id to go by.
# Children come first, since they are found through their parents.
_WAS_REREAD = {
    "tool_calls": f"turn_id IN (SELECT id FROM turns WHERE thread_id {_IN_THREADS})",
    "client_usage": f"total_id IN (SELECT id FROM client_totals WHERE thread_id {_IN_THREADS})",
    "task_endings": f"""task_id IN (SELECT task_id FROM agent_calls WHERE session_id {_IN_SESSIONS})
        AND task_id NOT IN (
            SELECT task_id FROM agent_calls WHERE task_id NOT NULL AND session_id NOT {_IN_SESSIONS})
        OR NOT EXISTS (SELECT 1 FROM sessions WHERE session_id NOT {_IN_SESSIONS})""",
    "context_parts": "item_hash IN (SELECT item_hash FROM {reread})",
}
_CLEAN_UP = f"""
DELETE FROM agent_calls WHERE tool_call_id NOT IN (SELECT id FROM tool_calls);
DELETE FROM context_parts WHERE item_hash NOT IN (SELECT hash FROM context_items);
DELETE FROM projects WHERE project NOT IN (SELECT project FROM places WHERE project NOT NULL);
DELETE FROM unlogged_spend WHERE total_id NOT IN (SELECT id FROM client_totals);
DELETE FROM agent_invocations WHERE session_id {_IN_SESSIONS};
DELETE FROM time_totals WHERE session_id {_IN_SESSIONS};
UPDATE turns SET prompt_id = NULL WHERE prompt_id NOT IN (SELECT id FROM prompts);
DROP TABLE temp.reread_threads;
DROP TABLE temp.reread_sessions"""


def retract(db: sqlite3.Connection) -> None:
    """Swap the older parser's rows for the new ones. Call this when every file has been read."""
    rules = {table: rule for table, rule in MERGES.items() if rule.is_from_transcripts}
    reread = {table: reread_table(db, table) for table in rules}
    _find_reread(db, reread)
    for table, rule in rules.items():
        # Drop the rows that were forgotten meanwhile, but not those that only an older parser's
        # later_rows removed.
        same_key = " AND ".join(f"kept.{name} = new.{name}" for name in rule.key)
        turn_id = {"turns": "id", "tool_calls": "turn_id"}.get(table)
        db.execute(
            f"""DELETE FROM {reread[table]} AS new
            WHERE NOT EXISTS (SELECT 1 FROM {table} kept WHERE {same_key})
                AND {f"{turn_id} NOT IN (SELECT id FROM later_rows)" if turn_id else "true"}"""
        )
    for table in dict.fromkeys([*_WAS_REREAD, *rules]):
        fields = rules[table].fact.__struct_fields__
        where = (
            f"thread_id {_IN_THREADS}" if "thread_id" in fields else f"session_id {_IN_SESSIONS}"
        )
        where = _WAS_REREAD.get(table, where).format(reread=reread[table])
        db.execute(f"DELETE FROM {table} WHERE {where}")
    for table, rule in rules.items():
        source = f"SELECT {', '.join(rule.fact.__struct_fields__)} FROM {reread[table]}"
        db.execute(rule.statement(table, source, resources.PARSER_VERSION))

    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'reread_[0-9]*'"
    for (name,) in db.execute(query).fetchall():
        db.execute(f"DROP TABLE {name}")
    turns.drop_partial_copies(db, {id for (id,) in db.execute("SELECT id FROM later_rows")})
    timings.apply(db, {id for (id,) in db.execute("SELECT id FROM tool_timings")})
    for statement in _CLEAN_UP.split(";"):
        db.execute(statement)
    stale.mark_everything(db)
    schema.save_setting(db, "parser_version", str(resources.PARSER_VERSION))


def _find_reread(db: sqlite3.Connection, reread: dict[str, str]) -> None:
    """List the threads and sessions whose records have all been read again.

    That leaves out those with a file that is gone or was rewritten, and any session that also ran
    on another machine or has rows from `claude -p` output that was not read again.
    """
    files = f"""SELECT path, thread_id, read_bytes,
        parser_version = {resources.PARSER_VERSION} AND size_bytes >= 0 AS is_read, was_rewritten
        FROM files"""
    # A file that was not read again may have been moved, and read in its new place.
    unread = {_name(path) for path, *_ in db.execute(f"{files} WHERE NOT is_read")}
    read_bytes = {
        name: size
        for path, _, size, *_ in db.execute(f"{files} WHERE is_read")
        if (name := _name(path)) in unread
    }
    whole_threads, lost_threads, whole_sessions, lost_sessions = set(), set(), set(), set()
    for path, thread_id, size, is_read, was_rewritten in db.execute(files):
        has_moved = read_bytes.get(_name(path), -1) >= size
        session_id = _name(path)[0]
        if was_rewritten or not (is_read or has_moved):
            lost_threads.add(thread_id)
            lost_sessions.add(session_id)
        else:
            whole_threads.add(thread_id)
            if os.path.basename(path) == f"{session_id}.jsonl":
                whole_sessions.add(session_id)

    elsewhere = f"""SELECT session_id FROM places JOIN roots ON roots.id = root_id
        WHERE machine != (SELECT value FROM settings WHERE name = 'machine')
        UNION SELECT session_id FROM turns
        WHERE copy_rank = {PRINTED_RANK} AND id NOT IN (SELECT id FROM {reread["turns"]})
        UNION SELECT session_id FROM client_totals
        WHERE source != '{TRANSCRIPT}' AND id NOT IN (SELECT id FROM {reread["client_totals"]})"""
    shared = {session_id for (session_id,) in db.execute(elsewhere)}
    threads, sessions = set(), set()
    query = f"SELECT id, session_id, id IN (SELECT id FROM {reread['threads']}) FROM threads"
    for id, session_id, is_new in db.execute(query):
        # A thread without a file lies in its session's, or was copied into some other session's.
        is_whole = (
            id in whole_threads or session_id in whole_sessions or (is_new and not lost_threads)
        )
        if is_whole and id not in lost_threads and session_id not in shared:
            threads.add(id)
            sessions.add(session_id)
        else:
            lost_sessions.add(session_id)
    for table, ids in (("reread_threads", threads), ("reread_sessions", sessions - lost_sessions)):
        db.execute(f"CREATE TEMP TABLE {table} (id PRIMARY KEY) WITHOUT ROWID")
        db.executemany(f"INSERT INTO {table} (id) VALUES (?)", zip(ids, strict=True))


def _name(path: str) -> tuple[str | None, str]:
    """A file's session, and the part of its path that stays the same when the session is moved."""
    found = [*_SESSION_ID.finditer(path)]
    return (found[-1][0], path[found[-1].start() :]) if found else (None, os.path.basename(path))
