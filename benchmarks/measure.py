"""Prints a Markdown table for each suite. Start it through benchmarks/run."""

import subprocess
import sys
from statistics import median

import answers
import live
import machines
import requests_and_checks
from harness import CCWATCH, HOME, SCAN, histories, report, reset_home, run, size_of, use

# Prints the share of a first ingest's CPU time that is not spent in the workers.
WRITER_SHARE = """
import os, ccwatch
ccwatch.History().ingest()
times = os.times()
print(sum(times[:2]) / sum(times[:4]))"""


def ingest():
    """Time the first answer and the first ingest. Runs alternate, so that noise affects all alike."""
    report(
        "empty database",
        "ccusage",
        "`query agent-latency`",
        "`ingest`",
        "writer's share",
        "database",
        "memory",
        "ccusage's",
    )
    for label, root in histories().items():
        use(root)
        size = size_of(root)
        run(SCAN)
        scans, queries, ingests = [], [], []
        for _ in range(3 if size < 5e9 else 1):
            scans.append(run(SCAN))
            reset_home()
            queries.append(run([CCWATCH, "query", "agent-latency"]))
            reset_home()
            ingests.append(run([CCWATCH, "ingest"]))
        scan, *ours = (median(each.seconds for each in runs) for runs in (scans, queries, ingests))
        times = (f"{seconds:.2f} s, {seconds / scan:.1f} x" for seconds in ours)
        stored = (HOME / "ccwatch.db").stat().st_size / size
        memory = (f"{max(each.peak_mb for each in both):.0f} MB" for both in (ingests, scans))
        reset_home()
        serial = float(subprocess.check_output([sys.executable, "-c", WRITER_SHARE]))
        report(label, f"{scan:.2f} s", *times, f"{serial:.0%}", f"{stored:.1%}", *memory)


SUITES = {
    "ingest": ingest,
    "answers": answers.commands,
    "selections": answers.selections,
    "interfaces": answers.interfaces,
    "status-line": answers.status_line,
    "hook": live.hook,
    "daemon": live.daemon,
    "requests": requests_and_checks.suite,
    "machines": machines.suite,
}

if __name__ == "__main__":
    for name in sys.argv[3:] or SUITES:
        SUITES[name]()
        print()
