"""Collection never stops without a sign, and a mistake in budgets or prices does not stop it."""

import json
import subprocess
import sys

import pytest
from builder import seconds_now
from support import count, fire, select, wait_until

from ccwatch import resources
from ccwatch.db import locks

STOPPED = "ccwatch is not collecting"


@pytest.fixture
def settings(cli, session, claude):
    session.reply(seconds_now())
    cli("install", "--no-service", "--statusline")
    return claude / "settings.json"


@pytest.fixture
def status_line(settings):
    def run():
        command = json.loads(settings.read_text())["statusLine"]["command"]
        done = subprocess.run(
            ["/bin/sh", "-c", command], input="{}", capture_output=True, text=True, check=True
        )
        return done.stdout

    return run


def stop(session, home, python=sys.executable):
    fire("Stop", {"session_id": session.id}, home, python)


def test_a_healthy_installation_says_nothing(cli, status_line):
    assert status_line() == "$0.10 today\n"
    assert cli("cost").stderr == ""


@pytest.mark.parametrize("gone", [sys.executable, str(resources.HOOKS)])
def test_hooks_whose_files_are_gone(cli, settings, status_line, gone):
    settings.write_text(settings.read_text().replace(gone, "/old/venv"))
    assert "not collecting" in status_line()
    assert "need /old/venv" in cli("cost").stderr
    assert "need /old/venv" in cli("status").stdout
    cli("install", "--no-service")
    assert (status_line(), cli("cost").stderr) == ("$0.10 today\n", "")


@pytest.mark.parametrize("python", ["/no/python", "false"], ids=["gone", "without ccwatch"])
def test_a_hook_that_cannot_start_ccwatch(cli, session, home, status_line, python):
    stop(session, home, python)
    wait_until(lambda: STOPPED in status_line())
    for _ in range(2):  # a command that works does not prove that the hooks do
        assert f"could not run {python}" in cli("cost").stderr
    assert f"could not run {python}" in cli("status").stdout
    stop(session, home)
    wait_until(lambda: status_line() == "$0.10 today\n")


@pytest.mark.parametrize("collector", ["hook", "daemon"])
def test_a_mistake_in_exclude(cli, session, home, status_line, configure, start, collector):
    configure('exclude = ["clients/acme"]')
    session.reply(seconds_now())
    if collector == "hook":
        stop(session, home)
    else:
        assert start("daemon").wait() == 1
    wait_until(lambda: STOPPED in status_line())
    assert "today" not in status_line() and count(home, "turns") == 1
    assert cli("status").stdout.count("clients/acme") == 1
    configure("")
    assert cli("cost").stderr == ""
    assert status_line() == "$0.20 today\n"


def test_a_damaged_database(cli, session, home, status_line):
    database = home / "ccwatch.db"
    data = database.read_bytes()
    database.write_bytes(data[:100] + bytes(len(data) - 100))
    assert "damaged" in status_line()
    stop(session, home)
    wait_until(lambda: STOPPED in status_line())
    assert "damaged" in cli("cost", exit_code=1).stderr
    assert json.loads(cli("status", "--format", "json", exit_code=1).stdout)["is_stopped"]


def test_a_second_home_takes_the_hooks_only_when_told_to(cli, settings, home, scratch):
    second = {"CCWATCH_HOME": str(scratch / "second")}
    before = settings.read_text()
    assert str(home) in cli("install", env=second, exit_code=1).stderr
    assert settings.read_text() == before
    cli("install", "--replace", env=second)
    assert cli("cost", env=second).stderr == ""
    assert f"now feed {scratch / 'second'}" in cli("cost").stderr
    assert f"now feed {scratch / 'second'}" in cli("status").stdout
    assert STOPPED in cli("statusline", input="{}").stdout


def test_hooks_that_were_deleted(cli, settings):
    settings.write_text("{}")
    assert "hooks are gone" in cli("cost").stderr
    cli("uninstall")
    assert cli("cost").stderr == ""


GOOD_PRICES = '[[prices]]\nmodel = "claude-opus-4-8"\ninput = 0\noutput = 0\n'
GOOD_BUDGET = "[budget]\ndaily = 5\n"


@pytest.mark.parametrize(
    "text",
    [
        GOOD_PRICES + "[budget]\ndaily = $5\n",
        GOOD_PRICES + "[budget]\ndayly = 5\n",
        GOOD_PRICES + "[budgets]\ndaily = 5\n",
        'budget = "5"\n' + GOOD_PRICES,
        GOOD_BUDGET + '[[prices]]\nmodel = "x"\ninput = 3,50\n',
        GOOD_BUDGET + '[[prices]]\nmodel = "x"\ninput = 3\n',
        "[budget\n[[prices]]\ninput = -1\n",
    ],
)
def test_wrong_budgets_or_prices_leave_the_stored_ones_in_use(
    cli, session, home, status_line, configure, text
):
    configure(GOOD_PRICES + GOOD_BUDGET)
    cli("ingest")
    stored = ("SELECT * FROM budgets", "SELECT * FROM price_periods")
    before = [select(home, query) for query in stored]
    configure(text)
    session.reply(seconds_now())
    stop(session, home)
    wait_until(lambda: "mistake in config.toml" in status_line())
    assert count(home, "turns") == 2
    assert [select(home, query) for query in stored] == before
    assert "config.toml" in cli("ingest").stderr
    assert "Collection goes on" in cli("status").stdout


def test_a_new_database_is_filled_despite_wrong_prices(cli, session, home, configure):
    configure('exclude = ["/srv"]\n[[prices]]\ninput = 1')
    session.reply(0)
    cli("cost", exit_code=1)
    assert select(home, "SELECT cost_usd FROM turns") == [(pytest.approx(0.1),)]


@pytest.mark.parametrize(
    "text",
    [
        '[budget]\ndaily = 5\nexclude = ["/home"]',
        '[budget]\ndaily = 5\nexlude = ["/home"]',
        '[[prices]]\nmodel = "x"\n"Excludes" = ["/home"',
        'exclude = ["/home"\n[budget]\ndaily = 5',
        'exclude = "/home"\n[budget]\ndaily = $5',
        '[budget]\ndaily = $5\n[exclude]\npaths = ["/home"]',
    ],
)
def test_nothing_is_stored_while_exclude_may_be_wrong(cli, session, home, configure, text):
    configure(text)
    session.reply(0)
    assert "config.toml" in cli("ingest", exit_code=1).stderr
    assert not count(home, "turns")


def test_hooks_take_the_daily_backup_and_purge_deletes_it(cli, session, home, settings):
    stop(session, home)
    wait_until(lambda: list(home.glob("backups/*.db")) and not locks.is_held(home / "hook.lock"))
    cli("uninstall", "--purge", "--yes")
    assert not home.exists()
