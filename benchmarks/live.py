"""Times the hook and the daemon."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, median, quantiles

from harness import CCWATCH, HOME, WORK, report, reset_home, run, use

from ccwatch.config import Home
from ccwatch.facts import key
from ccwatch.ingest import heartbeat
from ccwatch.service.install import commands
from ccwatch.store.derive import long_segments

LIVE_ROOT = WORK / "live"
# Every check runs, and none can fire.
ALERTS = "[alerts]\nsession_usd = 1e6\nhourly_usd = 1e6\nlimit_rate = 1\nwaiting_minutes = 1000"


def hook():
    use(LIVE_ROOT)
    reset_home()
    run([CCWATCH, "ingest"])
    clean = WORK / "clean-venv"
    run([sys.executable, "-m", "venv", "--without-pip", clean])
    payload = WORK / "payload.json"
    payload.write_text(json.dumps({"hook_event_name": "PostToolUse", "tool_response": "x" * 4000}))
    command = [
        "/bin/sh",
        "-c",
        commands.hook(Home(HOME), "PostToolUse", accepts_args=False)["command"],
    ]

    def mean_ms(command, runs):
        times = []
        for _ in range(runs):
            with payload.open() as stdin:
                times.append(run(command, stdin=stdin).seconds * 1000)
        return mean(times)

    report("one hook call", "mean", "python -c pass", "ratio")
    for label in ("empty spool", "5,000 events spooled"):
        ours, python = mean_ms(command, 300), mean_ms([clean / "bin/python", "-c", "pass"], 300)
        report(label, f"{ours:.1f} ms", f"{python:.1f} ms", f"{ours / python:.2f}")
        mean_ms(command, 4700)


def state():
    beat = heartbeat.read(Home(HOME))
    return beat and beat.state


def wait_for(wanted):
    while state() != wanted:
        time.sleep(0.01)


@contextmanager
def running_daemon():
    with subprocess.Popen([CCWATCH, "daemon"]) as process:
        try:
            yield process
        finally:
            process.terminate()


def row_of(path, at, **fields):
    return json.dumps({"sessionId": path.stem, "timestamp": at.isoformat(), **fields}) + "\n"


def response_row(path, at, message_id):
    usage = {"cache_read_input_tokens": 50_000, "output_tokens": 1}
    message = {"id": message_id, "model": "claude-opus-5", "usage": usage}
    return row_of(path, at, type="assistant", message=message)


def append_and_wait(path):
    """Milliseconds from the write of a response's row until a reader sees its turn."""
    message_id = f"msg_{uuid.uuid4().hex}"
    with closing(sqlite3.connect(f"file:{HOME}/ccwatch.db?mode=ro", uri=True)) as db:
        with path.open("a") as file:
            file.write(response_row(path, datetime.now(UTC), message_id))
        started = time.perf_counter()
        while not db.execute("SELECT 1 FROM turns WHERE id = ?", [key(message_id)]).fetchone():
            time.sleep(0.001)
    elapsed_ms = (time.perf_counter() - started) * 1000
    time.sleep(0.05)
    return elapsed_ms


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def p95(times):
    return f"{quantiles(times, n=20, method='inclusive')[-1]:.0f} ms (n = {len(times)})"


def daemon():
    shutil.rmtree(LIVE_ROOT, ignore_errors=True)
    small = LIVE_ROOT / "projects" / "-live" / f"{uuid.uuid4()}.jsonl"
    small.parent.mkdir(parents=True)
    use(WORK / "corpus", LIVE_ROOT)
    report("daemon, 1 GB watched", "measured")
    times = []
    while len(times) < 40:
        reset_home()
        with running_daemon():
            wait_for("backfilling")
            while state() == "backfilling":
                times.append(append_and_wait(small))
    report("line to row during a backfill, p95", p95(times))

    reset_home()
    HOME.mkdir(parents=True)
    (HOME / "config.toml").write_text(ALERTS)
    with running_daemon() as process:
        wait_for("watching")
        report("line to row, p95", p95([append_and_wait(small) for _ in range(200)]))
        before = cpu_seconds(process.pid)
        time.sleep(180)
        share = (cpu_seconds(process.pid) - before) / 180
        status = Path(f"/proc/{process.pid}/status").read_text()
        resident_mb = int(status.partition("VmRSS:")[2].split()[0]) / 1000
        report("idle for 3 minutes", f"{resident_mb:.0f} MB, {share:.2%} of a core")
    append_cost()


def session_of(turns, compact_every):
    """Write a session of that many turns, ten seconds apart, that ends now."""
    path = LIVE_ROOT / "projects" / "-live" / f"{uuid.uuid4()}.jsonl"
    start = time.time() - 10 * turns
    with path.open("w") as file:
        for nth in range(turns):
            at = datetime.fromtimestamp(start + 10 * nth, UTC)
            if nth and nth % compact_every == 0:
                file.write(row_of(path, at, type="system", subtype="compact_boundary"))
            file.write(row_of(path, at, type="user", message={"content": "go on"}))
            file.write(response_row(path, at, f"msg_{uuid.uuid4().hex}"))
    return path


def append_cost():
    sessions = {
        "500 turns": session_of(500, 500),
        "40,000 turns, compacted every 500": session_of(40_000, 500),
        "40,000 turns, never compacted": session_of(40_000, 40_000),
    }
    use(LIVE_ROOT)
    reset_home()
    with running_daemon() as process:
        wait_for("watching")
        for label, path in sessions.items():
            before = cpu_seconds(process.pid)
            times = [append_and_wait(path) for _ in range(20)]
            appended = cpu_seconds(process.pid)
            time.sleep(long_segments.PAUSE_SECONDS + 4)
            report(
                f"one append to {label}",
                f"{(appended - before) * 1000 / len(times):.1f} ms of CPU, "
                f"{median(times):.0f} ms to row; "
                f"{(cpu_seconds(process.pid) - appended) * 1000:.0f} ms in the pause after 20",
            )
