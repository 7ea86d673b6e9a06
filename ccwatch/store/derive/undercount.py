"""Estimates the cost of the output that is missing where a turn's final count was never written.

Each turn is estimated from its own facts, so a new turn changes no earlier estimate. The constants
are fitted to real turns whose counts are known: see tests/external/test_undercount_on_real_data.py.
"""

import sqlite3
from string import ascii_lowercase

from ccwatch.metrics.pricing import lacks_final_count_sql, rate_sql
from ccwatch.store.derive import stale
from ccwatch.store.derive.stale import QUARTER_TURNS

_BYTES_PER_TOKEN = 3.1
# Claude models from Opus 4.7 on split the same text into more tokens.
_NEWER_BYTES_PER_TOKEN = 2.4
_VERSION = f"ltrim(model, '{ascii_lowercase}-')"
_HAS_NEWER_TOKENIZER = f"model GLOB 'claude-*' AND {_VERSION} >= '4-7'"
# A call's name and markup, which are not in output_bytes.
_TOKENS_PER_CALL = 55

# Recent clients keep no text of the thinking. It is the first block, so its length shows in the time
# until that block was complete. A time that is unknown or implausible counts as the average one.
_THINKING_TOKENS_PER_MS = 0.06
_MAX_THINKING_MS = 600_000
_AVERAGE_THINKING_MS = 12_000
_HIDDEN_THINKING_TOKENS = f"""CASE
    WHEN thinking_tokens THEN thinking_tokens
    WHEN api_ms - stream_ms BETWEEN 0 AND {_MAX_THINKING_MS}
        THEN (api_ms - stream_ms) * {_THINKING_TOKENS_PER_MS}
    ELSE {_AVERAGE_THINKING_MS * _THINKING_TOKENS_PER_MS}
END"""

_OUTPUT_TOKENS = f"""(output_bytes + thinking_bytes)
        / iif({_HAS_NEWER_TOKENIZER}, {_NEWER_BYTES_PER_TOKEN}, {_BYTES_PER_TOKEN})
    + {_TOKENS_PER_CALL} * (SELECT count(*) FROM tool_calls WHERE turn_id = turns.id)
    + iif(thinking_blocks AND NOT thinking_bytes, {_HIDDEN_THINKING_TOKENS}, 0)"""

# The client's own total has the final counts, so what it adds to the turns includes what they lack.
_IS_IN_UNLOGGED_SPEND = """EXISTS (
    SELECT 1 FROM client_totals c CROSS JOIN unlogged_spend u ON u.total_id = c.id
    WHERE c.session_id = turns.session_id AND u.model = turns.model AND u.output_tokens > 0
        AND turns.at >= covers_since AND turns.at < covers_until
)"""

_ESTIMATE = f"""
UPDATE turns SET undercount_usd = CASE
    WHEN cost_usd IS NULL THEN NULL
    WHEN NOT {lacks_final_count_sql("turns")} OR {_IS_IN_UNLOGGED_SPEND} THEN 0.0
    ELSE max(round({_OUTPUT_TOKENS}) - output_tokens, 0) * {rate_sql("turns", "output_usd")}
END
WHERE rowid IN (
    SELECT t.rowid FROM {QUARTER_TURNS}
    WHERE {lacks_final_count_sql("t")} OR cost_usd IS NULL OR undercount_usd IS NOT 0
)"""

_MARK_COVERED = f"""
INSERT OR IGNORE INTO stale_quarters (thread_id, at)
SELECT t.thread_id, {stale.quarter("t.at")} FROM unlogged_spend u
CROSS JOIN threads ON threads.session_id = u.session_id
CROSS JOIN turns t ON t.thread_id = threads.id AND t.at >= covers_since AND t.at < covers_until
WHERE total_id = ? AND u.output_tokens > 0 AND t.model = u.model AND {lacks_final_count_sql("t")}"""


def mark_covered_turns(db: sqlite3.Connection, total_id: int) -> None:
    """Mark the turns whose estimate depends on this total's unlogged spend."""
    db.execute(_MARK_COVERED, [total_id])


def refresh(db: sqlite3.Connection) -> None:
    """Estimate the turns of the stale quarters. Their unlogged spend must be current."""
    db.execute(_ESTIMATE)
