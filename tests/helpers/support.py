"""Helpers that several test files share."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from ccwatch import resources

REPOSITORY = Path(__file__).parents[2]
SHARED = Path(os.environ.get("CCWATCH_SHARED", REPOSITORY.parent / "shared"))
HARNESS = SHARED / "tools" / "real-client"
BIN = Path(sys.executable).parent
CASES = REPOSITORY / "tests" / "cases"
#: For tests that ingest each case many times. The long profile takes them all.
SAMPLED_CASES = sorted(CASES.glob("*/"))[
    :: 1 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 5
]

_BOOKKEEPING = {"files", "settings", "_sqlite_migrations"}
ONLY_HOOKS_KNOW = {
    "tool_timings",
    "permission_requests",
    "stops",
    "time_totals",
    "run_ms",
    "measured_wait_ms",
    "wait_ms",
    "work_ms",
    "model_ms",
    "tool_ms",
    "measured_rate",
    "is_measured",
    "is_timed_by_hooks",
}


def select(home, sql, *parameters):
    """Run a query directly on the database file, as any SQLite client would."""
    with closing(sqlite3.connect(f"{Path(home).as_uri()}/ccwatch.db?mode=ro", uri=True)) as db:
        return db.execute(sql, parameters).fetchall()


def count(home, table):
    try:
        return select(home, f"SELECT count(*) FROM {table}")[0][0]
    except sqlite3.OperationalError:  # not created yet
        return None


def tables(home, without=frozenset()):
    """Return every row of every table, in a form that can be compared."""
    dump = {}
    for (table,) in select(home, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        if table not in _BOOKKEEPING | without:
            names = [row[1] for row in select(home, f"PRAGMA table_xinfo({table})")]
            columns = ", ".join(name for name in names if name not in without)
            rows = select(home, f"SELECT {columns} FROM {table}")
            dump[table] = {
                tuple(round(v, 9) if type(v) is float else v for v in row) for row in rows
            }
    return dump


def wait_until(condition, seconds=30):
    """Poll until `condition()` holds. The timeout only ends a failed test."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "never happened"
        time.sleep(0.02)


def fire(event, payload, *arguments, **environment):
    """Run the hook script as Claude Code does, and check that it exits 0 in silence."""
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    is_windows = sys.platform == "win32"
    hook = [*resources.COMMAND, "hook"] if is_windows else ["/bin/sh", resources.HOOKS / "feed.sh"]
    done = subprocess.run(
        [*hook, event, *map(str, arguments)],
        input=data,
        capture_output=True,
        env=os.environ | environment,
        check=False,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def fetch(address, headers=None):
    """Get a page from a server that the test started."""
    with build_opener(ProxyHandler({})).open(Request(address, headers=headers or {})) as response:
        text = response.read().decode()
    return json.loads(text) if ".json" in address else text
