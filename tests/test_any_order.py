"""Any split into appends, any file order and any repeat give the tables of one clean pass."""

import shutil
import subprocess
import sys
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import clean_pass, contents, in_pieces, tangled_history
from support import SAMPLED_CASES, tables

from ccwatch import History
from ccwatch.ingest import files, workers


@pytest.fixture(autouse=True)
def resume_small_files_too(monkeypatch):
    """Small files are simply read again, which would leave the saved state untested."""
    monkeypatch.setattr(files, "_KEEP_STATE_FROM_BYTES", 0)


@pytest.mark.parametrize("case", SAMPLED_CASES, ids=lambda case: case.name)
def test_conformance_cases_in_pieces(case, claude, home):
    final = contents(sorted(case.glob("step-*"))[-1])
    assert in_pieces(final, claude, home, Random(case.name)) == clean_pass(final, claude, home)


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6))
def test_tangled_histories_in_pieces(seed, claude, home):
    random = Random(seed)
    shutil.rmtree(claude, ignore_errors=True)
    tangled_history(claude, random, random.choice([170, 3000, 9000]))
    final = contents(claude)
    assert in_pieces(final, claude, home, random, most_cuts=4) == clean_pass(final, claude, home)


def test_workers_and_slices_give_the_same_tables(claude, home, monkeypatch):
    for seed in range(5):
        tangled_history(claude, Random(seed))
    expected = clean_pass(contents(claude), claude, home)

    shutil.rmtree(home)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 700)
    monkeypatch.setattr(workers, "TASK_BYTES", 2000)
    monkeypatch.setattr(workers, "worker_count", lambda *_: 2)
    History(may_spawn=True).ingest()
    assert tables(home) == expected


READ_WITH_TWO_WORKERS = """
import os, signal
from multiprocessing.connection import Connection
from ccwatch.facts import Cursor
from ccwatch.ingest import files, workers

parent, send = os.getpid(), Connection._send

def send_and_kill(connection, data):
    if os.getpid() == parent:
        return send(connection, data)
    send(connection, data[:-1])
    os.kill({victim}, signal.SIGKILL)

Connection._send = send_and_kill
list(workers.read_all(iter([[files.Job("missing", 1, Cursor(1, "missing"))]]), 2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the patch reaches only forked workers")
@pytest.mark.parametrize(
    ("victim", "status", "message"),
    [("os.getpid()", 1, "a worker process was killed"), ("parent", -9, "")],
)
def test_a_kill_halfway_through_a_result_ends_every_process(victim, status, message):
    # The workers share the output pipes, so this returns only once they have all exited.
    command = [sys.executable, "-c", READ_WITH_TWO_WORKERS.format(victim=victim)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == status
    assert message in result.stderr
