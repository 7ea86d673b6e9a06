"""A recording of Claude Code 2.1.358, against the ledger of the mock API that answered it."""

import json
from random import Random

import ledger
import pytest
from replay import clean_pass, contents, in_pieces
from support import SHARED

from ccwatch.ingest import files

RECORDED = SHARED / "data" / "recorded"


@pytest.fixture
def expected():
    return json.loads((RECORDED / "expected.json").read_text())


@pytest.fixture
def rows(history):
    assert history.ingest(RECORDED).problems == []
    return lambda sql: history.sql(sql).rows


def test_turns_and_tokens(rows, expected):
    logged, compactions = expected["totals"], expected["hidden_but_in_model_calls_record"]
    sums = "sum(input_tokens), sum(output_tokens), sum(cache_write_tokens), sum(cache_read_tokens)"
    assert rows(f"SELECT count(*), {sums} FROM turns") == [
        tuple(logged[name] + compactions[name] for name in logged)
    ]
    assert rows("SELECT count(*) FROM turns WHERE agent_type = 'compaction'") == [(3,)]
    assert rows("SELECT count(*) FROM compactions") == [(3,)]
    assert rows("SELECT count(*) FROM files WHERE unknown_rows IS NOT NULL") == [(0,)]


def test_every_tool_status(rows, expected):
    assert dict(rows("SELECT tool_use_id, status FROM tool_calls")) == {
        call["tool_use_id"]: call["status"].replace("unfinished", "interrupted")
        for call in expected["tool_calls"]
    }


def test_every_agent(rows, expected):
    found = rows(
        "SELECT tool_use_id, agent_type, status, duration_ms FROM agent_invocations ORDER BY 1"
    )
    assert found == sorted(
        (
            run["tool_use_id"],
            agent["agent_type"],
            agent["status"],
            pytest.approx(run["duration_ms"], abs=200),
        )
        for agent in expected["agents"]
        for run in agent.get("runs", [agent])
    )
    responses = sum(agent["responses"] for agent in expected["agents"])
    assert rows("SELECT sum(turns) FROM agent_invocations") == [(responses,)]


def test_logged_plus_unlogged_spend_is_what_was_billed(rows):
    billed = ledger.billed_by_session(RECORDED)
    ours = {row[0]: row[1:] for row in rows(ledger.SPEND_BY_SESSION)}
    assert len(billed) == 37
    assert {name: ours[name] for name in billed} == billed


def test_dollars_agree_with_the_client_where_its_total_is_whole(rows):
    differing = rows("SELECT session_id FROM reconciliation WHERE NOT abs(difference_usd) < 1e-9")
    incomplete = ("killed", "broken-stream")
    requests = ledger.requests(RECORDED)
    assert {name for (name,) in differing} == {
        request["session_id"] for request in requests if request["scenario"] in incomplete
    }
    assert rows("SELECT count(*) FROM reconciliation WHERE client_usd IS NULL") == [(0,)]


def test_api_times_and_failures(rows):
    requests = ledger.requests(RECORDED)
    times = dict(rows("SELECT message_id, api_ms FROM turns"))
    for request in requests:
        if request.get("message_id") in times and request["outcome"] == "complete":
            true_ms = (request["block_stop_ns"][-1] - request["received_ns"]) / 1e6
            assert times[request["message_id"]] == pytest.approx(true_ms, abs=50)
    failed = [r for r in requests if r["status"] != 200 or r["outcome"] == "stream_error"]
    assert rows("SELECT count(*) FROM api_failures") == [(len(failed),)]


def test_instruction_files_and_tool_definitions_are_stored(rows):
    parts = dict(rows("SELECT name, kind FROM context_parts"))
    assert parts["/home/dev/shop/CLAUDE.md"] == "claude.md"
    assert parts["/home/dev/shop/.claude/rules/python.md"] == "path rule"
    assert parts["warehouse"] == "mcp instructions"
    assert parts["Bash"] == "tool definition"
    versions = "SELECT count(DISTINCT prompt_hash) FROM agent_invocations WHERE agent_type = "
    assert rows(f"{versions} 'general-purpose'") == rows(f"{versions} 'reviewer'") == [(1,)]


@pytest.mark.parametrize("seed", range(3))
def test_in_pieces(claude, home, monkeypatch, seed):
    monkeypatch.setattr(files, "_KEEP_STATE_FROM_BYTES", 0)
    final = contents(RECORDED)
    assert in_pieces(final, claude, home, Random(seed), 12) == clean_pass(final, claude, home)


@pytest.fixture
def profile_of(rows, history):
    sessions = {
        request["scenario"]: request["session_id"]
        for request in reversed(ledger.requests(RECORDED))
    }
    return lambda scenario: history.profiles.retro(until="last", session=sessions[scenario]).figures


@pytest.mark.parametrize(
    ("scenario", "longest_s"), [("parallel-tools", 4), ("mcp", 2), ("subagents-parallel", 1.9)]
)
def test_overlapping_work_counts_once(profile_of, scenario, longest_s):
    """`longest_s` is the scripted time for which some tool has to run."""
    figures = profile_of(scenario)
    parts = figures["wall_breakdown_s"]
    assert sum(parts.values()) == pytest.approx(figures["wall_time_s"], abs=1e-9)
    assert (
        parts["api"] + parts["tool"] < figures["api_time_sum_s"] + figures["tool_time_sum_s"] - 0.4
    )
    assert longest_s - 1 < parts["tool"] < longest_s + 0.3


def test_the_wait_for_permission_is_no_tool_time(profile_of):
    """Eight seconds for the approval and two for the refusal; the only slow tool sleeps for one."""
    parts = profile_of("interactive")["wall_breakdown_s"]
    assert parts["permission"] == pytest.approx(9.9, abs=0.2)
    assert parts["tool"] < 1.3


def test_working_time_without_hooks_is_near_what_hooks_measured(rows):
    events = map(json.loads, (RECORDED / "hooks.jsonl").read_text().splitlines())
    payloads = [event["payload"] for event in events]
    measured = {
        payload["tool_use_id"]: payload["duration_ms"]
        for payload in payloads
        if "duration_ms" in payload and payload.get("tool_name") != "Agent"
    }
    inferred = dict(rows("SELECT tool_use_id, work_ms FROM tool_calls"))
    errors = sorted(abs(inferred[call] - ms) for call, ms in measured.items())
    assert len(errors) > 30
    assert errors[len(errors) * 9 // 10] < 100
    # The exception is a call whose two hooks sleep for a second each.
    assert errors[-2] < 500
