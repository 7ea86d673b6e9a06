"""One session: its prompts and runs, its time, and what filled its context."""

from dataclasses import dataclass

from ccwatch.metrics.wall_clock import PARTS
from ccwatch.query.run import Scope
from ccwatch.reports.context import steps
from ccwatch.reports.context.parts import Parts
from ccwatch.reports.show import charts
from ccwatch.reports.show.exchanges import RUN_COLUMNS
from ccwatch.reports.show.steps import Row
from ccwatch.reports.transcripts import Transcripts

_MAX_EXCERPTS = 20
_MAX_SOURCES = 20
_MAX_JUMPS = 5

_TOTALS = """
SELECT iif(count(*), sum(cost_usd), 0.0) AS cost_usd, sum(undercount_usd) AS undercount_usd,
    coalesce(sum(unpriced_turns), 0) AS unpriced_turns, coalesce(sum(turns), 0) AS turns
FROM spend_totals"""
_PROMPTS = """
SELECT t.prompt_id, t.at, t.command, cost_usd, turns, tool_calls, tool_errors, agent_runs, work_ms, wait_ms,
    thread_id, uuid
FROM prompt_totals t CROSS JOIN main.prompts p ON p.id = t.id ORDER BY cost_usd DESC, t.at"""


@dataclass
class Session(charts.HasCharts):
    kind: str
    id: str
    title: str | None
    project: str | None
    started_at: str | None
    ended_at: str | None
    cost_usd: float | None
    undercount_usd: float | None
    unpriced_turns: int
    turns: int
    work_ms: int | None
    #: Milliseconds by part of the wall time, as in time-breakdown.
    time_ms: dict[str, int]
    #: Most expensive first.
    prompts: list[Row]
    runs: list[Row]
    #: The first rows of context-cost.
    context_sources: list[Row]
    #: The turns of the main conversation before which the context grew most.
    context_jumps: list[Row]
    #: None once the transcript is gone.
    resume: str | None
    caveats: list[str]


def session(scope: Scope, transcripts: Transcripts, session_id: str) -> Session:
    """Describe the session that `scope` is filtered to."""
    about = "SELECT title, project, started_at, ended_at FROM main.sessions WHERE session_id = ?"
    sums = ", ".join(f"sum({part}_ms) AS {part}" for part in PARTS)
    time_ms = scope.row(f"SELECT {sums}, sum(work_ms) AS work FROM time_totals")
    prompts = scope.rows(_PROMPTS)
    for rank, prompt in enumerate(prompts):
        thread_id, uuid = prompt.pop("thread_id"), prompt.pop("uuid")
        prompt["excerpt"] = (
            transcripts.prompt_text(thread_id, uuid) if rank < _MAX_EXCERPTS else None
        )
    points = context_points(scope)
    jumps = sorted(points, key=lambda point: -point["change_tokens"])
    found = Session(
        kind="session",
        id=session_id,
        **scope.row(about, [session_id]),
        **scope.row(_TOTALS),
        work_ms=time_ms["work"],
        time_ms={part: time_ms[part] or 0 for part in PARTS},
        prompts=prompts,
        runs=scope.rows(f"SELECT {RUN_COLUMNS} FROM agent_invocations ORDER BY cost_usd DESC, at"),
        context_sources=scope.rows(f"SELECT * FROM context_cost LIMIT {_MAX_SOURCES}"),
        context_jumps=[
            jump for jump in jumps if not jump["is_first"] and jump["change_tokens"] > 0
        ][:_MAX_JUMPS],
        resume=transcripts.resume_command(session_id),
        caveats=scope.cost_caveats(),
    )
    found.charts = lambda: [charts.timeline(scope.home, session_id), charts.context(points)]
    return found


def context_points(scope: Scope) -> list[Row]:
    """Each turn of the main conversation: its context's size, the change, and the source of most of it.

    `is_first` marks the turn that starts the session or follows a compaction.
    """
    query = "SELECT DISTINCT thread_id FROM spend_totals WHERE turns AND agent_type = 'main'"
    thread_ids = [row["thread_id"] for row in scope.rows(query)]
    prompt_ids = dict(scope.result("SELECT id, CAST(prompt_id AS TEXT) FROM turns").rows)
    rebuilds = dict(scope.result("SELECT turn_id, cause FROM rebuilds").rows)
    parts = Parts(scope.db)
    points = []
    for step in steps.walk(scope, thread_ids):
        if step.turn.position:
            change = sum(tokens for _, tokens, _ in step.changes)
            source, tokens, _ = max(
                step.changes, key=lambda each: each[1], default=(("", "", 0), 0, 0)
            )
            part, tokens, _ = max(parts.of(source, tokens), key=lambda each: each[1])
            points.append(
                {
                    "at": step.turn.at,
                    "context_tokens": step.turn.context_tokens,
                    "change_tokens": change,
                    "is_first": change == step.turn.context_tokens,
                    "kind": part.kind,
                    "name": part.name,
                    "source_tokens": tokens,
                    "rebuild": rebuilds.get(step.turn.id),
                    "turn_id": str(step.turn.id),
                    "prompt_id": prompt_ids.get(step.turn.id),
                }
            )
    return points
