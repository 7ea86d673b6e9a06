"""Applies filters to context_totals.

A filter selects turns, but the table holds whole context segments. Threads whose turns are all
selected come from the table. The others are attributed again.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ccwatch.metrics.attribution.records import Segment

_THREADS = """
SELECT thread_id, sum(turns) = (SELECT sum(turns) FROM main.turn_totals WHERE thread_id = s.thread_id)
FROM temp.spend_totals s WHERE turns GROUP BY thread_id"""


def shadow(db: sqlite3.Connection) -> str:
    """Return the SELECT of the filtered view.

    It calls Python functions, so the work is done only if a query reads the view.
    """

    @cache
    def threads() -> list[tuple[int, bool]]:
        return db.execute(_THREADS).fetchall()

    def whole_threads() -> str:
        return json.dumps([thread_id for thread_id, is_whole in threads() if is_whole])

    @cache
    def rows_of_the_rest() -> str:
        rest = [thread_id for thread_id, is_whole in threads() if not is_whole]
        if not rest:
            return "[]"
        from ccwatch.metrics.attribution.ledger import Ledger

        return json.dumps(
            [
                row
                for thread_id, segment, chosen in selected_segments(db, rest)
                for row in Ledger(segment, chosen).rows(thread_id)
            ]
        )

    db.create_function("whole_threads", 0, whole_threads)
    db.create_function("rows_of_the_rest", 0, rows_of_the_rest)
    count = len(db.execute("PRAGMA table_info(context_totals)").fetchall())
    columns = ", ".join(f"json_extract(value, '$[{nth}]')" for nth in range(count))
    return f"""SELECT * FROM main.context_totals
        WHERE thread_id IN (SELECT value FROM json_each(whole_threads()))
        UNION ALL SELECT {columns} FROM json_each(rows_of_the_rest())"""


def selected_segments(
    db: sqlite3.Connection, thread_ids: Collection[int]
) -> Iterator[tuple[int, "Segment", set[int]]]:
    """Yield each context segment of those threads that holds a selected turn.

    Each comes with its thread's id and the ids of that thread's selected turns.
    """
    from ccwatch.metrics import segments

    by_thread: dict[int, dict[int, int]] = defaultdict(dict)
    query = f"""SELECT thread_id, id, {segments.POSITION} FROM turns t
        WHERE thread_id IN (SELECT value FROM json_each(?))"""
    for thread_id, turn_id, position in db.execute(query, [json.dumps([*thread_ids])]):
        by_thread[thread_id][turn_id] = position
    for thread_id, positions in by_thread.items():
        chosen = set(positions)
        for segment in segments.around(db, thread_id, positions.values()):
            if any(turn.id in chosen for turn in segment.turns):
                yield thread_id, segment, chosen
