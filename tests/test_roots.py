"""Config folders that move, and ccwatch folders that are copied."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from machines import Machine
from support import count


@pytest.fixture
def laptop(scratch):
    machine = Machine(scratch, "laptop", sync_dir=scratch / "sync")
    for _ in range(12):
        machine.session().reply(0)
    machine.run("ingest")
    return machine


def use(machine, folder):
    machine.claude = folder
    machine.environment["CLAUDE_CONFIG_DIR"] = str(folder)


def remembered(machine):
    rows = json.loads(machine.run("db", "roots", "--format", "json"))
    return {row["path"]: row["sessions"] for row in rows}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("left_behind", ["nothing", "a link", "a new folder"])
def test_a_moved_config_folder_stays_one_account(laptop, scratch, left_behind):
    next(laptop.claude.rglob("*.jsonl")).unlink()
    old, new = laptop.claude, laptop.claude.rename(scratch / "work")
    if left_behind == "a link":
        old.symlink_to(new)
    elif left_behind == "a new folder":
        laptop.session().reply(0, dimes=5)
    use(laptop, new)
    laptop.session().reply(0)
    laptop.run("ingest")
    laptop.run("ingest")
    other = {str(old): 5} if left_behind == "a new folder" else {}
    assert laptop.dimes("account") == {str(new): 13, **other}
    assert remembered(laptop) == {str(new): 13, **dict.fromkeys(other, 1)}
    assert count(laptop.home, "places") == 13 + len(other)


def test_a_second_config_folder_is_not_a_move(laptop, scratch):
    first = laptop.claude
    shutil.rmtree(first)
    use(laptop, scratch / "work")
    laptop.session().reply(0)
    laptop.run("ingest")
    assert laptop.dimes("account") == {str(first): 12, str(scratch / "work"): 1}


def test_a_dropped_folder_is_not_read_and_keeps_its_history(laptop, scratch):
    old, later = laptop.claude, laptop.session()
    assert "always read" in laptop.run("db", "roots", "--drop", old, exit_code=2)
    use(laptop, scratch / "work")
    laptop.configure(roots=[old])
    assert "config.toml" in laptop.run("db", "roots", "--drop", old, exit_code=2)
    laptop.configure()
    assert "not a remembered" in laptop.run("db", "roots", "--drop", scratch, exit_code=2)
    laptop.run("db", "roots", "--drop", old)
    later.reply(0)
    laptop.run("ingest")
    assert laptop.dimes("account") == {str(old): 12} and remembered(laptop) == {}


def test_two_accounts_of_one_folder_can_be_joined(laptop, scratch):
    old, new = laptop.claude, shutil.copytree(laptop.claude, scratch / "work")
    use(laptop, new)
    laptop.session().reply(0)
    laptop.run("ingest")
    laptop.run("db", "roots", "--drop", old, "--moved-to", new)
    laptop.session().reply(0)
    laptop.run("ingest")
    assert laptop.dimes("account") == remembered(laptop) == {str(new): 14}


@pytest.mark.parametrize("is_from_older_version", [False, True])
@pytest.mark.parametrize("name", ["laptop", "desktop"])
def test_a_copied_home_leaves_the_files_of_the_original_alone(
    laptop, scratch, name, is_from_older_version
):
    pytest.importorskip("pyarrow")
    shared = [scratch / "sync", scratch / "tree"]
    laptop.run("db", "sync")
    laptop.run("db", "export", shared[1])
    copy = Machine(scratch, "copy")
    os.utime(laptop.home / "id", (0, 0))  # it was written long before the copy
    shutil.copytree(laptop.home, copy.home, dirs_exist_ok=True)
    copy.configure(machine=name, sync_dir=shared[0])
    if is_from_older_version:
        forget_homes(copy)
    before = [contents(folder) for folder in shared]

    copy.session().reply(0, dimes=3)
    copy.run("db", "export", shared[1])
    copy.run("db", "sync")
    for folder, files in zip(shared, before, strict=True):
        assert contents(folder).items() > files.items()
    laptop.run("db", "sync")
    expected = {"laptop": 15} if name == "laptop" else {"laptop": 12, "desktop": 3}
    assert laptop.dimes("machine") == copy.dimes("machine") == expected


def forget_homes(machine):
    with closing(sqlite3.connect(machine.database)) as db, db:
        db.execute("DELETE FROM settings WHERE name IN ('first_home', 'last_home')")


def test_a_home_keeps_its_snapshot_when_it_is_upgraded_or_renamed(laptop, scratch):
    laptop.run("db", "sync")
    names = os.listdir(scratch / "sync")
    forget_homes(laptop)
    laptop.environment["CCWATCH_HOME"] = str(laptop.home.rename(scratch / "renamed"))
    laptop.session().reply(0)
    assert "Wrote" in laptop.run("db", "sync") and os.listdir(scratch / "sync") == names
