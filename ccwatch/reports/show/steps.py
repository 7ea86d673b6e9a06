"""The steps of a run or a prompt in order, with the slow, failed and expensive ones marked."""

from collections import defaultdict
from statistics import median
from typing import Any

from ccwatch.query.run import Scope
from ccwatch.reports.transcripts import Transcripts

Row = dict[str, Any]

_MAX_MARKED = 3
_MAX_ERROR_TEXTS = 50
_SLOW_MS = 5_000
_LONG_WAIT_MS = 30_000
_EXPENSIVE_USD = 0.01
_EMPTY = dict.fromkeys(
    (
        "at step tool program status cause model_ms work_ms wait_ms cost_usd context_tokens "
        "marks error run_id tool_use_id"
    ).split()
)

_TURNS = """
SELECT t.id, at, t.thread_id, api_ms, cost_usd, context_tokens, t.position,
    (SELECT cause FROM main.rebuilds r WHERE r.thread_id = t.thread_id AND turn_id = t.id) AS rebuild
FROM main.turns t WHERE t.thread_id = :thread_id AND {} ORDER BY at, t.position"""
_CALLS = """
SELECT c.id, turn_id, c.at, tool, program, c.status, error_class, c.work_ms, c.wait_ms, c.tool_use_id
FROM main.turns t CROSS JOIN main.tool_calls c ON c.turn_id = t.id
WHERE t.thread_id = :thread_id AND {} ORDER BY c.at, c.wall_ms, c.id"""
_RUNS = """
SELECT CAST(id AS TEXT) AS run_id, id, parent_id, tool_call_id, agent_type, status, cause, cost_usd,
    work_ms, wait_ms
FROM main.agent_invocations WHERE session_id = :session_id"""
_EVENTS = """
SELECT at, iif(is_final, 'API request', 'API retry') AS step, 'error' AS status, error_class AS cause,
    NULL AS model_ms
FROM main.api_failures WHERE thread_id = :thread_id AND at >= :since AND at < :until
UNION ALL SELECT at, 'compaction', 'ok', NULL, duration_ms
FROM main.compactions WHERE thread_id = :thread_id AND at >= :since AND at < :until"""


def steps(scope: Scope, transcripts: Transcripts, owned: str, parameters: Row) -> list[Row]:
    """List one thread's steps. `owned` is the SQL condition for its turns, as `t`.

    `parameters` has session_id, thread_id, since and until. A turn's time and cost stand on its first
    call. A call that starts agents has their cost too.
    """
    calls = defaultdict(list)
    for call in scope.rows(_CALLS.format(owned), parameters):
        calls[call["turn_id"]].append(call)
    runs = scope.rows(_RUNS, parameters)
    runs_by_call = defaultdict(list)
    for run in runs:
        runs_by_call[run["tool_call_id"]].append(run)

    found = []
    for turn in scope.rows(_TURNS.format(owned), parameters):
        own = [_call_step(call, runs_by_call[call["id"]], runs) for call in calls[turn["id"]]]
        own = own or [_EMPTY | {"at": turn["at"], "step": "answer", "status": "ok"}]
        first = own[0]
        first["model_ms"], first["context_tokens"] = turn["api_ms"], turn["context_tokens"]
        if turn["cost_usd"] is not None:
            first["cost_usd"] = turn["cost_usd"] + (first["cost_usd"] or 0)
        first["rebuild"] = turn["rebuild"]
        found += own
    found += [_EMPTY | event for event in scope.rows(_EVENTS, parameters)]
    found.sort(key=lambda step: step["at"])
    _mark(found)
    failed = [step for step in found if step["tool_use_id"] and _has_error_text(step)]
    for step in failed[:_MAX_ERROR_TEXTS]:
        step["error"] = transcripts.error_text(parameters["thread_id"], step["tool_use_id"])
    return found


def _has_error_text(step: Row) -> bool:
    return bool(step["status"] == "error" or step["cause"] == "hook")


def _call_step(call: Row, started: list[Row], runs: list[Row]) -> Row:
    step = _EMPTY | {name: value for name, value in call.items() if name in _EMPTY}
    step["cause"], step["program"] = call["error_class"], call["program"] or None
    step["step"] = f"{call['tool']} ({call['program']})" if call["program"] else call["tool"]
    if call["tool"].startswith("mcp__"):
        step["step"] = call["tool"].removeprefix("mcp__").replace("__", ": ", 1)
    if len(started) == 1:
        step |= {
            name: started[0][name] for name in ("run_id", "status", "cause", "work_ms", "wait_ms")
        }
        step["step"] = f"{call['tool']} ({started[0]['agent_type']})"
    costs = [
        run["cost_usd"] for run in with_descendants(started, runs) if run["cost_usd"] is not None
    ]
    step["cost_usd"] = sum(costs) if costs else None
    return step


def with_descendants(parents: list[Row], runs: list[Row]) -> list[Row]:
    """Those runs, and all that they started in turn."""
    found = list(parents)
    for parent in found:
        found += [run for run in runs if run["parent_id"] == parent["id"]]
    return found


def _mark(found: list[Row]) -> None:
    """Mark what stands out: the few largest, if they are also well above the typical step."""
    times = [(step["model_ms"] or 0) + (step["work_ms"] or 0) for step in found]
    slow = _outliers(times, _SLOW_MS)
    expensive = _outliers([step["cost_usd"] or 0 for step in found], _EXPENSIVE_USD)
    for index, step in enumerate(found):
        marks = []
        if step["status"] not in ("ok", "pending"):
            word = "failed" if step["status"] == "error" else step["status"]
            marks.append(f"{word}: {step['cause']}" if step["cause"] else word)
        marks += ["pending"] * (step["status"] == "pending") + ["slow"] * (index in slow)
        rebuild = step.pop("rebuild", None)
        if index in expensive:
            marks.append(f"expensive: cache {rebuild}" if rebuild else "expensive")
        marks += ["waited"] * ((step["wait_ms"] or 0) >= _LONG_WAIT_MS)
        step["marks"] = ", ".join(marks)


def _outliers(values: list[float], minimum: float) -> set[int]:
    threshold = max(2 * median([value for value in values if value] or [0]), minimum)
    largest = sorted(range(len(values)), key=values.__getitem__, reverse=True)[:_MAX_MARKED]
    return {index for index in largest if values[index] >= threshold}
