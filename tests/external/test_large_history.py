"""The cost queries on a large history, against plain Python over what was written into it."""

import tomllib
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime, timedelta
from operator import attrgetter
from zoneinfo import ZoneInfo

import large_history
import pytest
from large_history import CALLS, COUNTS, RATES, price, stamp

from ccwatch import Filters, resources

ZONE = "Australia/Adelaide"  # half an hour off, and its clocks change twice in the history
HOUR_MS = 3_600_000

large = large_history.large


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def day(spend):
    return datetime.fromtimestamp(spend.at / 1000, ZoneInfo(ZONE)).date()


def week(spend):
    return day(spend) - timedelta(days=day(spend).weekday())


def sums(spend):
    priced = [each for each in spend if each.model in RATES]
    # The documented estimate for a turn with one tool call, less the one token recorded.
    missing = [
        (int(each.uncounted_bytes / 3.1 + 55.5) - 1) * RATES[each.model][1] / 1e6
        for each in priced
        if each.uncounted_bytes
    ]
    return {
        "turns": sum(each.api_ms is not None for each in spend),
        "cost_usd": sum(price(each.model, each.tokens) for each in priced) if priced else None,
        "unlogged_usd": sum(price(e.model, e.tokens) for e in priced if e.api_ms is None),
        "undercount_usd": sum(missing) if priced else None,
        "unpriced_turns": sum(e.api_ms is not None and e.model not in RATES for e in spend),
        **{name: sum(each.tokens[n] for each in spend) for n, name in enumerate(COUNTS)},
    }


def check(result, keys, expected):
    """`expected` has, for each row's keys, some of its other columns."""
    found = {tuple(row[name] for name in keys): row for row in result}
    assert len(result) == len(found) and found.keys() == expected.keys()
    for key, columns in expected.items():
        actual = {name: found[key][name] for name in columns}
        assert actual == pytest.approx(columns, abs=1e-6), key


def is_descending(result, column):
    values = [row[column] for row in result if row[column] is not None]
    return values == sorted(values, reverse=True)


def test_it_is_large(large):
    counted = "SELECT (SELECT count(*) FROM tool_calls), count(*) FROM turns"
    assert large.history.sql(counted).rows == [(len(large.calls), len(large.turns))]
    assert min(len(large.calls), len(large.turns), len(large.hooks)) >= CALLS


@pytest.mark.parametrize(
    ("query", "column", "key"),
    [
        ("cost-by-cwd", "cwd", attrgetter("cwd")),
        ("cost-by-model", "model", attrgetter("model")),
        ("cost-by-project", "project", attrgetter("project")),
        ("cost-by-session", "session_id", attrgetter("session_id")),
        ("daily-cost", "day", day),
        ("weekly-cost", "week", week),
    ],
)
@pytest.mark.parametrize("is_cut", [False, True], ids=["all", "cut inside quarters"])
def test_cost(large, query, column, key, is_cut):
    spend, filters = large.turns + large.unlogged, Filters(tz=ZONE)
    if is_cut:
        times = sorted(turn.at for turn in large.turns)
        since, until = times[len(times) // 10], times[len(times) * 9 // 10]
        spend = [each for each in spend if since <= each.at < until]
        filters = Filters(since=stamp(since), until=stamp(until), tz=ZONE)
    result = large.history.query(query, filters)
    check(result, [column], {(str(k),): sums(rows) for k, rows in grouped(spend, key).items()})
    if query.startswith("cost-by"):
        assert is_descending(result, "cost_usd")
    else:
        assert [row[column] for row in result] == sorted(row[column] for row in result)


def test_cost_by_several_dimensions(large):
    groups = grouped(large.turns + large.unlogged, lambda e: (str(week(e)), e.agent_type, e.model))
    result = large.history.cost("week,agent,model", Filters(tz=ZONE))
    check(result, ["week", "agent_type", "model"], {k: sums(rows) for k, rows in groups.items()})


def test_reconciliation(large):
    sessions = grouped(large.turns + large.unlogged, attrgetter("session_id"))
    expected = {}
    for session_id, client_usd in large.client_usd.items():
        ours = sums(sessions[session_id])
        expected[session_id,] = {
            **{name: ours[name] for name in ("turns", "cost_usd", "unlogged_usd")},
            "logged_usd": ours["cost_usd"] - ours["unlogged_usd"],
            "client_usd": client_usd,
            "difference_usd": ours["cost_usd"] - client_usd,
            "undercount_usd": 0,
        }
    check(large.history.query("reconciliation"), ["session_id"], expected)


def test_limits(large):
    starts = []
    for at in sorted(turn.at for turn in large.turns):
        if not starts or at >= starts[-1] + 5 * HOUR_MS:
            starts.append(at - at % HOUR_MS)

    def window(event):
        start = starts[bisect_right(starts, event.at) - 1]
        return start if event.at < start + 5 * HOUR_MS else None

    hits = grouped((each for each in large.failures if each.is_final), window)
    expected = {}
    for start, spend in grouped(large.turns + large.unlogged, window).items():
        total = sums(spend)
        projects = grouped(spend, attrgetter("project")).items()
        usd, project = max((sums(rows)["cost_usd"] or 0, name) for name, rows in projects)
        expected[stamp(start), stamp(start + 5 * HOUR_MS)] = {
            **{n: total[n] for n in ("turns", "cost_usd", "undercount_usd", "unpriced_turns")},
            "project": project,
            "project_rate": usd / total["cost_usd"] if usd else None,
            "limit_hits": len(hits[start]),
        }
    check(large.history.query("limits"), ["started_at", "resets_at"], expected)


def test_prices(large):
    rows = list(large.history.query("prices"))
    entries = tomllib.loads(resources.BUILT_IN_PRICES.read_text())["prices"]
    names = [[e["model"]] if isinstance(e["model"], str) else e["model"] for e in entries]
    assert {row["model"] for row in rows} == set().union(*names)
    columns = ("input", "output", "cache_write_5m", "cache_write_1h", "cache_read")
    for model, rates in RATES.items():
        base = [row for row in rows if row["model"] == model and not row["above_tokens"]]
        assert {tuple(row[name] for name in columns) for row in base} == {rates}


def test_api_errors(large):
    expected = {
        key: {
            "attempts": len(rows),
            "gave_up": sum(row.is_final for row in rows),
            "retry_wait_ms": sum(row.retry_wait_ms for row in rows),
            "last_at": stamp(max(row.at for row in rows)),
        }
        for key, rows in grouped(large.failures, attrgetter("model", "error_class")).items()
    }
    result = large.history.query("api-errors")
    check(result, ["model", "error_class"], expected)
    assert is_descending(result, "attempts")


def test_hook_overhead(large):
    statuses = {"errors": "error", "blocked": "denied", "timed_out": "interrupted"}
    expected = {
        key: {
            "runs": len(rows),
            "total_ms": sum(row.ms for row in rows),
            "avg_ms": sum(row.ms for row in rows) / len(rows),
            "max_ms": max(row.ms for row in rows),
            **{
                name: sum(row.status == status for row in rows) for name, status in statuses.items()
            },
        }
        for key, rows in grouped(large.hooks, attrgetter("event", "program")).items()
    }
    result = large.history.query("hook-overhead")
    check(result, ["event", "program"], expected)
    assert is_descending(result, "total_ms")
