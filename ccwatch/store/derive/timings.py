"""Gives tool calls the run times and permission waits that hooks measured."""

import sqlite3
from collections.abc import Iterable

# A request does not name its call. Another hook may have changed the input, so that only decides
# between the calls that were open at the time.
_MATCH = """
UPDATE permission_requests AS request SET timing_id = (
    SELECT id FROM (
        SELECT t.id, t.at, t.input_hash IS request.input_hash AS has_same_input FROM tool_timings t
        WHERE t.session_id = request.session_id AND t.at <= request.at
            AND t.at > strftime('%Y-%m-%dT%H:%M:%fZ', request.at, '-1 hour')
            AND coalesce(t.ended_at >= request.at, true)
            AND coalesce(t.tool = request.tool AND t.agent_id IS request.agent_id, true)
    ) ORDER BY has_same_input DESC, at DESC, id LIMIT 1
) WHERE session_id = ? AND at >= ?"""
_MATCHED = "SELECT timing_id FROM permission_requests WHERE session_id = ? AND at >= ?"


def _ms(time: str) -> str:
    """SQL for a time in milliseconds. Unlike intervals.epoch_ms, it is exact on SQLite 3.37."""
    return f"(strftime('%s', substr({time}, 1, 19)) * 1000 + substr({time}, 21, 3))"


# The wait ends when the tool starts to run or, if it never does, with the call's result.
_APPLY = f"""
UPDATE tool_calls AS c SET run_ms = t.run_ms, measured_wait_ms = (
    SELECT max(
        coalesce({_ms("t.ended_at")} - t.run_ms, {_ms("c.at")} + c.wall_ms) - {_ms("min(r.at)")}, 0
    )
    FROM permission_requests r
    WHERE r.timing_id = t.id AND coalesce(c.error_class, '') NOT IN ('rule', 'hook')
)
FROM tool_timings t
WHERE t.id = c.id AND c.id IN (SELECT value FROM json_each(?))"""


def match_requests(
    db: sqlite3.Connection, timing_ids: set[int], requests: Iterable[tuple[str, str]]
) -> set[int]:
    """Tie requests to calls again after new events. Returns the calls that this may change."""
    query = "SELECT session_id, at FROM tool_timings WHERE id IN (SELECT value FROM json_each(?))"
    earliest: dict[str, str] = {}
    for session_id, at in [*requests, *db.execute(query, [str(list(timing_ids))])]:
        if at:
            earliest[session_id] = min(at, earliest.get(session_id, at))
    changed: set[tuple[int | None]] = set()
    for since in earliest.items():
        changed.update(db.execute(_MATCHED, since))
        db.execute(_MATCH, since)
        changed.update(db.execute(_MATCHED, since))
    return {timing_id for (timing_id,) in changed if timing_id is not None}


def apply(db: sqlite3.Connection, call_ids: set[int]) -> None:
    """Copy the hooks' timings into these tool calls."""
    db.execute(_APPLY, [str(list(call_ids))])
