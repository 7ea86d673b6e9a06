"""Why tool calls and agents fail, and what the client says about usage limits."""

import pytest
from support import select

from ccwatch import Filters
from ccwatch.parse import limits


@pytest.mark.parametrize(
    ("tool", "text", "status", "cause"),
    [
        ("Bash", "Exit code 143\nCommand timed out after 2m 0s", "error", "timeout"),
        ("Bash", "Traceback (most recent call last):", "error", "exit_code"),
        ("Grep", "<tool_use_error>Path does not exist: /x</tool_use_error>", "error", "not_found"),
        ("Glob", "ENOENT: no such file or directory, posix_spawn 'rg'", "error", "missing_program"),
        (
            "Read",
            "File content (26800 tokens) exceeds maximum allowed tokens",
            "error",
            "too_large",
        ),
        ("WebFetch", "Request failed with status code 404", "error", "http_error"),
        ("Skill", "<tool_use_error>Unknown skill: commit</tool_use_error>", "error", "bad_call"),
        ("mcp__t__x", "Argument Validation Error", "error", "bad_call"),
        ("mcp__t__x", "MCP error -32001: Request timed out", "error", "timeout"),
        ("mcp__t__x", "x is not a function", "error", "mcp_error"),
        ("Edit", "Permission for this tool use was denied. The tool use", "denied", "person"),
    ],
)
def test_each_error_has_its_cause(session, history, home, tool, text, status, cause):
    session.result(1, session.call(0, tool), text, error=True)
    history.ingest()
    assert select(home, "SELECT status, error_class FROM tool_calls") == [(status, cause)]


def test_a_hook_that_ran_last_has_blocked_the_call(session, history):
    for at, text in enumerate(["Format the code first.", "Exit code 1"]):
        call = session.call(at, "Bash", {"command": "git commit"})
        hook = {"type": "hook_progress", "hookEvent": "PreToolUse"}
        session.row("progress", at, parentToolUseID=call, data=hook)
        session.result(at + 0.5, call, text, error=True)
    (git,) = history.query("tool-errors")
    assert (git["errors"], git["denied"], git["causes"]) == (1, 1, "blocked_by_hook 1, exit_code 1")


def fail(session, at, agent_type, message, is_error=True):
    call = session.call(at, "Agent", {"subagent_type": agent_type})
    agent = session.agent()
    agent.prompt(at)
    agent.reply(at + 1, dimes=5)
    text = [{"type": "text", "text": message}]
    agent.reply(at + 2, model="<synthetic>", content=text, isApiErrorMessage=True)
    session.result(at + 2, call, "Failed.", is_error, toolUseResult={"agentId": agent.agent_id})


def test_agents_rank_by_evidence_and_bad_calls_count_apart(session, history):
    for number in range(56):
        if number < 12:
            fail(session, number * 10, "reviewer", "API Error: 529 Overloaded", number % 2 == 0)
        elif number < 15:
            fail(session, number * 10, "reviewer", "You've hit your session limit")
        else:
            session.run_agent(number * 10, 4, "reviewer")
    session.run_agent(600, 4, "once", error=True)
    call = session.call(700, "Agent", {"subagent_type": "reveiwer"})
    session.result(700.01, call, "Agent type 'reveiwer' not found. Available agents:", error=True)

    assert [
        (row["agent_type"], row["runs"], row["errors"], row["causes"], row["bad_calls"])
        for row in history.query("agent-errors")
    ] == [
        ("reviewer", 56, 15, "api_error 12, usage_limit 3", 0),
        ("once", 1, 1, "other 1", 0),
        ("reveiwer", 0, 0, "unknown_agent 1", 1),
    ]
    assert {row["agent_type"] for row in history.query("agent-latency")} == {"reviewer", "once"}
    finding = history.report("2026-06-10", Filters()).findings[0]
    assert finding.title == "reviewer often fails"
    assert "12 of them had an API error" in finding.evidence
    assert "api-errors" in finding.advice


@pytest.mark.parametrize(
    ("text", "kind", "resets_at"),
    [
        ("You've hit your limit · resets 9:30am (UTC)", "unknown", "2026-06-11T09:30"),
        ("5-hour limit reached ∙ resets 3pm", "session", None),
        (
            "You've hit your weekly limit · resets Mon 12am (Asia/Tokyo)",
            "weekly",
            "2026-06-14T15:00",
        ),
        (
            "You're out of extra usage · resets Jul 4 at 11am (America/New_York)",
            "extra",
            "2026-07-04T15:00",
        ),
        ("Claude AI usage limit reached|1781103600", "unknown", "2026-06-10T15:00"),
        ("You've reached your Opus limit. Run /usage-credits to continue.", "model", None),
        ("You've hit your session limit · resets 3pm (No/Where)", "session", None),
    ],
)
def test_a_limit_message_gives_its_kind_and_reset(text, kind, resets_at):
    assert limits.is_usage_limit(text)
    assert limits.kind(text) == kind
    assert limits.reset_time(text, "2026-06-10T10:00:00.000Z") == (
        resets_at and f"{resets_at}:00.000Z"
    )


@pytest.mark.parametrize("text", ["API Error: Rate limit reached", "Context limit reached"])
def test_other_limits_are_not_usage_limits(text):
    assert not limits.is_usage_limit(text)
