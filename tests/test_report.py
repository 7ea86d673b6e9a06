import json
from datetime import UTC, datetime, timedelta

import pytest
from builder import START, Transcript, seconds_now
from freezegun import freeze_time
from support import wait_until

from ccwatch import Filters
from ccwatch.reports.weekly.archive import save_reports


def at(moment):
    return (datetime.fromisoformat(moment).replace(tzinfo=UTC) - START).total_seconds()


@pytest.fixture
def report(cli):
    return lambda *options: json.loads(cli("report", "--format", "json", *options).stdout)


@freeze_time("2026-01-07")
def test_the_last_full_week_across_new_year(session, report, history):
    for moment, dimes in [
        ("2025-12-28T23:59:59", 1),
        ("2025-12-29T00:00:00", 2),
        ("2026-01-04T23:59:59", 4),
        ("2026-01-05T00:00:00", 8),
    ]:
        session.reply(at(moment), dimes)
    week = report()
    assert (week["first_day"], week["last_day"], week["is_partial"]) == (
        "2025-12-29",
        "2026-01-04",
        False,
    )
    figures = (week["cost_usd"], week["previous_cost_usd"], week["change_rate"])
    assert figures == pytest.approx((0.6, 0.1, 5))
    assert week["previous_recorded_since"] == "2025-12-28"
    assert report("--week", "2026-01-05")["previous_recorded_since"] is None
    assert [row["cost_usd"] for row in week["trend"][-3:]] == pytest.approx([0, 0.1, 0.6])
    assert [day["cost_usd"] for day in week["days"]] == pytest.approx([0.2, 0, 0, 0, 0, 0, 0.4])
    assert (
        report("--month")["cost_usd"]
        == report("--month", "2025-12")["cost_usd"]
        == pytest.approx(0.3)
    )
    assert report("--week", "2026-01-06")["cost_usd"] == pytest.approx(0.8)


@freeze_time("2026-03-29 10:00")  # noon in Berlin, on the day the clocks went forward
def test_a_partial_week_is_compared_up_to_the_same_local_time(session, report):
    session.reply(at("2026-03-22T10:59"), 1)  # 11:59 the Sunday before
    session.reply(at("2026-03-22T11:01"), 2)
    session.reply(at("2026-03-22T23:30"), 4)  # already Monday
    week = report("--week", "this", "--tz", "Europe/Berlin")
    assert (week["is_partial"], week["cost_usd"], week["previous_cost_usd"]) == (True, 0.4, 0.1)


@freeze_time("2026-06-17")
def test_an_empty_previous_week_gives_no_percentage_and_little_data_no_findings(
    session, report, cli
):
    session.reply(0)
    assert (report()["change_rate"], report()["why_changed"]) == (None, [])
    text = cli("report").stdout
    assert "nothing to compare with" in text and "Too little data" in text
    assert "Nothing was used" in cli("report", "--week", "this").stdout
    assert "nothing to report" in cli("report", "--week", "2026-07-01", exit_code=2).stderr


def test_cache_figures_count_the_writes(session, history):
    """Uncached, a million tokens cost $5. Here 900,000 reads cost $0.45 and 100,000 writes $0.625."""
    usage = {"cache_read_input_tokens": 900_000, "cache_creation_input_tokens": 100_000}
    session.reply(0, 0, usage=usage)
    week = history.report("2026-06-10")
    assert (week.cache_hit_rate, week.cache_saved_usd) == pytest.approx((0.9, 3.925))


def test_every_split_equals_the_saved_query(claude, history):
    for nth in range(12):
        session = Transcript(claude, f"/srv/{nth}")
        session.prompt(nth * 9000)
        session.run_agent(nth * 9000 + 1, 5, dimes=nth)
        session.total(started=0, dimes=nth + 2)
    week = history.report("2026-06-10")
    (saved,) = history.query("weekly-cost")
    assert (week.cost_usd, week.unlogged_usd, week.turns) == pytest.approx((9, 1.2, 24))
    for rows in (week.by_project, week.by_model, week.by_agent, week.days):
        assert sum(row["cost_usd"] for row in rows) == pytest.approx(saved["cost_usd"])
    assert [row["project"] for row in week.sessions] == [row["project"] for row in week.prompts]
    assert history.report("2026-06-10", Filters(project="3")).cost_usd == pytest.approx(0.5)


def test_findings_carry_their_evidence_and_price(session, history):
    for nth in range(20):
        session.run_agent(nth * 200, 30, "flaky", dimes=2, error=nth < 5)
        call = session.call(nth * 200 + 50, input={"command": "git push"})
        session.row("call-started", nth * 200 + 80, toolUseId=call)
        session.result(nth * 200 + 81, call, permissionDecision={"source": "user_temporary"})
    failing, waiting = history.report("2026-06-10").findings
    assert (failing.cost_usd, failing.time_ms) == (pytest.approx(1), 150_000)
    assert "5 runs failed, 25%" in failing.evidence
    assert (waiting.time_ms, "git" in waiting.title) == (600_000, True)


@pytest.mark.parametrize("command", [["report", "--week", "2026-06-10"], ["why", "2026-06-10"]])
def test_names_stay_text(claude, cli, command):
    session = Transcript(claude, "/srv/<script>")
    session.prompt(0, "\x1b[2J<img src=x>")
    session.run_agent(1, 5, "[red]\x1b[2J")
    shown = {name: cli(*command, "--format", name).stdout for name in ("table", "markdown", "html")}
    assert not any("\x1b" in text for text in shown.values())
    assert "[red]" in shown["table"] and r"\[red\]" in shown["markdown"]
    assert "&lt;script&gt;" in shown["html"]
    assert "<script" not in shown["html"] and "<img" not in shown["html"]


def test_the_daemon_leaves_each_finished_week_without_any_prompt(session, start, home):
    session.prompt(0, "zebra-marker")
    session.reply(1)
    session.reply(14 * 86400)
    start("daemon")
    wait_until(lambda: len(list(home.glob("reports/*.html"))) == 2)
    page = (home / "reports" / "2026-06-08.html").read_text()
    assert "$0.10" in page and "zebra-marker" not in page


def test_a_saved_week_is_written_again_when_it_changes(session, history):
    for dimes, total in ((1, "$0.10"), (50, "$5.10")):
        session.reply(dimes, dimes)
        history.ingest()
        assert (save_reports(history.home), save_reports(history.home)) == (1, 0)
        assert total in (history.home.reports / "2026-06-08.html").read_text()


def test_an_unpriced_week_is_not_a_saving(session, report, cli):
    session.reply(-7 * 86400, dimes=10)
    session.reply(0, model="local-llm")
    week = report("--week", "2026-06-10")
    unknown = [week[name] for name in ("cost_usd", "change_rate", "cache_saved_usd")]
    assert [*unknown, week["days"][2]["cost_usd"], week["trend"][-1]["cost_usd"]] == [None] * 5
    lines = cli("report", "--week", "2026-06-10").stdout.splitlines()
    assert ["Wed", "10", "-"] in map(str.split, lines)
    assert any("█? 8 Jun" in line for line in lines) and "-100%" not in "".join(lines)
    assert ">?</text>" in cli("report", "--week", "2026-06-10", "--format", "html").stdout

    session.reply(1)
    week = report("--week", "2026-06-10")
    assert (week["cost_usd"], week["change_rate"]) == (0.1, None)
    assert week["by_project"][0]["change_usd"] is None
    assert "$0.10 + unpriced" in cli("report", "--week", "2026-06-10").stdout
    assert "the week before: $0.10 + unpriced" in cli("report", "--week", "2026-06-17").stdout


def test_a_month_is_compared_with_the_plan(session, configure, cli):
    configure("plan_usd = 20")
    session.reply(0, dimes=500)
    assert "your use is worth 2.5 times that" in cli("report", "--month", "2026-06-10").stdout
    assert "Plan" not in cli("report", "--week", "2026-06-10").stdout


def test_open_limit_windows_are_in_the_report_and_the_glance(session, cli):
    now = datetime.now(UTC)
    session.reply(seconds_now() - 60)
    cli("ingest")
    week = {"used_percentage": 92, "resets_at": (now + timedelta(days=2)).timestamp()}
    payload = {"transcript_path": str(session.path), "rate_limits": {"seven_day": week}}
    cli("statusline", input=json.dumps(payload))
    for page in (cli().stdout, cli("report", "--week", "this").stdout):
        assert "Weekly limit: 92% used" in page
        assert "at this pace you reach the limit" in " ".join(page.split())
