"""Works out the size of the context window that the client used for a turn."""

import sqlite3
from typing import NamedTuple

from ccwatch.metrics.attribution.records import LARGE_WINDOW_TOKENS, WINDOW_MARK
from ccwatch.metrics.segments import END, POSITION
from ccwatch.render.cells import compact

_STANDARD_TOKENS = 200_000
# The API offers these a million tokens, but the client uses that only if the name ends in [1m].
_STANDARD_UNLESS_REQUESTED = ("claude-opus-4-6", "claude-sonnet-4-6")
# The client compacts near the end of its window. A compaction before half of it was set by the user.
_MIN_COMPACTION_TOKENS = _STANDARD_TOKENS // 2
# pre_tokens includes the last results, which were never sent and can overshoot the window.
_MAX_COMPACTION_TOKENS = _STANDARD_TOKENS * 3 // 2

_TURN = """
SELECT thread_id, position, model, context_tokens,
    (SELECT max(window_tokens) FROM main.price_periods WHERE model = t.model)
FROM main.turns t WHERE id = ?"""
_REQUESTS = """
SELECT position, bytes FROM main.context_items
WHERE thread_id = ? AND name = ? AND kind = 'mark' ORDER BY position"""
_LARGEST_CONTEXT = """
SELECT max(context_tokens) FROM main.turns
WHERE thread_id = ?1 AND model = ?2 AND position BETWEEN ?3 AND ?4"""
# A compaction belongs to the model of the turn before it.
_COMPACTED_AT = f"""
SELECT max(coalesce(c.pre_tokens, last.context_tokens))
FROM main.compactions c CROSS JOIN main.turns last ON last.id = (
    SELECT id FROM main.turns t WHERE thread_id = ?1 AND at <= c.at AND {POSITION} > 0
    ORDER BY at DESC, position DESC LIMIT 1
)
WHERE c.thread_id = ?1 AND c.cause = 'auto' AND last.model = ?2 AND last.position BETWEEN ?3 AND ?4"""


class Window(NamedTuple):
    """The size of a context window, and how it is known."""

    #: None if nothing says how large it is.
    tokens: int | None
    #: How that is known, as a phrase for the reader.
    basis: str = ""
    is_assumed: bool = False


def window_at(db: sqlite3.Connection, turn_id: int) -> Window:
    """Return a turn's window. The evidence is its thread's turns that asked for the same model."""
    thread_id, position, model, context, limit = db.execute(_TURN, [turn_id]).fetchone()
    first, last, requested = 0, END, None
    for start, tokens in db.execute(_REQUESTS, (thread_id, WINDOW_MARK)).fetchall():
        if start > position:
            last = start - 1
            break
        first, requested = start, tokens
    span = (thread_id, model, first, last)
    largest = max(db.execute(_LARGEST_CONTEXT, span).fetchone()[0] or 0, context)
    compacted_at = db.execute(_COMPACTED_AT, span).fetchone()[0] or 0

    if requested and largest <= requested:
        return Window(requested, "requested with [1m]")
    fits_standard = largest <= _STANDARD_TOKENS
    is_compacted = _MIN_COMPACTION_TOKENS < compacted_at < _MAX_COMPACTION_TOKENS
    if fits_standard and is_compacted and (limit is None or limit >= _STANDARD_TOKENS):
        return Window(_STANDARD_TOKENS, f"it auto-compacted at {compact(compacted_at)}")
    if limit == _STANDARD_TOKENS and not fits_standard:
        limit = LARGE_WINDOW_TOKENS  # some such models have had it in beta
    if limit is None or largest > limit:
        return Window(None)
    if not fits_standard:
        return Window(limit, f"a turn held {compact(largest)}")
    if limit <= _STANDARD_TOKENS:
        return Window(limit, "the model's limit")
    if model in _STANDARD_UNLESS_REQUESTED and limit == LARGE_WINDOW_TOKENS:
        if requested is not None:
            return Window(_STANDARD_TOKENS, "requested without [1m]")
        return Window(_STANDARD_TOKENS, "assumed: the client's default", is_assumed=True)
    return Window(limit, "assumed: the model's limit", is_assumed=True)
