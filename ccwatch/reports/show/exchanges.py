"""One agent run or one prompt: what it cost, how it ended, and its steps."""

from dataclasses import dataclass
from typing import Any

from ccwatch.query.cost import known_sum
from ccwatch.query.run import Scope
from ccwatch.reports.show import charts
from ccwatch.reports.show.steps import Row, steps, with_descendants
from ccwatch.reports.transcripts import Transcripts
from ccwatch.utils import clock

_END_OF_TIME = "9999"
#: The columns with which a page lists runs.
RUN_COLUMNS = """CAST(id AS TEXT) AS run_id, at, agent_type, description, status, cause, cost_usd, work_ms,
    wait_ms, tool_calls, session_id"""


@dataclass
class Exchange(charts.HasCharts):
    """A run or a prompt. What is not known, or does not apply, is None."""

    #: run or prompt.
    kind: str
    id: str
    session_id: str
    project: str | None
    at: str
    #: ok, error, denied, interrupted or pending. A prompt can also be `unanswered`, or `unfinished`
    #: if no answer follows its last tool call.
    status: str
    cause: str | None
    #: A run's own turns, as in agent-runs. A prompt's includes its agents, as in `cost --by prompt`.
    cost_usd: float | None
    undercount_usd: float | None
    unpriced_turns: int
    turns: int | None
    tool_calls: int | None
    work_ms: int | None
    model_ms: int | None
    tool_ms: int | None
    #: For a person.
    wait_ms: int | None
    duration_ms: int | None
    #: The opening words of the prompt or task, while the transcript exists.
    excerpt: str | None
    steps: list[Row]
    #: The runs that it started, directly or not, most expensive first.
    runs: list[Row]
    caveats: list[str]
    #: Of a prompt.
    command: str | None = None
    resume: str | None = None
    #: Of a run.
    agent_type: str | None = None
    description: str | None = None
    model: str | None = None
    measured_rate: float | None = None
    tool_use_id: str | None = None
    prompt_id: str | None = None
    parent_run_id: str | None = None
    #: The text of the error with which its call ended.
    error: str | None = None


def run(scope: Scope, transcripts: Transcripts, run_id: str) -> Exchange:
    """Describe one run of a subagent."""
    row = scope.row(
        """SELECT run.*, project, t.thread_id AS caller_thread_id FROM main.agent_invocations run
        JOIN main.places ON places.id = run.place_id
        LEFT JOIN main.tool_calls c ON c.id = tool_call_id LEFT JOIN main.turns t ON t.id = c.turn_id
        WHERE run.id = ?""",
        [int(run_id)],
    )
    # A resumed agent has several runs in one thread.
    later = (
        "SELECT min(at) AS at FROM main.agent_invocations WHERE thread_id = :thread_id AND at > :at"
    )
    parameters = row | {"since": row["at"], "until": scope.row(later, row)["at"] or _END_OF_TIME}
    owned = "t.invocation_id = :id"
    undercount = f"""SELECT sum(undercount_usd) AS usd FROM main.turns t
        WHERE thread_id = :thread_id AND {owned}"""
    caller = row["caller_thread_id"]
    has_failed = caller and row["status"] == "error"
    copied = "session_id project at status cause cost_usd unpriced_turns turns tool_calls work_ms model_ms"
    copied += " tool_ms wait_ms duration_ms agent_type description model measured_rate tool_use_id"
    one = Exchange(
        kind="run",
        id=run_id,
        **{name: row[name] for name in copied.split()},
        undercount_usd=scope.row(undercount, row)["usd"],
        excerpt=transcripts.task_text(caller, row["tool_use_id"]) if caller else None,
        error=transcripts.error_text(caller, row["tool_use_id"]) if has_failed else None,
        steps=steps(scope, transcripts, owned, parameters),
        runs=_runs(scope, row["session_id"], "parent_id", row["id"]),
        prompt_id=row["prompt_id"] and str(row["prompt_id"]),
        parent_run_id=row["parent_id"] and str(row["parent_id"]),
        caveats=_run_caveats(row),
    )
    return _with_timeline(scope, one)


def _with_timeline(scope: Scope, one: Exchange) -> Exchange:
    owners = {f"{one.kind}:{one.id}", *(f"run:{run['run_id']}" for run in one.runs)}
    one.charts = lambda: [charts.timeline(scope.home, one.session_id, owners)]
    return one


def _run_caveats(row: Row) -> list[str]:
    if row["turns"] is None:
        return ["No transcript of this run was seen, so its cost and steps are unknown."]
    if row["answer_ms"]:
        return ["The client did not record this run's last turn, so its cost is a lower bound."]
    return []


def _runs(scope: Scope, session_id: str, link: str, id: int) -> list[Row]:
    query = f"SELECT {RUN_COLUMNS}, id, parent_id, prompt_id FROM main.agent_invocations WHERE session_id = ?"
    runs = scope.rows(query, [session_id])
    found = [run for run in runs if run[link] == id]
    found = found if link == "prompt_id" else with_descendants(found, runs)
    rows = [
        {k: v for k, v in run.items() if k not in ("id", "parent_id", "prompt_id")} for run in found
    ]
    return sorted(rows, key=lambda run: -(run["cost_usd"] or 0))


def prompt(scope: Scope, transcripts: Transcripts, prompt_id: str) -> Exchange:
    """Describe what one prompt led to."""
    row = scope.row(
        """SELECT p.*, project, (
            SELECT min(at) FROM main.prompts WHERE thread_id = p.thread_id AND at > p.at
                AND answered_at NOT NULL
        ) AS next_at
        FROM main.prompts p JOIN main.places ON places.id = place_id WHERE p.id = ?""",
        [int(prompt_id)],
    )
    parameters = row | {"since": row["at"], "until": row["next_at"] or _END_OF_TIME}
    found = steps(scope, transcripts, "t.prompt_id = :id", parameters)
    spend = scope.rows(_PROMPT_SPEND, row)
    times = scope.row(_PROMPT_TIME, row)
    last_at = max((each["at"] for each in spend), default=None)
    one = Exchange(
        kind="prompt",
        id=prompt_id,
        **{name: row[name] for name in ("session_id", "project", "at", "command")},
        **_outcome(found),
        **times,
        cost_usd=known_sum(each["cost_usd"] for each in spend) if spend else 0.0,
        undercount_usd=known_sum(each["undercount_usd"] for each in spend),
        unpriced_turns=sum(each["turns"] for each in spend if each["cost_usd"] is None),
        turns=sum(each["turns"] for each in spend),
        tool_calls=sum(each["calls"] for each in spend),
        duration_ms=last_at and max(clock.ms_between(row["at"], last_at), times["work_ms"] or 0),
        excerpt=transcripts.prompt_text(row["thread_id"], row["uuid"]),
        resume=transcripts.resume_command(row["session_id"]),
        steps=found,
        runs=_runs(scope, row["session_id"], "prompt_id", row["id"]),
        caveats=[],
    )
    return _with_timeline(scope, one)


# Through its session's threads and its runs' threads, since a teammate can have a session of its own.
_PROMPT_SPEND = """
SELECT at, 1 AS turns, cost_usd, undercount_usd,
    (SELECT count(*) FROM main.tool_calls WHERE turn_id = t.id) AS calls
FROM main.turns t WHERE prompt_id = :id AND thread_id IN (
    SELECT id FROM main.threads WHERE session_id = :session_id
    UNION ALL SELECT thread_id FROM main.agent_invocations WHERE session_id = :session_id)
UNION ALL SELECT at, 0, cost_usd, 0.0, 0 FROM main.unlogged_spend WHERE prompt_id = :id AND at >= :at"""
_PROMPT_TIME = """
SELECT sum(work_ms) AS work_ms, sum(work_ms - tool_ms) AS model_ms, sum(tool_ms) AS tool_ms,
    sum(permission_ms) AS wait_ms
FROM main.time_totals WHERE session_id = :session_id AND prompt_id = :id"""


def _outcome(found: list[Row]) -> dict[str, Any]:
    """How a prompt ended, which its last step shows. After a tool call, an answer is still due."""
    if not found:
        return {"status": "unanswered", "cause": None}
    last = found[-1]
    if last["step"] == "answer":
        return {"status": "ok", "cause": None}
    if last["step"] == "API request":
        return {"status": "error", "cause": last["cause"]}
    if last["status"] in ("denied", "interrupted"):
        return {"status": "interrupted", "cause": last["cause"]}
    return {"status": "unfinished", "cause": None}
