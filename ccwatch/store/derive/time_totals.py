"""Stores how each session's wall time was spent, by quarter of an hour, prompt and skill."""

import json
import sqlite3
from bisect import bisect_right
from collections import defaultdict

from ccwatch.metrics import intervals, wall_clock
from ccwatch.metrics.intervals import HOUR_MS, LONG_CALL_MS, MAX_REQUEST_MS, epoch_ms
from ccwatch.store.derive import stale

_END_OF_TIME_MS = 1 << 62
_QUARTER_MS = HOUR_MS // 4
#: A longer pause is a break in the work, and is not counted.
_MAX_GAP_MS = 2 * HOUR_MS

# A new row changes how the gap before its start is counted. To classify any moment, we must read
# back over the longest response, the longest call and the longest gap.
_CHANGES_BACK_MS = MAX_REQUEST_MS + _MAX_GAP_MS
_DECIDED_BACK_MS = MAX_REQUEST_MS + LONG_CALL_MS + _MAX_GAP_MS


def _time(ms: str) -> str:
    return f"strftime('%Y-%m-%dT%H:%M:%fZ', ({ms}) / 1000, 'unixepoch')"


_RANGES = f"""ranges AS MATERIALIZED (
    SELECT session_id, from_ms, {_time(f"from_ms - {_DECIDED_BACK_MS}")} AS since, '{stale.NEVER}-' AS until
    FROM (
        SELECT session_id,
            coalesce(({epoch_ms("since")} - {_CHANGES_BACK_MS}) / {_QUARTER_MS} * {_QUARTER_MS}, 0) AS from_ms
        FROM (
            SELECT json_extract(value, '$[0]') AS session_id, json_extract(value, '$[1]') AS since
            FROM json_each(?1)
        )
    )
)"""
_INTERVALS = intervals.of_sessions("ranges")
_DELETE = f"DELETE FROM time_totals WHERE session_id = ? AND at >= {_time('?')}"
_INSERT = f"""
INSERT INTO time_totals (
    session_id, at, prompt_id, skill_call_id, place_id,
    api_ms, permission_ms, tool_ms, overhead_ms, user_ms, idle_ms
) VALUES (?, {_time("?")}, ?, ?, ?{", ?" * len(wall_clock.PARTS)})"""
# The moments at which time starts to count for another prompt or skill, from the last prompt before
# the range on. A skill that forks has a run of its own, and is left out.
_OWNERS = f"""
SELECT r.session_id, {epoch_ms("p.at")} AS ms, p.id, 0 FROM ranges r
CROSS JOIN threads ON threads.session_id = r.session_id AND agent_id IS NULL
CROSS JOIN prompts p ON p.thread_id = threads.id AND p.answered_at NOT NULL AND p.at >= coalesce((
    SELECT max(at) FROM prompts WHERE thread_id = threads.id AND at <= r.since AND answered_at NOT NULL
), '')
UNION ALL
SELECT t.session_id, {epoch_ms("t.at")} + t.stream_ms, coalesce(t.prompt_id, 0), c.id FROM tool_calls c
CROSS JOIN turns t ON t.id = c.turn_id
WHERE tool = 'Skill' AND status = 'ok' AND bucket != 'agent_dispatch' AND agent_type = 'main'
    AND t.session_id IN (SELECT session_id FROM ranges)
ORDER BY 2, 4, 3"""

#: From which epoch millisecond on time counts for which prompt and skill call.
Owner = tuple[int, int, int]


#: A row of pending_times: a session, and the first time that has changed.
Change = tuple[str, str]
#: Each session with the epoch millisecond from which its rows are outdated; and the new rows.
Update = tuple[list[tuple[str, int]], list[tuple[str | int, ...]]]

CHANGES = f"SELECT session_id, since FROM stale_sessions WHERE since < '{stale.NEVER}'"


def compute(db: sqlite3.Connection, changes: list[Change]) -> Update:
    """Split the sessions' time from the first quarter that can have changed. This only reads."""

    def select(query: str) -> sqlite3.Cursor:
        return db.execute(f"WITH {_RANGES} {query}", [json.dumps(changes)])

    from_ms: dict[str, int] = dict(select("SELECT session_id, from_ms FROM ranges"))
    by_session: dict[str, list[wall_clock.Interval]] = defaultdict(list)
    for row in select(_INTERVALS):
        by_session[row[0]].append(row[1:])
    owners: dict[str, list[Owner]] = defaultdict(lambda: [(-_END_OF_TIME_MS, 0, 0)])
    for row in select(_OWNERS):
        owners[row[0]].append(row[1:])
    rows: list[tuple[str | int, ...]] = [
        (session_id, *key, *totals)
        for session_id, found in by_session.items()
        for key, totals in _add_up(sorted(found), owners[session_id]).items()
        if key[0] >= from_ms[session_id]
    ]
    return list(from_ms.items()), rows


def save(db: sqlite3.Connection, update: Update) -> None:
    """Replace the changed quarters' rows."""
    db.executemany(_DELETE, update[0])
    db.executemany(_INSERT, update[1])


def _add_up(found: list[wall_clock.Interval], owners: list[Owner]) -> dict[Owner, list[int]]:
    """Map each quarter's start, prompt and skill call to its place and its milliseconds of each part."""
    starts = [owner[0] for owner in owners] + [_END_OF_TIME_MS]
    added: dict[Owner, list[int]] = {}
    totals: list[int] = []
    row_end = 0
    for start, end, part, place in wall_clock.slices(found, max_gap_ms=_MAX_GAP_MS):
        while start < end:
            if start >= row_end:
                quarter, nth = start - start % _QUARTER_MS, bisect_right(starts, start)
                _, prompt_id, call_id = owners[nth - 1]
                empty = [place, *[0] * len(wall_clock.PARTS)]
                totals = added.setdefault((quarter, prompt_id, call_id), empty)
                row_end = min(quarter + _QUARTER_MS, starts[nth])
            until = end if end < row_end else row_end
            totals[1 + part] += until - start
            start = until
    return added
