"""The examples in the manual run as they are written."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support import REPOSITORY, select

from ccwatch import History
from ccwatch.db import glossary
from ccwatch.demo.sample_data import write_history


def examples(page, language):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(scope="module")
def sample_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_history(folder / "claude" / "projects", datetime.now(UTC))
    History(folder / "ccwatch").ingest(folder / "claude")
    return folder / "ccwatch"


@pytest.mark.parametrize("sql", examples("cookbook.md", "sql") + examples("queries.md", "sql"))
def test_sql_in_plain_sqlite(sample_home, sql):
    assert select(sample_home, sql)


def test_the_cookbook_has_at_least_ten_queries():
    assert len(examples("cookbook.md", "sql")) >= 10


def test_python(sample_home, monkeypatch, capsys):
    monkeypatch.setenv("CCWATCH_HOME", str(sample_home))
    for code in examples("queries.md", "python"):
        exec(code, {})
    assert "reviewer" in capsys.readouterr().out


@pytest.mark.parametrize("text", examples("configuration.md", "toml"))
def test_config(configure, history, text):
    configure(text)
    assert history.query("prices").rows


def test_every_relation_and_column_is_described(sample_home):
    with closing(sqlite3.connect(sample_home / "ccwatch.db")) as db:
        relations = glossary.relations(db)
    assert [relation.name for relation in relations if not relation.meaning] == []
    assert [
        column.name for each in relations for column in each.columns if not column.meaning
    ] == []
