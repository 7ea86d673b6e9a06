"""What each table, view and column means, read from the comments in the schema itself."""

import re
import sqlite3
import tomllib
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_COLUMN_COMMENT = re.compile(r"^ *(\w+) .*?-- (.*)$", re.MULTILINE)
_ADDED_COLUMN_COMMENT = re.compile(r", (\w+) [A-Z0-9 ]*/\* (.*?) \*/")
_MEANINGS = tomllib.loads(Path(__file__).with_name("columns.toml").read_text(encoding="utf-8"))
_OVERRIDES = _MEANINGS.pop("overrides")

#: The relations that answer most questions, each with what one of its rows is.
START_HERE = {
    "spend": "a turn, or a piece of unlogged spend, with its cost and tokens",
    "tool_uses": "a tool call, with its outcome and times",
    "prompt_totals": "a prompt, with the cost and work that it led to",
    "agent_runs": "a run of a subagent",
    "sessions": "a conversation, with its title and project",
    "context_sources": "something that filled a context, with its cost",
    "api_failures": "a failed API request",
    "hook_runs": "a run of a hook",
}
#: The tables and views that ccwatch needs for its own bookkeeping.
INTERNAL = frozenset(
    (
        "agent_calls client_usage context_parts context_totals directories files later_rows "
        "permission_requests prompt_times "
        "pending_context pending_times session_exits settings stops stretches task_endings thread_projects "
        "tombstones tool_results tool_timings turn_totals"
    ).split()
)


class Column(NamedTuple):
    """A column and its description."""

    name: str
    type: str
    meaning: str
    references: str | None


class Relation(NamedTuple):
    """A table or view, with its description."""

    name: str
    is_view: bool
    meaning: str
    columns: list[Column]

    @property
    def is_internal(self) -> bool:
        """Whether it is for ccwatch's own bookkeeping."""
        return is_internal(self.name)


def is_internal(name: str) -> bool:
    """Whether a table or view is for ccwatch's own bookkeeping."""
    return name in INTERNAL or name.startswith(("_sqlite_", "sqlite_", "reread_"))


def sort_key(name: str) -> int:
    """Sort the relations to start from first, and the internal ones last."""
    if name in START_HERE:
        return list(START_HERE).index(name)
    return len(START_HERE) + is_internal(name)


def with_overrides(name: str, sql: str) -> str:
    """Return a relation's CREATE statement with the comments that columns.toml overrides."""
    for column, meaning in _OVERRIDES.get(name, {}).items():
        line = r"^( *--) .*$" if column == "_" else rf"^( *{column} .*?--) .*$"
        if found := re.search(line, sql, re.MULTILINE):
            sql = f"{sql[: found.end(1)]} {meaning}{sql[found.end() :]}"
    return sql


def relations(db: sqlite3.Connection) -> list[Relation]:
    """Describe every table and view: first those to start from, and the internal ones last."""
    query = """SELECT name, type = 'view', sql FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE '%sqlite%' ORDER BY type, rowid"""
    found = [_relation(db, *row) for row in db.execute(query).fetchall()]
    return sorted(found, key=lambda relation: sort_key(relation.name))


def _column_comments(sql: str) -> dict[str, str]:
    return dict(_COLUMN_COMMENT.findall(sql) + _ADDED_COLUMN_COMMENT.findall(sql))


def _relation(db: sqlite3.Connection, name: str, is_view: int, sql: str) -> Relation:
    sql = with_overrides(name, sql)
    opening = takewhile(lambda line: line.startswith("--"), map(str.strip, sql.splitlines()[1:]))
    comments = _MEANINGS | (_OVERRIDES.get(name, {}) if is_view else _column_comments(sql))
    references = dict(db.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name]))
    columns = [
        Column(column, kind, comments.get(column, ""), references.get(column))
        for column, kind in db.execute("SELECT name, type FROM pragma_table_xinfo(?)", [name])
    ]
    return Relation(name, bool(is_view), " ".join(line[2:].strip() for line in opening), columns)


def meaning(query: str, column: str) -> str:
    """Explain a column of a built-in query, or return "" if nothing does."""
    return str(_OVERRIDES.get(query.replace("-", "_"), {}).get(column) or _MEANINGS.get(column, ""))
