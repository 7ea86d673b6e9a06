"""What each table, view and column means, read from the comments in the schema itself."""

import re
import sqlite3
import tomllib
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_COLUMN_COMMENT = re.compile(r"^ *(\w+) .*?-- (.*)$", re.MULTILINE)
_ADDED_COLUMN_COMMENT = re.compile(r", (\w+) [A-Z0-9 ]*/\* (.*?) \*/")
_EVERYWHERE = tomllib.loads(Path(__file__).with_name("columns.toml").read_text(encoding="utf-8"))


class Column(NamedTuple):
    name: str
    type: str
    meaning: str
    references: str | None


class Relation(NamedTuple):
    name: str
    is_view: bool
    meaning: str
    columns: list[Column]


def relations(db: sqlite3.Connection) -> list[Relation]:
    query = """SELECT name, type = 'view', sql FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE '%sqlite%' ORDER BY type, rowid"""
    return [_relation(db, *row) for row in db.execute(query).fetchall()]


def _column_comments(sql: str) -> dict[str, str]:
    return dict(_COLUMN_COMMENT.findall(sql) + _ADDED_COLUMN_COMMENT.findall(sql))


def _relation(db: sqlite3.Connection, name: str, is_view: int, sql: str) -> Relation:
    opening = takewhile(lambda line: line.startswith("--"), map(str.strip, sql.splitlines()[1:]))
    comments = _EVERYWHERE | ({} if is_view else _column_comments(sql))
    references = dict(db.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name]))
    columns = [
        Column(column, kind, comments.get(column, ""), references.get(column))
        for column, kind in db.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name])
    ]
    return Relation(name, bool(is_view), " ".join(line[2:].strip() for line in opening), columns)
