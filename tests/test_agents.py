import json

import pytest
from builder import new_id, stamp

RUNS = """SELECT agent_type, kind, status, duration_ms, round(cost_usd, 6)
    FROM agent_invocations ORDER BY at, cost_usd"""


def test_latency_has_nearest_rank_percentiles_over_finished_runs(session, history):
    for number in range(1, 21):
        session.run_agent(number * 100, seconds=number, error=number == 20)
    session.run_agent(5000, 900, text="[Request interrupted by user]", error=True)
    session.call(6000, "Agent", {"subagent_type": "Explore"})
    assert history.query("agent-latency").rows == [
        ("Explore", 20, 10_500, 10_000, 19_000, 20_000, pytest.approx(0.1), 0, 1, 10_500, 0, 0)
    ]
    assert history.query("agent-errors").rows == [
        ("Explore", 22, 1, 0.05, "other 1", 0, None, 0, 1, 1)
    ]


def test_inline_agents_of_old_clients_are_told_apart_by_their_chains(session, history):
    message_id = new_id("msg")
    calls = [
        session.call(0, "Task", {"subagent_type": name, "prompt": f"Be {name}"}, id=message_id)
        for name in ("one", "two")
    ]
    two = session.prompt(1, "Be two", isSidechain=True, parentUuid=None)
    one = session.prompt(1, "Be one", isSidechain=True, parentUuid=None)
    session.reply(2, dimes=4, isSidechain=True, parentUuid=two["uuid"])
    session.reply(3, dimes=2, isSidechain=True, parentUuid=one["uuid"])
    session.result(5, calls[0])
    session.result(6, calls[1])
    assert history.sql(RUNS).rows == [
        ("one", "foreground", "ok", 5000, 0.2),
        ("two", "foreground", "ok", 6000, 0.4),
    ]


def test_a_flat_agent_file_is_found_by_its_task_when_no_result_names_it(session, history):
    call = session.call(0, "Task", {"subagent_type": "Plan", "prompt": "Plan it"})
    agent = session.agent("1a2b3c4d")
    agent.path = session.path.with_name("agent-1a2b3c4d.jsonl")
    agent.prompt(1, "Plan it")
    agent.reply(2, dimes=3)
    session.result(4, call, "[Request interrupted by user for tool use]", error=True)
    assert history.sql(RUNS).rows == [("Plan", "foreground", "interrupted", 4000, 0.3)]


def test_a_nested_agent_has_a_parent_and_its_own_cost(session, history):
    session.prompt(0)
    call = session.call(1, "Agent", {"subagent_type": "outer"})
    outer, inner = session.agent(agentType="outer", toolUseId=call), session.agent()
    outer.prompt(1)
    inner_call = outer.call(2, "Agent", {"subagent_type": "inner"})
    inner.prompt(2)
    inner.result(4, inner.call(3, dimes=5), error=True)
    outer.result(6, inner_call, f"Found.\nagentId: {inner.agent_id} (for resuming)")
    session.result(9, call)
    assert history.sql(
        """SELECT run.agent_type, parent.agent_type, run.cost_usd, run.tool_errors, run.prompt_id > 0
        FROM agent_invocations run LEFT JOIN agent_invocations parent ON parent.id = run.parent_id
        ORDER BY run.at"""
    ).rows == [("outer", None, 0.1, 0, 1), ("inner", "outer", 0.5, 1, 1)]


def test_a_resumed_agent_is_two_runs(session, history):
    agent = session.agent()
    call = session.call(0, "Agent", {"subagent_type": "auditor"})
    agent.prompt(0)
    agent.reply(1, dimes=2)
    session.result(2, call, toolUseResult={"agentId": agent.agent_id})
    session.result(
        101, session.call(100, "SendMessage"), toolUseResult={"resumedAgentId": agent.agent_id}
    )
    agent.reply(105, dimes=4)
    session.notify(107, agent.agent_id)
    session.result(201, session.call(200, "SendMessage"), toolUseResult={"success": True})
    assert history.sql(RUNS).rows == [
        ("auditor", "foreground", "ok", 2000, 0.2),
        ("auditor", "resumed", "ok", 7000, 0.4),
    ]


def test_a_background_agent_ends_when_its_notification_is_queued(session, history):
    launch = {"status": "async_launched", "agentId": "a1"}
    session.result(1, session.call(0, "Agent"), toolUseResult=launch)
    assert history.sql(RUNS).rows == [("general-purpose", "background", "pending", None, 0)]
    delivered = session.notify(300, "a1", "killed")
    session.row("queue-operation", 20, content=delivered["message"]["content"])
    assert history.sql(RUNS).rows == [
        ("general-purpose", "background", "interrupted", 20_000, None)
    ]


def test_workflow_agents_share_the_call_and_take_their_outcome_from_the_journal(session, history):
    call = session.call(0, "Workflow")
    session.result(1, call, toolUseResult={"status": "async_launched", "runId": "wf_1"})
    done, running = (session.agent(folder="subagents/workflows/wf_1") for _ in range(2))
    for agent, at in ((done, 2), (running, 3)):
        agent.prompt(at)
        agent.result(at + 5, agent.call(at + 4, "StructuredOutput"))
    journal = done.path.with_name("journal.jsonl")
    journal.write_text(json.dumps({"type": "result", "agentId": done.agent_id}) + "\n")
    assert history.sql(
        "SELECT tool_use_id, status, duration_ms FROM agent_invocations ORDER BY at"
    ).rows == [
        (call, "ok", 5000),
        (call, "pending", None),
    ]


def test_uncalled_agents_cost_money_but_have_no_latency(session, history):
    for agent_id, task in (("1a2b3c4d", "Warmup"), ("acompact-1", "Sum up"), ("a9", "Look")):
        agent = session.agent(agent_id)
        agent.prompt(0, task)
        agent.reply(1)
    costs = {row["agent_type"]: row["cost_usd"] for row in history.cost("agent")}
    assert costs == {"warmup": 0.1, "compaction": 0.1, "unknown": 0.1}
    assert history.query("agent-latency").rows == history.query("agent-errors").rows == []


def test_progress_rows_stand_in_for_a_missing_agent_file(session, history):
    call = session.call(0, "Task", {"subagent_type": "Explore"})
    agent = session.agent()
    for row in (agent.prompt(1), agent.reply(2, dimes=3)):
        session.row("progress", 2, data={"agentId": agent.agent_id, "message": row})
    agent.path.unlink()
    session.result(4, call, toolUseResult={"agentId": agent.agent_id})
    assert history.sql(RUNS).rows == [("Explore", "foreground", "ok", 4000, 0.3)]


def test_the_ledger_has_the_fields_of_a_stop_hook_ledger(session, cli):
    call = session.run_agent(5, 30, "reviewer", dimes=2)
    assert json.loads(cli("query", "agent-ledger", "--format", "jsonl").stdout) == {
        "ts": stamp(5),
        "session_id": session.id,
        "cwd": "/home/dev/shop",
        "tool_use_id": call,
        "subagent_type": "reviewer",
        "description": "Look",
        "duration_ms": 30_000,
        "status": "ok",
        "caller": "main",
        "cost_usd": 0.2,
    }


def test_agents_whose_calls_share_a_made_up_id(session, history):
    for at, name, dimes in ((0, "Explore", 1), (10, "Plan", 3)):
        session.call(at, "Agent", {"subagent_type": name}, "call_0")
        agent = session.agent(agentType=name, toolUseId="call_0")
        agent.prompt(at)
        agent.reply(at + 1, dimes)
        session.result(at + 2, "call_0", error=True)
    assert [(row[0], row[-1]) for row in history.sql(RUNS).rows] == [
        ("Explore", 0.1),
        ("Plan", 0.3),
    ]
