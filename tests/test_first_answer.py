"""The slow derivations can be left for later, and no command ever shows them half done."""

import shutil
from contextlib import ExitStack
from queue import SimpleQueue
from random import Random

import pytest
from replay import clean_pass, contents, tangled_history
from support import select, tables

from ccwatch import Filters, History, config
from ccwatch.config import Home
from ccwatch.ingest import backlog, workers
from ccwatch.service.daemon.tailer import Tailer
from ccwatch.store.derive import long_segments, pending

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


class LongSession:
    """A daemon's tailer on a session whose segment counts as long. Each turn costs $0.10."""

    def __init__(self, session, home, stack):
        self.session, self.home, self.stack, self.turns = session, home, stack, 3
        for at in range(self.turns):
            session.reply(at)
        History().ingest()
        self.tailer = Tailer(Home(home), config.load(Home(home)), SimpleQueue(), stack)
        self.tailer.tick()

    def append(self):
        self.session.reply(self.turns)
        self.turns += 1
        self.tailer.handle_hints([str(self.session.path)])

    def stored_usd(self):
        sums = (f"(SELECT round(sum(cost_usd), 6) FROM {t})" for t in ("turns", "context_totals"))
        return select(self.home, f"SELECT {', '.join(sums)}")[0]


@pytest.fixture
def long_session(session, home, monkeypatch):
    monkeypatch.setattr(long_segments, "LONG_TURNS", 3)
    monkeypatch.setattr(long_segments, "PAUSE_SECONDS", 1000)
    with ExitStack() as stack:
        yield LongSession(session, home, stack)


def test_the_daemon_attributes_a_long_segment_once_it_pauses(long_session, monkeypatch):
    long_session.append()
    long_session.append()
    long_session.tailer.tick()
    assert long_session.stored_usd() == (0.5, 0.3)
    monkeypatch.setattr(long_segments, "PAUSE_SECONDS", 0)
    long_session.tailer.tick()
    assert long_session.stored_usd() == (0.5, 0.5)


def test_the_daemon_leaves_nothing_undone_when_it_stops(long_session):
    long_session.append()
    long_session.stack.close()
    assert long_session.stored_usd() == (0.4, 0.4)


def test_a_reader_does_not_wait_for_the_pause_and_the_daemon_then_keeps_up(long_session):
    long_session.append()
    total = "SELECT round(sum(cost_usd), 6) FROM context_totals"
    assert History(auto_ingest=False).sql(total).rows == [(0.4,)]
    long_session.append()
    assert long_session.stored_usd() == (0.5, 0.5)


def test_a_report_is_built_again_if_work_is_put_off_meanwhile(long_session, monkeypatch):
    refresh, appends = History.refresh, [long_session.append]

    def refresh_then_append(history):
        caveats = refresh(history)
        if appends:
            appends.pop()()
        return caveats

    monkeypatch.setattr(History, "refresh", refresh_then_append)
    History().why(Filters(since="2020-01-01"))
    assert long_session.stored_usd() == (0.4, 0.4)
