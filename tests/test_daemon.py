import json
import os
import shutil
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest
from builder import Transcript, new_id
from support import ONLY_HOOKS_KNOW, REPOSITORY, count, fire, select, tables, wait_until

from ccwatch import History
from ccwatch.config import Home
from ccwatch.ingest import heartbeat


def state(home):
    beat = heartbeat.read(Home(home))
    return beat and beat.state


@pytest.fixture
def daemon(start, home):
    process = start("daemon")
    wait_until(lambda: state(home) == "watching")
    return process


def has_turns(home, number):
    wait_until(lambda: count(home, "turns") == number)


def clean_tables(scratch):
    History(scratch / "clean").ingest()
    return tables(scratch / "clean", ONLY_HOOKS_KNOW)


def test_rows_arrive_by_themselves_from_a_root_that_appears_later(daemon, session, home):
    session.reply(0)
    has_turns(home, 1)
    session.run_agent(1, 5)
    wait_until(lambda: select(home, "SELECT runs, avg_cost_usd FROM agent_latency") == [(1, 0.1)])

    moved = session.path.parent.with_name("-elsewhere")
    session.path.parent.rename(moved)
    session.path = moved / session.path.name
    session.reply(10)
    has_turns(home, 4)


def test_a_subfolder_made_just_before_its_folder_moves_is_watched(daemon, session, home):
    session.reply(0)
    has_turns(home, 1)
    folder = session.path.parent
    moved = folder.with_name("-elsewhere")
    # Stopped, it hears of the new subfolder only when that name no longer exists.
    daemon.send_signal(signal.SIGSTOP)
    (folder / "sub").mkdir()
    folder.rename(moved)
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: select(home, "SELECT 1 FROM files WHERE path LIKE '%-elsewhere%'"))
    time.sleep(1.5)  # past the scan that follows a move

    other = Transcript(session.claude)
    other.path = moved / "sub" / other.path.name
    other.reply(1)
    has_turns(home, 2)


def test_one_instance_and_a_clean_exit(daemon, start, home):
    second = start("daemon")
    assert second.communicate()[1] == f"Error: a daemon is already running (process {daemon.pid})\n"
    daemon.terminate()
    assert (daemon.communicate(), daemon.returncode) == (("", ""), 0)
    assert not (home / "daemon.pid").exists()


def test_a_query_leaves_the_reading_to_a_current_daemon_only(
    session, daemon, home, scratch, monkeypatch
):
    session.reply(0)
    has_turns(home, 1)
    wait_until(lambda: heartbeat.read(Home(home)).roots)
    daemon.send_signal(signal.SIGSTOP)
    os.utime(home / "daemon.pid", (time.time() + 600,) * 2)
    Transcript(session.claude).reply(1)
    assert History().sql("SELECT count(*) FROM turns").rows == [(1,)]

    Transcript(scratch / "second").reply(2)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(scratch / "second"))
    daemon.kill()
    daemon.wait()
    assert History().sql("SELECT count(*) FROM turns").rows == [(3,)]


def test_it_learns_of_a_second_config_folder_from_a_hook(daemon, scratch, home):
    session = Transcript(scratch / "second")
    session.reply(0)
    fire(
        "Stop", {"session_id": session.id, "transcript_path": str(session.path)}, home, "/no/python"
    )
    has_turns(home, 1)
    session.reply(1)
    has_turns(home, 2)


def test_it_reloads_the_config_and_survives_a_broken_one(daemon, scratch, home, configure, cli):
    Transcript(scratch / "second").reply(0)
    configure("roots = [")
    wait_until(lambda: state(home) == "failing")
    assert "config.toml" in cli("status").stdout
    configure(f'roots = ["{scratch / "second"}"]')
    has_turns(home, 1)


@pytest.mark.parametrize("deleted", ["spool", "."])
def test_it_recovers_from_a_deleted_folder(session, daemon, home, deleted):
    session.reply(0)
    has_turns(home, 1)
    shutil.rmtree(home / deleted, ignore_errors=True)
    wait_until(lambda: (home / "spool" / ".open-until").exists() and state(home) == "watching")
    session.reply(1)
    fire("Stop", {"session_id": session.id}, home, "/no/python")
    has_turns(home, 2)
    wait_until(lambda: count(home, "stops") == 1)


def test_a_long_reader_does_not_block_it(session, daemon, home):
    with closing(sqlite3.connect(home / "ccwatch.db")) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM turns").fetchone() == (0,)
        session.reply(0)
        has_turns(home, 1)
        assert reader.execute("SELECT count(*) FROM turns").fetchone() == (0,)


@pytest.mark.skipif(sys.platform != "linux", reason="changes another process's limits")
def test_it_recovers_from_a_full_disk(session, daemon, home):
    from resource import RLIM_INFINITY, RLIMIT_FSIZE, prlimit

    prlimit(daemon.pid, RLIMIT_FSIZE, (2000, RLIM_INFINITY))
    session.reply(0)
    wait_until(lambda: state(home) == "failing")
    prlimit(daemon.pid, RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY))
    has_turns(home, 1)
    assert "disk" in (home / "daemon.log").read_text()


@pytest.mark.parametrize(
    ("sabotage", "expected_state"),
    [
        ("Observer.schedule = refuse", "polling"),
        ("watches._Forwarder.dispatch = lambda *_: None; tailer.RESCAN_SECONDS = 2", "watching"),
    ],
    ids=["watch limit", "lost events"],
)
def test_it_needs_no_events(session, start, home, scratch, sabotage, expected_state):
    (scratch / "sitecustomize.py").write_text(
        "from watchdog.observers import Observer\n"
        "from ccwatch.service.daemon import tailer, watches\n"
        "def refuse(*_, **__): raise OSError(28, 'inotify watch limit reached')\n" + sabotage
    )
    session.reply(0)
    start("daemon", env=os.environ | {"PYTHONPATH": str(scratch)})
    wait_until(lambda: state(home) == expected_state)
    session.reply(1)
    Transcript(session.claude).reply(2)
    has_turns(home, 3)


def test_it_restarts_after_an_upgrade(session, start, home, scratch):
    installed = scratch / "installed"
    for folder in ("ccwatch", "migrations", "sql"):
        shutil.copytree(REPOSITORY / folder, installed / folder)
    daemon = start("daemon", env=os.environ | {"PYTHONPATH": str(installed)})
    wait_until(lambda: state(home) == "watching")
    (installed / "migrations" / "9999_later.sql").write_text("CREATE TABLE later (id);")
    wait_until(lambda: count(home, "later") == 0)
    session.reply(0)
    has_turns(home, 1)
    assert daemon.poll() is None


def test_kill_9_at_random_moments_loses_nothing(claude, start, home, scratch):
    random = Random(1)
    for _ in range(120):  # 40 MB, so that a backfill with workers is among what gets killed
        session = Transcript(claude)
        for at in range(0, 100, 10):
            session.prompt(at, "x" * 33_000)
            session.run_agent(at + 1, 5)
    for at in range(1000, 1100, 10):
        daemon = start("daemon", start_new_session=True)
        time.sleep(random.uniform(0.1, 0.9))
        session.run_agent(at, 5)
        time.sleep(random.uniform(0, 0.02))
        random.choice([os.kill, os.killpg])(daemon.pid, signal.SIGKILL)
        daemon.wait()
    start("daemon")
    has_turns(home, 2 * 1210)
    wait_until(lambda: state(home) == "watching")
    assert tables(home, ONLY_HOOKS_KNOW) == clean_tables(scratch)
    assert select(home, "PRAGMA integrity_check") == [("ok",)]


def test_fifty_sessions_with_hooks_and_readers(claude, daemon, start, home, scratch):
    def work(session):
        common = {
            "session_id": session.id,
            "transcript_path": str(session.path),
            "tool_name": "Bash",
        }
        for at in range(4):
            call = {**common, "tool_use_id": new_id("toolu")}
            fire("PreToolUse", call)
            session.call(at, tool_use_id=call["tool_use_id"])
            fire("PostToolUse", call | {"duration_ms": 7})
            session.result(at + 0.5, call["tool_use_id"])
        fire("Stop", common, home, sys.executable)

    readers = [start("query", "tool-latency", "--format", "json") for _ in range(6)]
    with ThreadPoolExecutor(50) as pool:
        writing = [pool.submit(work, Transcript(claude)) for _ in range(50)]
        while not all(future.done() for future in writing):
            select(home, "SELECT * FROM daily_cost")
    assert [future.result() for future in writing] == [None] * 50
    for reader in readers:
        json.loads(reader.communicate()[0])
        assert reader.returncode == 0
    timed = "SELECT count(*) FROM tool_calls JOIN tool_timings t USING (id) WHERE status = 'ok'"
    wait_until(lambda: select(home, f"{timed} AND t.at AND tool_calls.run_ms = 7") == [(200,)])
    wait_until(lambda: count(home, "stops") == 50)
    assert tables(home, ONLY_HOOKS_KNOW) == clean_tables(scratch)
    assert "try again" not in (home / "daemon.log").read_text()


@pytest.mark.parametrize("linked", ["projects", "projects/-home-dev-shop"])
def test_a_linked_folder_is_watched(claude, scratch, start, home, linked):
    (scratch / "disk").mkdir()
    (claude / linked).parent.mkdir(parents=True)
    (claude / linked).symlink_to(scratch / "disk")
    start("daemon")
    wait_until(lambda: state(home) == "watching")
    time.sleep(1.5)  # past the scans with which it starts
    Transcript(claude).reply(0)
    has_turns(home, 1)


def test_once_it_has_missed_a_change_queries_no_longer_rely_on_it(session, scratch, start, home):
    (scratch / "sitecustomize.py").write_text(
        "from ccwatch.service.daemon import tailer, watches\n"
        "watches._Forwarder.dispatch = lambda *_: None\n"
        "tailer.RESCAN_SECONDS, tailer._MAX_EVENT_DELAY_SECONDS = 1, 0"
    )
    session.reply(0)
    start("daemon", env=os.environ | {"PYTHONPATH": str(scratch)})
    wait_until(lambda: state(home) == "watching")
    Transcript(session.claude).reply(1)
    wait_until(lambda: state(home) == "polling")
    assert not heartbeat.read(Home(home)).is_current
