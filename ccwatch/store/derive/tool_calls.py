"""Completes the tool calls that the parser could not: from a result in another file, or an old row."""

import sqlite3
from itertools import groupby

from ccwatch.facts import DENIED, ToolCall
from ccwatch.metrics import working_time
from ccwatch.metrics.working_time import Evidence, Sibling
from ccwatch.utils import clock
from ccwatch.utils.tool_names import QUESTIONS, SHELLS

_LATE_RESULTS = """
SELECT c.id, c.at, r.at, r.status, r.error_class, r.result_bytes
FROM tool_results r CROSS JOIN tool_calls c USING (id) WHERE c.status = 'pending'"""
_END = (
    "UPDATE tool_calls SET wall_ms = ?, status = ?, error_class = ?, result_bytes = ? WHERE id = ?"
)
_TURNS_TO_SPLIT = """
SELECT DISTINCT turn_id FROM tool_calls WHERE wall_ms NOT NULL AND queue_ms IS NULL LIMIT 5000"""
_CALLS = f"""
SELECT {", ".join(ToolCall.__struct_fields__)} FROM tool_calls
WHERE turn_id IN ({_TURNS_TO_SPLIT}) AND wall_ms NOT NULL ORDER BY turn_id, at, wall_ms, id"""
_SPLIT = """UPDATE tool_calls SET queue_ms = ?, transcript_work_ms = ?, inferred_wait_ms = ?,
    is_reported = ? WHERE id = ?"""


def refresh(db: sqlite3.Connection) -> None:
    """End the pending calls whose results are known, and give every ended call a working time."""
    db.executemany(
        _END,
        [
            (clock.ms_between(at, ended_at) if at <= (ended_at or "") else None, *outcome, id)
            for id, at, ended_at, *outcome in db.execute(_LATE_RESULTS).fetchall()
        ],
    )
    while calls := [ToolCall(*row) for row in db.execute(_CALLS)]:
        changed = []
        for _, same_turn in groupby(calls, lambda call: call.turn_id):
            siblings: list[Sibling] = []
            for call in same_turn:
                ended_at = clock.after(call.at, call.wall_ms or 0)
                if call.queue_ms is None:
                    working_time.split(
                        call, ended_at, siblings[-working_time.MAX_SIBLINGS :], _evidence(call)
                    )
                    changed.append(call)
                siblings.append((call.at, ended_at, working_time.runs_alone(call)))
        db.executemany(
            _SPLIT,
            [
                (c.queue_ms, c.transcript_work_ms, c.inferred_wait_ms, c.is_reported, c.id)
                for c in changed
            ],
        )


def _evidence(call: ToolCall) -> Evidence:
    """Collect the timing evidence in a stored row, which lacks the command and its timeout."""
    evidence = Evidence()
    if call.inferred_wait_ms is not None and call.status != DENIED and call.tool not in QUESTIONS:
        # Format 1 stored the time from an approved call to its recorded start.
        evidence.was_asked = True
        evidence.reported_ms = max((call.wall_ms or 0) - call.inferred_wait_ms, 0)
    elif (
        call.tool in SHELLS
        and call.bucket == "bash"
        and call.program in working_time.QUICK_PROGRAMS
    ):
        evidence.limit = working_time.QUICK_COMMAND
    return evidence
