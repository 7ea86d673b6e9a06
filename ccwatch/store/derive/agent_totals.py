"""Adds up each agent run: its turns, cost and tool calls, and how its time was spent."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch.metrics import intervals, wall_clock
from ccwatch.metrics.intervals import epoch_ms
from ccwatch.metrics.wall_clock import PERMISSION, TOOL, WORKING_PARTS
from ccwatch.store.derive import stale

_OWN_TURNS = "FROM turns t WHERE t.thread_id = run.thread_id AND t.invocation_id = run.id"
_CHANGED = """rowid IN (
    SELECT rowid FROM agent_invocations WHERE thread_id IN (SELECT thread_id FROM stale_quarters)
    UNION ALL SELECT r.rowid FROM stale_agents CROSS JOIN agent_invocations r USING (session_id)
    WHERE r.turns IS NULL
)"""
_ADD_UP = f"""
UPDATE agent_invocations AS run SET
    (turns, unpriced_turns, cost_usd) = (
        SELECT count(*), count(*) - count(cost_usd), iif(count(*), sum(cost_usd), 0) {_OWN_TURNS}
    ),
    (model, effort) = (SELECT model, effort {_OWN_TURNS} ORDER BY at, position DESC LIMIT 1),
    (tool_calls, tool_successes, tool_errors) = (
        SELECT count(*), total(status = 'ok'), total(status = 'error') FROM tool_calls
        WHERE turn_id IN (SELECT id {_OWN_TURNS})
    )
WHERE {_CHANGED}"""
# A run that ended with an answer has made turns, whether or not a transcript shows them. One that
# failed or was stopped may have, unless its own transcript shows that it made none.
_MARK_UNKNOWN = """
UPDATE agent_invocations SET
    turns = NULL, cost_usd = NULL, tool_calls = reported_tool_calls, tool_successes = NULL, tool_errors = NULL
WHERE turns = 0 AND kind != 'unstarted' AND status NOT IN ('pending', 'denied')
    AND (status = 'ok' OR thread_id IS NULL)
    AND session_id IN (
        SELECT session_id FROM stale_sessions UNION ALL SELECT session_id FROM stale_agents
    )"""

_RUNS = f"""
SELECT run.id, run.thread_id, parent_id, {epoch_ms("run.at")} AS start, start_delay_ms, duration_ms,
    c.wall_ms IS duration_ms, coalesce(c.queue_ms, 0), c.work_ms,
    coalesce({epoch_ms("run.at")} + duration_ms + {intervals.MAX_REQUEST_MS} >= {epoch_ms("since")}, true)
FROM stale_sessions CROSS JOIN agent_invocations run USING (session_id)
LEFT JOIN tool_calls c ON c.id = run.id
WHERE duration_ms NOT NULL AND since < '{stale.NEVER}'"""
_THREADS = "(SELECT value AS thread_id, '' AS since, '9999-' AS until FROM json_each(?1))"
_SAVE = "UPDATE agent_invocations SET work_ms = ?, tool_ms = ?, wait_ms = ?, measured_rate = ? WHERE id = ?"
_SAVE_IN_CALL = "UPDATE tool_calls SET agent_work_ms = ?, agent_wait_ms = nullif(?, 0) WHERE id = ?"
# Without a transcript, nothing shows what a longer run spent its time on.
_MAX_UNSEEN_RUN_MS = 1_800_000


class _Run(NamedTuple):
    id: int
    thread_id: int | None
    parent_id: int | None
    start: int
    start_delay_ms: int
    duration_ms: int
    #: Whether its caller waited for it.
    is_awaited: bool
    queue_ms: int
    call_work_ms: int | None
    is_stale: bool


def refresh(db: sqlite3.Connection) -> None:
    """Add up the runs whose turns or sessions are stale."""
    # A teammate's turns can lie in another session than its run.
    db.execute(
        f"""INSERT INTO stale_sessions (session_id, since) SELECT session_id, q.at FROM stale_quarters q
        CROSS JOIN agent_invocations USING (thread_id) WHERE true {stale.KEEP_EARLIEST}"""
    )
    db.execute(_ADD_UP)
    db.execute(_MARK_UNKNOWN)
    _split_time(db)


def _split_time(db: sqlite3.Connection) -> None:
    """Split each changed run by the rules that split a session's time."""
    runs = [_Run._make(row) for row in db.execute(_RUNS)]
    children = defaultdict(list)
    for run in runs:
        if run.is_awaited:
            children[run.parent_id].append(run)

    def threads_of(run: _Run) -> Iterator[int]:
        """Yield the run's thread, and those of the agents that it waited for."""
        if run.thread_id:
            yield run.thread_id
        for child in children[run.id]:
            yield from threads_of(child)

    changed = {run: {*threads_of(run)} for run in runs if run.is_stale}
    if not changed:
        return
    by_thread = defaultdict(list)
    thread_ids = [*set().union(*changed.values())]
    for row in db.execute(intervals.of_threads(_THREADS), [str(thread_ids)]):
        by_thread[row[0]].append(row[1:])
    times = {
        run: _times(run, [each for id in ids for each in by_thread[id]])
        for run, ids in changed.items()
    }
    db.executemany(_SAVE, [(*own, run.id) for run, own in times.items()])
    db.executemany(
        _SAVE_IN_CALL,
        [
            (own[0], own[2], run.id)
            for run, own in times.items()
            if run.thread_id and run.is_awaited
        ],
    )


def _times(
    run: _Run, found: list[wall_clock.Interval]
) -> tuple[int | None, int | None, int | None, float | None]:
    """The run's work_ms, tool_ms, wait_ms and measured_rate. Each interval ends in `is_measured`."""
    if run.thread_id is None:
        if run.is_awaited and run.call_work_ms is not None:
            return run.call_work_ms, None, None, 0.0
        work_ms = run.duration_ms - run.queue_ms
        return (work_ms, None, None, 0.0) if work_ms <= _MAX_UNSEEN_RUN_MS else (None,) * 4
    start, end = run.start + run.start_delay_ms, run.start + run.duration_ms
    edges = [(start, start, TOOL, 0), (end, end, TOOL, 0)]
    inside = [
        (max(first, start), min(last, end), kind, is_measured)
        for first, last, kind, is_measured in found
        if first < end and last > start
    ]
    parts = _add_up(sorted(edges + inside))
    measured = _add_up(sorted(each for each in inside if each[3] and each[2] != PERMISSION))
    work_ms = sum(parts[part] for part in WORKING_PARTS)
    wait_ms = parts[PERMISSION] + max(run.start_delay_ms - run.queue_ms, 0)
    measured_ms = measured[wall_clock.API] + measured[TOOL]
    return work_ms, parts[TOOL], wait_ms, min(measured_ms / work_ms, 1) if work_ms else None


def _add_up(found: list[wall_clock.Interval]) -> list[int]:
    parts = [0] * len(wall_clock.PARTS)
    for start, end, part, _ in wall_clock.slices(found):
        parts[part] += end - start
    return parts
