"""Reads a thread's turns and context items as segments.

A segment runs from the thread's start, or a compaction, to the next compaction. The table
`stretches` has a row for each.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import starmap
from operator import attrgetter

from ccwatch.metrics.attribution.records import Segment, Turn
from ccwatch.metrics.pricing import fee_sql, lacks_final_count_sql, rate_sql
from ccwatch.utils import tool_names

#: The agents that work on another thread's history, as a list for SQL's IN.
ASIDES = tool_names.sql_list(tool_names.ASIDES)


def position_sql(turn: str) -> str:
    """Return SQL for a turn's position, or 0 if the turn does not add to its thread's context."""
    return f"""iif({turn}.context_tokens AND coalesce({turn}.agent_type, '') NOT IN {ASIDES},
        {turn}.position, 0)"""


POSITION = position_sql("t")

_TURNS = f"""
SELECT {POSITION}, id, at, model, agent_type, is_fast, iterations, context_tokens,
    cache_write_tokens, cache_write_1h_tokens, cache_read_tokens,
    output_tokens, thinking_tokens, output_bytes, thinking_bytes, thinking_blocks,
    NOT {lacks_final_count_sql("t")},
    cost_usd, coalesce({fee_sql("t")}, 0),
    coalesce({rate_sql("t", "cache_read_usd")}, 0), coalesce({rate_sql("t", "output_usd")}, 0),
    effort, (SELECT client_version FROM main.places WHERE id = t.place_id),
    iif(api_measured, max(coalesce(api_ms - stream_ms, 0), 0), 0)
FROM main.turns t WHERE thread_id = ? AND at >= ? AND {POSITION} BETWEEN ? AND ?"""
_ITEMS = """SELECT position, id, kind, name, bytes, hash FROM main.context_items
WHERE thread_id = ? AND position BETWEEN ? AND ? ORDER BY position, id"""
# A subagent that is known only from its parent's progress rows has no items, but its calls have sizes.
_RESULTS_AS_ITEMS = """SELECT t.position, c.id, 'tool result', c.tool, c.result_bytes, 0
FROM main.turns t CROSS JOIN main.tool_calls c ON c.turn_id = t.id
WHERE t.thread_id = ? AND t.position > 0 AND c.result_bytes ORDER BY 1, 2"""
_FIRST_TURN = f"""SELECT position, context_tokens FROM main.turns t
WHERE thread_id = ? AND {POSITION} BETWEEN 1 AND ? - 1 ORDER BY at, position, id LIMIT 1"""
_BYTES_BEFORE = """SELECT coalesce(sum(bytes), 0) FROM main.context_items
WHERE thread_id = ? AND position < ? AND kind NOT IN ('image', 'rewind', 'copied turn', 'mark')"""
_START = """SELECT position, (
    SELECT min(started_at) FROM main.stretches WHERE thread_id = ?1 AND position BETWEEN s.position AND ?3
) FROM main.stretches s WHERE thread_id = ?1 AND position BETWEEN min(?2, 1) AND ?2
ORDER BY position DESC LIMIT 1"""
END = 1 << 62
_IN_ORDER = attrgetter("position", "at", "id")
_POSITION = attrgetter("position")


def start_of(
    db: sqlite3.Connection, thread_id: int, position: int, last: int
) -> tuple[int, str] | None:
    """Return the start of the stored segment that contains `position`.

    The result is the start's position, and the earliest time from there up to position `last`.
    """
    found: tuple[int, str] | None = db.execute(_START, (thread_id, position, last)).fetchone()
    return found


def around(db: sqlite3.Connection, thread_id: int, positions: Collection[int]) -> Iterator[Segment]:
    """Read the whole segments that cover the range of `positions`."""
    query = "SELECT min(position) - 1 FROM main.stretches WHERE thread_id = ? AND position > ?"
    (last,) = db.execute(query, (thread_id, max(positions))).fetchone()
    last = END if last is None else last
    first, since = start_of(db, thread_id, min(positions), last) or (0, "")
    return read(db, thread_id, first, since, last)


def read(
    db: sqlite3.Connection, thread_id: int, first: int, since: str, last: int
) -> Iterator[Segment]:
    """Yield the segments that have turns. `first` and `since` come from `start_of`."""
    turns = sorted(
        starmap(Turn, db.execute(_TURNS, (thread_id, since, first, last))), key=_IN_ORDER
    )
    if not turns:
        return
    items = db.execute(_ITEMS, (thread_id, first, turns[-1].position)).fetchall()
    compactions = {item[0] for item in items if item[2] == "compaction"}
    starts = sorted({first, max(first, 1), *compactions})
    bytes_before: dict[int, int] = {}
    for start, end in zip(starts, [*starts[1:], last + 1], strict=True):
        own = turns[
            bisect_left(turns, start, key=_POSITION) : bisect_left(turns, end, key=_POSITION)
        ]
        if own:
            entered = items[bisect_left(items, (start,)) : bisect_left(items, (end,))]
            # In a fork, the first turn after the compaction can have been the parent's.
            is_first = start in compactions and all(item[2] != "copied turn" for item in entered)
            opening = None
            if start in compactions:
                opening = _opening(db, thread_id, start, bytes_before)
            elif start and not entered:
                entered = db.execute(_RESULTS_AS_ITEMS, [thread_id]).fetchall()
            yield Segment(start, own, entered, is_first, opening)


def _opening(
    db: sqlite3.Connection, thread_id: int, before: int, bytes_before: dict[int, int]
) -> tuple[int, int] | None:
    """Return the bytes that preceded the thread's first turn, and that turn's context size.

    `bytes_before` keeps the sums by position, since every segment asks for the same one.
    """
    for position, context_tokens in db.execute(_FIRST_TURN, (thread_id, before)).fetchall():
        if position not in bytes_before:
            (bytes_before[position],) = db.execute(_BYTES_BEFORE, (thread_id, position)).fetchone()
        return bytes_before[position], context_tokens
    return None
