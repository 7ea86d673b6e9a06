"""Derives unlogged spend: the growth of the client's own totals, minus the logged turns."""

import sqlite3
from itertools import groupby

from ccwatch.metrics.pricing import cost_sql
from ccwatch.store.derive import baselines, stale, undercount
from ccwatch.store.derive.baselines import COUNTS, SESSION_TURNS, Baseline, Total

_TOTALS = f"""
SELECT since, {", ".join(Total._fields)}
FROM stale_sessions CROSS JOIN client_totals USING (session_id)
ORDER BY session_id, started_at, at, total_usd, id"""

# A fork continues its parent's chain, so a new total may be the one that it started from. And the
# parent's file can show that there is none.
_FORKS_OF_STALE_SESSIONS = """
SELECT fork.session_id, '' FROM stale_sessions s
CROSS JOIN client_totals changed ON changed.session_id = s.session_id AND since <= changed.at
CROSS JOIN client_totals fork ON fork.started_at = changed.started_at
WHERE fork.session_id != changed.session_id
UNION
SELECT fork.session_id, '' FROM client_totals fork CROSS JOIN turns t ON t.id = fork.origin_turn_id
WHERE growth_usd IS NULL AND t.session_id IN (SELECT session_id FROM stale_sessions)"""

_INSERT = f"""
INSERT INTO unlogged_spend (
    total_id, model, session_id, region, thread_id, place_id, prompt_id, at, covers_since, covers_until,
    {", ".join(COUNTS)}
) VALUES ({", ".join("?" * (10 + len(COUNTS)))})"""
_PRICE = f"""
UPDATE unlogged_spend AS u SET cost_usd = {cost_sql("u", is_one_request=False)} WHERE total_id = ?"""


def refresh(db: sqlite3.Connection) -> None:
    """Work out the unlogged spend of stale sessions, then estimate what no total covers."""
    stale.mark_sessions(db, db.execute(_FORKS_OF_STALE_SESSIONS).fetchall())
    rows = [(row[0], Total._make(row[1:])) for row in db.execute(_TOTALS)]
    for _, chain in groupby(rows, lambda row: (row[1].session_id, row[1].started_at)):
        previous = None
        for changed_since, total in chain:
            if changed_since < total.end:
                if previous:
                    _save_unlogged(
                        db, total, Baseline(previous.id, previous.total_usd, previous.end)
                    )
                else:
                    _save_unlogged(db, total, baselines.first_baseline(db, total))
            previous = total
    undercount.refresh(db)


def _save_unlogged(db: sqlite3.Connection, total: Total, baseline: Baseline | None) -> None:
    growth_usd = max(total.total_usd - baseline.total_usd, 0) if baseline else None
    db.execute("UPDATE client_totals SET growth_usd = ? WHERE id = ?", [growth_usd, total.id])
    undercount.mark_covered_turns(db, total.id)
    db.execute("DELETE FROM unlogged_spend WHERE total_id = ?", [total.id])
    if baseline is None:
        return
    usage = baselines.unlogged_usage(db, total, baseline)
    regions = db.execute("SELECT model, region FROM client_usage WHERE total_id = ?", [total.id])
    for model, region in regions.fetchall():
        extra = {name: max(count, 0) for name, count in zip(COUNTS, usage[model], strict=True)}
        extra["cache_write_1h_tokens"] = min(
            extra["cache_write_1h_tokens"], extra["cache_write_tokens"]
        )
        if any(extra.values()):
            where = _last_turn(db, total) or (total.thread_id, total.place_id, None, total.at)
            values = [*where, baseline.since, total.end, *extra.values()]
            db.execute(_INSERT, [total.id, model, total.session_id, region, *values])
            db.execute(_PRICE, [total.id])
    undercount.mark_covered_turns(db, total.id)


def _last_turn(db: sqlite3.Connection, total: Total) -> tuple[int, int, int | None, str] | None:
    row: tuple[int, int, int | None, str] | None = db.execute(
        f"""SELECT t.thread_id, t.place_id, t.prompt_id, t.at FROM {SESSION_TURNS}
        WHERE t.at < ? ORDER BY t.at DESC, t.id LIMIT 1""",
        [total.session_id, total.end],
    ).fetchone()
    return row
