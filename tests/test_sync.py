import os
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from machines import Machine
from replay import tangled_history
from support import count, tables, wait_until


@pytest.fixture
def folder(scratch):
    return scratch / "sync"


@pytest.fixture
def pair(scratch, folder):
    return [Machine(scratch, name, sync_dir=folder) for name in ("laptop", "desktop")]


def stamps(folder):
    return {path.name: path.stat().st_ctime_ns for path in folder.iterdir()}


def test_two_daemons_sync_by_themselves(pair, start):
    for machine in pair:
        machine.session().reply(0)
        start("daemon", env=os.environ | machine.environment)
    wait_until(lambda: [count(machine.home, "turns") for machine in pair] == [2, 2])
    pair[0].session().reply(1, dimes=4)
    wait_until(lambda: pair[1].dimes("machine") == {"laptop": 5, "desktop": 1}, seconds=60)


def test_they_agree_and_then_nothing_is_written_or_merged(pair, folder):
    for seed, machine in enumerate(pair):
        tangled_history(machine.claude, Random(seed))
    shared = pair[0].session()
    shared.run_agent(0, 5)
    pair[1].copy(shared)
    for machine in pair * 3:
        machine.run("db", "sync")
    assert tables(pair[0].home, {"is_watched"}) == tables(pair[1].home, {"is_watched"})
    settled = stamps(folder)
    assert [machine.run("db", "sync") for machine in pair] == ["Nothing new.\n"] * 2
    assert stamps(folder) == settled and len(settled) == 2

    tangled_history(pair[0].claude, Random(5))
    assert "Wrote" in pair[0].run("db", "sync")
    output = pair[1].run("db", "sync")
    assert "Added" in output and "Wrote" not in output


def test_a_snapshot_holds_only_the_facts_of_its_own_machine(pair, folder):
    laptop, desktop = pair
    laptop.configure(sync_dir=folder, pseudonym_key="hunter2")
    laptop.session().reply(0)
    desktop.session("/srv/blog").reply(0)
    desktop.run("db", "sync")
    laptop.run("db", "sync")
    (snapshot,) = folder.glob("laptop-*.db")
    assert laptop.dimes() == {"/home/dev/shop": 1, "/srv/blog": 1}
    for private in (b"blog", b"desktop", b".jsonl", b"hunter2"):
        assert private not in snapshot.read_bytes()
    with closing(sqlite3.connect(snapshot)) as db:
        assert db.execute("SELECT name FROM settings").fetchall() == [("digest",)]
    assert snapshot.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", ["cut", "zeros", "empty"])
def test_a_half_synced_file_is_left_for_later(pair, folder, damage):
    laptop, desktop = pair
    tangled_history(desktop.claude, Random(0))
    desktop.run("db", "sync")
    (snapshot,) = folder.iterdir()
    whole = snapshot.read_bytes()
    half = whole[: len(whole) // 2]
    snapshot.write_bytes({"cut": half, "zeros": half + bytes(len(half)), "empty": b""}[damage])
    assert "Left for later" in laptop.run("db", "sync")
    assert laptop.dimes() == {} and f"Not merged: {snapshot}" in laptop.run("status")
    snapshot.write_bytes(whole)
    laptop.run("db", "sync")
    assert laptop.dimes() == desktop.dimes() and "Not merged" not in laptop.run("status")


def test_machines_of_one_name_and_a_renamed_one_have_one_file_each(pair, folder):
    for name in ("../same", "tower"):
        for machine in pair:
            machine.configure(machine=name, sync_dir=folder)
            machine.session().reply(0)
            machine.run("db", "sync")
        assert len(os.listdir(folder)) == 2
    assert pair[1].dimes("machine") == {"tower": 4}


def test_a_folder_that_is_not_there(scratch):
    laptop = Machine(scratch, "laptop", sync_dir=scratch / "unmounted" / "sync")
    assert "no such folder" in laptop.run("db", "sync", exit_code=1)
    assert "Mount it" in laptop.run("status") and not (scratch / "unmounted").exists()
    laptop.configure()
    assert "no `sync_dir`" in laptop.run("db", "sync", exit_code=2)


def test_a_restored_backup_catches_up_from_its_own_snapshot(scratch, pair, folder):
    laptop = pair[0]
    laptop.session().reply(0)
    laptop.run("db", "sync")
    laptop.run("db", "backup", scratch / "backup.db")
    expired = laptop.session()
    expired.reply(0, dimes=2)
    laptop.run("db", "sync")
    expired.path.unlink()
    for side_file in laptop.home.glob("ccwatch.db-*"):
        side_file.unlink()
    shutil.copy(scratch / "backup.db", laptop.database)
    laptop.run("db", "sync")
    assert laptop.dimes("machine") == {"laptop": 3} and len(os.listdir(folder)) == 1


def test_a_copied_database_leaves_the_snapshot_of_the_original_alone(pair, folder):
    laptop, desktop = pair
    laptop.session().reply(0)
    laptop.run("db", "sync")
    before = stamps(folder)
    laptop.run("db", "backup", desktop.database)
    desktop.run("db", "sync")
    assert stamps(folder).items() > before.items()
