"""What each table, view and column means, read from the comments in the schema itself."""

import re
import sqlite3
from itertools import takewhile
from typing import NamedTuple

_COLUMN_COMMENT = re.compile(r"^ *(\w+) .*?-- (.*)$", re.MULTILINE)
# Columns that mean the same wherever they appear, and so have no comment of their own.
_EVERYWHERE = {
    "id": "A hash of the row's natural key",
    "session_id": "The session",
    "thread_id": "The context window: the main conversation or a subagent's",
    "place_id": "The directory, branch and account",
    "prompt_id": "The prompt that led to it",
    "turn_id": "The turn that made the call",
    "tool_call_id": "The tool call",
    "total_id": "The running total",
    "root_id": "The config folder",
    "project": "The repository's root, or an alias",
    "cwd": "The working directory",
    "model": "Without date, provider prefix or [1m]",
    "agent_type": "The subagent's type",
    "input_tokens": "Not read from or written to the cache",
    "output_tokens": "Thinking included",
    "cache_write_tokens": "Written to the cache, for either lifetime",
    "cache_write_5m_tokens": "Written to the cache for five minutes",
    "cache_write_1h_tokens": "Written to the cache for an hour",
    "cache_read_tokens": "Read from the cache",
    "web_searches": "Billed by the request",
    "cost_usd": "At list prices",
    "turns": "How many turns",
    "unpriced_turns": "Turns whose model has no known price",
    "parser_version": "Of the parser that read it",
}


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


def _relation(db: sqlite3.Connection, name: str, is_view: int, sql: str) -> Relation:
    opening = takewhile(lambda line: line.startswith("--"), map(str.strip, sql.splitlines()[1:]))
    comments = _EVERYWHERE | ({} if is_view else dict(_COLUMN_COMMENT.findall(sql)))
    references = dict(db.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name]))
    columns = [
        Column(column, kind, comments.get(column, ""), references.get(column))
        for column, kind in db.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name])
    ]
    return Relation(name, bool(is_view), " ".join(line[2:].strip() for line in opening), columns)
