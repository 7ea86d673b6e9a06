"""One usage-limit window, and what used it."""

from dataclasses import dataclass

from ccwatch.query.run import Scope
from ccwatch.reports.show.steps import Row

# By quarters of an hour, as `limits` adds them up.
_SPEND = """
SELECT {key}, sum(cost_usd) AS cost_usd, sum(cost_usd) / :cost_usd AS cost_share, sum(turns) AS turns {more}
FROM spend_totals s WHERE at >= :started_at AND at < :resets_at AND account = :account
GROUP BY 1 ORDER BY 2 DESC, 1"""
_TITLE = ", project, (SELECT title FROM sessions WHERE session_id = s.session_id) AS title"
_HITS = """
SELECT f.at, usage_limit AS kind, f.resets_at, f.session_id, model FROM api_failures f
CROSS JOIN place_details USING (place_id)
WHERE usage_limit NOT NULL AND f.at >= :started_at AND f.at < :resets_at AND account = :account
    AND (usage_limit = 'weekly') = (:span = 'week')
ORDER BY f.at"""


@dataclass
class Window:
    kind: str
    id: str
    cost_usd: float | None
    #: Its row in `limits`.
    limit: Row
    hits: list[Row]
    by_session: list[Row]
    by_model: list[Row]
    by_agent: list[Row]
    caveats: list[str]


def window(scope: Scope, window_id: str) -> Window:
    """Describe a five-hour or weekly window."""
    limit = scope.row("SELECT * FROM limits WHERE window_id = ?", [window_id])

    def by(key: str, more: str = "") -> list[Row]:
        return scope.rows(_SPEND.format(key=key, more=more), limit)

    return Window(
        kind="window",
        id=window_id,
        cost_usd=limit["cost_usd"],
        limit=limit,
        hits=scope.rows(_HITS, limit),
        by_session=by("session_id", _TITLE),
        by_model=by("model"),
        by_agent=by("agent_type"),
        caveats=["Shares are by list price. How a plan weighs models and tokens is not published."],
    )
