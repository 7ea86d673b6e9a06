"""Working time, separated from waits for a person, queueing and sleep."""

import pytest
from builder import Transcript, new_id, stamp
from support import select, tables

from ccwatch import History

NIGHT = 8 * 3600
ALLOWED = {"permissionDecision": {"decision": "accept", "source": "config"}}


def times(home):
    return select(
        home, "SELECT work_ms, wait_ms, queue_ms, is_measured FROM tool_calls ORDER BY at"
    )


def progress(session, at, call, **data):
    session.row("progress", at, parentToolUseID=call, data=data)


@pytest.mark.parametrize(
    ("tool", "arguments", "seconds", "row", "work_ms", "wait_ms"),
    [
        ("Edit", {}, 0.04, {}, 40, None),
        ("Edit", {}, NIGHT, {}, 50, NIGHT * 1000 - 50),
        ("Edit", {}, NIGHT, ALLOWED, 50, None),  # nobody was asked, so the machine slept
        ("Bash", {"command": "npm test"}, 100, {}, 100_000, None),
        ("Bash", {"command": "npm test"}, 400, {}, None, 400_000),
        ("Bash", {"command": "npm test", "timeout": 500_000}, 400, {}, 400_000, None),
        ("Bash", {"command": "npm test", "timeout": "500000"}, 400, {}, 400_000, None),
        ("Bash", {"command": "npm test"}, NIGHT, ALLOWED, None, None),
        ("Bash", {"command": "grep -n 'a;b' x | head; git status"}, 60, {}, 250, 59_750),
        ("Bash", {"command": "mkdir out && make"}, 60, {}, 60_000, None),
        ("Bash", {"command": "sleep 60; cat log"}, 60, {}, 60_000, None),
        ("WebFetch", {}, 90, {"toolUseResult": {"durationMs": 800}}, 800, 89_200),
        ("mcp__db__query", {}, 300, {}, 300_000, None),
        ("mcp__db__query", {}, 1200, ALLOWED, 1_200_000, None),
        ("AskUserQuestion", {}, 30, {}, 0, 30_000),
    ],
)
def test_working_time_is_capped_at_what_the_tool_could_need(
    session, history, home, tool, arguments, seconds, row, work_ms, wait_ms
):
    session.result(seconds, session.call(0, tool, arguments), **row)
    history.ingest()
    assert select(home, "SELECT work_ms, wait_ms, wall_ms FROM tool_calls") == [
        (work_ms, wait_ms, seconds * 1000)
    ]


def test_progress_rows_time_a_command_and_an_mcp_call(session, history, home):
    call = session.call(0, "Bash", {"command": "make"})
    progress(session, 42, call, type="bash_progress", elapsedTimeSeconds=2)
    session.result(50, call)
    # This client logs progress, so a command without any ran for under three seconds.
    session.result(90, session.call(60, "Bash", {"command": "make"}))
    call = session.call(100, "mcp__db__query")
    progress(session, 110, call, type="mcp_progress", status="completed", elapsedTimeMs=1500)
    session.result(110, call)
    history.ingest()
    assert times(home) == [(10_000, 40_000, 0, 1), (250, 29_750, 0, 0), (1500, 8500, 0, 1)]


def test_calls_queue_behind_a_sibling_that_waits(session, history, home):
    turn = new_id("msg")
    calls = [
        session.call(at, tool, {"command": "make"}, id=turn)
        for at, tool in enumerate(["Edit", "Bash", "Read", "Read"])
    ]
    for call, at in zip(calls, [NIGHT, NIGHT + 30, NIGHT + 31, NIGHT + 31.5], strict=True):
        session.result(at, call)
    history.ingest()
    assert [(work, queue) for work, _, queue, _ in times(home)] == [
        (50, 3000),  # the response was still being written
        (30_000, (NIGHT - 1) * 1000),
        (1000, (NIGHT + 28) * 1000),
        (1500, (NIGHT + 27) * 1000),  # beside the other Read
    ]
    assert [row["tool"] for row in history.query("permission-waits")] == ["Edit"]


def overnight_agent(session):
    """It works for 10 + 5 + 20 + 5 s and an edit, and waits all night for that edit."""
    session.prompt(0)
    call = session.call(2, "Agent", {"subagent_type": "dev"})
    agent = session.agent()
    agent.prompt(2)
    agent.result(NIGHT + 12.05, agent.call(12, "Edit"))
    agent.result(NIGHT + 37.05, agent.call(NIGHT + 17.05, "Bash", {"command": "make"}))
    agent.reply(NIGHT + 42.05)
    session.result(NIGHT + 42.05, call, toolUseResult={"agentId": agent.agent_id})


def test_every_query_agrees_on_an_agent_that_waited_all_night(session, history):
    overnight_agent(session)
    (agent,) = history.query("agent-latency")
    assert (agent["avg_ms"], agent["avg_model_ms"], agent["avg_tool_ms"]) == (
        40_050,
        20_000,
        20_050,
    )
    assert agent["avg_wait_ms"] == NIGHT * 1000
    assert next(iter(history.query("agent-runs")))["duration_ms"] == NIGHT * 1000 + 40_050
    assert next(iter(history.query("agent-versions")))["avg_ms"] == 40_050
    by_tool = {row["tool"]: row["total_ms"] for row in history.query("tool-latency")}
    assert by_tool == {"Agent": 40_050, "Bash": 20_000, "Edit": 50}
    assert [row["total_ms"] for row in history.query("permission-waits")] == [NIGHT * 1000]
    (day,) = history.query("time-breakdown")
    assert (day["api_ms"], day["tool_ms"], day["permission_ms"]) == (22_000, 20_050, NIGHT * 1000)


def test_a_wait_of_hours_is_counted_the_same_row_by_row(session, history, home, scratch):
    session.append = lambda *rows, append=session.append: (append(*rows), history.ingest())
    overnight_agent(session)
    session.prompt(NIGHT + 7 * 3600)
    History(scratch / "clean").ingest()
    assert tables(home) == tables(scratch / "clean")


def test_a_request_across_a_sleep_has_no_latency(session, history, home):
    call = session.call(0, "Agent")
    agent = session.agent()
    agent.prompt(0)
    agent.result(6, agent.call(5, "Read"))
    agent.reply(NIGHT)
    session.result(NIGHT, call, toolUseResult={"agentId": agent.agent_id})
    history.ingest()
    assert select(home, "SELECT max(api_ms) FROM turns") == [(5000,)]
    assert select(home, "SELECT work_ms, wait_ms FROM agent_invocations") == [(6000, 0)]


def test_a_nested_agents_wait_also_counts_for_its_caller(session, history, home):
    call = session.call(0, "Agent", {"subagent_type": "outer"})
    outer = session.agent()
    outer.prompt(0)
    inner_call = outer.call(3, "Agent", {"subagent_type": "inner"})
    inner = session.agent()
    inner.prompt(3)
    inner.result(205.05, inner.call(5, "Write"))
    inner.reply(210)
    outer.result(210, inner_call, f"Done.\nagentId: {inner.agent_id}")
    outer.reply(215)
    session.result(215, call, toolUseResult={"agentId": outer.agent_id})
    history.ingest()
    assert select(
        home, "SELECT agent_type, work_ms, wait_ms FROM agent_invocations ORDER BY at"
    ) == [
        ("outer", 15_000, 200_000),
        ("inner", 7000, 200_000),
    ]


def test_a_run_without_a_transcript_is_unknown_not_zero(session, history):
    report = {"status": "completed", "agentId": "a1", "totalToolUseCount": 23}
    session.result(60, session.call(0, "Agent"), toolUseResult=report)
    session.result(NIGHT, session.call(100, "Agent"))
    assert [
        (run["work_ms"], run["wait_ms"], run["cost_usd"], run["turns"], run["tool_calls"])
        for run in history.query("agent-runs")
    ] == [(None, None, None, None, None), (60_000, None, None, None, 23)]


def test_such_a_run_stays_unknown_when_only_its_ending_is_read_again(session, claude, history):
    launch = {"status": "async_launched", "agentId": "a1", "isAsync": True}
    session.result(1, session.call(0, "Agent", {"run_in_background": True}), toolUseResult=launch)
    for transcript in (session, Transcript(claude)):
        transcript.notify(60, "a1")
        runs = [(run["status"], run["cost_usd"]) for run in history.query("agent-runs")]
        assert runs == [("ok", None)]


def test_a_call_ends_though_a_rewrite_removed_it_from_the_file(session, history, home):
    call = session.call(0, "Bash", {"command": "make"})
    history.ingest()
    session.path.unlink()
    session.prompt(1, "Something longer than the call was. " * 20)
    session.result(7, call, "Exit code 2", error=True)
    history.ingest()
    assert select(home, "SELECT status, error_class, work_ms FROM tool_calls") == [
        ("error", "exit_code", 7000)
    ]


@pytest.mark.parametrize("prefix", ["toolu_01" + "x" * 20, "call_"])
def test_no_call_of_a_very_large_turn_stays_pending(session, history, home, prefix):
    blocks = [{"type": "tool_use", "id": f"{prefix}{n}", "name": "Read"} for n in range(700)]
    session.reply(0, content=blocks)
    results = [{"type": "tool_result", "tool_use_id": block["id"]} for block in blocks]
    session.row("user", 1, message={"content": results})
    history.ingest()
    assert select(home, "SELECT status, count(*), max(at) FROM tool_calls") == [
        ("ok", 700, stamp(0))
    ]
