"""Writers, hooks, readers, moves, deletions and kills at once. For the long form:

CCWATCH_SOAK_SECONDS=600 .venv/bin/python -m pytest tests/test_soak.py -s
"""

import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from statistics import median

from builder import new_id
from replay import contents, tangled_history, write
from support import ONLY_HOOKS_KNOW, count, fire, select, tables, wait_until

from ccwatch import History

SECONDS = float(os.environ.get("CCWATCH_SOAK_SECONDS", 6))
WRITERS = 6
MAX_WAL_BYTES = 64_000_000
QUESTIONS = [
    "query agent-latency",
    "cost --by project,day",
    "query context-cost --since 2026-06-11",
]


class Storm:
    """Each method is a thread's whole work."""

    def __init__(self, scratch, start):
        self.scratch, self.claude, self.home = scratch, scratch / "claude", scratch / "ccwatch"
        self.start = start
        self.is_over = threading.Event()
        self.deleted = {}
        self.resident_kb, self.wal_bytes = [], [0]
        self.done = dict.fromkeys(["appends", "moves", "deletions", "hooks", "answers", "kills"], 0)

    def write(self, seed):
        random = Random(seed)
        for number in itertools.count():
            draft = self.scratch / f"draft-{seed}"
            tangled_history(draft, random)
            files = {
                path.relative_to("projects/-home-dev-shop"): data
                for path, data in contents(draft).items()
            }
            shutil.rmtree(draft)
            folder = self._append_in_pieces(files, f"projects/-{seed}-{number}", random)
            if random.random() < 0.3:
                self._delete_once_read(folder, files)
            if self.is_over.is_set():
                return

    def _append_in_pieces(self, files, folder, random):
        rest = dict(files)
        while rest:
            name = random.choice(sorted(rest))
            cut = random.randint(1, 2500)
            write(self.claude, f"{folder}/{name}", rest[name][:cut])
            rest[name] = rest[name][cut:]
            if not rest[name]:
                del rest[name]
            self.done["appends"] += 1
            if random.random() < 0.05:
                (self.claude / folder).rename(self.claude / (folder := f"{folder}m"))
                self.done["moves"] += 1
            time.sleep(random.random() / 10)
        return folder

    def _delete_once_read(self, folder, files):
        """What goes before anything has read it is lost, by any program."""
        sizes = {(str(self.claude / folder / name), len(data)) for name, data in files.items()}
        query = "SELECT path, read_bytes FROM files WHERE path GLOB ?"
        wait_until(lambda: sizes <= set(select(self.home, query, f"{self.claude / folder}/*")), 120)
        shutil.rmtree(self.claude / folder)
        self.deleted |= {f"{folder}/{name}": data for name, data in files.items()}
        self.done["deletions"] += 1

    def fire_hooks(self):
        while not self.is_over.wait(0.05):
            call = {"session_id": "hooks", "tool_use_id": new_id("toolu"), "tool_name": "Bash"}
            for event in ("PreToolUse", "PostToolUse", "Stop"):
                fire(event, call | {"hook_event_name": event, "duration_ms": 5}, "", "/no/python")
            self.done["hooks"] += 1

    def ask(self):
        for question in itertools.cycle(QUESTIONS):
            command = [sys.executable, "-m", "ccwatch", *question.split()]
            answer = subprocess.run(command, capture_output=True, text=True, check=False)
            assert answer.returncode == 0, answer.stderr
            self.done["answers"] += 1
            if self.is_over.wait(0.3):
                return

    def keep_daemon(self):
        """Kills it during the first half, and watches its memory during the second."""
        random = Random(0)
        half_time = time.monotonic() + SECONDS / 2
        self.daemon = self.start("daemon")
        while not self.is_over.wait(random.uniform(0.1, SECONDS**0.5 / 4)):
            assert self.daemon.poll() is None, self.daemon.communicate()
            with suppress(FileNotFoundError):
                self.wal_bytes.append((self.home / "ccwatch.db-wal").stat().st_size)
            if time.monotonic() < half_time:
                self.daemon.kill()
                self.daemon.communicate()
                self.daemon = self.start("daemon")
                self.done["kills"] += 1
            else:
                size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.daemon.pid)])
                self.resident_kb.append(int(size))


def test_concurrent_load_gives_the_same_tables_as_a_clean_ingest(scratch, claude, home, start):
    (claude / "projects").mkdir(parents=True)
    History().ingest()
    storm = Storm(scratch, start)
    with ThreadPoolExecutor(WRITERS + 3) as pool:
        jobs = [pool.submit(storm.write, seed) for seed in range(WRITERS)]
        jobs += map(pool.submit, (storm.fire_hooks, storm.ask, storm.keep_daemon))
        time.sleep(SECONDS)
        storm.is_over.set()
    for job in jobs:
        job.result()

    # The daemon alone has to finish the work.
    on_disk = {(str(claude / name), len(data)) for name, data in contents(claude).items()}
    wait_until(lambda: on_disk <= set(select(home, "SELECT path, read_bytes FROM files")))
    wait_until(
        lambda: select(home, "SELECT count(run_ms) FROM tool_timings") == [(storm.done["hooks"],)]
    )
    storm.daemon.terminate()
    storm.daemon.communicate()
    for name, data in storm.deleted.items():
        write(claude, name, data)
    History(scratch / "clean").ingest()
    assert tables(home, ONLY_HOOKS_KNOW) == tables(scratch / "clean", ONLY_HOOKS_KNOW)
    assert select(home, "PRAGMA integrity_check") == [("ok",)]

    assert max(storm.wal_bytes) < MAX_WAL_BYTES
    quarter = len(storm.resident_kb) // 4
    early, late = (
        median(kb or [0])
        for kb in (storm.resident_kb[quarter : 2 * quarter], storm.resident_kb[-quarter:])
    )
    if SECONDS >= 300:  # before that, its caches are still filling
        assert late < 1.1 * early
    print(
        storm.done,
        f"{count(home, 'turns')} turns, {early} then {late} kB, WAL {max(storm.wal_bytes)} B",
    )
