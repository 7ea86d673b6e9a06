"""A profile's figures about time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ccwatch.metrics.wall_clock import API, PARTS, PERMISSION, TOOL
from ccwatch.reports.profile.timeline import Step, Timeline

Json = dict[str, Any]

_BUCKET_KEYS = {
    "bash": "bash",
    "docker_pull": "docker_pull",
    "docker_build": "docker_build",
    "dataset_dl": "dataset_download",
    "checkpoint_dl": "checkpoint_download",
    "benchmark_run": "benchmark_run",
    "test": "test",
}


def _seconds_by(steps: Iterable[Step], name: Callable[[Step], str]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for step in steps:
        totals[name(step)] += step.end - step.start
    return {key: ms / 1000 for key, ms in totals.most_common()}


def _seconds(steps: Iterable[Step]) -> float:
    return sum(step.end - step.start for step in steps) / 1000


def _basis(steps: list[Step]) -> str:
    kinds = {bool(step.is_measured) for step in steps}
    return "partly measured" if len(kinds) == 2 else "measured" if kinds == {True} else "inferred"


def wall_and_api(timeline: Timeline) -> Json:
    """Return the figures for wall time, API time and the critical path."""
    parts = timeline.breakdown_ms(timeline.start, timeline.end)
    path = timeline.critical_path_ms()
    steps = {
        kind: [step for step in timeline.work if step.kind == kind]
        for kind in (API, PERMISSION, TOOL)
    }
    requests = [step for step in steps[API] if step.id is not None]
    return {
        "wall_time_s": (timeline.end - timeline.start) / 1000,
        "wall_breakdown_s": {part: ms / 1000 for part, ms in parts.items()},
        "time_basis": dict.fromkeys(PARTS, "inferred")
        | {PARTS[k]: _basis(v) for k, v in steps.items()},
        "active_time_user_s": parts["user"] / 1000,
        "active_time_cli_s": (parts["api"] + parts["tool"] + parts["overhead"]) / 1000,
        "idle_or_wait_time_s": (parts["idle"] + parts["permission"]) / 1000,
        "critical_path_s": path.total() / 1000,
        "api_time_sum_s": _seconds(requests),
        "api_time_critical_path_s": path["api"] / 1000,
        "api_time_by_model_s": _seconds_by(requests, lambda step: step.label),
        "api_time_by_query_source_s": _seconds_by(
            requests, lambda s: timeline.lanes[s.thread_id].source
        ),
        "tool_time_sum_s": _seconds(steps[TOOL]),
        "tool_time_critical_path_s": path["tool"] / 1000,
    }


def tools(timeline: Timeline, calls: list[Json]) -> Json:
    """Return the time and the call counts by tool and by kind of work."""
    steps = [step for step in timeline.work if step.kind == TOOL]
    by_bucket = _seconds_by(steps, lambda step: step.bucket or "")
    by_source = defaultdict(list)
    for step in steps:
        by_source[timeline.lanes[step.thread_id].source].append(step)

    def count_by_tool(is_counted: Callable[[Json], object]) -> dict[str, int]:
        return dict(Counter(call["tool"] for call in calls if is_counted(call)).most_common())

    return {
        "tool_time_by_bucket_s": by_bucket,
        "tool_time_by_bucket_by_source_s": {
            source: _seconds_by(own, lambda step: step.bucket or "")
            for source, own in by_source.items()
        },
        "tool_time_by_tool_s": _seconds_by(steps, lambda step: step.label.partition(" (")[0]),
        "tool_time_by_tool_note": (
            "Exact times were measured by hooks or the client. Approximate ones run from call to result, "
            "less queueing and inferred waits. A subagent's time is that of its own requests and tools."
        ),
        "tool_count_by_tool": count_by_tool(lambda _: True),
        "tool_exact_count_by_tool": count_by_tool(lambda call: call["is_measured"]),
        "tool_approx_count_by_tool": count_by_tool(lambda call: not call["is_measured"]),
        "tool_success_count_by_tool": count_by_tool(lambda call: call["status"] == "ok"),
        "tool_failure_count_by_tool": count_by_tool(lambda call: call["status"] == "error"),
        **{f"{key}_time_s": by_bucket.get(bucket, 0.0) for bucket, key in _BUCKET_KEYS.items()},
    }
