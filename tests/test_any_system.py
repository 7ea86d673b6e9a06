"""Runs ccwatch as a user would, with nothing that needs POSIX. .ci/wine runs this file too."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from builder import Transcript, seconds_now
from support import count, select, wait_until

from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.ingest import heartbeat
from ccwatch.resources import COMMAND
from ccwatch.service.install.services import stop_daemon

IS_WINDOWS = sys.platform == "win32"


def run(*arguments, input="", **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=input.encode(),
        capture_output=True,
        env=os.environ | environment,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def spend(home):
    return select(home, "SELECT round(total(cost_usd), 6) FROM turns")[0][0]


def test_a_daemon_follows_a_growing_file(session, claude, home, start):
    session.reply(0)
    daemon = start("daemon", stdin=subprocess.DEVNULL)
    wait_until(lambda: (beat := heartbeat.read(Home(home))) and beat.is_current)
    session.reply(1, dimes=2)
    session.agent("a1").reply(2, dimes=4)
    wait_until(lambda: count(home, "turns") == 3)
    assert spend(home) == 0.7
    assert heartbeat.read(Home(home)).state == "watching"
    assert count(home, "files") == len([p for p in claude.rglob("*") if p.is_file()])
    # Wine cannot kill a process tree, so a job that is still starting would make a new database.
    wait_until(lambda: any(home.glob("backups/*.db")) and any(home.glob("reports/*.html")), 60)
    run("uninstall", "--purge", input="y\n")
    daemon.wait(30)
    assert not (home / "ccwatch.db").exists()


def test_purge_waits_for_a_program_that_has_the_database_open(session, home):
    session.reply(0)
    run("ingest")
    command = [*COMMAND, "uninstall", "--purge", "--yes"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with open(home / "ccwatch.db", "rb"):
        purge = subprocess.Popen(command, **pipes)
        with suppress(subprocess.TimeoutExpired):
            purge.wait(5)
    errors = purge.communicate()[1]
    assert purge.returncode == 0, errors
    assert not (home / "ccwatch.db").exists()


def test_the_installed_hooks_alone_keep_the_database_current(claude, home):
    session = Transcript(claude, version="2.1.358")
    session.result(2, call := session.call(0))
    run("install", "--no-service")
    hooks = json.loads((claude / "settings.json").read_bytes())["hooks"]
    session.reply(3)
    for event in ("PostToolUse", "Stop"):
        (hook,) = hooks[event][0]["hooks"]
        payload = {"session_id": session.id, "tool_use_id": call, "duration_ms": 800}
        command = [hook["command"], *hook["args"]] if IS_WINDOWS else ["sh", "-c", hook["command"]]
        done = subprocess.run(command, input=json.dumps(payload).encode(), capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    wait_until(lambda: count(home, "turns") == 2 and not locks.is_held(home / "hook.lock"))
    assert select(home, "SELECT run_ms FROM tool_calls") == [(800,)]
    assert list(json.loads(run("status", "--format", "json"))["hooks"].values()) == ["installed"]
    run("uninstall")
    assert not (claude / "settings.json").exists()


def test_the_python_hook_stops_a_session_over_its_limit(session, home, configure):
    configure('[alerts]\nstop_session_usd = 0.15\ncommand = "exit 0"')
    session.reply(seconds_now(), dimes=2)
    run("ingest", "--after-hook")
    answer = json.loads(run("hook", "PreToolUse", input="{}", CLAUDE_CODE_SESSION_ID=session.id))
    assert answer["continue"] is False
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    older = run("hook", "PostToolUse", input=json.dumps({"session_id": session.id}))
    assert json.loads(older).keys() == {"continue", "stopReason"}
    assert run("hook", "PostToolUse", input="{}", CLAUDE_CODE_SESSION_ID="another") == ""
    assert run("hook", "PostToolUse", input="not JSON") == run("hook") == ""
    wait_until(lambda: not list((home / "spool").glob("[0-9]*")) or run("ingest"))
    wait_until(lambda: not locks.is_held(home / "hook.lock"))


def test_backup_merge_and_restore(session, scratch, home):
    session.reply(0, dimes=3)
    run("db", "backup", scratch / "copy.db")
    run("db", "backup")
    other = {"CCWATCH_HOME": str(scratch / "other"), "CLAUDE_CONFIG_DIR": str(scratch / "theirs")}
    Transcript(scratch / "theirs").reply(0)
    run("ingest", **other)
    for _ in range(2):
        run("db", "merge", scratch / "copy.db", **other)
    assert spend(scratch / "other") == 0.4
    session.path.unlink()
    (home / "ccwatch.db").write_bytes(b"damaged" * 1000)
    run("db", "restore")
    assert spend(home) == 0.3


def test_restore_leaves_a_daemon_running(session, home, start):
    session.reply(0)
    run("db", "backup")
    start("daemon", stdin=subprocess.DEVNULL)
    wait_until(lambda: (beat := heartbeat.read(Home(home))) and beat.is_current)
    wait_until(lambda: list(home.glob("reports/*.html")))
    with (home / "ccwatch.db").open("r+b") as file:
        file.seek(4096)
        file.write(b"damage" * 50_000)
    try:
        assert "Moved the damaged" in run("db", "restore")
        session.reply(1)
        wait_until(lambda: count(home, "turns") == 2 and heartbeat.read(Home(home)))
    finally:
        assert stop_daemon(Home(home))


def test_two_machines_sync_through_a_folder(session, scratch, home):
    other = {"CCWATCH_HOME": str(scratch / "other"), "CLAUDE_CONFIG_DIR": str(scratch / "theirs")}
    for folder in (home, scratch / "other", scratch / "shared"):
        folder.mkdir()
        text = f"machine = '{folder.name}'\nsync_dir = '{scratch / 'shared'}'"
        (folder / "config.toml").write_text(text)
    session.reply(0)
    Transcript(scratch / "theirs").reply(0, dimes=2)
    for total in (0.3, 0.4):
        run("db", "sync")
        run("db", "sync", **other)
        assert spend(scratch / "other") == total
        session.reply(1)


def test_a_backup_never_replaces_the_database(cli, session, home):
    session.reply(0)
    cli("ingest")
    assert "database" in cli("db", "backup", "--force", home / "ccwatch.db", exit_code=2).stderr


def test_pipes_carry_utf8_and_arguments_stay_as_typed(claude, scratch):
    elsewhere = Transcript(scratch / "elsewhere", cwd="/home/dev/café-東京")
    elsewhere.reply(0)
    run("ingest", "-", input=elsewhere.path.read_text())
    lines = run("sql", "SELECT cwd, '*' AS star FROM sessions", "--format", "csv").splitlines()
    assert lines == ["cwd,star", "/home/dev/café-東京,*"]


def test_a_worktree_belongs_to_its_repository_and_can_be_excluded(claude, scratch, cli, configure):
    for name in ("shop", "secret"):
        (scratch / name / ".git" / "worktrees" / "fix").mkdir(parents=True)
        (scratch / f"{name}-fix").mkdir()
        pointer = (scratch / name / ".git" / "worktrees" / "fix").as_posix()
        (scratch / f"{name}-fix" / ".git").write_text(f"gitdir: {pointer}\n")
        for folder in (name, f"{name}-fix"):
            Transcript(claude, cwd=str(scratch / folder)).reply(0)
    configure(f"exclude = [{json.dumps(str(scratch / 'secret'))}]")
    rows = json.loads(cli("query", "cost-by-project", "--format", "json").stdout)
    assert [(row["project"], row["turns"]) for row in rows] == [(str(scratch / "shop"), 2)]
    query = ("query", "cost-by-project", "--format", "json", "--project", scratch / "shop-fix")
    assert json.loads(cli(*query).stdout) == rows


def test_a_lock_has_one_holder(scratch):
    path = scratch / "a.lock"
    with locks.exclusive(path, 0):
        assert locks.is_held(path)
        with pytest.raises(TimeoutError), locks.exclusive(path, 0):
            pass
    assert not locks.is_held(path)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", "$"),
        ("--help", "statusline"),
        ("cost --since 2026-06-01 --until 2026-06-30 --tz Asia/Tokyo", "$0.20"),
        ("show {id}", "$0.20"),
        ("report --since 2026-06-08 --until 2026-06-14", "$0.20"),
        ("report --since 2026-06-08 --until 2026-06-14 --format html", "<html"),
        ("why 2026-06-10", "$0.20"),
        ("profile session {id}", "$0.20"),
        ("context", "tokens"),
        ("request analyze {id}", "tokens"),
        ("prices list", "opus"),
        ("db schema", "turns"),
        ("db roots", "claude"),
        ("db export {scratch}/out", "5 files"),
        ("db forget --session {id} --yes", "1 session"),
    ],
)
def test_commands_answer(cli, session, scratch, command, expected):
    session.prompt(0)
    session.result(2, session.call(1))
    session.reply(3)
    cli("ingest")
    words = [word.format(id=session.id, scratch=scratch) for word in command.split()]
    assert expected in cli(*words).output


def test_the_status_line_and_the_demo(session):
    session.reply(seconds_now())
    run("ingest")
    assert "$0.10" in run("statusline", input=json.dumps({"session_id": session.id}))
    assert "$" in run("demo")


@pytest.mark.skipif(
    not (IS_WINDOWS and os.environ.get("CCWATCH_TEST_LOGON")),
    reason="writes this Windows user's Run key; set CCWATCH_TEST_LOGON=1 on a throwaway machine",
)
def test_the_daemon_starts_at_logon(session, home):
    import winreg

    def logon_command():
        path = r"Software\Microsoft\Windows\CurrentVersion\Run"
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
            return winreg.QueryValueEx(key, "ccwatch")[0]

    session.reply(0)
    try:
        assert "Daemon started" in run("install")
        wait_until(lambda: heartbeat.read(Home(home)))
        assert "already running" in run("install")
        assert stop_daemon(Home(home))
        session.reply(1)
        at_logon = {name: value for name, value in os.environ.items() if "CLAUDE" not in name}
        del at_logon["CCWATCH_HOME"]
        subprocess.run(logon_command(), env=at_logon, check=True)
        wait_until(lambda: count(home, "turns") == 2 and heartbeat.read(Home(home)))
    finally:
        run("uninstall")
    assert not locks.is_held(Home(home).daemon_lock)
    assert not list(Path(os.environ["LOCALAPPDATA"]).glob("*.pyw"))
    with pytest.raises(FileNotFoundError):
        logon_command()
