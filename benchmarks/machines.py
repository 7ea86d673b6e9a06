"""Merge, sync, export and forget beside ingest, and answers as one file takes in more machines.

Each further machine is the first one's database under other ids, in the same weeks and projects.
"""

import os
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import harness
from harness import CCWATCH, report

from ccwatch.config import Home
from ccwatch.db.writer import Writer

WORK, CORPUS = harness.WORK / "machines", harness.WORK / "corpus"
MAX_MACHINES = 16
QUERIES = ("agent-latency", "weekly-cost", "cost-by-project")
_IN_DUCKDB = "import duckdb, sys; duckdb.execute(open(sys.argv[1]).read()).fetchall()"


def run(home, *arguments, program=CCWATCH, claude=WORK / "nothing", **options):
    environment = {"HOME": WORK, "CCWATCH_HOME": WORK / home, "CLAUDE_CONFIG_DIR": claude}
    return harness.run([program, *arguments], env=os.environ | environment, **options)


def measure(label, *arguments, **options):
    seconds, megabytes, cpu_seconds = run(*arguments, **options)
    report(label, f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{megabytes:.0f} MB")


def another_machine(snapshot, number):
    copy = shutil.copy(snapshot, WORK / "another.db")
    with closing(sqlite3.connect(copy)) as db, db:
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            changes = [
                f"{name} = {name} || '-{number}'"
                if kind == "TEXT"
                else f"{name} = iif({name}, {name} - {number} * 1000003, {name})"
                for _, name, kind, *_ in db.execute(f"PRAGMA table_info({table})")
                if name in ("id", "machine") or name.endswith("_id")
            ]
            if changes and not table.startswith("_"):
                db.execute(f"UPDATE {table} SET {', '.join(changes)}")
    return copy


def commands():
    report("command", "time", "CPU", "memory")
    (WORK / "one").mkdir()
    (WORK / "one" / "config.toml").write_text('sync_dir = "../sync"')
    measure("`ingest`", "one", "ingest", claude=CORPUS)
    measure("`db merge`, all new", "team", "db", "merge", WORK / "one")
    measure("`db merge`, nothing new", "team", "db", "merge", WORK / "one")
    measure("`db sync`, writing the snapshot", "one", "db", "sync", "--no-ingest")
    measure("`db backup`", "one", "db", "backup", WORK / "backup.db", "--no-ingest")
    measure("`db export`", "team", "db", "export", WORK / "tree", "--no-ingest")
    (snapshot,) = (WORK / "sync").iterdir()
    shutil.copy(snapshot, WORK / "snapshot.db")
    with closing(sqlite3.connect(snapshot)) as db:
        (session_id,) = db.execute("SELECT min(session_id) FROM turns").fetchone()
    measure("`db forget`", "one", "db", "forget", "--session", session_id, "--yes")


def waits():
    """How long another writer, such as the daemon, waits for its turn during a merge."""
    found = []
    with closing(Writer(Home(WORK / "busy"))) as writer, ThreadPoolExecutor() as pool:
        merging = pool.submit(run, "busy", "db", "merge", WORK / "backup.db")
        while not merging.done():
            asked = time.perf_counter()
            with writer.transaction():
                found.append(time.perf_counter() - asked)
            time.sleep(0.05)
        merging.result()
    report("longest wait of another writer during `db merge`", f"{max(found):.1f} s", "", "")


def growth():
    report("turns", "file", "merging one more", "a new alias", *QUERIES, "weekly-cost in DuckDB")
    merged = None
    for count in range(1, MAX_MACHINES + 1):
        if count > 1:
            merged = run("team", "db", "merge", another_machine(WORK / "snapshot.db", count))
        if count in (1, 4, MAX_MACHINES):
            database = WORK / "team" / "ccwatch.db"
            with closing(sqlite3.connect(database)) as db:
                (turns,) = db.execute("SELECT count(*) FROM turns").fetchone()
            (WORK / "team" / "config.toml").write_text(f'[aliases]\nnone = "/{count}"')
            derived = run("team", "ingest")
            commands = [("query", name, "--format", "csv") for name in QUERIES]
            times = [median(run("team", *command)[0] for _ in range(3)) for command in commands]
            run("team", "db", "export", WORK / "tree")
            with (WORK / "query.sql").open("w") as file:
                run("team", "query", "weekly-cost", "--show-sql", "--dialect=duckdb", stdout=file)
            times.append(run("team", "-c", _IN_DUCKDB, file.name, program=sys.executable)[0])
            report(
                f"{turns:,}",
                f"{database.stat().st_size / 1e6:,.0f} MB",
                f"{merged[0]:.1f} s, {merged.peak_mb:.0f} MB" if merged else "",
                f"{derived[0]:.1f} s, {derived.peak_mb:,.0f} MB",
                *(f"{seconds:.2f} s" for seconds in times),
            )


def suite():
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    commands()
    waits()
    growth()
    shutil.rmtree(WORK)
