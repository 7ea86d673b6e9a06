import json

import pytest
from builder import START, Transcript, seconds_now, stamp
from freezegun import freeze_time

HOUR = 3600


def reading(session, used, resets_at):
    limit = {"used_percentage": used, "resets_at": START.timestamp() + resets_at}
    return {
        "session_id": session.id,
        "transcript_path": str(session.path),
        "rate_limits": {"five_hour": limit},
    }


@pytest.fixture
def status_line(start):
    def run(payload):
        process = start("statusline", stdin=-1)
        stdout, stderr = process.communicate(
            payload if isinstance(payload, str) else json.dumps(payload)
        )
        assert (process.returncode, stderr, stdout.count("\n")) == (0, "", 1)
        return stdout.strip()

    return run


def test_the_status_line_shows_what_is_stored_and_never_ingests(
    session, history, status_line, configure
):
    configure("[budget]\ndaily = 2\nmonthly = 100")
    now = seconds_now()
    session.reply(now, 4)
    session.reply(0, 1)
    Transcript(session.claude).reply(now, 6)
    history.ingest()
    session.reply(now, 9)
    payload = reading(session, 42.4, now + 2 * HOUR + 330) | {
        "context_window": {"used_percentage": 31}
    }
    assert status_line(payload) == (
        "$0.50 session · $1.00 today · 50% of day budget · 5h 42% (2h 05m) · context 31%"
    )


@pytest.mark.parametrize(
    "payload", ["", "{", "[]", '{"rate_limits": {"five_hour": 3}, "context_window": 1}']
)
def test_the_status_line_never_fails_loudly(status_line, home, payload):
    assert status_line(payload) == "ccwatch: no data yet"
    assert not home.exists()


def test_limits_from_readings(session, history, status_line):
    """Half is gone after one hour, so the rest lasts another."""
    now = seconds_now() // 60 * 60
    session.reply(now - 1200, 3)
    Transcript(session.claude, "/srv/blog").reply(now - 600, 1)
    history.ingest()
    for used in (20, 50, 50):
        status_line(reading(session, used, now + 4 * HOUR))
    (window,) = history.query("limits")
    assert (window["source"], window["used_rate"], window["resets_at"]) == (
        "measured",
        0.5,
        stamp(now + 4 * HOUR),
    )
    assert window["left_ms"] == pytest.approx(HOUR * 1000, rel=0.05)
    assert (window["cost_usd"], window["project_rate"]) == pytest.approx((0.4, 0.75))


def test_limits_without_readings_are_inferred_blocks(session, history):
    for hours in (0.5, 4.9, 5.5, 30):
        session.reply(hours * HOUR)
    limit = [{"type": "text", "text": "You've hit your session limit"}]
    session.reply(6 * HOUR, 0, "<synthetic>", content=limit, isApiErrorMessage=True)
    assert [
        (r["source"], r["started_at"], r["turns"], r["limit_hits"]) for r in history.query("limits")
    ] == [
        ("inferred", stamp(30 * HOUR), 1, 0),
        ("inferred", stamp(5 * HOUR), 1, 1),
        ("inferred", stamp(0), 2, 0),
    ]


def test_install_sets_a_status_line_but_overwrites_none(cli, claude):
    settings = claude / "settings.json"
    cli("install")
    cli("install", "--statusline")
    assert "ccwatch statusline" in json.loads(settings.read_text())["statusLine"]["command"]
    cli("uninstall")
    assert not settings.exists()
    settings.write_text('{"statusLine": {"command": "mine"}}')
    assert "already has a status line" in cli("install", "--statusline").stdout
    cli("uninstall")
    assert json.loads(settings.read_text()) == {"statusLine": {"command": "mine"}}


@freeze_time("2026-06-11 12:00")  # half of the week has gone
def test_budgets(session, cli, configure):
    def check(exit_code):
        rows = json.loads(cli("budget", "--format", "json", exit_code=exit_code).stdout)
        return [
            (row["project"], row["cost_usd"], row["forecast_usd"], row["status"]) for row in rows
        ]

    configure("[budget]\nweekly = 5\n[budget.projects.blog]\ndaily = 1")
    session.reply(0, 10)
    assert check(0) == [(None, 1, None, "ok"), ("blog", 0, None, "ok")]
    assert "blog fits no project" in cli("budget").stderr
    session.reply(-86400, 10)
    Transcript(session.claude, "/srv/blog").reply(86400, 15)
    assert check(1) == [(None, 3.5, 7, "heading over"), ("blog", 1.5, None, "over")]


def test_a_misspelt_budget_is_refused(cli, configure):
    configure("[budget]\nweeky = 5")
    assert "Did you mean weekly?" in cli("budget", exit_code=1).stderr


def test_top(session, cli):
    now = seconds_now()
    Transcript(session.claude, "/srv/old").reply(now - 2 * 86400)
    session.call(now - 90, "AskUserQuestion", dimes=25)
    lines = cli("top").stdout.splitlines()
    assert ["Per", "hour", "$5.00"] in [line.split()[:3] for line in lines]
    in_sessions, in_running = (line.split() for line in lines if session.id[:8] in line)
    assert in_sessions[1:6] == ["waiting", "shop", "$2.50", "250.0k", "25.0%"]
    assert in_running[-1] == "AskUserQuestion"
    assert not any("old" in line.split() for line in lines)
