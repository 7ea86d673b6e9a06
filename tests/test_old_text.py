"""Upgrading removes the typed text and the secrets that format 1 stored."""

import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest
from machines import Machine
from support import REPOSITORY

from ccwatch.db.writer import Writer
from ccwatch.store.forget import old_text

TITLES = {
    "zebra first (Branch)": None,
    "zebra first (Branch 12) ⑂ zebra again": None,
    "⑂ zebra untitled": None,
    "Shop work ⑂ zebra ⑂ zebra": "Shop work",
    "Fix (Branch office 2)": "Fix (Branch office 2)",
}
REMOTES = {
    "https://me:zebra/1@example.com/shop.git": "https://example.com/shop.git",
    "https://me:zebra/2": None,  # it was cut at a # in the password
    "me:zebra/3@example.com:blog": "example.com:blog",
    "ssh://example.com:22/wiki": "ssh://example.com:22/wiki",
    "/srv/me@work/notes": "/srv/me@work/notes",
}


@pytest.fixture
def old(scratch):
    """A format 1 home with that text in its database, a backup, its snapshot and a report."""
    machine = Machine(scratch, "old")
    fixture = REPOSITORY / "tests" / "formats" / "1.db.gz"
    machine.database.write_bytes(gzip.decompress(fixture.read_bytes()))
    snapshot = scratch / "sync" / "old.db"
    with closing(sqlite3.connect(machine.database)) as db, db:
        db.execute("PRAGMA secure_delete = OFF")
        for number, title in enumerate(TITLES):
            query = "INSERT INTO sessions (session_id, title, title_rank) VALUES (?, ?, 7)"
            db.execute(query, [f"t{number}", title])
        place, cwd, owner = db.execute(
            "SELECT p.id, cwd, machine FROM places p JOIN roots r ON r.id = root_id"
        ).fetchone()
        for number, remote in enumerate(REMOTES):
            folder = f"/srv/{number}" if number else cwd
            db.execute("INSERT INTO directories VALUES (?1, ?2, ?2, ?3)", [owner, folder, remote])
        project = "me/zebra/1@example.com/shop"
        db.execute("INSERT INTO projects VALUES (?, 'shop', ?)", [project, next(iter(REMOTES))])
        db.execute("UPDATE places SET project = ? WHERE id = ?", [project, place])
        db.execute("INSERT OR REPLACE INTO settings VALUES ('snapshot', ?)", [str(snapshot)])
        db.executescript("""
            INSERT INTO threads (id, session_id, agent_id, agent_type, description)
            VALUES (1, 't0', 'a1', 'fork', 'zebra task');
            INSERT INTO agent_invocations
                (id, session_id, at, agent_type, description, kind, status, thread_id, place_id)
            SELECT 1, 't0', at, 'fork', 'zebra task', 'unlinked', 'ok', 1, id FROM places LIMIT 1;
            UPDATE hook_runs SET program = 'zebra';
            UPDATE files SET state = CAST('zebra' AS BLOB);
            CREATE TABLE freed AS SELECT replace(hex(zeroblob(90000)), '00', 'zebra');
            DROP TABLE freed;
        """)
    for copy in (snapshot, machine.home / "backups" / "mine.db"):
        copy.parent.mkdir()
        shutil.copy(machine.database, copy)
    (machine.home / "reports").mkdir()
    (machine.home / "reports" / "2026-06-08.html").write_text("zebra first (Branch)")
    return machine


def holding_text(folder):
    return {p.name for p in folder.rglob("*") if p.is_file() and b"zebra" in p.read_bytes()}


def assert_only_the_text_is_gone(machine):
    titles = machine.select(
        "SELECT title FROM sessions WHERE session_id GLOB 't?' ORDER BY session_id"
    )
    assert [title for (title,) in titles] == list(TITLES.values())
    assert machine.select("SELECT 1 FROM places WHERE project IS NULL") == []
    assert machine.select("PRAGMA foreign_key_check") == []


def test_no_file_keeps_the_old_text(scratch, old):
    assert len(holding_text(scratch)) == 4
    old.ingested()
    assert holding_text(scratch) == set()
    assert_only_the_text_is_gone(old)
    assert {remote for (remote,) in old.select("SELECT remote FROM directories")} == {
        *REMOTES.values()
    }
    turns = old.select("SELECT count(*) FROM turns")
    for name in ("mine.db", "ccwatch-format-1.db"):
        with closing(sqlite3.connect(old.home / "backups" / name)) as backup:
            assert backup.execute("PRAGMA user_version").fetchone() == (1,)
            assert backup.execute("SELECT count(*) FROM turns").fetchall() == turns


def test_a_merge_does_not_bring_it_back(scratch, old):
    new = Machine(scratch, "new")
    new.run("db", "merge", old.database)
    assert holding_text(new.home) == set()
    assert_only_the_text_is_gone(new)


def test_an_interrupted_upgrade_is_finished_by_the_next_command(scratch, old, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "scrub", interrupt)
        old.run("ingest", exit_code=130)
    shutil.copy(old.database, old.home / "backups" / "meanwhile.db")
    assert {"ccwatch.db", "meanwhile.db"} <= holding_text(scratch)
    old.run("cost")
    assert holding_text(scratch) == set()


def test_a_snapshot_that_is_out_of_reach_is_cleaned_later(scratch, old):
    shutil.move(scratch / "sync", scratch / "unplugged")
    old.ingested()
    assert holding_text(scratch) == {"old.db"}
    shutil.move(scratch / "unplugged", scratch / "sync")
    old.session().reply(0)
    old.ingested()
    assert holding_text(scratch) == set()


def test_a_damaged_backup_is_left_and_noted(scratch, old):
    broken = old.home / "backups" / "broken.db"
    broken.write_bytes(b"zebra" * 1000)
    old.ingested()
    assert holding_text(scratch) == {"broken.db"}
    noted = old.select("SELECT value FROM settings WHERE name = ?", old_text.DAMAGED)
    assert noted == [(f'["{broken}"]',)]
