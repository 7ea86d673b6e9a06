import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from builder import Transcript
from support import count, select, tables, wait_until

from ccwatch import History, resources
from ccwatch.db import writer
from ccwatch.facts import ITEM_KINDS
from ccwatch.ingest import backlog, catch_up, files
from ccwatch.parse import transcript
from ccwatch.resources import PARSER_VERSION


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize("command", [["ingest"], ["query", "prices", "--no-ingest"], ["daemon"]])
@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
def test_a_file_that_is_not_ours_is_left_alone(session, home, history, start, kind, command):
    session.reply(0)
    database = home / "ccwatch.db"
    home.mkdir()
    if kind == "text":
        database.write_text("my notes\n" * 100)
    elif kind == "foreign":
        execute(database, "CREATE TABLE recipes (name)")
    else:
        history.ingest()
        execute(database, "PRAGMA user_version = 999")
    before = database.read_bytes()
    process = start(*command)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert ("newer ccwatch" if kind == "newer" else "not a ccwatch database") in line
    assert database.read_bytes() == before


def test_commands_started_at_once_all_succeed(claude, start, home):
    for _ in range(30):
        Transcript(claude).run_agent(0, 5)
    processes = [start("sql", "SELECT count(*) FROM turns", "--format", "csv") for _ in range(6)]
    assert [process.communicate() for process in processes] == [("count(*)\n60\n", "")] * 6


def test_a_full_disk_loses_nothing_and_queries_still_answer(claude, start, home, history):
    Transcript(claude).reply(0)
    history.ingest()
    later = Transcript(claude)
    for at in range(500):
        later.reply(at)

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    ingest = start("ingest", preexec_fn=fill_disk)
    (line,) = ingest.communicate()[1].splitlines()
    assert ingest.returncode == 1 and "disk" in line
    query = start("sql", "SELECT count(*) FROM turns", "--format", "csv", preexec_fn=fill_disk)
    stdout, stderr = query.communicate()
    assert (query.returncode, stdout) == (0, "count(*)\n1\n") and "out of date" in stderr
    assert history.ingest().turns == 500


def test_a_read_only_folder_still_answers(session, history, cli, monkeypatch):
    """Permissions do not bind root, so the refusal is staged where the first write happens."""
    session.reply(0)
    history.ingest()
    session.reply(1)

    def refuse(*_):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(writer.locks, "exclusive", refuse)
    result = cli("sql", "SELECT count(*) FROM turns", "--format", "csv")
    assert result.stdout == "count(*)\n1\n" and "read-only file system" in result.stderr
    assert "read-only file system" in cli("ingest", exit_code=1).stderr


def test_a_suspended_writer_is_named_and_queries_still_answer(session, history, cli):
    session.reply(0)
    history.ingest()
    session.reply(1)
    script = """
import os, signal
from ccwatch.config import Home
from ccwatch.db.writer import Writer
with Writer(Home.find()).transaction():
    os.kill(os.getpid(), signal.SIGSTOP)"""
    with subprocess.Popen([sys.executable, "-c", script]) as suspended:
        try:
            os.waitpid(suspended.pid, os.WUNTRACED)
            result = cli("sql", "SELECT count(*) FROM turns", "--format", "csv")
        finally:
            suspended.kill()
    assert result.stdout == "count(*)\n1\n" and f"kill -CONT {suspended.pid}" in result.stderr


def test_side_files_become_writable_again_with_the_database(session, history, home):
    session.reply(0)
    history.ingest()
    side_file = home / "ccwatch.db-shm"
    with closing(sqlite3.connect(home / "ccwatch.db")) as db:  # keeps the file from being deleted
        db.execute("PRAGMA user_version")
        side_file.chmod(0o400)
        with closing(writer.Writer(history.home)):
            assert side_file.stat().st_mode & 0o777 == 0o600


def test_ctrl_c_ends_an_endless_query(start, home):
    process = start(
        "sql", "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    )
    wait_until(lambda: (home / "spool").exists())
    process.send_signal(signal.SIGINT)
    assert process.communicate() == ("", "Error: interrupted; nothing that was stored is lost\n")
    assert process.returncode == 130


def test_an_interrupted_ingest_stores_no_partial_rows(session, cli, home, scratch, monkeypatch):
    session.run_agent(0, 5)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("ccwatch.store.store._move_cursors", interrupt)
        cli("ingest", exit_code=130)
    assert count(home, "turns") == 0
    cli("ingest")
    History(scratch / "clean").ingest()
    assert tables(home) == tables(scratch / "clean")


def test_views_of_the_user_survive_when_ours_are_made_again(history, home):
    history.ingest()
    execute(
        home / "ccwatch.db",
        """CREATE VIEW mine AS SELECT 1; DROP VIEW daily_cost;
        UPDATE settings SET value = 'older' WHERE name = 'views'""",
    )
    assert history.sql("SELECT count(*) FROM mine LEFT JOIN daily_cost").rows == [(1,)]


def test_a_newer_parser_replaces_and_retracts_only_what_is_still_on_disk(
    claude, history, home, monkeypatch
):
    kept, deleted = Transcript(claude), Transcript(claude)
    for session in (kept, deleted):
        session.prompt(0)
        session.reply(1, dimes=4)
    history.ingest()
    deleted.path.unlink()

    def halving(reading, row, read=transcript._HANDLERS["assistant"]):
        row.message.usage.input_tokens //= 2
        read(reading, row)

    monkeypatch.setitem(transcript._HANDLERS, "assistant", halving)
    monkeypatch.setitem(transcript._HANDLERS, "user", lambda *_: None)
    for module in (backlog, catch_up, files, resources):
        monkeypatch.setattr(module, "PARSER_VERSION", PARSER_VERSION + 1)
    history.ingest()
    assert dict(select(home, "SELECT session_id, input_tokens FROM turns")) == {
        kept.id: 20_000,
        deleted.id: 40_000,
    }
    assert select(home, "SELECT session_id FROM prompts") == [(deleted.id,)]
    assert select(home, "PRAGMA foreign_key_check") == []


def test_each_code_of_a_context_item_shows_as_its_kind(history, home):
    history.ingest()
    with closing(sqlite3.connect(home / "ccwatch.db")) as db:
        codes = [(code,) for code in range(len(ITEM_KINDS))]
        db.executemany("INSERT INTO context_items VALUES (1, ?1, 1, ?1, '', 0, 0, 1)", codes)
        assert tuple(kind for (kind,) in db.execute("SELECT kind FROM context_items")) == ITEM_KINDS
