import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count as numbers

import pytest
from machines import Machine
from support import count, tables, wait_until

from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.db.writer import Writer
from ccwatch.errors import NotWritableError
from ccwatch.service.daemon.jobs import DailyBackup
from ccwatch.sharing import backup


@pytest.fixture
def laptop(scratch):
    """It has one dime of history whose transcript has expired."""
    machine = Machine(scratch, "laptop")
    expire(machine, "/srv/old")
    return machine


@pytest.fixture(autouse=True)
def a_day_between_backups(monkeypatch):
    days = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day) for day in numbers())
    monkeypatch.setattr(backup, "timed_name", lambda name: f"{name}-{next(days):%Y%m%d-%H%M%S}.db")


def expire(machine, cwd):
    session = machine.session(cwd)
    session.reply(0)
    machine.run("ingest")
    session.path.unlink()


def zero_page(path, table="prompts"):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        (page,) = db.execute(query, [table]).fetchone() or [1]
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


def backups(machine, pattern="*.db"):
    return sorted(machine.home.glob(f"backups/{pattern}"))


def next_day(machine):
    for path in backups(machine, "*"):
        os.utime(path, (0, path.stat().st_mtime - 25 * 3600))
    return backup.take_if_due(Home(machine.home))


def test_a_damaged_database_replaces_no_backup(laptop, scratch):
    good = scratch / "good.db"
    laptop.run("db", "backup", good)
    before = good.read_bytes()
    zero_page(laptop.database, "compactions")
    output = laptop.run("db", "backup", good, "--force", exit_code=1)
    assert f"{laptop.database} is damaged" in output and "ccwatch db restore" in output
    assert good.read_bytes() == before and not list(scratch.glob(".*.tmp"))


@pytest.mark.parametrize("table", ["compactions", "turns", "settings", "the header"])
def test_status_notices_a_zeroed_page(laptop, table):
    zero_page(laptop.database, table)
    assert laptop.run("status", exit_code=1).count("ccwatch db restore") == 1


def test_one_backup_a_day_and_three_are_kept(laptop):
    laptop.run("db", "backup")
    (manual,) = backups(laptop)
    taken = [next_day(laptop) for _ in range(5)]
    assert backup.take_if_due(Home(laptop.home)) is None
    assert backups(laptop, "*") == [manual, *taken[2:]]


def test_a_failed_daily_backup_keeps_the_others_and_is_reported(laptop, monkeypatch):
    taken = [next_day(laptop) for _ in range(3)]

    def disk_full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", disk_full)
        assert next_day(laptop) is None
    assert backups(laptop) == taken and not backup.is_due(Home(laptop.home))
    assert "disk is full" in laptop.run("status")
    assert next_day(laptop) and "disk is full" not in laptop.run("status")


def test_the_daily_backup_neither_waits_nor_raises(laptop, scratch):
    assert backup.take_if_due(Home(scratch / "nowhere")) is None
    with locks.copy_lock(Home(laptop.home)):
        assert backup.take_if_due(Home(laptop.home)) is None
    (laptop.home / "backups").touch()
    assert backup.take_if_due(Home(laptop.home)) is None


def test_the_daemon_takes_a_backup(laptop):
    with closing(DailyBackup(Home(laptop.home))) as chore:
        wait_until(lambda: chore.keep_up() or not chore.is_running)
    assert len(backups(laptop, "ccwatch-auto-*.db")) == 1


def test_the_backups_of_a_deleted_database_stay_and_are_restored(laptop):
    earlier = next_day(laptop)
    for path in laptop.home.glob("ccwatch.db*"):
        path.unlink()
    expire(laptop, "/srv/new")
    assert all(next_day(laptop) for _ in range(4)) and earlier.exists()
    expire(laptop, "/srv/newer")
    assert "not damaged" in laptop.run("db", "restore")
    assert laptop.dimes() == {"/srv/old": 1, "/srv/new": 1, "/srv/newer": 1}


@pytest.mark.parametrize("table", ["turns", "settings", "the header"])
def test_restore_takes_the_newest_good_backup_and_reads_the_rest_again(laptop, table):
    next_day(laptop)
    expire(laptop, "/srv/second")
    good = next_day(laptop)
    laptop.session("/srv/new").run_agent(0, 5)
    laptop.run("ingest")
    zero_page(bad := next_day(laptop))
    before = tables(laptop.home)
    zero_page(laptop.database, table)
    damaged = laptop.database.read_bytes()

    output = laptop.run("db", "restore")
    assert f"Restored {good}" in output and f"{bad} is damaged" in output
    assert tables(laptop.home) == before
    assert [path.read_bytes() for path in backups(laptop, "*damaged*.db")] == [damaged]
    laptop.run("status", "--integrity")


@pytest.mark.parametrize("state", ["damaged", "missing", "sound", "no backup", "new database"])
def test_restore_does_not_bring_back_what_was_forgotten(laptop, scratch, state):
    laptop.session("/srv/acme").run_agent(0, 5)
    mixed = laptop.session("/srv/blog")
    mixed.reply(0, dimes=2)
    mixed.common["cwd"] = "/srv/acme"
    mixed.reply(1, dimes=4)
    outside = scratch / "outside.db"
    laptop.run("db", "backup", outside)
    if state != "no backup":
        laptop.run("db", "backup")
    laptop.run("db", "forget", "--project", "acme", "--yes")
    if state in ("damaged", "no backup"):
        zero_page(laptop.database, "tombstones" if state == "damaged" else "turns")
    elif state != "sound":
        for path in laptop.home.glob("ccwatch.db*"):
            path.unlink()
    if state == "new database":
        laptop.run("ingest")

    laptop.run("db", "restore", *([] if state == "no backup" else [outside]))
    assert laptop.dimes() == {"/srv/blog": 2} | ({} if state == "no backup" else {"/srv/old": 1})
    assert not any(b"acme" in path.read_bytes() for path in laptop.home.glob("ccwatch.db*"))


def test_restore_on_a_new_machine(laptop, scratch):
    laptop.run("db", "backup", scratch / "backup.db")
    new = Machine(scratch, "new")
    assert "damaged" not in new.run("db", "restore", scratch / "backup.db")
    assert new.dimes() == {"/srv/old": 1} and new.database.stat().st_mode & 0o777 == 0o600


def test_restore_changes_nothing_without_a_usable_backup(laptop, scratch):
    assert "no good backup" in laptop.run("db", "restore", exit_code=1)
    laptop.run("db", "backup", bad := scratch / "bad.db")
    zero_page(bad)
    zero_page(laptop.database)
    before = laptop.database.read_bytes()
    assert f"{bad} is damaged" in laptop.run("db", "restore", bad, exit_code=1)
    assert "no such file" in laptop.run("db", "restore", scratch / "none.db", exit_code=2)
    assert laptop.database.read_bytes() == before


def test_restore_leaves_the_database_of_a_newer_version(laptop):
    next_day(laptop)
    with closing(sqlite3.connect(laptop.database)) as db:
        db.execute("PRAGMA user_version = 999")
    assert "newer ccwatch" in laptop.run("db", "restore", exit_code=1)
    assert laptop.select("PRAGMA user_version") == [(999,)]


def test_a_writer_from_before_a_restore_cannot_write(laptop):
    next_day(laptop)
    zero_page(laptop.database, "compactions")
    with closing(Writer(Home(laptop.home))) as earlier:
        laptop.run("db", "restore")
        with pytest.raises(NotWritableError, match="replaced"), earlier.transaction():
            pass


def test_restore_beside_a_running_daemon(laptop, start):
    next_day(laptop)
    zero_page(laptop.database, "budgets")
    session = laptop.session()
    session.reply(0)
    daemon = start("daemon", env=os.environ | laptop.environment)
    wait_until(lambda: count(laptop.home, "turns") == 2)
    assert "Moved the damaged" in laptop.run("db", "restore")
    session.reply(1)
    wait_until(lambda: count(laptop.home, "turns") == 3)
    assert daemon.poll() is None and laptop.select("PRAGMA integrity_check") == [("ok",)]


def test_restore_follows_a_link_to_the_database(laptop, scratch):
    next_day(laptop)
    zero_page(laptop.database)
    laptop.database.symlink_to(shutil.move(laptop.database, scratch / "elsewhere.db"))
    laptop.run("db", "restore")
    assert laptop.database.is_symlink() and laptop.dimes() == {"/srv/old": 1}
