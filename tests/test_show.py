"""`ccwatch show`, `query commands` and the open limit windows."""

import json
from datetime import timedelta

import pytest
from builder import START, Transcript, new_id
from freezegun import freeze_time

from ccwatch import Filters
from ccwatch.errors import UsageError


@pytest.fixture
def worked(session):
    """One prompt of $1.60: a failing command, then an agent of $1.20 that waits a minute."""
    session.prompt(0, "Count the zebras please.")
    failing = session.call(2, "Bash", {"command": "pytest"})
    session.result(22, failing, "Exit code 1\nAssertionError: stripes", error=True)
    session.task = session.call(24, "Agent", {"subagent_type": "counter", "prompt": "Count them."})
    agent = session.agent()
    agent.prompt(24)
    agent.result(86.05, agent.call(26, "Edit"))
    agent.result(89, agent.call(88, "Read"), "File does not exist.", error=True)
    agent.reply(91, dimes=10)
    session.result(91, session.task, toolUseResult={"agentId": agent.agent_id})
    session.reply(93, dimes=2)
    return session


def only(result):
    (row,) = result
    return row


def test_from_an_agent_type_to_a_runs_steps(worked, history):
    agent = history.show("counter")
    assert (agent.uses, agent.cost_usd) == (1, pytest.approx(1.2))
    assert [(row["tool"], row["cause"]) for row in agent.tool_causes] == [("Read", "not_found")]
    run = history.show(agent.slowest[0]["run_id"][:8])
    assert run == history.show(worked.task)
    assert (run.cost_usd, run.work_ms, run.wait_ms) == (pytest.approx(1.2), 7000, 60_000)
    assert run.excerpt == "Count them."
    assert [(step["step"], step["marks"], step["error"]) for step in run.steps] == [
        ("Edit", "waited", None),
        ("Read", "failed: not_found", "File does not exist."),
        ("answer", "expensive", None),
    ]


def test_a_prompt_adds_up_to_the_saved_queries(worked, history):
    row = only(history.cost("prompt"))
    prompt = history.show(row["prompt_id"])
    assert prompt.cost_usd == pytest.approx(row["cost_usd"]) == pytest.approx(1.6)
    assert sum(step["cost_usd"] for step in prompt.steps) == pytest.approx(1.6)
    assert (prompt.status, prompt.work_ms, prompt.wait_ms) == ("ok", 33_000, 60_000)
    assert prompt.excerpt == "Count the zebras please."
    assert prompt.steps[0]["error"] == "Exit code 1 AssertionError: stripes"


def test_the_text_goes_with_the_transcript(worked, history):
    prompt_id = only(history.cost("prompt"))["prompt_id"]
    worked.path.unlink()
    prompt = history.show(prompt_id)
    assert (prompt.excerpt, prompt.resume, prompt.steps[0]["error"]) == (None, None, None)
    assert prompt.steps[0]["marks"].startswith("failed: exit_code")


def test_a_session_and_a_project(worked, history):
    session = history.show(worked.id[:8])
    assert (session.cost_usd, session.work_ms) == (pytest.approx(1.6), 33_000)
    assert sum(session.time_ms.values()) == 93_000
    assert session.resume == f"cd /home/dev/shop && claude --resume {worked.id}"
    assert session.context_jumps[0]["change_tokens"] == 10_000
    assert history.show("shop").cost_usd == pytest.approx(1.6)
    assert history.show("shop", Filters(since="2026-06-11")).uses == 0


@pytest.mark.parametrize(
    "name", ["counter", "main", "Bash", "pytest", "Bash (pytest)", "shop", "claude-opus-4-8"]
)
@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_every_name_has_a_page_whose_commands_work(worked, cli, name, format):
    page = cli("show", name, "--format", format).stdout
    commands = [line.split()[1:] for line in page.splitlines() if line.startswith("  ccwatch ")]
    assert commands or format != "table"
    for arguments in commands:
        assert "Go deeper" in cli(*arguments).stdout
    assert "cost_usd" in json.loads(cli("show", name, "--format", "json").stdout)


def test_many_steps_are_folded_and_still_add_up(session, history, cli):
    session.prompt(0)
    for number in range(60):
        call = session.call(number + 1, "Read")
        session.result(number + 1.1, call, "File does not exist.", error=number == 30)
    prompt_id = only(history.cost("prompt"))["prompt_id"]
    page = cli("show", prompt_id).stdout
    assert "(30 steps)" in page and "$3.00" in page and "(29 steps)" in page
    assert "steps)" not in cli("show", prompt_id, "--all").stdout


def test_unknown_and_ambiguous_ids_name_the_candidates(claude, history):
    for last in "12":
        Transcript(claude, sessionId=f"abcdef0{last}-0000-4000-8000-000000000000").run_agent(0, 5)
    with pytest.raises(UsageError, match=r"session:abcdef01-.*, session:abcdef02-"):
        history.show("abcdef")
    with pytest.raises(UsageError, match="Did you mean Explore"):
        history.show("explor")
    with pytest.raises(UsageError, match="nothing is called"):
        history.show("9" * 30)


def test_a_command_and_a_skill_count_the_work_that_they_set_off(session, history):
    session.prompt(0, "<command-name>/review</command-name>")
    session.run_agent(1, 10, dimes=5)
    session.reply(12)
    session.prompt(100)
    session.result(101, session.call(101, "Skill", {"skill": "review"}))
    session.result(110, session.call(103, dimes=3), "Exit code 1", error=True)
    session.result(111, session.call(111, "Skill", {"skill": "ship"}))
    session.reply(115, dimes=2)
    session.prompt(200, "<command-name>/clear</command-name>")
    assert [
        (row["command"], row["uses"], row["cost_usd"], row["total_ms"], row["tool_errors"])
        for row in history.query("commands")
    ] == [
        ("review", 2, pytest.approx(0.7 + 0.4), 12_000 + 10_000, 1),
        ("ship", 1, pytest.approx(0.2), 4000, 0),
    ]
    assert history.show("/review").cost_usd == pytest.approx(1.1)


def hit_limit(session, at):
    text = [{"type": "text", "text": "You've hit your session limit · resets 3pm (UTC)"}]
    session.reply(at, id=new_id("x"), model="<synthetic>", content=text, isApiErrorMessage=True)


def test_without_readings_the_open_window_is_a_guess_from_past_hits(session, history, cli):
    day = 86_400
    session.reply(0, dimes=10)
    hit_limit(session, 60)
    session.reply(day, dimes=5)
    rows = list(history.query("limits"))
    assert (rows[1]["hit_kind"], rows[1]["hit_resets_at"]) == (
        "session",
        "2026-06-10T15:00:00.000Z",
    )
    assert rows[0]["guessed_rate"] == pytest.approx(0.5)
    with freeze_time(START + timedelta(days=1, hours=1)):
        glance = cli().stdout
    assert "about 50% used (a guess from your past limit hits)" in glance
    assert "resets at 15:00" in glance

    window = history.show(rows[1]["window_id"])
    assert window.cost_usd == pytest.approx(1)
    assert [(row["session_id"], row["cost_share"]) for row in window.by_session] == [
        (session.id, 1)
    ]
    assert "limit hit" in cli("show", rows[1]["window_id"]).stdout
