"""The time and error queries on a large history, against plain Python over what was written."""

import math
from collections import Counter
from operator import attrgetter

import large_history
import pytest
from large_history import price
from test_large_history import check, grouped

large = large_history.large
ENDED = ("ok", "error")


def spread(values):
    values = sorted(values)
    ranks = {f"p{p}_ms": values[math.ceil(len(values) * p / 100) - 1] for p in (50, 95)}
    return {"avg_ms": sum(values) / len(values), "max_ms": values[-1], **ranks}


def outcomes(rows):
    counts = Counter(row.status for row in rows)
    return {
        "errors": counts["error"],
        "denied": counts["denied"],
        "interrupted": counts["interrupted"],
        "error_rate": counts["error"] / (counts["ok"] + counts["error"]),
    }


def tool_key(call):
    return "MCP" if call.tool.startswith("mcp__") else call.tool, call.program or None


def test_tool_latency(large):
    ended = grouped((call for call in large.calls if call.status in ENDED), tool_key)
    expected = {
        key: {"calls": len(calls), **spread(call.ms for call in calls)}
        for key, calls in ended.items()
    }
    check(large.history.query("tool-latency"), ["tool", "program"], expected)


def test_tool_errors(large):
    expected = {
        key: {"calls": len(calls), **outcomes(calls)}
        for key, calls in grouped(large.calls, tool_key).items()
    }
    check(large.history.query("tool-errors"), ["tool", "program"], expected)


def test_api_latency(large):
    expected = {
        (model,): {"turns": len(turns), **spread(turn.api_ms for turn in turns)}
        for model, turns in grouped(large.turns, attrgetter("model")).items()
    }
    check(large.history.query("api-latency"), ["model"], expected)


def test_agents(large):
    latency, errors = {}, {}
    for agent_type, runs in grouped(large.runs, attrgetter("agent_type")).items():
        usd = sum(price(turn.model, turn.tokens) for run in runs for turn in run.turns)
        latency[agent_type,] = {"avg_cost_usd": usd / len(runs), **spread(run.ms for run in runs)}
        own = outcomes(runs)
        tool_rate = outcomes([call for run in runs for call in run.calls])["error_rate"]
        errors[agent_type,] = own | {
            "tool_error_rate": tool_rate,
            "causes": f"api_error {own['errors']}",
        }
    check(large.history.query("agent-latency"), ["agent_type"], latency)
    check(large.history.query("agent-errors"), ["agent_type"], errors)
    for query in ("agent-runs", "agent-ledger"):
        found = sorted(row["duration_ms"] for row in large.history.query(query))
        assert found == sorted(run.ms for run in large.runs)
    versions = list(large.history.query("agent-versions"))
    total_ms = sum(row["avg_ms"] * row["runs"] for row in versions)
    assert total_ms == pytest.approx(sum(run.ms for run in large.runs))


def test_time_breakdown(large):
    ran = [call for call in large.calls if call.tool != "Agent" and call.status != "denied"]
    days = list(large.history.query("time-breakdown"))
    assert sum(day["tool_ms"] for day in days) == sum(call.ms for call in ran)
    assert sum(day["permission_ms"] for day in days) == 0
    assert not large.history.query("permission-waits").rows
