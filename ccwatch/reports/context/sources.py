"""The ranked sources of a selection, with what was wasted."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ccwatch.metrics.attribution.records import BEFORE_FILE, UNRECORDED_PREAMBLE
from ccwatch.query.run import Scope
from ccwatch.render.cells import count_of
from ccwatch.reports.context import waste
from ccwatch.reports.finding import Finding, largest_findings

Rows = list[dict[str, Any]]

_REBUILDS = """
SELECT cause, count(*) AS rebuilds, sum(rebuilt_tokens) AS rebuilt_tokens, sum(excess_usd) AS excess_usd
FROM rebuilds GROUP BY cause ORDER BY 4 DESC, 1"""

_UNATTRIBUTED_NOTES = {
    UNRECORDED_PREAMBLE[1]: (
        "For {} the client recorded no system prompt or tools, so those, and any "
        "instruction files, are unattributed. `ccwatch request capture` shows today's."
    ),
    BEFORE_FILE[1]: "{} carried a conversation that began before its transcript. Its parts are "
    "unknown, and include the system prompt and tools unless the client recorded those.",
}


@dataclass
class Sources:
    """The data of `ccwatch context`."""

    #: None for a selection of several.
    session_id: str | None
    title: str | None
    sessions: int
    turns: int
    #: Of those turns, and so of the sources. Unlogged spend is no part of it.
    cost_usd: float | None
    #: The size of every turn's context, added up.
    carried_tokens: int
    #: The rows of context-cost.
    sources: Rows
    rebuilds: Rows
    findings: list[Finding]
    caveats: list[str]


def sources(scope: Scope) -> Sources:
    """Rank the selection's sources by cost, and gather its rebuilds and findings."""
    totals = scope.row(
        """SELECT count(DISTINCT session_id) AS sessions, max(session_id) AS session_id,
            coalesce(sum(turns), 0) AS turns, sum(cost_usd) AS cost_usd
        FROM spend_totals WHERE turns"""
    )
    if totals["sessions"] != 1:
        totals["session_id"] = None
    titles = scope.rows(
        "SELECT title FROM main.sessions WHERE session_id = ?", [totals["session_id"]]
    )
    rows = scope.rows("SELECT * FROM context_cost")
    carried = sum(row["carried_tokens"] for row in rows)
    return Sources(
        **totals,
        title=titles[0]["title"] if titles else None,
        carried_tokens=carried,
        sources=rows,
        rebuilds=scope.rows(_REBUILDS),
        findings=largest_findings(waste.findings(scope)),
        caveats=[*_unattributed(rows), *scope.cost_caveats(), *scope.name_caveats()],
    )


def _unattributed(rows: Rows) -> list[str]:
    return [
        _UNATTRIBUTED_NOTES[row["name"]].format(count_of(row["turns"], "turn"))
        for row in rows
        if row["kind"] == "unattributed" and row["name"] in _UNATTRIBUTED_NOTES
    ]


def growth(scope: Scope) -> list[tuple[str, Counter[str]]]:
    """Return each turn's time and tokens by bucket, for the longest main conversation."""
    from ccwatch.reports.context.allocation import placed
    from ccwatch.reports.context.parts import Parts
    from ccwatch.reports.context.steps import walk

    query = """SELECT thread_id FROM spend_totals GROUP BY thread_id
        ORDER BY max(agent_type = 'main') DESC, sum(turns) DESC, thread_id LIMIT 1"""
    parts = Parts(scope.db)
    points = []
    tokens: Counter[str] = Counter()
    for step in walk(scope, [thread_id for (thread_id,) in scope.result(query).rows]):
        if step.turn.position:
            changes = [change[:2] for change in step.changes]
            if tokens.total() + sum(change for _, change in changes) != step.turn.context_tokens:
                tokens, changes = Counter(), list(step.sizes.items())  # a segment starts
            for source, change in changes:
                for part, share, _ in parts.of(source, change):
                    tokens[placed(part)[0]] += share
            points.append((step.turn.at, tokens.copy()))
    return points
