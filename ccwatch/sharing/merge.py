"""Merges other databases through the same upserts as ingest, a few whole sessions at a time."""

import heapq
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from ccwatch import resources
from ccwatch.config import Config, Home, real_path
from ccwatch.db import locks
from ccwatch.errors import UsageError
from ccwatch.sharing import copies
from ccwatch.store import synced
from ccwatch.store.forget import erasure
from ccwatch.store.forget.tombstones import Tombstones
from ccwatch.store.merge import MERGES
from ccwatch.store.store import Store
from ccwatch.store.synced import SYNCED_TABLES, Rows

_BATCH_ROWS = 5000
# Deriving then takes about three times as long, and the daemon has to wait for both steps.
_COMMIT_SECONDS = 0.15
# A directory is part of every session that ran in it.
_DIRECTORIES = """roots CROSS JOIN places p ON p.root_id = roots.id
CROSS JOIN directories t ON t.machine = roots.machine AND t.cwd = p.cwd"""
# Sessions to skip: the source has them from an older parser, and we have all their turns from this
# one. Merging them would bring back rows that this parser has retracted. A turn whose id a gateway
# made up does not count as missing, since it can itself be such a row.
_SUPERSEDED = """CREATE TEMP TABLE superseded AS
SELECT session_id FROM main.turns WHERE parser_version < {version}
UNION SELECT session_id FROM main.prompts WHERE parser_version < {version}
INTERSECT SELECT session_id FROM own.files CROSS JOIN own.threads ON threads.id = thread_id
    WHERE parser_version = {version} AND size_bytes >= 0 AND NOT was_rewritten
EXCEPT SELECT t.session_id FROM main.turns t LEFT JOIN own.turns o USING (id)
    LEFT JOIN own.sessions s ON s.session_id = t.session_id
    WHERE o.id IS NULL AND NOT coalesce(
        t.message_id NOT GLOB 'msg_*' AND t.at BETWEEN s.started_at AND s.ended_at, false)"""


class Merged(NamedTuple):
    """What one source added."""

    source: Path
    #: Rows that were new.
    turns: int
    prompts: int


def merge(home: Home, config: Config, sources: Sequence[str | os.PathLike[str]]) -> list[Merged]:
    """Merge each source, a database or a ccwatch folder. All are checked before any is merged."""
    paths = [Path(real_path(source)) for source in sources]
    paths = [Path(real_path(Home(path).database)) if path.is_dir() else path for path in paths]
    for path in paths:
        if not path.exists():
            raise UsageError(f"no such file: {path}")
        copies.check(path)
    with closing(Store(home, config)) as store, locks.copy_lock(home):
        return [fold_in(store, home, path) for path in paths]


def fold_in(store: Store, home: Home, path: Path) -> Merged:
    """Merge one database. The caller holds the copy lock."""
    turns = prompts = 0
    with copies.of_other(path) as source:
        try:
            _stage_changed_rows(source, home)
        except sqlite3.OperationalError as error:
            raise copies.UnusableSourceError(f"cannot merge {path}: {error}") from error
        batches = _batches(source)
        for first in batches:
            with store.transaction():
                deadline = time.monotonic() + _COMMIT_SECONDS
                for rows, ends_session in chain([first], batches):
                    added = store.add_synced(rows)
                    turns, prompts = turns + added["turns"], prompts + added["prompts"]
                    if ends_session and time.monotonic() > deadline:
                        break
    with store.transaction() as db:
        if (hidden := Tombstones(db)).exist():
            erasure.remove_forgotten_roots(db, hidden)
    return Merged(path, turns, prompts)


def _tables() -> list[str]:
    """List the tables in the order of merging. context_parts is merged along with its items."""
    return [
        name for name in dict.fromkeys(["directories", *SYNCED_TABLES]) if name != "context_parts"
    ]


def _stage_changed_rows(source: sqlite3.Connection, home: Home) -> None:
    """Copy the rows that are new or differ into temporary tables, by session. This takes no lock."""
    source.execute("ATTACH ? AS own", [f"{home.database.as_uri()}?mode=ro"])
    source.execute(_SUPERSEDED.format(version=resources.PARSER_VERSION))
    for table in _tables():
        theirs, ours = (
            ", ".join(f"{row}.{name}" for name in synced.columns(table)) for row in "to"
        )
        same_key = " AND ".join(f"o.{name} = t.{name}" for name in SYNCED_TABLES[table].key)
        session, rows = synced.session_of(table, "t"), f"{table} t"
        if table == "directories":
            session, rows = "p.session_id", _DIRECTORIES
        elif table == "task_endings":
            session = "(SELECT min(session_id) FROM agent_calls WHERE task_id = t.task_id)"
        is_parsed = table in MERGES and MERGES[table].is_from_transcripts
        source.execute(
            f"""CREATE TEMP TABLE new_{table} AS
            SELECT coalesce({session or "NULL"}, '') AS owner, {theirs} FROM {rows}
            WHERE {"owner NOT IN superseded" if is_parsed else "true"}
            AND {synced.is_finished(table, "t")} AND NOT EXISTS (
                SELECT 1 FROM own.{table} o WHERE {same_key} AND ({ours}) IS ({theirs})
            ) ORDER BY 1"""
        )
    source.execute("DETACH own")


def _counts_by_session(source: sqlite3.Connection, table: str) -> Iterator[tuple[str, str, int]]:
    query = f"SELECT owner, '{table}', count(*) FROM new_{table} GROUP BY owner ORDER BY owner"
    return source.execute(query)


def _batches(source: sqlite3.Connection) -> Iterator[tuple[Rows, bool]]:
    """Yield batches of rows, each with whether it ends a session. Only a large session is split."""
    cursors = {
        table: source.execute(f"SELECT {', '.join(synced.columns(table))} FROM new_{table}")
        for table in _tables()
    }

    def take(counts: dict[str, int]) -> Rows:
        rows: Rows = {table: [] for table in SYNCED_TABLES}
        for table, count in counts.items():
            rows[table] = [*map(list, cursors[table].fetchmany(count))]
        rows["context_parts"] = _parts(source, synced.column(rows, "context_items", "hash"))
        counts.clear()
        return rows

    counts: dict[str, int] = {}
    runs = heapq.merge(*(_counts_by_session(source, table) for table in cursors), key=itemgetter(0))
    for _, session in groupby(runs, itemgetter(0)):
        for _, table, left in session:
            while left > _BATCH_ROWS:
                counts[table] = counts.get(table, 0) + _BATCH_ROWS
                left -= _BATCH_ROWS
                yield take(counts), False
            counts[table] = counts.get(table, 0) + left
        if sum(counts.values()) >= _BATCH_ROWS:
            yield take(counts), True
    if counts:
        yield take(counts), True


def _parts(source: sqlite3.Connection, item_hashes: list[int]) -> list[list[Any]]:
    query = f"""SELECT {", ".join(synced.columns("context_parts"))} FROM context_parts
        WHERE item_hash IN (SELECT value FROM json_each(?))"""
    return [*map(list, source.execute(query, [str([*{*item_hashes}])]))]
