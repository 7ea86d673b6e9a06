"""Derives unlogged spend: the growth of the client's own totals, minus the logged turns."""

import sqlite3
from itertools import groupby

from ccwatch.facts import COPIED_SUMMARY, TRANSCRIPT
from ccwatch.metrics.cost_parts import COUNTS
from ccwatch.metrics.pricing import cost_sql
from ccwatch.store.derive import baselines, printed_spend, stale, undercount
from ccwatch.store.derive.baselines import HAS_TURNS, SESSION_TURNS, Baseline, Total, Usage

_TOTALS = f"""
SELECT since, {", ".join(Total._fields)}
FROM stale_sessions CROSS JOIN client_totals USING (session_id) WHERE source = '{TRANSCRIPT}'
ORDER BY session_id, started_at, at, total_usd, id"""

# A fork continues its parent's chain, so a new total may be the one that it started from. And the
# parent's file can show that there is none. Without copied turns, it can only be a fork of a
# session that had no turns.
_FORKS_OF_STALE_SESSIONS = f"""
WITH chains AS MATERIALIZED (
    SELECT started_at, min(session_id) AS one, max(session_id) AS another,
        NOT min({HAS_TURNS}) AS has_empty_session
    FROM stale_sessions CROSS JOIN client_totals c USING (session_id) WHERE since <= c.at GROUP BY 1
)
SELECT fork.session_id, '' FROM chains CROSS JOIN client_totals fork USING (started_at)
WHERE (fork.session_id != one OR fork.session_id != another) AND fork.source = '{TRANSCRIPT}' AND (
    has_empty_session OR origin_turn_id = {COPIED_SUMMARY}
    OR (SELECT session_id FROM turns WHERE id = origin_turn_id) != fork.session_id
    OR growth_usd IS NOT total_usd AND NOT EXISTS (  -- a first total that has inherited
        SELECT 1 FROM client_totals earlier INDEXED BY client_totals_by_session
        WHERE earlier.session_id = fork.session_id AND earlier.started_at = fork.started_at
            AND earlier.at < fork.at
    )
)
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
_PRICE_AS_FAST = f"""
UPDATE unlogged_spend SET cost_usd = (
    SELECT {cost_sql("u")} FROM (
        SELECT *, 1 AS is_fast, 0 AS is_batch, 0 AS context_tokens FROM unlogged_spend same
        WHERE (same.total_id, same.model) = (unlogged_spend.total_id, unlogged_spend.model)
    ) u
) WHERE total_id = ?"""
_MODELS = """SELECT model, max(region) FROM client_usage
WHERE total_id IN (SELECT value FROM json_each(?)) GROUP BY model"""


def refresh(db: sqlite3.Connection) -> None:
    """Work out the unlogged spend of stale sessions, then estimate what no total covers."""
    stale.mark_sessions(db, db.execute(_FORKS_OF_STALE_SESSIONS).fetchall())
    rows = [(row[0], Total._make(row[1:])) for row in db.execute(_TOTALS)]
    for _, chain in groupby(rows, lambda row: (row[1].session_id, row[1].started_at)):
        previous = None
        for changed_since, total in chain:
            if changed_since < total.end:
                baseline = (
                    Baseline(previous.id, previous.total_usd, previous.end)
                    if previous
                    else baselines.first_baseline(db, total)
                )
                _save_total(db, total, baseline)
            previous = total
    _refresh_printed(db)
    undercount.refresh(db)


def _save_total(db: sqlite3.Connection, total: Total, baseline: Baseline | None) -> None:
    _reset(db, total, max(total.total_usd - baseline.total_usd, 0) if baseline else None)
    if baseline:
        total = printed_spend.with_resumption(db, total)
        usage = baselines.unlogged_usage(db, total, baseline)
        _save(db, total, usage, baseline.since, total.end, [total.id])


def _refresh_printed(db: sqlite3.Connection) -> None:
    results = printed_spend.stale_results(db)
    for result in results:
        _reset(db, result.total, 0)
    for same_process in printed_spend.by_process(results):
        run = printed_spend.run_of(db, same_process)
        total = run.last.total
        _reset(db, total, run.growth_usd)
        _save(
            db, total, run.usage, run.since, run.until, [result.total.id for result in same_process]
        )
        if run.last.is_fast:
            db.execute(_PRICE_AS_FAST, [total.id])


def _reset(db: sqlite3.Connection, total: Total, growth_usd: float | None) -> None:
    """Store a total's growth, and delete its unlogged spend."""
    db.execute("UPDATE client_totals SET growth_usd = ? WHERE id = ?", [growth_usd, total.id])
    undercount.mark_covered_turns(db, total.id)
    db.execute("DELETE FROM unlogged_spend WHERE total_id = ?", [total.id])


def _save(
    db: sqlite3.Connection, total: Total, usage: Usage, since: str, until: str, total_ids: list[int]
) -> None:
    """Store the positive part of `usage` under `total`, for the models that `total_ids` name."""
    for model, region in db.execute(_MODELS, [str(total_ids)]).fetchall():
        extra = {name: max(count, 0) for name, count in zip(COUNTS, usage[model], strict=True)}
        extra["cache_write_1h_tokens"] = min(
            extra["cache_write_1h_tokens"], extra["cache_write_tokens"]
        )
        if any(extra.values()):
            where = _last_turn(db, total, since, until)
            values = [*where, since, until, *extra.values()]
            db.execute(_INSERT, [total.id, model, total.session_id, region, *values])
            db.execute(_PRICE, [total.id])
    undercount.mark_covered_turns(db, total.id)


def _last_turn(
    db: sqlite3.Connection, total: Total, since: str, until: str
) -> tuple[int, int, int | None, str]:
    """Return the thread, place, prompt and time that a total's unlogged spend is counted under."""
    row: tuple[int, int, int | None, str] | None = db.execute(
        f"""SELECT t.thread_id, t.place_id, t.prompt_id, t.at FROM {SESSION_TURNS}
        WHERE t.at >= ? AND t.at < ? ORDER BY t.at DESC, t.id LIMIT 1""",
        [total.session_id, since if total.source != TRANSCRIPT else "", until],
    ).fetchone()
    return row or (total.thread_id, total.place_id, None, total.at)
