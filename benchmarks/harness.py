"""Runs whole processes and reports their time and memory."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

WORK, CCUSAGE = Path(sys.argv[1]), sys.argv[2]
CCWATCH = str(Path(sys.executable).with_name("ccwatch"))
HOME = Path(os.environ["CCWATCH_HOME"])
SCAN = [CCUSAGE, "claude", "daily", "-O", "--json"]
_scans = {}


class Run(NamedTuple):
    seconds: float
    #: Of the largest process among it and its children.
    peak_mb: float
    cpu_seconds: float


def use(*roots):
    os.environ["CLAUDE_CONFIG_DIR"] = ",".join(map(str, roots))


def reset_home():
    os.environ["CCWATCH_HOME"] = str(HOME)
    shutil.rmtree(HOME, ignore_errors=True)


def run(command, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | options
    started = time.perf_counter()
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(seconds, usage.ru_maxrss / 1000, usage.ru_utime + usage.ru_stime)


def typical(command, runs=5):
    """Return the median, after one run to warm the caches."""
    run(command)
    return median(run(command).seconds for _ in range(runs))


def report(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def size_of(folder):
    return sum(
        os.path.getsize(f"{where}/{name}") for where, _, names in os.walk(folder) for name in names
    )


def one_huge_session(megabytes):
    """A config folder with one transcript, joined from those of the large corpus."""
    root = WORK / f"one-{megabytes}"
    session_id = "00000000-0000-4000-8000-000000000000"
    path = root / "projects" / "-huge" / f"{session_id}.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for source in sorted((WORK / "corpus-large" / "projects").glob("*/*.jsonl")):
                if file.tell() < megabytes * 10**6:
                    renamed = f'"sessionId":"{session_id}"'.encode()
                    file.write(re.sub(rb'"sessionId":"[^"]*"', renamed, source.read_bytes()))
    return root, path


def histories():
    """Return each history's config folder. $HISTORIES selects some, such as corpus,other-10."""
    one_huge_session(700)
    labels = {
        "tiny": "6 MB",
        "team": "157 MB, real",
        "corpus": "1 GB",
        "corpus-large": "1 GB, large files",
        "one-700": "700 MB, one file",
        "other-1": "1 GB, other mix",
        "other-10": "10 GB, other mix",
    }
    names = os.environ.get("HISTORIES", ",".join(labels)).split(",")
    return {labels[name]: WORK / name for name in names}


def ingested(root):
    """Use that history, in a home of its own that lasts for this run. Returns the time of a scan."""
    use(root)
    home = HOME.with_name(f"ccwatch-{root.name}")
    os.environ["CCWATCH_HOME"] = str(home)
    if root not in _scans:
        shutil.rmtree(home, ignore_errors=True)
        run([CCWATCH, "ingest"])
        _scans[root] = typical(SCAN, 3)
    return _scans[root]
