import json
import os
import shlex
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from builder import START, Transcript, new_id, seconds_now
from support import count, fire, wait_until
from test_daemon import state
from test_docs import examples

from ccwatch import History, config, resources
from ccwatch.config import Home
from ccwatch.service.alerts import delivery, record
from ccwatch.service.alerts.alert import Alert
from ccwatch.service.alerts.monitor import Monitor

AWKWARD = "-a \"b\" 'c' $(touch ran) `touch ran` <i>&\\n é"


@pytest.fixture
def set_alerts(configure, scratch):
    append = f"cat >> {shlex.quote(str(scratch / 'received'))}"

    def write(text, command=append):
        configure(f"[alerts]\ncommand = {json.dumps(command)}\n{text}\n")

    return write


@pytest.fixture
def received(scratch):
    (scratch / "received").touch()
    return lambda: [json.loads(line) for line in (scratch / "received").read_text().splitlines()]


@pytest.fixture
def check(history, home, received):
    """Ingests and checks as a new process would. Returns the alerts that this sent."""

    def run():
        history.ingest()
        known, threads = len(received()), set(threading.enumerate())
        Monitor(Home(home)).check(config.load_for_ingest(Home(home)))
        for thread in set(threading.enumerate()) - threads:
            thread.join()
        return received()[known:]

    return run


def ago(minutes):
    return seconds_now() - minutes * 60


def problems(cli):
    return " ".join(
        p["problem"] for p in json.loads(cli("status", "--format", "json").stdout)["problems"]
    )


def ask_permission(session, home, at):
    payload = {"session_id": session.id, "tool_name": "Bash", "tool_input": {"command": "rm a"}}
    call = new_id("toolu")
    for event, more in (("PreToolUse", {"tool_use_id": call}), ("PermissionRequest", {})):
        file = home / "spool" / str(len(event))
        draft = home / "event"
        draft.write_text(f"{event} {session.id}\n{json.dumps(payload | more)}")
        os.utime(draft, (START.timestamp() + at,) * 2)
        draft.rename(file)
    return session.call(at, tool_use_id=call)


def hook_output(event, session_id, in_environment=True):
    done = subprocess.run(
        ["/bin/sh", resources.HOOKS / "feed.sh", event, "", "/bin/true"],
        input=json.dumps({"session_id": session_id}).encode(),
        env=os.environ | ({"CLAUDE_CODE_SESSION_ID": session_id} if in_environment else {}),
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout or "null")


def test_nothing_is_on_until_configured(check, session, home, cli):
    session.reply(ago(0), dimes=5000)
    assert check() == []
    assert not [*home.glob("alert*"), *home.glob("stopped")]
    assert "alerts are off" in cli("alerts", "test", exit_code=1).output


def test_a_session_alerts_once_and_counts_its_agents(check, set_alerts, session, home):
    set_alerts("session_usd = 1")
    session.reply(ago(600), dimes=6)
    session.reply(ago(1))
    assert check() == []
    session.run_agent(ago(1), 5, dimes=2)
    (alert,) = check()
    assert alert == {
        "kind": "session",
        "message": f"Session {session.id[:8]} in shop has cost $1.00.",
        "session_id": session.id,
        "project": "shop",
        "value": 1,
        "threshold": 1,
        "at": alert["at"],
    }
    session.reply(ago(0), dimes=20)
    assert check() == []
    saved = (home / "alerts.json").read_text()
    assert session.id[:8] not in saved and "shop" not in saved


def test_old_history_raises_nothing(check, set_alerts, session, history, home):
    set_alerts(
        "session_usd = 1\nhourly_usd = 1\nbudget_rate = 0.5\nwaiting_minutes = 5\n"
        "stop_session_usd = 1\n[budget]\nmonthly = 1"
    )
    history.ingest()
    session.reply(ago(45), dimes=100)
    ask_permission(session, home, ago(40))
    assert check() == []
    assert not (home / "alert-failed").exists()


def test_the_last_hour_alerts_again_only_after_a_quiet_hour(check, set_alerts, claude, monkeypatch):
    set_alerts("hourly_usd = 1")
    first, second = Transcript(claude), Transcript(claude)
    first.reply(ago(61), dimes=50)
    first.reply(ago(59), dimes=7)
    second.reply(ago(1), dimes=2)
    assert check() == []
    second.reply(ago(0), dimes=2)
    assert [(a["value"], a["session_id"]) for a in check()] == [(1.1, first.id)]

    def at_minute(minutes):
        clock = type("Clock", (), {"time": lambda: time.time() + minutes * 60})
        monkeypatch.setattr(record, "time", clock)
        return len(check())

    assert [at_minute(minutes) for minutes in (50, 100, 170)] == [0, 0, 1]


def test_a_budget_alerts_only_for_work_in_its_project(check, set_alerts, claude):
    set_alerts("budget_rate = 0.8\n[budget.projects.shop]\nmonthly = 1")
    shop, blog = Transcript(claude), Transcript(claude, "/home/dev/blog")
    shop.reply(ago(0), dimes=7)
    blog.reply(ago(0), dimes=50)
    assert check() == []
    shop.reply(ago(0))
    assert [(a["message"], a["session_id"]) for a in check()] == [
        ("80% of the month's budget for shop is used: $0.80 of $1.00.", shop.id)
    ]
    shop.reply(ago(0))
    assert check() == []


def test_a_usage_limit_alerts_once_per_window(check, set_alerts, session, cli):
    set_alerts("limit_rate = 0.9")
    session.reply(ago(0))
    check()
    now = time.time()

    def read(percent, hours_left):
        limit = {"used_percentage": percent, "resets_at": now + hours_left * 3600}
        payload = {"transcript_path": str(session.path), "rate_limits": {"five_hour": limit}}
        cli("statusline", input=json.dumps(payload))
        return [alert["value"] for alert in check()]

    assert [read(89, 1), read(91, 1), read(95, 1), read(99, -1), read(92, 4)] == [
        [],
        [0.91],
        [],
        [],
        [0.92],
    ]


def test_each_wait_alerts_once(check, set_alerts, claude, home):
    set_alerts("waiting_minutes = 5")
    check()
    short, long, answered = (Transcript(claude) for _ in range(3))
    ask_permission(short, home, ago(4))
    assert check() == []
    answered.result(ago(1), ask_permission(answered, home, ago(6)))
    assert check() == []
    ask_permission(long, home, ago(6))
    assert [(a["kind"], a["session_id"]) for a in check()] == [("waiting", long.id)]
    assert check() == []


def test_another_machines_session_is_left_to_it(check, set_alerts, scratch, cli):
    Transcript(scratch / "other-claude").reply(ago(0), dimes=50)
    (scratch / "other").mkdir()
    (scratch / "other" / "config.toml").write_text('machine = "other"')
    History(scratch / "other").ingest(scratch / "other-claude")
    set_alerts("session_usd = 1\nhourly_usd = 1\nbudget_rate = 1\n[budget]\nmonthly = 1")
    cli("db", "merge", scratch / "other" / "ccwatch.db")
    assert [alert["kind"] for alert in check()] == ["budget"]


def test_a_mistake_keeps_the_earlier_settings(check, set_alerts, session, cli):
    set_alerts("session_usd = 1")
    check()
    set_alerts("sesion_usd = 2")
    session.reply(ago(0), dimes=10)
    assert len(check()) == 1
    assert "sesion_usd" in problems(cli)


def test_the_daemon_alerts_on_rows_waits_and_failures_across_restarts(
    start, set_alerts, received, session, home, configure
):
    def kinds():
        return [alert["kind"] for alert in received()]

    set_alerts("session_usd = 1\nwaiting_minutes = 0.05")
    daemon = start("daemon")
    wait_until(lambda: state(home) == "watching")
    session.reply(ago(0), dimes=10)
    ask_permission(session, home, ago(0))
    wait_until(lambda: kinds() == ["session", "waiting"])
    daemon.terminate()
    daemon.wait()
    daemon = start("daemon")
    session.reply(ago(0))
    wait_until(lambda: count(home, "turns") == 3)
    configure("roots = [")
    wait_until(lambda: len(kinds()) > 2)
    daemon.terminate()
    daemon.wait()
    assert start("ingest", "--after-hook").wait() == 0
    assert kinds() == ["session", "waiting", "collection_stopped"]


def test_the_stop_hook_alerts_where_there_is_no_daemon(set_alerts, received, session, history):
    set_alerts("session_usd = 1")
    history.ingest()
    session.reply(ago(0), dimes=10)
    fire("Stop", {"session_id": session.id}, "", sys.executable)
    wait_until(lambda: [alert["session_id"] for alert in received()] == [session.id])


def test_a_command_that_hangs_does_not_hold_up_ingest(start, set_alerts, session, home, scratch):
    set_alerts(
        "session_usd = 1\ntimeout_seconds = 60",
        "touch started; until [ -e go ]; do sleep 0.1; done; exit 7",
    )
    start("daemon")
    session.reply(ago(0), dimes=10)
    try:
        wait_until((home / "started").exists)
        session.reply(ago(0))
        wait_until(lambda: count(home, "turns") == 2)
    finally:
        (home / "go").touch()
    wait_until((home / "alert-failed").exists)


def test_a_failed_command_shows_in_status_until_one_works(set_alerts, cli, received, home):
    set_alerts("", "exit 7")
    assert "exited with code 7" in cli("alerts", "test", exit_code=1).output
    assert "the alert command exited with code 7" in problems(cli)
    os.mkfifo(home / "pipe")
    pipe = os.open(home / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    set_alerts("timeout_seconds = 0.5", "sleep 600 > pipe & wait")
    cli("alerts", "test", exit_code=1)
    assert "did not finish within 0.5 s" in problems(cli)
    os.set_blocking(pipe, True)
    assert os.read(pipe, 1) == b""  # the command's child has gone too
    os.close(pipe)
    set_alerts("")
    cli("alerts", "test")
    assert "alert" not in problems(cli).replace(str(home.parent), "")
    assert [alert["kind"] for alert in received()] == ["test"]


def test_status_names_what_a_setting_lacks(set_alerts, cli):
    set_alerts("waiting_minutes = 5\nstop_session_usd = 1\nbudget_rate = 0.5")
    found = problems(cli)
    for text in ("needs the daemon", "needs ccwatch's hooks", "needs a budget"):
        assert text in found


def test_text_reaches_a_command_only_as_input(check, set_alerts, claude, home):
    set_alerts("session_usd = 1")
    name = "$(touch ran); `touch ran` \"é'"
    Transcript(claude, f"/home/dev/{name}").reply(ago(0), dimes=10)
    assert [alert["project"] for alert in check()] == [name]
    assert not (home / "ran").exists()


@pytest.mark.parametrize("program", ["notify-send", "osascript", "powershell.exe"])
def test_the_desktop_gets_text_as_data(program, scratch, configure, home, monkeypatch):
    configure("[alerts]")
    settings = config.load(Home(home)).alerts
    stand_in = scratch / "bin" / program
    stand_in.write_text(
        f"#!{sys.executable}\nimport json, sys\n"
        "json.dump([sys.argv[1:], sys.stdin.read()], open('shown', 'w'))"
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(scratch / "bin"))
    monkeypatch.setattr(delivery, "_POWERSHELL_FOLDER", str(scratch))
    monkeypatch.setattr(sys, "platform", "darwin" if program == "osascript" else "linux")
    assert delivery.send(Home(home), settings, Alert("test", AWKWARD)) is None
    arguments, given = json.loads((home / "shown").read_text())
    assert "touch" not in " ".join(arguments if program == "powershell.exe" else arguments[:-1])
    if program == "powershell.exe":
        assert given.isascii() and json.loads(given) == {"message": AWKWARD}
    elif program == "osascript":
        assert arguments[-2:] == ["--", AWKWARD]
    else:
        escaped = "-a \"b\" 'c' $(touch ran) `touch ran` &lt;i&gt;&amp;\\\\n é"
        assert arguments == ["--", "ccwatch", escaped]


def test_the_hook_stops_a_session_until_it_is_allowed(
    check, set_alerts, session, claude, cli, home
):
    set_alerts("stop_session_usd = 1")
    other = Transcript(claude)
    other.reply(ago(0), dimes=9)
    session.reply(ago(0), dimes=12)
    assert [alert["kind"] for alert in check()] == ["session_stopped"]
    answer = hook_output("PreToolUse", session.id)
    assert answer["continue"] is False
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert hook_output("PreToolUse", other.id) is None
    assert hook_output("PreToolUse", session.id, in_environment=False)["continue"] is False
    assert hook_output("PreToolUse", other.id, in_environment=False) is None
    spooled = [
        json.loads(file.read_text().partition("\n")[2]) for file in home.glob("spool/[0-9]*")
    ]
    assert sorted(each["session_id"] for each in spooled) == sorted([session.id, other.id] * 2)
    assert hook_output("PostToolUse", session.id).keys() == {"continue", "stopReason"}
    assert hook_output("Stop", session.id) is None
    assert session.id in cli("status").stdout
    assert "no stopped session" in cli("alerts", "allow", other.id, exit_code=2).output

    assert "until $2.20" in cli(*answer["stopReason"].split("run: ccwatch ")[1].split()).stdout
    session.reply(ago(0), dimes=9)
    assert check() == []
    assert hook_output("PreToolUse", session.id) is None
    session.reply(ago(0))
    assert len(check()) == 1
    assert hook_output("PreToolUse", session.id)["continue"] is False


@pytest.mark.parametrize("text", ["stop_session_usd = 5", ""])
def test_changing_the_limit_releases_a_session(check, set_alerts, session, home, text):
    set_alerts("stop_session_usd = 1")
    session.reply(ago(0), dimes=12)
    check()
    os.utime(home / "stopped" / session.id, (time.time() - 5,) * 2)
    set_alerts(text)
    assert hook_output("PreToolUse", session.id) is None
    check()
    assert not list(home.glob("stopped/*"))


def test_forget_and_purge_leave_no_mark(check, set_alerts, session, claude, home, cli):
    set_alerts("stop_session_usd = 1")
    kept = Transcript(claude)
    for each in (session, kept):
        each.reply(ago(0), dimes=12)
    check()
    cli("db", "forget", "--session", session.id, "--yes")
    check()
    assert os.listdir(home / "stopped") == [kept.id]
    cli("uninstall", "--purge", input="y\n")
    assert not home.exists()


def test_the_slack_example_against_a_local_server(configure, cli, monkeypatch):
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    (example,) = [text for text in examples("alerts.md", "toml") if "hooks.slack.com" in text]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        configure(
            example.replace("https://hooks.slack.com", f"http://127.0.0.1:{server.server_port}")
        )
        threading.Thread(target=server.handle_request, daemon=True).start()
        cli("alerts", "test")
    assert posted == [{"text": "This is a test alert from ccwatch."}]
