"""Deletes sessions, or what they did in some places, from every table.

It goes by the columns that it finds, so it also works on a backup in an older format.
"""

import sqlite3
from collections.abc import Collection, Iterator
from itertools import chain

from ccwatch.db import stamps
from ccwatch.facts import COPIED_SUMMARY, key
from ccwatch.store import tombstones
from ccwatch.store.carried import PARENTS
from ccwatch.store.tombstones import Tombstones

#: What a session loses along with some of its places. Its totals would bring their turns back as
#: unlogged spend, and its words may be about them.
UNSPLITTABLE = ("client_totals", "profiles")
WORDS = {"title": None, "title_rank": 0, "description": None}
#: What a row that stays gets in place of its link to one that goes. A fork's total must still
#: show that part of it was inherited.
LOOSE_ENDS = {"prompt_id": None, "origin_turn_id": COPIED_SUMMARY}
#: In place of the path of a hidden file that another session read.
HIDDEN_NAME = "(hidden)"
TASK = "task"

_DOOMED = "IN temp.doomed"


def links(names: Collection[str]) -> list[str]:
    """The columns by which a row falls with another.

    A thread stands for its context, which a session loses even if it keeps some of its turns.
    """
    found = [name for name in PARENTS if name in names]
    return [name for name in found if name != "thread_id" or "session_id" not in found]


def _tables(db: sqlite3.Connection) -> Iterator[tuple[str, list[str], bool]]:
    """Each with its columns, and whether `id` is its key. Parents come first."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'"
    found = {name for (name,) in db.execute(query)} - {"files", "tombstones", "later_rows"}
    for table in dict.fromkeys([*PARENTS.values(), *sorted(found)]):
        is_key = dict(db.execute("SELECT name, pk FROM pragma_table_info(?)", [table]))
        has_id = [name for name in is_key if is_key[name]] == ["id"]
        yield '"{}"'.format(table.replace('"', '""')), list(is_key), has_id


def erase(
    db: sqlite3.Connection,
    sessions: Collection[str],
    mixed: Collection[str] = (),
    places: Collection[int] = (),
) -> list[int]:
    """`mixed` are the sessions that lose only `places`. Returns the ids that need a tombstone."""
    db.execute("CREATE TEMP TABLE doomed (id PRIMARY KEY) WITHOUT ROWID")
    db.execute("CREATE TEMP TABLE mixed (session_id PRIMARY KEY) WITHOUT ROWID")
    db.executemany("INSERT INTO doomed VALUES (?)", zip(chain(sessions, places), strict=True))
    db.executemany("INSERT INTO mixed VALUES (?)", zip(mixed, strict=True))
    query = "SELECT task_id, tool_call_id FROM agent_calls WHERE task_id NOT NULL"
    tasks = db.execute(query).fetchall()

    for table, names, has_id in _tables(db):
        conditions = [f"{name} {_DOOMED}" for name in (*links(names), *["id"] * has_id)]
        if table.strip('"') in UNSPLITTABLE:
            conditions.append("session_id IN mixed")
        if links(names):
            where = " OR ".join(conditions)
            if has_id:
                db.execute(f"INSERT OR IGNORE INTO doomed SELECT id FROM {table} WHERE {where}")
            db.execute(f"DELETE FROM {table} WHERE {where}")
    db.execute("INSERT OR IGNORE INTO doomed SELECT id FROM threads WHERE session_id IN mixed")
    for table, names, _ in _tables(db):
        if "thread_id" in links(names):
            db.execute(f"DELETE FROM {table} WHERE thread_id {_DOOMED}")
        for name in LOOSE_ENDS.keys() & names:
            db.execute(f"UPDATE {table} SET {name} = ? WHERE {name} {_DOOMED}", [LOOSE_ENDS[name]])
        for name in WORDS.keys() & names if "session_id" in names else ():
            db.execute(f"UPDATE {table} SET {name} = ? WHERE session_id IN mixed", [WORDS[name]])

    ids = {id for (id,) in db.execute("SELECT id FROM doomed WHERE typeof(id) = 'integer'")}
    task_ids = {task_id for task_id, call_id in tasks if call_id in ids}
    endings = db.execute("SELECT task_id, tool_use_id FROM task_endings")
    task_ids |= {task_id for task_id, tool_use_id in endings if key(tool_use_id) in ids}
    db.executemany("DELETE FROM task_endings WHERE task_id = ?", zip(task_ids, strict=True))
    for statement in (
        "UPDATE sessions SET cwd = NULL, project = NULL WHERE session_id IN mixed",
        "DELETE FROM context_parts WHERE item_hash NOT IN (SELECT hash FROM context_items)",
        "DELETE FROM directories WHERE cwd NOT IN (SELECT cwd FROM places)",
        "DELETE FROM projects WHERE project NOT IN (SELECT project FROM places WHERE project NOT NULL)",
        "DROP TABLE temp.doomed",
        "DROP TABLE temp.mixed",
    ):
        db.execute(statement)
    return [*ids, *(tombstones.of(TASK, task_id) for task_id in task_ids)]


def hide_paths(db: sqlite3.Connection, hidden: Tombstones) -> None:
    """Take hidden folders and sessions out of what other sessions read, and out of the cursors."""
    for table, names, _ in _tables(db):
        if "name" in names and {"thread_id", "item_hash"} & {*names}:
            paths = [name for (name,) in db.execute(f"SELECT DISTINCT name FROM {table}")]
            db.create_function("is_hidden", 1, {*filter(hidden.hide_path, paths)}.__contains__)
            query = f"UPDATE OR REPLACE {table} SET name = ? WHERE is_hidden(name)"
            db.execute(query, [HIDDEN_NAME])
    query = "SELECT id, path, thread_id IN (SELECT id FROM tombstones) FROM files"
    db.executemany(
        "UPDATE files SET path = ? WHERE id = ?",
        [
            (stamps.sealed_path(path), id)
            for id, path, is_hidden in db.execute(query).fetchall()
            if not stamps.is_sealed(path) and (is_hidden or hidden.hide_path(path))
        ],
    )
    # Any of them can name what is hidden. A file without one is read anew when it next grows.
    db.execute("UPDATE files SET state = NULL WHERE state NOT NULL")
