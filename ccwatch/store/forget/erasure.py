"""Deletes sessions, or their work in some places, from every table.

The rules go by the columns that they find. So they work on the database, on a backup in an older
format and on a batch of new rows (see exclusion.py).
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from ccwatch.db import checksums
from ccwatch.facts import COPIED_SUMMARY, key
from ccwatch.store.forget import tombstones
from ccwatch.store.forget.tombstones import Tombstones
from ccwatch.store.synced import PARENTS, SYNCED_TABLES, Rows, column, fields

#: A session that loses some of its places also loses these tables' rows and these text columns.
#: Its totals would bring the deleted turns back as unlogged spend, and the text may describe them.
UNSPLITTABLE = ("client_totals", "profiles", "pull_requests")
TEXT_COLUMNS = {"title": None, "title_rank": 0, "description": None}
#: The value that replaces a link to a deleted row. A fork's total must still show that part of it
#: was inherited.
BROKEN_LINKS = {"prompt_id": None, "origin_turn_id": COPIED_SUMMARY}
#: In place of the path of a hidden file that another session read.
HIDDEN_NAME = "(hidden)"
TASK = "task"
#: Rows without a parent, deleted with their last user: (table, column, user's table, its column).
_SHARED = (
    ("context_parts", "item_hash", "context_items", "hash"),
    ("directories", "cwd", "places", "cwd"),
)
_TO_DELETE = "IN temp.to_delete"
_LISTED = "IN (SELECT value FROM json_each(?))"


def links(names: Collection[str]) -> list[str]:
    """List the columns that tie a row to a parent with which it is deleted.

    thread_id counts only for context rows. A session loses those even if it keeps some turns.
    """
    found = [name for name in PARENTS if name in names]
    return [name for name in found if name != "thread_id" or "session_id" not in found]


class Table(NamedTuple):
    """A table to delete from."""

    #: As it is written in SQL.
    name: str
    columns: Sequence[str]
    #: Whether `id` is its key.
    has_id: bool

    @property
    def is_unsplittable(self) -> bool:
        """Whether its rows cannot be assigned to one of a session's places."""
        return self.name.strip('"') in UNSPLITTABLE


def _tables(db: sqlite3.Connection) -> list[Table]:
    query = """SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'
        AND name NOT IN ('files', 'tombstones') ORDER BY name"""
    tables = []
    for (table,) in db.execute(query).fetchall():
        is_key = dict(db.execute("SELECT name, pk FROM pragma_table_info(?)", [table]))
        has_id = [name for name in is_key if is_key[name]] == ["id"]
        tables.append(Table('"{}"'.format(table.replace('"', '""')), list(is_key), has_id))
    return tables


def erase(
    db: sqlite3.Connection,
    sessions: Collection[str],
    mixed: Collection[str] = (),
    places: Collection[int] = (),
) -> set[int]:
    """Delete from a whole database. `mixed` are the sessions that lose only `places`.

    Returns the ids that need a tombstone.
    """
    ids = remove_rows(db, _tables(db), sessions, mixed, places)
    query = f"UPDATE sessions SET cwd = NULL, project = NULL WHERE session_id {_LISTED}"
    db.execute(query, [_json(mixed)])
    db.execute(
        "DELETE FROM projects WHERE project NOT IN (SELECT project FROM places WHERE project NOT NULL)"
    )
    return ids


def remove_forgotten_roots(db: sqlite3.Connection, hidden: Tombstones) -> None:
    """Delete the roots of forgotten users, unless they are read here or hold newer sessions."""
    query = "SELECT id FROM roots WHERE NOT is_watched AND id NOT IN (SELECT root_id FROM places)"
    unused = {tombstones.of(tombstones.ROOT, str(id)): id for id in _values(db, query)}
    if ids := [unused[id] for id in hidden.among(unused)]:
        for table in _tables(db):
            if "root_id" in table.columns:
                db.execute(f"DELETE FROM {table.name} WHERE root_id {_LISTED}", [_json(ids)])
        db.execute(f"DELETE FROM roots WHERE id {_LISTED}", [_json(ids)])
        db.execute("DELETE FROM directories WHERE machine NOT IN (SELECT machine FROM roots)")


def remove_rows(
    db: sqlite3.Connection,
    tables: Sequence[Table],
    sessions: Collection[str],
    mixed: Collection[str],
    ids: Collection[int],
    stored: sqlite3.Connection | None = None,
) -> set[int]:
    """Delete `sessions`, the rows with `ids` and their children. Returns the deleted ids.

    If `db` is a batch, `stored` is the database that it is for. A row that a hidden fork only
    copied still belongs to its parent, so an id is not returned while either database has it.
    """

    def no_longer_in(table: str, name: str, values: Iterable[Any]) -> set[Any]:
        lost = set(values) - {None}
        for each in filter(None, (db, stored)):
            query = f"SELECT {name} FROM {table} WHERE {name} {_LISTED}"
            lost -= _values(each, query, _json(lost)) if lost else set()
        return lost

    db.execute("CREATE TEMP TABLE to_delete (id PRIMARY KEY) WITHOUT ROWID")
    db.execute("CREATE TEMP TABLE mixed (session_id PRIMARY KEY) WITHOUT ROWID")
    db.executemany("INSERT INTO mixed (session_id) VALUES (?)", zip(mixed, strict=True))
    _mark_for_deletion(db, chain(sessions, ids))
    tasks = _values(db, "SELECT task_id FROM agent_calls")
    # In a batch, a shared row can come before the first row that uses it.
    unused = "SELECT {1} FROM {0} EXCEPT SELECT {3} FROM {2}"
    early = {rule: _values(db, unused.format(*rule)) if stored else set() for rule in _SHARED}

    parents = list(PARENTS.values())
    rank = {name: index - len(parents) for index, name in enumerate(parents)}
    for table in sorted(tables, key=lambda table: rank.get(table.name.strip('"'), 0)):
        if links(table.columns):
            # A thread's own id stands for its context alone.
            own = ["id"] if table.has_id and table.name.strip('"') != "threads" else []
            conditions = [f"{name} {_TO_DELETE}" for name in links(table.columns) + own]
            conditions += ["session_id IN mixed"] * table.is_unsplittable
            rows = f"FROM {table.name} WHERE {' OR '.join(conditions)}"
            deleted = _values(db, f"SELECT id {rows}") if table.has_id else set()
            db.execute(f"DELETE {rows}")
            _mark_for_deletion(db, no_longer_in(table.name, "id", deleted))
    _mark_for_deletion(db, _values(db, "SELECT id FROM threads WHERE session_id IN mixed"))
    for table in tables:
        update = f"UPDATE {table.name} SET"
        if "thread_id" in links(table.columns):
            db.execute(f"DELETE FROM {table.name} WHERE thread_id {_TO_DELETE}")
        for name in BROKEN_LINKS.keys() & table.columns:
            db.execute(f"{update} {name} = ? WHERE {name} {_TO_DELETE}", [BROKEN_LINKS[name]])
        for name in TEXT_COLUMNS.keys() & table.columns if "session_id" in table.columns else ():
            db.execute(f"{update} {name} = ? WHERE session_id IN mixed", [TEXT_COLUMNS[name]])
    for rule in _SHARED:
        lost = _values(db, unused.format(*rule)) - early[rule]
        db.execute("DELETE FROM {} WHERE {} ".format(*rule) + _LISTED, [_json(lost)])

    gone = _values(db, "SELECT id FROM to_delete WHERE typeof(id) = 'integer'")
    gone.update(tombstones.of(TASK, name) for name in no_longer_in("agent_calls", "task_id", tasks))
    endings = db.execute("SELECT task_id, tool_use_id FROM task_endings")
    ended = {task_id for task_id, call in endings if gone & _ids_of_ending(task_id, call)}
    db.execute(f"DELETE FROM task_endings WHERE task_id {_LISTED}", [_json(ended)])
    db.execute("DROP TABLE temp.to_delete")
    db.execute("DROP TABLE temp.mixed")
    return gone | {tombstones.of(TASK, task_id) for task_id in ended}


def ids_named(rows: Rows) -> set[int]:
    """Every id whose tombstone would make `remove_rows` change these rows."""
    ids: set[Any] = set()
    for name in rows:
        table = Table(name, fields(name), SYNCED_TABLES[name].key == ("id",))
        for link in (
            *links(table.columns),
            *BROKEN_LINKS.keys() & table.columns,
            *["id"] * table.has_id,
        ):
            ids.update(column(rows, name, link))
    endings = (column(rows, "task_endings", name) for name in ("task_id", "tool_use_id"))
    ids.update(*map(_ids_of_ending, *endings))
    return {id for id in ids if isinstance(id, int)}


def _ids_of_ending(task_id: str, tool_use_id: str) -> set[int]:
    return {tombstones.of(TASK, task_id), key(tool_use_id)}


def _mark_for_deletion(db: sqlite3.Connection, ids: Iterable[str | int]) -> None:
    db.executemany("INSERT OR IGNORE INTO to_delete (id) VALUES (?)", zip(ids, strict=True))


def _values(db: sqlite3.Connection, query: str, *parameters: str) -> set[Any]:
    return {value for (value,) in db.execute(query, parameters)}


def _json(values: Iterable[object]) -> str:
    return json.dumps(list(values))


def redact_paths(db: sqlite3.Connection, hidden: Tombstones) -> None:
    """Remove hidden paths from the file cursors, and from the files that other sessions read."""
    for table, names, _ in _tables(db):
        if "name" in names and {"thread_id", "item_hash"} & {*names}:
            paths = [name for (name,) in db.execute(f"SELECT DISTINCT name FROM {table}")]
            db.create_function("is_hidden", 1, {*filter(hidden.is_hidden_path, paths)}.__contains__)
            query = f"UPDATE OR REPLACE {table} SET name = ? WHERE is_hidden(name)"
            db.execute(query, [HIDDEN_NAME])
    query = "SELECT id, path, thread_id IN (SELECT id FROM tombstones) FROM files"
    db.executemany(
        "UPDATE files SET path = ? WHERE id = ?",
        [
            (checksums.redacted_path(path), id)
            for id, path, is_hidden in db.execute(query).fetchall()
            if not checksums.is_redacted(path) and (is_hidden or hidden.is_hidden_path(path))
        ],
    )
    # Any of them can name what is hidden. A file without one is read anew when it next grows.
    db.execute("UPDATE files SET state = NULL WHERE state NOT NULL")
