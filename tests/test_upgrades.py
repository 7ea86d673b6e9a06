"""A database of each released format opens whole, without its transcripts. Never rewrite a fixture."""

import gzip
import json

import pytest
from support import REPOSITORY, select

from ccwatch import History
from ccwatch.store.synced import SYNCED_TABLES

FORMATS = REPOSITORY / "tests" / "formats"
VERSIONS = sorted(int(path.name.partition(".")[0]) for path in FORMATS.glob("*.db.gz"))
#: Answers that a later version changed on purpose, as the changelog says: an unknown wait was 0.
CHANGED = {("tool-latency", "wait_ms", 0): None}
#: What nothing can work out again.
KEPT = [*SYNCED_TABLES, "tombstones"]


@pytest.fixture(params=VERSIONS)
def old(request, scratch):
    """Its folder, and the answers that its own version gave."""
    folder = scratch / "old"
    folder.mkdir()
    (folder / "ccwatch.db").write_bytes(
        gzip.decompress((FORMATS / f"{request.param}.db.gz").read_bytes())
    )
    return folder, json.loads((FORMATS / f"{request.param}.json").read_text())


def counts(home):
    stored = {name for (name,) in select(home, "SELECT name FROM sqlite_master")}
    return {
        table: select(home, f"SELECT count(*) FROM {table}")[0][0]
        for table in KEPT
        if table in stored
    }


def assert_same_answers(history, answers):
    for name, rows in answers.items():
        now = [{column: row[column] for column in rows[0]} for row in history.query(name)]
        expected = [
            {column: CHANGED.get((name, column, value), value) for column, value in row.items()}
            for row in rows
        ]
        assert now == [pytest.approx(row) for row in expected], name


def test_it_opens_with_every_row_and_gives_the_same_answers(old):
    folder, answers = old
    before = counts(folder)
    assert {table for table, count in before.items() if not count} <= {"directories"}
    assert_same_answers(History(folder), answers)
    assert counts(folder).items() >= before.items()
    assert select(folder, "PRAGMA foreign_key_check") == []
    for query in History(folder).queries():
        History(folder).query(query.name)


@pytest.mark.parametrize("old", [1], indirect=True)
def test_an_upgrade_says_what_it_is_doing(old):
    steps = []
    history = History(old[0], progress=lambda summary: steps.append(summary.step))
    history.ingest()
    assert steps[0].startswith("Upgrading the database")
    steps.clear()
    history.ingest()
    assert not any(steps)


def test_its_facts_alone_give_those_answers_again(old, history):
    folder, answers = old
    history.merge(folder)
    assert_same_answers(history, answers)
