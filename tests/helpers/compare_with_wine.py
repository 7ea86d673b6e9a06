"""Ingests each conformance case here and under Wine, and compares the two. Run by .ci/wine.

Usage: compare_with_wine.py PYTHON.EXE FOLDER...
"""

import json
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from conformance import bring_to, compare
from support import select

from ccwatch import History

# One Windows process serves every case, because each start takes about a second.
INGEST_EACH_LINE = """
import os, sys
from ccwatch import History
for line in sys.stdin:
    os.environ["CLAUDE_CONFIG_DIR"], os.environ["CCWATCH_HOME"] = line.strip().split("|")
    History().ingest()
    print("done", flush=True)
"""
COMPARED = ("turns", "prompts", "tool_calls", "agent_invocations", "cost_by_project", "daily_cost")


def rows(home, view):
    """Return a view's rows without the columns that name this machine's folders."""
    names = [name for _, name, *_ in select(home, f"PRAGMA table_xinfo({view})")]
    kept = [f'"{name}"' for name in names if name not in ("place_id", "root_id", "account")]
    found = select(home, f"SELECT {', '.join(kept)} FROM {view}")
    # The last digit of a sum depends on the version of SQLite.
    return sorted(repr([round(v, 9) if isinstance(v, float) else v for v in row]) for row in found)


def faults_of(case, scratch, windows):
    claude, here, there = (scratch / name for name in ("claude", "linux", "windows"))
    os.environ.update(CLAUDE_CONFIG_DIR=str(claude), CCWATCH_HOME=str(here))
    for step in sorted(case.glob("step-*")):
        bring_to(step, claude)
        History().ingest()
        print(f"Z:{claude}|Z:{there}", file=windows.stdin, flush=True)
        if (answer := windows.stdout.readline()) != "done\n":
            sys.exit(f"{case.name}: {answer}{windows.communicate()[0]}")
    spec = json.loads((case / "case.json").read_bytes())
    os.environ["TZ"] = spec.get("tz", "UTC")
    time.tzset()
    with closing(sqlite3.connect(there / "ccwatch.db")) as db:
        faults = compare(db, spec["expect"])
    return faults + [f"{v} differs" for v in COMPARED if rows(here, v) != rows(there, v)]


def main(python, *folders):
    cases = [spec.parent for folder in folders for spec in sorted(Path(folder).rglob("case.json"))]
    failed = 0
    command = ["wine", python, "-c", INGEST_EACH_LINE]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as windows:
        for case in cases:
            with tempfile.TemporaryDirectory() as scratch:
                if faults := faults_of(case, Path(scratch), windows):
                    print(f"{case.name}: {'; '.join(faults)}")
                    failed += 1
    print(f"{len(cases) - failed} cases are the same under Wine, {failed} are not")
    return failed > 0 or not cases


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
