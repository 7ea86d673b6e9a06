"""Any split into appends, any file order and any repeat give the tables of one clean pass."""

import shutil
from random import Random

import pytest
from builder import Transcript
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import clean_pass, contents, in_pieces
from support import CASES, tables

from ccwatch import History
from ccwatch.ingest import files, workers


@pytest.fixture(autouse=True)
def resume_small_files_too(monkeypatch):
    """Small files are simply read again, which would leave the saved state untested."""
    monkeypatch.setattr(files, "_KEEP_STATE_FROM_BYTES", 0)


@pytest.mark.parametrize("case", sorted(CASES.glob("*/")), ids=lambda case: case.name)
def test_conformance_cases_in_pieces(case, claude, home):
    final = contents(sorted(case.glob("step-*"))[-1])
    assert in_pieces(final, claude, home, Random(case.name)) == clean_pass(final, claude, home)


def tangled_history(claude, random):
    """Sessions with agents of each kind, forks, totals, and ids that a gateway made up."""
    clock = iter(range(0, 10**6, 170))
    sessions = [Transcript(claude)]
    sessions[0].prompt(next(clock))
    for _ in range(14):
        session, at = random.choice(sessions), next(clock)
        action = random.choice("prompt tool agent background fork total relay warmup".split())
        if action == "prompt":
            session.prompt(at, cwd=random.choice(["/home/dev/shop/src", "/home/dev/blog"]))
            session.reply(at + 1)
        elif action == "tool":
            session.result(at + 2, session.call(at), error=random.random() < 0.5)
        elif action == "agent":
            session.run_agent(at, 60, random.choice(["Explore", "Plan"]))
        elif action == "background":
            agent = session.agent()
            call = session.call(at, "Agent", {"prompt": "Look."})
            launch = {"status": "async_launched", "agentId": agent.agent_id}
            session.result(at + 1, call, toolUseResult=launch)
            agent.prompt(at + 1, "Look.")
            agent.result(at + 30, agent.call(at + 20))
            random.choice(sessions).notify(at + 100, agent.agent_id)
        elif action == "fork":
            sessions.append(session.fork(named=random.random() < 0.7))
            sessions[-1].prompt(at)
            sessions[-1].reply(at + 1)
        elif action == "total":
            session.total(started=0, dimes=at // 50)
        elif action == "relay":
            session.reply(at, id="chatcmpl-0")
            session.result(at + 2, session.call(at + 1, id="chatcmpl-0", tool_use_id="call_0"))
        else:
            agent = session.agent()
            agent.prompt(at, "Warmup")
            agent.reply(at + 1)


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6))
def test_tangled_histories_in_pieces(seed, claude, home):
    random = Random(seed)
    shutil.rmtree(claude, ignore_errors=True)
    tangled_history(claude, random)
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
