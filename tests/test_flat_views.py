"""The flat views agree with the tables under every filter, and the schema opens with them."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from ccwatch import History
from ccwatch.db import glossary
from ccwatch.demo.sample_data import write_history
from ccwatch.query.filters import Filters


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_history(folder / "claude" / "projects", datetime.now(UTC))
    History(folder / "ccwatch").ingest(folder / "claude")
    return History(folder / "ccwatch", auto_ingest=False)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("project", "project"),
        ("session", "session_id"),
        ("model", "model"),
        ("agent", "agent_type"),
    ],
)
def test_tool_uses_honours_filters(sample, name, column):
    counts = sample.sql(
        f"""SELECT {column}, count(*) FROM tool_calls c JOIN turns t ON t.id = c.turn_id
        JOIN (SELECT id AS place_id, project FROM places) USING (place_id) GROUP BY 1"""
    ).rows
    assert len(counts) > 1
    value, count = counts[0]
    assert (
        sample.sql("SELECT count(*) FROM tool_uses", filters=Filters(**{name: value})).rows[0][0]
        == count
    )


def test_prompt_totals_add_up_to_the_spend(sample):
    session = sample.sql("SELECT session_id FROM agent_invocations").rows[0][0]
    expected = """SELECT (SELECT count(*) FROM prompts), sum(turns), sum(cost_usd),
        (SELECT count(*) FROM tool_calls), (SELECT sum(status = 'error') FROM tool_calls) FROM spend"""
    actual = """SELECT count(*), sum(turns), sum(cost_usd), sum(tool_calls), sum(tool_errors)
        FROM prompt_totals"""
    for filters in (Filters(), Filters(session=session)):
        row = sample.sql(actual, filters=filters).rows[0]
        assert row == pytest.approx(sample.sql(expected, filters=filters).rows[0])


def test_overrides_and_lists_name_what_exists(sample):
    with closing(sqlite3.connect(sample.home.database)) as db:
        relations = {each.name: each for each in glossary.relations(db)}
    assert {*glossary.START_HERE, *glossary.INTERNAL} <= relations.keys()
    for name, overrides in glossary._OVERRIDES.items():
        meanings = {column.name: column.meaning for column in relations[name].columns}
        assert overrides.items() <= (meanings | {"_": relations[name].meaning}).items()


def test_db_schema_starts_with_the_flat_views_and_marks_internal_tables(cli):
    text = cli("db", "schema").stdout
    assert text.index("VIEW tool_uses") < text.index("TABLE turns") < text.index("TABLE files")
    assert "bookkeeping.\nCREATE TABLE files" in text
    assert "bookkeeping.\nCREATE TABLE turns" not in text
    assert "Since the request before" in text
