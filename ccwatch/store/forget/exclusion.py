"""Keeps forgotten and excluded work out of the rows on their way in.

This file decides which sessions and places are hidden. A batch that touches any is copied into a
database in memory, where erasure.py removes them just as it does for `db forget`.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace

from ccwatch import facts
from ccwatch.db import checksums
from ccwatch.facts import Cursor
from ccwatch.store import repositories
from ccwatch.store.forget import erasure, tombstones
from ccwatch.store.forget.tombstones import MIXED, SESSION, Tombstones
from ccwatch.store.repositories import Repository
from ccwatch.store.synced import SYNCED_TABLES, Rows, column, columns, fields

#: Takes a parser state, and a function that gives a session's stored directories and whether any
#: of its work is hidden. Returns what may be stored of the state.
StateFilter = Callable[[bytes, Callable[[str], tuple[set[str], bool]]], bytes | None]

_STORED_STARTS = """SELECT session_id, min(at) FROM places
WHERE session_id IN (SELECT value FROM json_each(?)) AND cwd != '' GROUP BY 1"""
# What hooks and an agent's meta.json can leave before a session's directory is known.
_EARLY_TRACES = " UNION ".join(
    f"SELECT session_id FROM {table} WHERE session_id IN (SELECT value FROM json_each(?1))"
    for table in ("sessions", "tool_timings", "permission_requests", "stops")
)


class ExclusionFilter:
    """Removes forgotten and excluded rows from one batch.

    Their ids get tombstones, so that child rows in later batches are removed too.
    """

    def __init__(self, db: sqlite3.Connection, hidden: Tombstones, rows: Rows) -> None:
        self._db = db
        self._hidden = hidden
        self._rows: Rows = {table: rows.get(table, []) for table in SYNCED_TABLES}
        #: The sessions that go whole, those that lose only some places, and the ids of rows that go.
        self._sessions: set[str] = set()
        self._mixed: set[str] = set()
        self._ids: set[int] = set()
        #: When each session with a place that stays began.
        self._starts: dict[str, str] = {}
        #: Session ids and directories that the parser's state may hold.
        self._secrets: set[str] = set()
        #: Threads that are dropped for now, but may yet turn out to be somewhere else.
        self._undecided_threads: set[int] = set()

    def rows(self, cursors: Sequence[Cursor], found: Mapping[str, Repository]) -> Rows:
        """Return the rows to store. `cursors` are of their files, and `found` has their
        repositories.
        """
        self._find_hidden_sessions(cursors, found)
        self._ids.update(self._hidden.among(erasure.ids_named(self._rows)))
        if self._sessions or self._mixed or self._ids:
            self._hidden.add(self._erase() - self._undecided_threads, for_good=False)
        self._redact_names()
        return self._rows

    def cursor(self, cursor: Cursor, filter_state: StateFilter | None) -> Cursor:
        """Remove hidden names from a cursor. Call this after storing the rows.

        A hidden file needs one too, or every catch-up would read it again.
        """
        if not (
            self._hidden.is_hidden_path(cursor.path)
            or (cursor.thread_id and self._hidden.among([cursor.thread_id]))
            or self._has_secret(cursor.state)
        ):
            return cursor
        state = cursor.state and filter_state and filter_state(cursor.state, self._visible_cwds)
        state = state if state and not self._has_secret(state) else None
        path = (
            cursor.path
            if checksums.is_redacted(cursor.path)
            else checksums.redacted_path(cursor.path)
        )
        return replace(cursor, path=path, state=state)

    def _has_secret(self, state: bytes | None) -> bool:
        return any(secret.encode() in (state or b"") for secret in self._secrets)

    def _visible_cwds(self, session_id: str) -> tuple[set[str], bool]:
        marks = self._hidden.among(tombstones.of(kind, session_id) for kind in (SESSION, MIXED))
        query = "SELECT cwd FROM places WHERE session_id = ? AND cwd != ''"
        return {cwd for (cwd,) in self._db.execute(query, [session_id])}, bool(marks)

    def _find_hidden_sessions(
        self, cursors: Sequence[Cursor], found: Mapping[str, Repository]
    ) -> None:
        given, hidden = self._rows, self._hidden
        sessions = {
            session_id
            for table in given
            if "session_id" in fields(table)
            for session_id in column(given, table, "session_id")
        }
        forgotten = hidden.named(SESSION, sessions)
        self._mixed = hidden.named(MIXED, sessions)
        self._starts = dict(self._db.execute(_STORED_STARTS, [_json(sessions)]))
        places = [facts.Place(*row[: len(fields("places"))]) for row in given["places"]]
        self._ids.update(hidden.among(place.id for place in places))
        for place in places:
            root, remote = found.get(place.cwd, (place.cwd, None))
            if place.cwd == erasure.HIDDEN_NAME:
                self._ids.add(place.id)
            elif place.id in self._ids or any(
                hidden.is_hidden_directory(path, repositories.identity(remote), place.at)
                for path in {place.cwd, root}
            ):
                self._ids.add(place.id)
                self._mixed.add(place.session_id)
                self._secrets.add(place.cwd or place.session_id)
            elif place.cwd:
                earliest = self._starts.get(place.session_id, place.at)
                self._starts[place.session_id] = min(earliest, place.at)
        hidden.add((tombstones.of(MIXED, name) for name in self._mixed), for_good=False)

        # A file can hold a title and nothing else, and then only its folder tells what it is about.
        paths = "\n".join(cursor.path for cursor in cursors if hidden.is_hidden_path(cursor.path))
        placeless = {name for name in sessions - self._starts.keys() if name in paths}
        absent = self._mixed - self._starts.keys()
        if traces := [name for (name,) in self._db.execute(_EARLY_TRACES, [_json(absent)])]:
            self._ids.update(erasure.erase(self._db, traces))
        self._sessions = forgotten | absent | placeless
        self._secrets |= forgotten | absent
        undecided = placeless - self._secrets
        threads = (column(given, "threads", name) for name in ("id", "session_id"))
        self._undecided_threads = {
            id for id, name in zip(*threads, strict=True) if name in undecided
        }

    def _erase(self) -> set[int]:
        """Remove the hidden rows from the batch, and return the ids that need a tombstone."""
        with closing(sqlite3.connect(":memory:")) as batch:
            tables = []
            for name, rows in self._rows.items():
                # The parser's rows lack the parser version that those of a merge end with.
                names = columns(name)[: len(rows[0])] if rows else fields(name)
                tables.append(erasure.Table(name, names, SYNCED_TABLES[name].key == ("id",)))
                batch.execute(f"CREATE TABLE {name} ({', '.join(names)})")
                batch.executemany(
                    f"INSERT INTO {name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
                    rows,
                )
            ids = erasure.remove_rows(
                batch, tables, self._sessions, self._mixed, self._ids, stored=self._db
            )
            self._rows = {
                name: [*map(list, batch.execute(f"SELECT * FROM {name} ORDER BY rowid"))]
                for name in self._rows
            }
        return ids

    def _redact_names(self) -> None:
        """Redact the paths of hidden files that other sessions read."""
        kept = self._rows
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
                if self._hidden.is_hidden_path(row[index], at):
                    row[index] = erasure.HIDDEN_NAME


def _json(names: Iterable[object]) -> str:
    return json.dumps(list(names))
