"""Runs the two slow derivations, context attribution and the split of wall time, now or later.

Few queries need them. A large backlog therefore only notes in the database what they have to redo, and
the first answer does not wait. The work only reads until it is saved, so other processes can share it.
"""

import sqlite3
from collections.abc import Container, Iterator
from typing import NamedTuple

from ccwatch.store.derive import context, time_totals

# One task covers this many threads or sessions, which bounds its memory.
_TASK_SIZE = 200

_NOTE = (
    f"""INSERT INTO pending_context (thread_id, is_conversation, position, at) {context.CHANGES}
    ON CONFLICT DO UPDATE SET position = min(position, excluded.position), at = min(at, excluded.at)""",
    f"""INSERT INTO pending_times (session_id, since) {time_totals.CHANGES}
    ON CONFLICT DO UPDATE SET since = min(since, excluded.since)""",
)
#: SQL for whether this transaction has touched a row of pending_context.
IS_STALE_THREAD = """thread_id IN (
    SELECT thread_id FROM stale_quarters UNION ALL SELECT thread_id FROM stale_context
)"""
_IS_STALE_SESSION = "session_id IN (SELECT session_id FROM stale_sessions)"


class Task(NamedTuple):
    """Some pending rows of each kind."""

    threads: list[context.Change]
    sessions: list[time_totals.Change]


Result = tuple[Task, context.Update, time_totals.Update]


def note(db: sqlite3.Connection) -> None:
    """Record what this transaction has made stale."""
    for statement in _NOTE:
        db.execute(statement)


def finish_stale(db: sqlite3.Connection, except_threads: Container[int]) -> None:
    """Do the pending work of the threads and sessions that this transaction has touched."""
    for threads, sessions in _tasks(db, IS_STALE_THREAD, _IS_STALE_SESSION, limit=-1):
        task = Task([change for change in threads if change[0] not in except_threads], sessions)
        save(db, compute(db, task))


def tasks(db: sqlite3.Connection, count: int) -> list[Task]:
    """List at most `count` tasks."""
    return list(_tasks(db, "true", "true", limit=count * _TASK_SIZE))


def _tasks(db: sqlite3.Connection, of_threads: str, of_sessions: str, limit: int) -> Iterator[Task]:
    query = f"SELECT thread_id, is_conversation, position, at FROM pending_context WHERE {of_threads} LIMIT ?"
    threads = db.execute(query, [limit]).fetchall()
    query = f"SELECT session_id, since FROM pending_times WHERE {of_sessions} LIMIT ?"
    sessions = db.execute(query, [limit]).fetchall()
    for start in range(0, max(len(threads), len(sessions)), _TASK_SIZE):
        yield Task(threads[start : start + _TASK_SIZE], sessions[start : start + _TASK_SIZE])


def compute(db: sqlite3.Connection, task: Task) -> Result:
    """Work a task out, without writing."""
    return task, context.compute(db, task.threads), time_totals.compute(db, task.sessions)


def save(db: sqlite3.Connection, result: Result) -> None:
    """Store a task's result. No fact may have changed since it was computed."""
    (threads, sessions), contexts, times = result
    context.save(db, contexts)
    time_totals.save(db, times)
    query = "DELETE FROM pending_context WHERE thread_id = ? AND is_conversation = ?"
    db.executemany(query, (change[:2] for change in threads))
    db.executemany(
        "DELETE FROM pending_times WHERE session_id = ?", (each[:1] for each in sessions)
    )
