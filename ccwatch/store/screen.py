"""Keeps what was forgotten or excluded out of the rows on their way in, by the rules of erasure.py."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from ccwatch import facts
from ccwatch.facts import Cursor
from ccwatch.store import erasure, projects, repositories, tombstones
from ccwatch.store.carried import CARRIED, Rows, column, fields
from ccwatch.store.tombstones import MIXED, SESSION, Tombstones

_STORED_STARTS = """SELECT session_id, min(at) FROM places
WHERE session_id IN (SELECT value FROM json_each(?)) AND cwd != '' GROUP BY 1"""
# What hooks and an agent's meta.json can leave before a session's directory is known.
_EARLY_TRACES = " UNION ".join(
    f"SELECT session_id FROM {table} WHERE session_id IN (SELECT value FROM json_each(?1))"
    for table in ("sessions", "tool_timings", "permission_requests", "stops")
)


class Screen:
    """For one batch. What it drops gets a tombstone, since the rest of it may come in a later one."""

    def __init__(self, db: sqlite3.Connection, hidden: Tombstones, rows: Rows) -> None:
        self._db = db
        self._hidden = hidden
        self._given = rows
        self._kept: Rows = {table: rows.get(table, []) for table in CARRIED}
        #: Session ids and row ids.
        self._gone: set[Any] = set()
        self._mixed: set[str] = set()
        #: When each session with a place that stays began.
        self._starts: dict[str, str] = {}
        #: Session ids and directories that the parser's state may hold.
        self._secrets: set[str] = set()
        #: Threads that are dropped for now, but may yet turn out to be somewhere else.
        self._doubtful: set[int] = set()

    def rows(self, cursors: Sequence[Cursor], *, is_local: bool) -> Rows:
        """`cursors` are those of the files that the rows come from."""
        self._judge_sessions(cursors, is_local)
        for table in CARRIED:
            if erasure.links(fields(table)):
                self._drop_dependants(table)
        self._drop_unattached()
        self._hide_names()
        lasting = (id for id in self._gone - self._doubtful if isinstance(id, int))
        self._hidden.add(lasting, for_good=False)
        return self._kept

    def hides(self, cursor: Cursor) -> bool:
        """After `rows`."""
        return (
            self._hidden.hide_path(cursor.path)
            or bool(cursor.thread_id and self._hidden.among([cursor.thread_id]))
            or any(secret.encode() in (cursor.state or b"") for secret in self._secrets)
        )

    def _judge_sessions(self, cursors: Sequence[Cursor], is_local: bool) -> None:
        given, hidden = self._given, self._hidden
        sessions = {
            session_id
            for table in given
            if "session_id" in fields(table)
            for session_id in column(given, table, "session_id")
        }
        forgotten = hidden.named(SESSION, sessions)
        self._mixed = hidden.named(MIXED, sessions)
        self._starts = dict(self._db.execute(_STORED_STARTS, [_json(sessions)]))
        places = [facts.Place(*row) for row in given["places"]]
        self._gone.update(hidden.among(place.id for place in places))
        known = {cwd: (root, remote) for _, cwd, root, remote in given.get("directories", ())}
        for place in places:
            if place.cwd not in known:
                known[place.cwd] = (is_local and projects.look_up(place.cwd)) or (place.cwd, None)
            repository, remote = known[place.cwd]
            if place.id in self._gone or any(
                hidden.hide_directory(path, repositories.identity(remote), place.at)
                for path in {place.cwd, repository}
            ):
                self._gone.add(place.id)
                self._mixed.add(place.session_id)
                self._secrets.add(place.cwd or place.session_id)
            elif place.cwd:
                earliest = self._starts.get(place.session_id, place.at)
                self._starts[place.session_id] = min(earliest, place.at)
        hidden.add((tombstones.of(MIXED, name) for name in self._mixed), for_good=False)

        # A file can hold a title and nothing else, and then only its folder tells what it is about.
        paths = "\n".join(cursor.path for cursor in cursors if hidden.hide_path(cursor.path))
        placeless = {name for name in sessions - self._starts.keys() if name in paths}
        absent = self._mixed - self._starts.keys()
        if traces := [name for (name,) in self._db.execute(_EARLY_TRACES, [_json(absent)])]:
            self._gone.update(erasure.erase(self._db, traces))
        self._gone |= forgotten | absent | placeless
        self._secrets |= forgotten | absent
        threads = (facts.Thread(*row) for row in given["threads"])
        undecided = placeless - self._secrets
        self._doubtful = {thread.id for thread in threads if thread.session_id in undecided}

    def _drop_dependants(self, table: str) -> None:
        names, rows = fields(table), self._kept[table]
        links = [names.index(name) for name in erasure.links(names)]
        own = [names.index("id")] if CARRIED[table].key == ("id",) else []
        ends = {names.index(name): to for name, to in erasure.LOOSE_ENDS.items() if name in names}
        ids = {row[index] for index in (*links, *own, *ends) for row in rows}
        self._gone.update(self._hidden.among(id for id in ids if isinstance(id, int)))
        # A thread's own tombstone is for its context alone.
        checked = links if table == "threads" else links + own
        kept = self._kept[table] = []
        dropped = []
        for row in rows:
            is_mixed = "session_id" in names and row[names.index("session_id")] in self._mixed
            is_unsplittable = is_mixed and table in erasure.UNSPLITTABLE
            if is_unsplittable or any(row[index] in self._gone for index in checked):
                dropped.append(row)
                continue
            if is_mixed:
                row = [*map(erasure.WORDS.get, names, row), *row[len(names) :]]
                if table == "threads":
                    self._gone.add(row[own[0]])
            for index, replacement in ends.items():
                if row[index] in self._gone:
                    row[index] = replacement
            kept.append(row)
        for index in own:
            # What a hidden fork has only copied is still its parent's.
            lost = {row[index] for row in dropped} - {row[index] for row in kept}
            query = f"SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM {table})"
            self._gone.update(id for (id,) in self._db.execute(query, [_json(lost)]))

    def _drop_unattached(self) -> None:
        """The rows that name no parent go when all that used them has."""
        for table, name, user, use in (
            ("context_parts", "item_hash", "context_items", "hash"),
            ("directories", "cwd", "places", "cwd"),
        ):
            unused = {*column(self._given, user, use)} - {*column(self._kept, user, use)}
            index = fields(table).index(name)
            self._kept[table] = [row for row in self._kept[table] if row[index] not in unused]
        given, kept = (
            {*column(rows, "agent_calls", "task_id")} for rows in (self._given, self._kept)
        )
        query = """SELECT value FROM json_each(?)
            WHERE NOT EXISTS (SELECT 1 FROM agent_calls WHERE task_id = value)"""
        tasks = self._db.execute(query, [_json(given - kept - {None})])
        self._gone.update(tombstones.of(erasure.TASK, name) for (name,) in tasks)
        endings = self._kept["task_endings"]
        causes = [
            {tombstones.of(erasure.TASK, ending.task_id), facts.key(ending.tool_use_id)}
            for ending in (facts.TaskEnding(*row) for row in endings)
        ]
        self._gone.update(self._hidden.among(set().union(*causes)))
        self._kept["task_endings"] = [
            row for row, ids in zip(endings, causes, strict=True) if self._gone.isdisjoint(ids)
        ]

    def _hide_names(self) -> None:
        """A session elsewhere may have read a hidden file."""
        kept = self._kept
        threads = zip(
            *(column(kept, "threads", name) for name in ("id", "session_id")), strict=True
        )
        by_thread = {id: self._starts.get(session_id, "") for id, session_id in threads}
        item_times = [by_thread.get(id, "") for id in column(kept, "context_items", "thread_id")]
        by_hash = dict(sorted(zip(column(kept, "context_items", "hash"), item_times, strict=True)))
        part_times = [by_hash.get(hash, "") for hash in column(kept, "context_parts", "item_hash")]
        for table, times in (("context_items", item_times), ("context_parts", part_times)):
            index = fields(table).index("name")
            for row, at in zip(kept[table], times, strict=True):
                if self._hidden.hide_path(row[index], at):
                    row[index] = erasure.HIDDEN_NAME


def _json(names: Iterable[object]) -> str:
    return json.dumps(list(names))
