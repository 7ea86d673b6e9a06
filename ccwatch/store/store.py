"""Stores facts, their file cursors and everything derived from them in one transaction."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import astuple, replace

from ccwatch import facts
from ccwatch.config import Config, Home
from ccwatch.db import checksums, identity, schema
from ccwatch.db.failures import translate_errors
from ccwatch.db.writer import Writer
from ccwatch.facts import Cursor
from ccwatch.store import prices, retraction, roots, set_up, synced, users
from ccwatch.store.derive import (
    agent_totals,
    agents,
    context,
    pending,
    projects,
    stale,
    timings,
    tool_calls,
    turns,
    unlogged,
)
from ccwatch.store.derive.long_segments import LongSegments
from ccwatch.store.directories import Directories
from ccwatch.store.forget import old_text
from ccwatch.store.forget.exclusion import ExclusionFilter, StateFilter
from ccwatch.store.forget.tombstones import Tombstones
from ccwatch.store.merge import MERGES, is_rereading, merge
from ccwatch.store.repositories import Repository
from ccwatch.store.synced import Rows, column

_CURSOR_COLUMNS = Cursor.__struct_fields__
# Derive after this many turns, so that memory use stays bounded in a large transaction.
_MAX_UNDERIVED_TURNS = 6000
_TASKS_PER_TRANSACTION = 16
_SMALL_CACHE_KB = 4000

Compute = Callable[[list[pending.Task]], Iterable[pending.Result]]


class Store:
    """An open database that ingest, merge and forget write through."""

    def __init__(
        self,
        home: Home,
        config: Config,
        *,
        finish_pending: bool = True,
        show: Callable[[str], None] = lambda _: None,
    ) -> None:
        """With `finish_pending`, first complete any derivation that was left for later.

        `show` is told each step of an upgrade.
        """
        #: Whether transactions leave the slow derivations for later.
        self.is_postponing = False
        #: Set by the daemon, which comes back to what this puts off.
        self.long_segments: LongSegments | None = None
        show("backing up, and changing the tables")
        self._writer = Writer(home)
        self._config = config
        self._underived_turns = 0
        #: Files that are held back, by id, each with the directory that could not be looked up.
        self.held_files: dict[int, str] = {}
        try:
            with translate_errors(home.database, "read"):
                if schema.setting(self._writer.connection, old_text.PENDING):
                    show("removing text that should not have been stored")
                    old_text.remove(home)
            self._create_temporary_tables()
            show("working out the figures again")
            with self.transaction(show) as db:
                self.machine = roots.machine_name(db, config)
                # An upgrade derives everything again, and then reads the transcripts again too.
                self.is_postponing = "derived" in checksums.outdated(db, config)
                set_up.set_up(db, config)
            self.is_postponing = False
            self._directories = Directories(self._writer.connection, self.machine)
            if finish_pending:
                self.finish_pending()
        except BaseException:
            self.close()
            raise

    def _create_temporary_tables(self) -> None:
        stale.install(self._writer.connection)
        turns.install(self._writer.connection)

    def _change_temp_store(self, temp_store: str) -> None:
        self._writer.connection.execute(f"PRAGMA temp_store = {temp_store}")
        self._create_temporary_tables()  # the change has dropped them

    def use_small_cache(self) -> None:
        """Keep few pages in memory, as suits a process that runs for months and writes little."""
        self._writer.connection.execute(f"PRAGMA cache_size = -{_SMALL_CACHE_KB}")

    def close(self) -> None:
        """Close the database."""
        self._writer.close()

    @contextmanager
    def transaction(
        self, show: Callable[[str], None] = lambda _: None
    ) -> Iterator[sqlite3.Connection]:
        """Open a write transaction. Whatever is marked as stale in it is derived before it commits.

        `show` is told how many whole sessions are still to be derived.
        """
        with self._writer.transaction() as db:
            yield db
            self._derive(db)
            while stale.mark_next_whole_sessions(db):
                self._derive(db)
                show(f"{stale.whole_sessions_left(db):,} sessions to go")

    def add_roots(self, is_watched_by_path: dict[str, bool]) -> dict[str, int]:
        """Store config folders, and return the id of each. A watched root stays watched."""
        with self._writer.transaction() as db:
            return roots.add(db, self._config, self.machine, is_watched_by_path)

    def assign_user(self, paths: Sequence[str], user: str) -> None:
        """Give a user what has been read from these files or folders. Call this before ingest."""
        with self._writer.transaction() as db:
            users.assign_files(db, paths, user)

    def watched_roots(self) -> list[str]:
        """List the config folders that every catch-up on this machine reads."""
        with translate_errors(self._writer.home.database, "read"):
            return schema.watched_roots(self._writer.connection)

    def turns_before(self, at: str) -> int:
        """Count the turns before a time, to the quarter of an hour."""
        with translate_errors(self._writer.home.database, "read"):
            query = "SELECT total(turns) FROM turn_totals WHERE at < ?"
            return int(self._writer.connection.execute(query, [at]).fetchone()[0])

    def cursors(self, paths: Sequence[str]) -> list[Cursor]:
        """Return how far each file has been read. An unread file gets a new cursor."""
        ids = [facts.key(path) for path in paths]
        columns = ", ".join(f"files.{name}" for name in _CURSOR_COLUMNS)
        query = f"SELECT {columns} FROM json_each(?) CROSS JOIN files ON files.id = value"
        with translate_errors(self._writer.home.database, "read"):
            rows = self._writer.connection.execute(query, [str(ids)])
            stored = {row[0]: Cursor(*row) for row in rows}
        return [
            replace(stored[id], path=path) if id in stored else Cursor(id, path)
            for id, path in zip(ids, paths, strict=True)
        ]

    def may_name(self, path: str) -> bool:
        """Whether a path may be shown. It may not if its work is forgotten or excluded."""
        with translate_errors(self._writer.home.database, "read"):
            return not Tombstones(self._writer.connection, self._config.exclude).is_hidden_path(
                path
            )

    def own_id(self) -> str:
        """Return the id under which this database writes to shared folders."""
        with self._writer.transaction() as db:
            return identity.own(db, self._writer.home)

    def version(self) -> tuple[int, int]:
        """Return a value that changes whenever any process has written."""
        db = self._writer.connection
        with translate_errors(self._writer.home.database, "read"):
            return db.total_changes, db.execute("PRAGMA data_version").fetchone()[0]

    def look_up(self, cwds: Iterable[str]) -> dict[str, OSError]:
        """Ask the disk for the directories' repositories, outside `transaction`.

        Returns those whose repository stays unknown, each with the reason.
        """
        with translate_errors(self._writer.home.database, "read"):
            return self._directories.look_up(cwds)

    def needs_look_up(self, rows: Rows) -> bool:
        """Whether `look_up` has to come before `add`, which otherwise leaves it for later."""
        with translate_errors(self._writer.home.database, "read"):
            is_new = not self._directories.asked.issuperset(column(rows, "places", "cwd"))
            return is_new and Tombstones(self._writer.connection, self._config.exclude).exist()

    def undecided(self, rows: Rows) -> list[facts.Place]:
        """List the places that may be excluded or forgotten, but whose repository is unknown."""
        hidden = Tombstones(self._writer.connection, self._config.exclude)
        with translate_errors(self._writer.home.database, "read"):
            return [
                place
                for place in (facts.Place(*row) for row in rows["places"])
                if place.cwd in self._directories.unknown
                and hidden.may_hide_repository(place.at)
                and not hidden.is_hidden_directory(place.cwd, None, place.at)
            ]

    def finish_look_ups(self) -> None:
        """Look up the directories that were left for later, and clear this round's answers."""
        with translate_errors(self._writer.home.database, "read"):
            postponed = self._directories.postponed()
        if postponed - self.look_up(postponed).keys():
            with self.transaction():
                self._directories.save_postponed()
        self._directories.clear()

    def add(
        self,
        rows: Rows,
        moves: Sequence[tuple[Cursor, Cursor]],
        filter_state: StateFilter | None = None,
    ) -> dict[str, int]:
        """Store facts with the cursors (before, after) of their files, inside `transaction`.

        A hidden file's parser state is kept only as far as `filter_state` passes it.
        Returns how many turns and prompts were new.
        """
        db = self._writer.connection
        exclusion = None
        if (hidden := Tombstones(db, self._config.exclude)).exist():
            exclusion = ExclusionFilter(db, hidden, rows)
            rows = exclusion.rows([after for _, after in moves], self._directories.found)
        added = self._upsert(rows, merge)
        if user := self._config.ingest_user:
            users.assign(db, column(rows, "places", "session_id"), user)
        self._directories.save(facts.Place(*row) for row in rows["places"])
        if exclusion:
            moves = [(before, exclusion.cursor(after, filter_state)) for before, after in moves]
        _move_cursors(db, moves)
        self._underived_turns += len(rows["turns"])
        is_mid_file = any(after.size_bytes < 0 for _, after in moves)
        if self._underived_turns > _MAX_UNDERIVED_TURNS and not is_mid_file:
            self._derive(db)
        return added

    def add_synced(self, rows: Rows) -> dict[str, int]:
        """Like `add`, for the rows of another database."""
        db = self._writer.connection
        if (hidden := Tombstones(db, self._config.exclude)).exist():
            found = {cwd: Repository(root, remote) for _, cwd, root, remote in rows["directories"]}
            rows = ExclusionFilter(db, hidden, rows).rows([], found)
        named_here = {id for (id,) in db.execute("SELECT id FROM roots WHERE is_watched")}
        synced.upsert(db, "roots", [root for root in rows["roots"] if root[0] not in named_here])
        for table in ("session_users", "profiles", "profile_marks"):
            synced.upsert(db, table, rows[table])
        projects.add_directories(db, rows["directories"])
        return self._upsert(rows, synced.upsert)

    def _upsert(
        self, rows: Rows, upsert: Callable[[sqlite3.Connection, str, list[list[Any]]], None]
    ) -> dict[str, int]:
        db = self._writer.connection
        before = stale.last_rowids(db)
        for table in MERGES:
            upsert(db, table, rows[table])
        added = {table: last - before[table] for table, last in stale.last_rowids(db).items()}
        stale.mark_inserted(db, before)
        _join_hook_events(db, rows)
        _mark_touched(db, rows)
        context.mark(db, rows)
        if db.execute("SELECT 1 FROM later_rows").fetchone():
            ids = {*column(rows, "later_rows", "id"), *column(rows, "turns", "id")}
            turns.drop_partial_copies(db, ids.union(column(rows, "tool_calls", "turn_id")))
        return added

    def finish_pending(self, compute: Compute | None = None) -> None:
        """Complete the derivations that were left for later, in several transactions.

        `compute` may share the tasks among other processes. They read what is committed, and the
        write lock keeps that the same until their results are saved.
        """
        with translate_errors(self._writer.home.database, "read"):
            has_work = schema.has_pending_work(self._writer.connection)
        while has_work:
            with self._writer.transaction() as db:
                tasks = pending.tasks(db, _TASKS_PER_TRANSACTION)
                for result in (
                    compute(tasks) if compute else (pending.compute(db, task) for task in tasks)
                ):
                    pending.save(db, result)
                has_work = schema.has_pending_work(db)

    def retract_old_facts(self, show: Callable[[str], None] = lambda _: None) -> None:
        """Replace what an older parser stored. Call this when every file has been read again."""
        with translate_errors(self._writer.home.database, "write"):
            if not is_rereading(self._writer.connection):
                return
            show("replacing what the older version read")
            # One statement rewrites a whole table, and its journal would take as much memory.
            self._change_temp_store("FILE")
            try:
                with self.transaction(show) as db:
                    if is_rereading(db):  # another process may have done it meanwhile
                        retraction.retract(db)
            finally:
                self._change_temp_store("MEMORY")

    def _derive(self, db: sqlite3.Connection) -> None:
        turns.mark_those_after_new_prompts(db)
        tool_calls.refresh(db)
        agents.link(db)
        turns.link(db)
        stale.mark_sessions_of_quarters(db)
        agent_totals.refresh(db)
        if self.long_segments:
            self.long_segments.notice_readers(db)
        pending.note(db)
        if not self.is_postponing:
            pending.finish_stale(db, self.long_segments.put_off(db) if self.long_segments else ())
        unlogged.refresh(db)
        turns.add_up(db)
        projects.refresh(db, self._config.aliases, self._config.ticket)
        prices.add_new_models(db, self._config)
        stale.clear(db)
        self._underived_turns = 0


def _mark_touched(db: sqlite3.Connection, rows: Rows) -> None:
    """Mark as stale the changes that neither a trigger nor a new rowid shows."""
    stale.mark_sessions(db, {(name, stale.NEVER) for name in column(rows, "places", "session_id")})
    totals = (column(rows, "client_totals", name) for name in ("session_id", "at"))
    stale.mark_sessions(db, zip(*totals, strict=True))

    threads = (column(rows, "threads", name) for name in ("session_id", "agent_id"))
    with_agents = {session_id for session_id, agent_id in zip(*threads, strict=True) if agent_id}
    stale.mark_agents(db, with_agents.union(column(rows, "agent_calls", "session_id")))
    db.executemany(
        "INSERT OR IGNORE INTO stale_agents (session_id) "
        "SELECT session_id FROM agent_calls WHERE task_id = ?",
        zip(set(column(rows, "task_endings", "task_id")), strict=True),
    )


def _join_hook_events(db: sqlite3.Connection, rows: Rows) -> None:
    """Join tool calls to their hook events, which can arrive before or after them."""
    if db.execute("SELECT 1 FROM tool_timings").fetchone():
        seen = set(column(rows, "tool_timings", "id"))
        asked = (column(rows, "permission_requests", name) for name in ("session_id", "at"))
        changed = timings.match_requests(db, seen, zip(*asked, strict=True))
        timings.apply(db, {*seen, *changed, *column(rows, "tool_calls", "id")})


def _move_cursors(db: sqlite3.Connection, moves: Sequence[tuple[Cursor, Cursor]]) -> None:
    """Save the new cursors, except those that another process has moved meanwhile.

    Both processes then stored the same facts, which is harmless.
    """
    db.executemany(
        f"""INSERT INTO files ({", ".join(_CURSOR_COLUMNS)})
        VALUES ({", ".join("?" * len(_CURSOR_COLUMNS))})
        ON CONFLICT DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in _CURSOR_COLUMNS[1:])}
        WHERE (read_bytes, fingerprint) = (?, ?)""",
        ((*astuple(after), before.read_bytes, before.fingerprint) for before, after in moves),
    )
