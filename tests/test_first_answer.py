"""A first query leaves the slow derivations for later, and nothing ever shows them half done."""

import shutil
from random import Random

import pytest
from replay import clean_pass, contents, tangled_history
from support import select, tables

from ccwatch import History
from ccwatch.ingest import backlog, workers
from ccwatch.store.derive import pending

PENDING = "SELECT (SELECT count(*) FROM pending_context) + (SELECT count(*) FROM pending_times)"


@pytest.fixture
def complete(claude, home, monkeypatch):
    """Return the tables of a plain ingest, and leave a database that has answered only one query."""
    for seed in range(4):
        tangled_history(claude, Random(seed))
    expected = clean_pass(contents(claude), claude, home)
    shutil.rmtree(home)
    monkeypatch.setattr(backlog, "POSTPONE_FROM_BYTES", 0)
    History().query("agent-latency")
    assert select(home, PENDING) != [(0,)]
    return expected


@pytest.mark.parametrize(
    "command",
    [
        ["ingest"],
        ["query", "context-cost"],
        ["--no-ingest", "query", "time-breakdown"],
        ["sql", "SELECT count(*) FROM rebuilds"],
        ["report"],
    ],
    ids=" ".join,
)
def test_whatever_needs_the_rest_completes_it(command, complete, home, cli):
    cli(*command)
    assert select(home, PENDING) == [(0,)]
    assert tables(home) == complete


def test_every_query_answers_as_on_a_complete_database(complete, home, tmp_path):
    shutil.copytree(home, tmp_path / "incomplete")
    names = [query.name for query in History().queries()]
    History().ingest()
    expected = {name: History().query(name) for name in names}
    for name in names:
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "incomplete", home)
        assert History(auto_ingest=False).query(name) == expected[name], name


def test_workers_complete_it_in_the_same_way(complete, home, monkeypatch):
    monkeypatch.setattr(pending, "_TASK_SIZE", 1)
    monkeypatch.setattr(workers, "worker_count", lambda *_: 2)
    History(may_spawn=True).ingest()
    assert tables(home) == complete


def test_a_backup_is_complete(complete, tmp_path, cli):
    (tmp_path / "copy").mkdir()
    cli("db", "backup", str(tmp_path / "copy" / "ccwatch.db"))
    assert select(tmp_path / "copy", PENDING) == [(0,)]
