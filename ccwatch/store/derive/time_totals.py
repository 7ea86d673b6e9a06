"""Stores how each session's wall time was spent, by quarter of an hour."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from ccwatch.metrics import intervals, wall_clock
from ccwatch.metrics.intervals import HOUR_MS, LONG_CALL_MS, MAX_REQUEST_MS, epoch_ms
from ccwatch.store.derive import stale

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
        FROM stale_sessions WHERE since < '{stale.NEVER}'
    )
)"""
_DELETE = f"DELETE FROM time_totals WHERE session_id = ? AND at >= {_time('?')}"
_INSERT = f"""
INSERT INTO time_totals (
    session_id, at, place_id, api_ms, permission_ms, tool_ms, overhead_ms, user_ms, idle_ms
) VALUES (?, {_time("?")}, ?{", ?" * len(wall_clock.PARTS)})"""


def refresh(db: sqlite3.Connection) -> None:
    """Split the stale sessions' time again, from the first quarter that can have changed."""
    from_ms: dict[str, int] = dict(
        db.execute(f"WITH {_RANGES} SELECT session_id, from_ms FROM ranges")
    )
    by_session: dict[str, list[wall_clock.Interval]] = defaultdict(list)
    for row in db.execute(f"WITH {_RANGES} {intervals.of_sessions('ranges')}"):
        by_session[row[0]].append(row[1:])
    db.executemany(_DELETE, from_ms.items())
    db.executemany(
        _INSERT,
        (
            (session_id, *quarter)
            for session_id, found in by_session.items()
            for quarter in _quarters(sorted(found))
            if quarter[0] >= from_ms[session_id]
        ),
    )


def _quarters(found: list[wall_clock.Interval]) -> Iterator[list[int]]:
    """Each quarter's start, its place, and its milliseconds of each part."""
    quarter: list[int] = []
    quarter_end = 0
    for start, end, part, place in wall_clock.slices(found, max_gap_ms=_MAX_GAP_MS):
        while start < end:
            if start >= quarter_end:
                if quarter:
                    yield quarter
                quarter = [start - start % _QUARTER_MS, place, *[0] * len(wall_clock.PARTS)]
                quarter_end = quarter[0] + _QUARTER_MS
            until = end if end < quarter_end else quarter_end
            quarter[2 + part] += until - start
            start = until
    if quarter:
        yield quarter
