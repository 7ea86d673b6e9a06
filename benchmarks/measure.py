"""Prints a Markdown table for each suite. Start it through benchmarks/run."""

import json
import subprocess
import sys
import time
from statistics import median
from urllib.request import urlopen

import live
from harness import (
    CCWATCH,
    CORPORA,
    HOME,
    SCAN,
    one_huge_session,
    report,
    run,
    size_of,
    start_afresh,
    typical,
    use,
)

OTHER_ANSWERS = [
    "",
    "cost --by week,project",
    "cost --by prompt",
    "cost --by model --since 30d",
    "status",
    "report",
    "report --month --format html",
    "why 2026-12-01..2026-12-07",
    "top --once",
    "profile retro",
    "profile list",
]


def first_ingest(label, root, runs):
    """In turns with ccusage, so that both meet the same noise."""
    use(root)
    run(SCAN)
    scans, ingests = [], []
    for _ in range(runs):
        scans.append(run(SCAN))
        start_afresh()
        ingests.append(run([CCWATCH, "ingest"]))
    scan, ours = (median(each.seconds for each in both) for both in (scans, ingests))
    share = (HOME / "ccwatch.db").stat().st_size / size_of(root)
    memory = (f"{max(each.peak_mb for each in both):.0f} MB" for both in (ingests, scans))
    report(label, f"{scan:.2f} s", f"{ours:.2f} s", f"{ours / scan:.1f} x", f"{share:.1%}", *memory)


def ingest_heading():
    report("first ingest", "ccusage", "ccwatch", "ratio", "database", "memory", "ccusage's")


def ingest():
    ingest_heading()
    for label, root in CORPORA.items():
        first_ingest(label, root, 5)


def huge_file():
    ingest_heading()
    first_ingest("700 MB, one file", one_huge_session(700)[0], 3)


def answers():
    listing = subprocess.check_output([CCWATCH, "query", "--format", "json"])
    commands = [f"query {query['name']}" for query in json.loads(listing)] + OTHER_ANSWERS
    for label, root in CORPORA.items():
        use(root)
        start_afresh()
        run([CCWATCH, "ingest"])
        scan = typical(SCAN)
        report(f"{label}; ccusage {scan:.2f} s", "--no-ingest", "with catch-up")
        for command in commands:
            times = [typical([CCWATCH, *how, *command.split()]) for how in (["--no-ingest"], [])]
            report(command or "(none)", *(f"{t * 1000:.0f} ms, 1/{scan / t:.1f}" for t in times))


def status_line():
    use(CORPORA["1 GB, many files"])
    run([CCWATCH, "ingest"])
    ours, python = typical([CCWATCH, "statusline"], 30), typical([sys.executable, "-c", "pass"], 30)
    report("status line", "python -c pass", "ratio")
    report(f"{ours * 1000:.0f} ms", f"{python * 1000:.1f} ms", f"{ours / python:.1f} x")


def browse():
    use(CORPORA["1 GB, many files"])
    with subprocess.Popen(
        [CCWATCH, "browse", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        address = server.stdout.readline().split()[2]
        database = json.load(urlopen(f"{address}ccwatch.json"))
        names = [item["name"] for kind in ("tables", "views", "queries") for item in database[kind]]
        seconds = {}
        for page in ["", "dashboard", "ccwatch", *(f"ccwatch/{name}" for name in names)]:
            started = time.perf_counter()
            urlopen(address + page).read()
            seconds[f"/{page}"] = time.perf_counter() - started
        server.terminate()
    report(f"slowest of {len(seconds)} Datasette pages", "first load")
    for page in sorted(seconds, key=seconds.get, reverse=True)[:6]:
        report(page, f"{seconds[page]:.2f} s")


SUITES = {
    "ingest": ingest,
    "huge-file": huge_file,
    "answers": answers,
    "status-line": status_line,
    "browse": browse,
    "hook": live.hook,
    "daemon": live.daemon,
}

if __name__ == "__main__":
    for name in sys.argv[3:] or SUITES:
        SUITES[name]()
        print()
