"""The timeline and the context chart of a session, prompt or run."""

from collections.abc import Callable, Collection, Sequence

from ccwatch.config import Home
from ccwatch.metrics.intervals import MAX_REQUEST_MS
from ccwatch.metrics.wall_clock import IDLE_AFTER_MS
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.render.cells import last_part
from ccwatch.render.page import ContextChart, ContextPoint, Timeline, Zoomable
from ccwatch.reports.show.steps import Row
from ccwatch.utils import clock

# The id of each turn and tool call, with its run or else its prompt.
_OWNERS = """
WITH own AS (
    SELECT t.id, t.at, coalesce('run:' || invocation_id, 'prompt:' || prompt_id) AS owner
    FROM threads CROSS JOIN turns t ON t.thread_id = threads.id WHERE threads.session_id = ?)
SELECT * FROM own
UNION ALL SELECT c.id, c.at, owner FROM own CROSS JOIN tool_calls c ON c.turn_id = own.id"""
#: Leaves room for the last call, which can stay open for days.
_AFTER_LAST_CALL_MS = 8 * 24 * 3_600_000


class HasCharts:
    """Details whose web page has charts. They are not a field, so JSON leaves them out."""

    charts: Callable[[], Sequence[Zoomable]] = list


def timeline(home: Home, session_id: str, owners: Collection[str] | None = None) -> Timeline:
    """Build the timeline of a session, or of only some of its prompts and runs."""
    from ccwatch.reports.profile import lanes
    from ccwatch.reports.profile.timeline import Timeline as SessionSteps

    with open_scope(home, Filters()) as scope:
        rows = scope.result(_OWNERS, [session_id]).rows
        rows = [row for row in rows if owners is None or row[2] in owners]
        if not rows:
            return lanes.chart([], {})
        times = [at for _, at, _ in rows]
        since = clock.after(min(times), -MAX_REQUEST_MS)
        until = clock.after(max(times), _AFTER_LAST_CALL_MS)
        session = SessionSteps(scope.db, session_id, since, until, IDLE_AFTER_MS)
    owner_of = {id: owner for id, _, owner in rows}
    steps = session.work
    if owners is not None:
        # Retries, compactions and unrecorded answers have no id, so they go by thread and time.
        own = [step for step in steps if step.id in owner_of]
        threads = {step.thread_id for step in own}
        first = min((step.start for step in own), default=0)
        last = max((step.end for step in own), default=0)
        steps = [
            step
            for step in steps
            if step.id in owner_of
            or (
                not step.id
                and step.thread_id in threads
                and first <= step.end
                and step.start <= last
            )
        ]
    return lanes.chart(steps, session.lanes, owner_of)


def context(points: Sequence[Row]) -> ContextChart:
    """Build the chart from the rows of `session.context_points`."""
    return ContextChart(
        "Context at every turn",
        [
            ContextPoint(
                point["at"],
                point["context_tokens"],
                point["context_tokens"] - (points[nth - 1]["context_tokens"] if nth else 0),
                ": ".join(filter(None, [point["kind"], last_part(point["name"])])),
                bool(nth and point["is_first"]),
                point["rebuild"],
                point["prompt_id"] and f"prompt:{point['prompt_id']}",
            )
            for nth, point in enumerate(points)
        ],
    )
