"""Writes a machine's snapshot for the sync folder: only the facts of its own sessions.

It has no derived or merged rows, so merging another machine's work does not change it.
"""

import hashlib
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import identity, schema
from ccwatch.db.failures import translate_errors
from ccwatch.sharing import copies
from ccwatch.store import synced
from ccwatch.store.synced import SYNCED_TABLES
from ccwatch.utils import atomic

#: The draft's name, in $CCWATCH_HOME.
DRAFT = ".snapshot.tmp"

_OTHERS_SESSIONS = """CREATE TEMP TABLE others AS
SELECT session_id FROM places JOIN roots ON roots.id = root_id
GROUP BY session_id HAVING NOT max(machine = ?1)"""
_OWN_ROOTS = (
    "(SELECT id FROM roots WHERE machine = (SELECT value FROM settings WHERE name = 'machine'))"
)
# These come after the tables that they refer to.
_IS_NEEDED = {
    "limit_readings": f"t.root_id IN {_OWN_ROOTS}",
    "roots": f"t.id IN {_OWN_ROOTS} OR t.id IN (SELECT root_id FROM snapshot.places)",
    "directories": """(t.machine, t.cwd) IN (
        SELECT machine, cwd FROM snapshot.places JOIN snapshot.roots r ON r.id = root_id)""",
    "context_parts": "t.item_hash IN (SELECT hash FROM snapshot.context_items)",
}


def last_published(db: sqlite3.Connection, home: Home) -> Path | None:
    """Return our last snapshot's path. Call this inside a write transaction.

    Returns None if the database was copied here, since the path is then another machine's.
    """
    path = schema.setting(db, "snapshot")
    return Path(path) if path and path.endswith(f"-{identity.own(db, home)}.db") else None


def publish(home: Home, path: Path, *, even_if_same: bool = False) -> bool:
    """Write the snapshot. Returns False if it is unchanged. The caller holds the copy lock."""
    # Built in $CCWATCH_HOME, so that the sync tool never sees a draft that turns out not to be needed.
    draft = home.path / DRAFT
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        with translate_errors(draft, "write"):
            digest = _build(home, draft)
        if digest == _digest_of(path) and not even_if_same:
            return False
        with translate_errors(path, "write"), atomic.replacing(path) as copy:
            shutil.copyfile(draft, copy)
        return True
    finally:
        draft.unlink(missing_ok=True)


def _digest_of(path: Path) -> str | None:
    with suppress(sqlite3.Error), closing(copies.open_untouched(path)) as db:
        return schema.setting(db, "digest")
    return None


def _build(home: Home, draft: Path) -> str:
    with closing(sqlite3.connect(draft, isolation_level=None)) as empty:
        empty.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        schema.migrate(empty)
        empty.executescript("UPDATE _sqlite_migrations SET applied_at = ''; VACUUM")
    with copies.of_own(home.database) as db:
        db.execute("ATTACH ? AS snapshot", [draft.as_uri()])
        db.executescript("PRAGMA snapshot.journal_mode = OFF; PRAGMA snapshot.synchronous = OFF")
        db.execute(_OTHERS_SESSIONS, [schema.setting(db, "machine")])
        owners = {table: synced.session_of(table, "t") for table in SYNCED_TABLES}
        for table, session in owners.items():
            if session:
                _copy(db, table, f"{session} NOT IN others")
        for table, where in _IS_NEEDED.items():
            _copy(db, table, where)
        with draft.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        # These rows belong to no session. They are copied, but left out of the digest.
        for table, session in owners.items():
            if not session and table not in _IS_NEEDED:
                _copy(db, table, "true")
        db.execute("INSERT INTO snapshot.settings (name, value) VALUES ('digest', ?)", [digest])
    return digest


def _copy(db: sqlite3.Connection, table: str, where: str) -> None:
    names = ", ".join(synced.columns(table))
    db.execute(
        f"""INSERT INTO snapshot.{table} ({names}) SELECT {names} FROM main.{table} t
        WHERE ({where}) AND {synced.is_finished(table, "t")}"""
    )
