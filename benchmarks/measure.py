"""Prints a Markdown table for each suite. Start it through benchmarks/run."""

import json
import subprocess
import sys
from statistics import median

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


SUITES = {
    "ingest": ingest,
    "huge-file": huge_file,
    "answers": answers,
    "hook": live.hook,
    "daemon": live.daemon,
}

if __name__ == "__main__":
    for name in sys.argv[3:] or SUITES:
        SUITES[name]()
        print()
