"""The one way to open the database for reading."""

import os
import sqlite3
import time
from pathlib import Path

from ccwatch.db.failures import primary_code
from ccwatch.db.schema import require_sqlite

_READING_ACTIONS = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_READING_PRAGMAS = frozenset(
    (
        "table_list table_info table_xinfo index_list index_info index_xinfo foreign_key_list "
        "foreign_key_check integrity_check quick_check function_list compile_options"
    ).split()
)
_SETTABLE_PRAGMAS = frozenset(
    ["user_version", "application_id", "page_count", "page_size", "freelist_count", "journal_mode"]
)
_MAX_VALUE_BYTES = 1_000_000


class Reader(sqlite3.Connection):
    """A connection that cannot write anywhere. `mode=ro` alone allows ATTACH and VACUUM INTO."""

    #: The views that statements have read so far, directly or not.
    views_used: set[str]
    tables_used: set[str]

    def guard(self) -> None:
        """Refuse every statement that could write, and record the relations that are read."""
        views: set[str] = set()
        tables: set[str] = set()
        self.views_used, self.tables_used = views, tables

        def authorize(
            action: int, name: str | None, argument: str | None, _db: str | None, view: str | None
        ) -> int:
            if view:
                views.add(view.lower())
            if name and action == sqlite3.SQLITE_READ:
                tables.add(name.lower())
            return sqlite3.SQLITE_OK if _only_reads(action, name, argument) else sqlite3.SQLITE_DENY

        self.set_authorizer(authorize)

    def limit(self, seconds: float) -> None:
        """Limit the time and the size of values, for SQL that no user can interrupt."""
        deadline = time.monotonic() + seconds
        self.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        # The clock is read between steps, and one step could otherwise build a gigabyte.
        self.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)

    def create_temporary_views(self, views: dict[str, str]) -> None:
        """Create views in memory, which hide the stored relations of the same names."""
        self.set_authorizer(None)
        try:
            for name, select in views.items():
                self.execute(f"CREATE TEMP VIEW {name} AS {select}")
        finally:
            self.guard()


def _only_reads(action: int, name: str | None, argument: str | None) -> bool:
    if action == sqlite3.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        return pragma in _READING_PRAGMAS or (pragma in _SETTABLE_PRAGMAS and argument is None)
    # The first use of json_each or a pragma function asks for this, and writes nothing.
    is_declaration = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return action in _READING_ACTIONS or is_declaration


def connect(database: Path, timeout: float = 30) -> Reader:
    """Open a read-only connection. It sees one moment, whatever is written meanwhile."""
    require_sqlite()
    try:
        return _open(database, "mode=ro", timeout)
    except sqlite3.OperationalError as error:
        # WAL needs side files, which a read-only folder or a full disk cannot take. With nothing
        # in the log, the file alone is the whole database.
        log = Path(f"{os.path.realpath(database)}-wal")
        cannot_create = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR)
        if primary_code(error) not in cannot_create or (log.exists() and log.stat().st_size):
            raise
        return _open(database, "mode=ro&immutable=1", timeout)


def _open(database: Path, access: str, timeout: float) -> Reader:
    reader = sqlite3.connect(
        f"{database.as_uri()}?{access}",
        uri=True,
        timeout=timeout,
        isolation_level=None,
        factory=Reader,
    )
    try:
        # The cache's size is also that of a sort's runs. Short ones are quicker, and use both cores.
        reader.execute("PRAGMA cache_size = -1000")
        reader.execute("PRAGMA threads = 2")
        reader.execute("BEGIN")
        reader.execute("PRAGMA user_version")
    except sqlite3.Error:
        reader.close()
        raise
    # Python sees Ctrl-C only while it runs, so a long statement has to call back now and then.
    reader.set_progress_handler(lambda: 0, 1_000_000)
    reader.guard()
    return reader
