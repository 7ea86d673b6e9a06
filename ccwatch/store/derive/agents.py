"""Keeps agent_invocations current: reads calls and threads, and writes the runs that changed."""

import sqlite3
from collections import defaultdict

from ccwatch.facts import MODEL_CALLS
from ccwatch.store.derive import stale
from ccwatch.store.derive.agent_matching import Call, Thread, find_spawn
from ccwatch.store.derive.agent_runs import Run, RunBuilder

_CALLS = """
SELECT a.session_id, c.id, c.tool_use_id, c.at, c.status, c.wall_ms, a.agent_type, a.description,
    a.task_hash, a.task_id, a.workflow_run_id, a.is_background, a.is_resume, a.reported_tool_calls,
    a.reported_cause, c.tool, c.error_class, t.thread_id, t.place_id,
    (SELECT t.prompt_id FROM threads WHERE id = t.thread_id AND agent_id IS NULL)
FROM stale_agents CROSS JOIN agent_calls a USING (session_id)
CROSS JOIN tool_calls c ON c.id = a.tool_call_id
CROSS JOIN turns t ON t.id = c.turn_id AND t.session_id = a.session_id
ORDER BY c.at, c.id"""

_THREADS = f"""
SELECT {", ".join(Thread._fields[:-1])},
    (SELECT place_id FROM turns WHERE thread_id = threads.id ORDER BY at, id LIMIT 1)
FROM stale_agents CROSS JOIN threads USING (session_id)
WHERE started_at IS NOT NULL AND role IS NOT '{MODEL_CALLS}'
ORDER BY started_at, id"""

# A teammate can have a session of its own. Its run is worked out together with its lead's.
_TEAM_SESSIONS = """
WITH pairs AS (
    SELECT a.session_id AS lead, threads.session_id AS member
    FROM threads CROSS JOIN agent_calls a ON a.task_id = teammate
    WHERE teammate NOT NULL AND lead != member
)
INSERT OR IGNORE INTO stale_agents (session_id)
SELECT lead FROM pairs WHERE member IN stale_agents
UNION SELECT member FROM pairs WHERE lead IN stale_agents"""


def link(db: sqlite3.Connection) -> None:
    """Build the runs of every stale session, and write those that have changed."""
    changes = None
    while changes != db.total_changes:
        changes = db.total_changes
        db.execute(_TEAM_SESSIONS)
    calls: dict[str, list[Call]] = defaultdict(list)
    threads: dict[str, list[Thread]] = defaultdict(list)
    for call in map(Call._make, db.execute(_CALLS)):
        calls[call.session_id].append(call)
    spawns = [call for own in calls.values() for call in own if "@" in (call.task_id or "")]
    for thread in map(Thread._make, db.execute(_THREADS)):
        spawn = find_spawn(thread, spawns) if thread.teammate else None
        if spawn:
            thread = thread._replace(tool_use_id=spawn.tool_use_id)
        threads[(spawn or thread).session_id].append(thread)
    runs = {
        run
        for session_id in {*calls, *threads}
        for run in RunBuilder(db, calls[session_id], threads[session_id]).runs()
    }
    _save(db, runs)


def _save(db: sqlite3.Connection, runs: set[Run]) -> None:
    """Replace the stored runs of the stale sessions, writing only those that differ."""
    columns = ", ".join(Run._fields)
    query = f"SELECT {columns} FROM stale_agents CROSS JOIN agent_invocations USING (session_id)"
    stored = set(map(Run._make, db.execute(query)))
    gone = [(run.id,) for run in stored - runs]
    db.executemany("DELETE FROM agent_invocations WHERE id = ?", gone)
    db.executemany(
        "UPDATE tool_calls SET agent_work_ms = NULL, agent_wait_ms = NULL WHERE id = ?", gone
    )
    db.executemany(
        f"INSERT INTO agent_invocations ({columns}) VALUES ({', '.join('?' * len(Run._fields))})",
        sorted(runs - stored, key=lambda run: (run.at, run.id)),
    )
    stale.mark_turns(db, "thread_id = ?", {(run.thread_id,) for run in runs ^ stored})
    stale.mark_sessions(db, {(run.session_id, run.at) for run in runs ^ stored})
