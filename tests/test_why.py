import json

import pytest
from builder import Transcript
from freezegun import freeze_time

DAY = 86400
LISTS = ("by_project", "by_session", "by_prompt", "by_agent", "by_model")


@pytest.fixture
def why(cli):
    return lambda *what: json.loads(cli("why", *what, "--format", "json").stdout)


def ordinary_day(claude, day, dimes=10):
    session = Transcript(claude)
    session.prompt(day * DAY)
    session.reply(day * DAY + 1, dimes)
    return session


@pytest.fixture
def spike(claude):
    """Eight days of $1, one freak day among them, and then a day of $1 plus $5.10 elsewhere."""
    for day in range(-8, 1):
        ordinary_day(claude, day, dimes=300 if day == -4 else 10)
    session = Transcript(claude, "/srv/my blog")
    session.prompt(100, "<system-reminder>x</system-reminder>Rewrite\neverything")
    session.run_agent(101, 60, "rewriter", dimes=50)
    return session


def test_the_excess_is_traced_to_its_cause(spike, why):
    day = why("2026-06-10")
    assert (day["cost_usd"], day["usual_usd"], day["excess_usd"]) == pytest.approx((6.1, 1, 5.1))
    for name in LISTS:
        assert sum(row["excess_usd"] for row in day[name]) == pytest.approx(5.1)
        assert sum(row["cost_usd"] for row in day[name]) == pytest.approx(6.1)
    assert day["by_project"][0]["project"] == "/srv/my blog"
    assert day["by_agent"][0]["agent_type"] == "rewriter"
    assert day["by_prompt"][0]["excerpt"] == "Rewrite everything"
    assert day["by_prompt"][0]["resume"] == f"cd '/srv/my blog' && claude --resume {spike.id}"


def test_without_the_transcript_there_is_no_excerpt(spike, why, cli):
    cli("ingest")
    spike.path.unlink()
    prompt = why("2026-06-10")["by_prompt"][0]
    assert (prompt["excess_usd"], prompt["excerpt"], prompt["resume"]) == (
        pytest.approx(5.1),
        None,
        None,
    )


def test_a_range_and_a_session(spike, why):
    days, session = why("2026-06-09..2026-06-10"), why(spike.id[:8])
    assert (days["usual_usd"], days["excess_usd"]) == pytest.approx((2, 5.1))
    assert (session["unit"], session["excess_usd"]) == ("session", pytest.approx(4.1))
    assert sum(row["excess_usd"] for row in session["by_agent"]) == pytest.approx(4.1)


def test_it_says_when_nothing_was_expensive_or_nothing_is_usual(spike, cli):
    assert cli("why", "2026-06-09").stdout.startswith("No more expensive than usual")
    assert "too few to say" in cli("why", "2026-06-03").stdout
    assert cli("why", "2026-06-20").stdout.startswith("Nothing was spent")


@freeze_time("2026-06-10 12:00")
def test_the_last_hours_are_compared_with_the_same_hours(claude, why):
    for day in range(-8, 1):
        ordinary_day(claude, day - 0.5, dimes=10)
        ordinary_day(claude, day + 0.01, dimes=30 if day == 0 else 2)
    assert [why(age)["usual_usd"] for age in ("24h", "2h30m")] == pytest.approx([1.2, 0.2])


def test_an_unpriced_day_is_not_called_ordinary(spike, cli):
    spike.reply(DAY, model="local-llm")
    text = cli("why", "2026-06-11").stdout
    assert text.startswith("Cannot tell") and "model local-llm" in text
    assert "$0.00" not in text and "Excess" not in text


def test_unpriced_days_do_not_lower_the_usual_cost(claude, why):
    for day in range(-3, 1):
        ordinary_day(claude, day)
        Transcript(claude).reply((day - 4) * DAY, model="local-llm")
    day = why("2026-06-10")
    assert (day["samples"], day["usual_usd"], day["excess_usd"]) == (3, 1, 0)
