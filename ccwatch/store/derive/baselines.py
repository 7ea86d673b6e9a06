"""Finds what a session's first running total grew from: a fork inherits its parent's total."""

import sqlite3
from typing import NamedTuple

from ccwatch.facts import COPIED_SUMMARY, TRANSCRIPT
from ccwatch.metrics.cost_parts import COUNTS
from ccwatch.store.derive import stale

#: Each model's COUNTS.
Usage = dict[str, tuple[int, ...]]

SESSION_TURNS = "threads CROSS JOIN turns t ON t.thread_id = threads.id AND threads.session_id = ?"
_ZERO = (0,) * len(COUNTS)


class Total(NamedTuple):
    """A running total that the client wrote on leaving a session."""

    session_id: str
    id: int
    thread_id: int
    place_id: int
    started_at: str
    at: str
    resumed_at: str | None
    origin_turn_id: int | None
    total_usd: float
    source: str

    @property
    def end(self) -> str:
        """The time before which turns are part of this total.

        It is later than the main thread's last row, since a background agent can work on after
        that.
        """
        return max(self.at + "+", self.resumed_at or stale.NEVER)


class Baseline(NamedTuple):
    """What a total grew from, and the time from which turns count against that growth."""

    total_id: int | None
    total_usd: float
    since: str


class _Origin(NamedTuple):
    """The last turn that a fork or a branch copied. Of a copied summary, only a time is known."""

    session_id: str | None
    at: str
    is_file_read: bool


# The parent's totals, and the nearest of the others. No real chain has so many, but the copies that
# a script makes of one session can share a chain by the thousand.
_MAX_CANDIDATES = 20
_EARLIER = f"""SELECT id FROM client_totals {{index}}
WHERE started_at = ?1 AND session_id != ?2 AND at <= ?3 AND total_usd <= ?4 AND source = '{TRANSCRIPT}'"""
_NEAREST_FIRST = "ORDER BY total_usd DESC, at DESC, id DESC"
#: SQL for whether the session of the total `c` had made a turn by then.
HAS_TURNS = """EXISTS (
    SELECT 1 FROM threads CROSS JOIN turns t ON t.thread_id = threads.id
    WHERE threads.session_id = c.session_id AND t.at <= c.at AND t.agent_type = 'main'
)"""
_EARLIER_IN_CHAIN = f"""
SELECT {", ".join(Total._fields)} FROM client_totals c WHERE id IN (
    {_EARLIER.format(index="INDEXED BY client_totals_by_session")} AND session_id = ?5
    UNION ALL SELECT * FROM ({_EARLIER.format(index="")} {_NEAREST_FIRST} LIMIT {_MAX_CANDIDATES})
) AND (session_id = ?5 OR ?6 OR NOT {HAS_TURNS})
{_NEAREST_FIRST}"""


def unlogged_usage(db: sqlite3.Connection, total: Total, baseline: Baseline) -> Usage:
    """Subtract the session's turns from the total's growth. A count can be negative."""
    stated = f"SELECT model, {', '.join(COUNTS)} FROM client_usage WHERE total_id = ?"
    usage = subtract(usage_in(db, stated, total.id), usage_in(db, stated, baseline.total_id))
    logged = logged_usage(db, total.session_id, baseline.since, total.end)
    return subtract(usage, {model: logged[model] for model in logged.keys() & usage.keys()})


def first_baseline(db: sqlite3.Connection, total: Total) -> Baseline | None:
    """Find what a session's first total grew from. Returns None while that is unknown.

    It is zero, unless the session is a fork that inherited a total.
    """
    origin = _origin(db, total)
    if inherited := _inherited(db, total, origin):
        baseline = Baseline(inherited.id, inherited.total_usd, "")
        if origin and origin.session_id and origin.at > inherited.at:
            # The parent worked on after that total. If the fork's includes that work, it inherited
            # a later total, which was never read.
            later = logged_usage(db, origin.session_id, inherited.at + "+", origin.at + "+", "main")
            if later and _is_possible(subtract(unlogged_usage(db, total, baseline), later)):
                return None
        return baseline
    # /branch copies history too, but starts a chain of its own after it. So does a parent that was
    # killed and resumed, which only its file rules out.
    if origin is None or (
        total.started_at > origin.at and (origin.is_file_read or _is_branch(db, total))
    ):
        return Baseline(None, 0, total.started_at)
    return None


def _origin(db: sqlite3.Connection, total: Total) -> _Origin | None:
    if total.origin_turn_id == COPIED_SUMMARY:
        query = "SELECT NULL, min(at), false FROM places WHERE session_id = ?"
        return _Origin(*db.execute(query, [total.session_id]).fetchone())
    query = "SELECT session_id, at, position > 0 FROM turns WHERE id = ? AND session_id != ?"
    row = db.execute(query, [total.origin_turn_id, total.session_id]).fetchone()
    return _Origin(*row) if row else None


def _inherited(db: sqlite3.Connection, total: Total, origin: _Origin | None) -> Total | None:
    """The largest earlier total of the chain that the session can have been forked from."""
    query = f"SELECT min(t.at) FROM {SESSION_TURNS}"
    forked_at = min(db.execute(query, [total.session_id]).fetchone()[0] or total.at, total.at)
    parent_id = origin and origin.session_id
    # An ancestor's turns would have been copied, and would show, unless copies are not marked as such.
    marked = "SELECT 1 FROM context_items WHERE thread_id = ? AND kind = 'copied turn'"
    may_hide_turns = bool(origin and not db.execute(marked, [total.thread_id]).fetchone())
    values = [
        total.started_at,
        total.session_id,
        forked_at,
        total.total_usd,
        parent_id,
        may_hide_turns,
    ]
    for other in map(Total._make, db.execute(_EARLIER_IN_CHAIN, values).fetchall()):
        if other.session_id == parent_id or _can_be_ancestor(db, other, total):
            return other
    return None


def _can_be_ancestor(db: sqlite3.Connection, other: Total, total: Total) -> bool:
    """Whether a session that does not own the last copied turn can have passed its total on."""
    is_twin = (other.total_usd, other.origin_turn_id) == (total.total_usd, total.origin_turn_id)
    if is_twin and (other.at, other.id) > (total.at, total.id):
        return False  # else each would inherit from the other, and neither would count the spend
    return _is_possible(unlogged_usage(db, total, Baseline(other.id, other.total_usd, "")))


def _is_branch(db: sqlite3.Connection, total: Total) -> bool:
    query = "SELECT 1 FROM prompts WHERE thread_id = ? AND at >= ? AND command = 'branch'"
    return db.execute(query, [total.thread_id, total.started_at]).fetchone() is not None


def logged_usage(
    db: sqlite3.Connection, session_id: str, since: str, until: str, agent_type: str | None = None
) -> Usage:
    """Add up a session's turns from `since` up to `until`."""
    query = f"""SELECT model, {", ".join(f"sum({count})" for count in COUNTS)} FROM {SESSION_TURNS}
        WHERE t.at >= ? AND t.at < ? AND coalesce(?4, t.agent_type) IS t.agent_type GROUP BY model"""
    return usage_in(db, query, session_id, since, until, agent_type)


def usage_in(db: sqlite3.Connection, query: str, *values: object) -> Usage:
    """Run a query that selects a model and its COUNTS."""
    return {row[0]: row[1:] for row in db.execute(query, values)}


def subtract(usage: Usage, other: Usage) -> Usage:
    """Subtract each model's counts."""
    return {
        model: tuple(
            count - taken
            for count, taken in zip(usage.get(model, _ZERO), other.get(model, _ZERO), strict=True)
        )
        for model in usage | other
    }


def _is_possible(usage: Usage) -> bool:
    return all(min(counts) >= 0 for counts in usage.values())
