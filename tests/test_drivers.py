"""What was paid for, why it changed, and the findings that replay turns under other settings."""

import json
import shlex

import pytest
from builder import Transcript
from conversation import OUTPUT, READ, WRITE, Conversation
from freezegun import freeze_time
from pytest import approx

from ccwatch import Filters

DAY = 86_400
WEEK = "2026-06-10"
HOUR_WRITE = 10e-6


def parts(report):
    return {row["part"]: row["cost_usd"] for row in report.paid_for}


def drivers(report):
    return {row["driver"]: row["change_usd"] for row in report.why_changed}


def finding(history, title):
    return next((f for f in history.report(WEEK).findings if title in f.title), None)


def work(claude, day, prompts=1, turns=1, model="claude-opus-4-5", read=100_000, **common):
    """Each turn only reads its context, which on Opus costs $0.05."""
    session = Transcript(claude, **common)
    for nth in range(prompts):
        session.prompt(at := day * DAY + nth * 100)
        for step in range(turns):
            session.reply(at + step + 1, 0, model, usage={"cache_read_input_tokens": read})
    return session


def test_a_rebuild_is_split_from_reading_and_new_input(session, history):
    talk = Conversation(session)
    talk.turn(20_000)
    talk.turn(21_000)
    talk.turn(22_000, read=0, pause=600)
    assert parts(history.report(WEEK)) == approx(
        {
            "output": 300 * OUTPUT,
            "new_input": 22_000 * WRITE,
            "context": 41_000 * READ,
            "rebuilds": 21_000 * (WRITE - READ),
        }
    )


def test_surcharges_premiums_and_fees_each_have_a_part(session, history):
    """In February, Opus 4.6 cost double above 200k, six times in fast mode and 10% more in the US."""
    usage = {
        "input_tokens": 300_000,
        "speed": "fast",
        "inference_geo": "us",
        "server_tool_use": {"web_search_requests": 2},
    }
    session.reply(-110 * DAY, 0, "claude-opus-4-6", usage=usage)
    report = history.report("2026-02-20")
    assert parts(report) == approx(
        {"new_input": 1.5, "long_context": 1.5, "fast_mode": 15, "region": 1.8, "fees": 0.02}
    )
    assert report.cost_usd == approx(19.82)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"prompts": 3}, {"prompts": 0.10}),
        ({"turns": 3}, {"turns_per_prompt": 0.10}),
        ({"read": 150_000}, {"context": 0.025}),
        ({"model": "claude-haiku-4-5"}, {"model_mix": -0.04}),
        ({"prompts": 2, "turns": 2}, {"prompts": 0.075, "turns_per_prompt": 0.075}),
    ],
)
def test_a_change_goes_to_its_own_driver(claude, history, change, expected):
    work(claude, -7)
    work(claude, 0, **change)
    assert drivers(history.report(WEEK)) == approx(expected)


def test_a_new_cache_miss_is_the_only_driver(claude, history):
    for start, read in ((-7 * DAY, None), (0, 0)):
        talk = Conversation(Transcript(claude))
        talk.turn(20_000, pause=start)
        talk.turn(21_000, read=read, pause=600)
    assert drivers(history.report(WEEK)) == approx({"cache_misses": 20_000 * (WRITE - READ)})


def test_both_breakdowns_add_up_with_agents_and_unlogged_spend(claude, history):
    for day in range(-9, 1):
        session = work(claude, day, prompts=2 + day % 3, turns=1 + day % 2)
        session.run_agent(day * DAY + 900, 5, dimes=50 if day == 0 else 1)
        session.total(started=day * DAY, dimes=70 if day == 0 else 4)
    week, why = history.report(WEEK), history.why(Filters(since=WEEK, until=WEEK))
    assert week.unlogged_usd > 0
    for report, change in ((week, week.cost_usd - week.previous_cost_usd), (why, why.excess_usd)):
        assert sum(parts(report).values()) == approx(report.cost_usd)
        assert sum(drivers(report).values()) == approx(change)


@freeze_time("2026-06-12")
def test_a_range_is_compared_with_the_one_before(claude, cli):
    for day, prompts in ((-3, 9), (-2, 1), (0, 2), (1, 1)):
        work(claude, day, prompts)
    for until in ("2026-06-11", "2026-06-30"):
        options = ("report", "--since", WEEK, "--until", until)
        report = json.loads(cli(*options, "--format", "json").stdout)
        assert (report["cost_usd"], report["previous_cost_usd"]) == approx((0.15, 0.05))
    text = cli(*options, "--project", "shop").stdout
    assert text.startswith(
        "10 Jun 2026 to 11 Jun 2026, project shop\nCompared with 8 Jun 2026 to 9"
    )
    assert "By model" not in text and "model claude-opus-4-5" in text
    assert "--since too" in cli("report", "--until", WEEK, exit_code=2).stderr
    assert "only one" in cli("report", "--since", WEEK, "--month", exit_code=2).stderr
    assert "nothing to report" in cli("report", "--since", "2027-01-01", exit_code=2).stderr


def test_a_nearly_empty_week_before_gives_no_percentage(claude, cli):
    work(claude, -7)
    work(claude, 0, prompts=20)
    assert "up from $0.05 the week before" in cli("report", "--week", WEEK).stdout


@pytest.mark.parametrize("later_turns", [60, 2])
def test_compacting_is_advised_only_if_it_pays(session, history, later_turns):
    talk = Conversation(session)
    for context in [10_000] * 50 + [160_000] * later_turns:
        talk.turn(context)
    found = finding(history, "Compacting")
    if later_turns == 2:
        assert found is None
        return
    # The turn that grows the context reads only 10,000 tokens, so it can save no more.
    compaction = 160_000 * READ + 6000 * OUTPUT + 30_000 * (WRITE - READ)
    assert found.cost_usd == approx((59 * 130_000 + 10_000) * READ - compaction)
    assert "/autocompact" in found.advice


@pytest.mark.parametrize(("is_hour", "pause"), [(0, 600), (0, 10), (1, 600), (1, 10)])
def test_the_other_cache_lifetime_is_advised_only_if_it_pays(claude, history, is_hour, pause):
    for day in range(3):
        talk = Conversation(Transcript(claude))
        talk.at = day * DAY
        for nth in range(20):
            is_cold = nth == 0 or (pause > 300 and not is_hour)
            written = {"ephemeral_1h_input_tokens": 30_000 * is_cold * is_hour}
            talk.turn(
                30_000, read=0 if is_cold else None, pause=pause, usage={"cache_creation": written}
            )
    found = finding(history, "cache would cost less")
    premium = 3 * 30_000 * (HOUR_WRITE - WRITE)
    expected = {
        (0, 600): ('"1h"', approx(57 * 30_000 * (WRITE - READ) - premium, rel=0.001)),
        (1, 10): ('"5m"', approx(premium)),
    }
    assert (found and (found.advice.split()[2], found.cost_usd)) == expected.get((is_hour, pause))


def test_pauses_are_priced_net_of_compacting(session, history):
    talk = Conversation(session)
    talk.turn(10_000)
    for nth in range(60):
        talk.turn(150_000, **({"read": 0, "pause": 4000} if nth in (20, 30, 40) else {}))
    compacted = 150_000 * READ + 6000 * OUTPUT + 30_000 * (WRITE - READ)
    assert finding(history, "Pauses").cost_usd == approx(3 * (150_000 * (WRITE - READ) - compacted))


def test_an_unused_server_has_the_price_that_its_command_prints(session, history, cli):
    talk = Conversation(session)
    talk.load(4000, mcp__idle__find=40_000)
    for nth in range(60):
        talk.turn(11_000 + 100 * nth, **({"read": 0, "pause": 600} if nth % 10 == 9 else {}))
    found = finding(history, "idle")
    rows = json.loads(cli(*shlex.split(found.command)[1:], "--format", "json").stdout)
    assert [row["cost_usd"] for row in rows if row["name"] == "idle"] == [approx(found.cost_usd)]
    assert found.cost_usd == approx(10_000 * (7 * WRITE + 53 * READ), rel=0.01)


def test_an_agent_on_opus_is_priced_on_sonnet(claude, history):
    session = work(claude, 0, turns=50, model="claude-sonnet-4-5")
    for nth in range(3):
        session.run_agent(1000 + nth * 100, 5, "my reviewer", dimes=10)
    found = finding(history, "my reviewer")
    assert found.cost_usd == approx(3 * (1 - 0.6))
    assert found.command == "ccwatch show 'my reviewer' --since 2026-06-08 --until 2026-06-14"


def test_a_move_to_a_larger_model_is_a_finding(claude, history):
    work(claude, -7, turns=50, model="claude-haiku-4-5")
    work(claude, 0, turns=50)
    assert finding(history, "more expensive models").cost_usd == approx(50 * 0.04)


def test_versions_and_models_are_compared_on_prompts(claude, history):
    for day in range(5):
        work(claude, day, prompts=5, version="2.1.9")
        work(claude, day + 0.2, prompts=4, read=150_000, version="2.1.10")
    work(claude, 6, prompts=30, turns=2, model="claude-haiku-4-5", version="2.1.11")
    columns = ("client_version", "prompt_cost_usd", "prompt_turns", "start_tokens", "verdict")
    assert [tuple(row[name] for name in columns) for row in history.query("client-versions")] == [
        ("2.1.9", approx(0.05), 1, 100_000, "baseline"),
        ("2.1.10", approx(0.075), 1, 150_000, "more expensive"),
        ("2.1.11", approx(0.02), 2, 100_000, "too few to tell"),
    ]
    assert [(row["model"], row["prompts"], row["verdict"]) for row in history.query("models")] == [
        ("claude-opus-4-5", 45, "baseline"),
        ("claude-haiku-4-5", 30, "too few to tell"),
    ]


@pytest.mark.parametrize("command", [["report", "--week", WEEK], ["why", WEEK]])
def test_a_filtered_page_names_its_filter(claude, cli, command):
    work(claude, 0, turns=60, gitBranch="fix")
    work(claude, 0.1, turns=20, gitBranch="main")
    text = cli(*command, "--branch", "fix", "--model", "opus").stdout
    assert text.splitlines()[0].endswith(", branch fix, model opus") and "$3.00" in text
