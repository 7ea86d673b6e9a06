"""Prints a Markdown table for each suite. Start it through benchmarks/run."""

import sys
from statistics import median

import answers
import live
import machines
import requests_and_checks
from harness import CCWATCH, HOME, SCAN, histories, report, reset_home, run, size_of, use


def ingest():
    """Time the first ingest. Runs alternate with ccusage's, so that noise affects both alike."""
    report("first ingest", "ccusage", "ccwatch", "ratio", "database", "memory", "ccusage's")
    for label, root in histories().items():
        use(root)
        size = size_of(root)
        run(SCAN)
        scans, ingests = [], []
        for _ in range(5 if size < 5e9 else 3):
            scans.append(run(SCAN))
            reset_home()
            ingests.append(run([CCWATCH, "ingest"]))
        scan, ours = (median(each.seconds for each in both) for both in (scans, ingests))
        share = (HOME / "ccwatch.db").stat().st_size / size
        memory = (f"{max(each.peak_mb for each in both):.0f} MB" for both in (ingests, scans))
        times = f"{scan:.2f} s", f"{ours:.2f} s", f"{ours / scan:.1f} x"
        report(label, *times, f"{share:.1%}", *memory)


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
