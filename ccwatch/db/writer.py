"""The one way to open the database for writing.

Every write and every checkpoint happens under one file lock. Nearly all SQLite versions in use
can lose commits when one connection checkpoints while another resets the log.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import backups, identity, locks, schema
from ccwatch.db.failures import translate_errors
from ccwatch.errors import NotWritableError

_LOCK_TIMEOUT_SECONDS = 60
# Builds of SQLite differ in secure_delete. Without it, deleted rows stay readable in the file.
_SETTINGS = """
PRAGMA page_size = 4096;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA checkpoint_fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -32000;
PRAGMA wal_autocheckpoint = 8000;
PRAGMA journal_size_limit = 40000000;
"""


@contextmanager
def write_lock(home: Home) -> Iterator[None]:
    """Hold the write lock. The next writer in line holds a second lock, so a backfill cannot starve
    it.
    """
    with ExitStack() as held:
        with locks.exclusive(home.path / "next.lock", _LOCK_TIMEOUT_SECONDS):
            held.enter_context(locks.exclusive(home.path / "write.lock", _LOCK_TIMEOUT_SECONDS))
        yield


def _make_side_files_writable(home: Home) -> None:
    """Make -wal and -shm writable if the database is. SQLite leaves them with its earlier mode."""
    database = os.path.realpath(home.database)
    mode = stat.S_IMODE(os.stat(database).st_mode)
    for path in (f"{database}-wal", f"{database}-shm") if mode & stat.S_IWUSR else ():
        with suppress(FileNotFoundError):
            if not os.stat(path).st_mode & stat.S_IWUSR:
                with translate_errors(Path(path), "write"):
                    os.chmod(path, mode)


class Writer:
    """A connection that writes only while it holds the write lock."""

    def __init__(self, home: Home) -> None:
        """Open the database, creating or migrating it as needed."""
        self.home = home
        schema.require_sqlite()
        with translate_errors(home.database, "write"):
            home.create()
            with write_lock(home):
                if not home.database.exists():
                    os.close(os.open(home.database, os.O_CREAT | os.O_WRONLY, 0o600))
                _make_side_files_writable(home)
                self._opened_file = home.database.stat()
                self.connection = sqlite3.connect(home.database, timeout=30, isolation_level=None)
                try:
                    is_current = schema.is_current(self.connection, home.database)
                    self.connection.executescript(_SETTINGS)
                    if not is_current:
                        backups.before_migration(self.connection, home)
                        # Copying and indexing a whole table would take hundreds of MB in memory.
                        self.connection.execute("PRAGMA temp_store = FILE")
                        schema.migrate(self.connection)
                        self.connection.execute("PRAGMA temp_store = MEMORY")
                    identity.note_home(self.connection, home)
                except BaseException:
                    self.connection.close()
                    raise

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with write_lock(self.home):
            # What is written to a file that `db restore` has moved away would be lost.
            if not os.path.samestat(self._opened_file, self.home.database.stat()):
                raise NotWritableError(f"{self.home.database} was replaced meanwhile")
            yield

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Take the write lock and begin a transaction, which commits unless the block raises."""
        with translate_errors(self.home.database, "write"), self._lock(), self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            # A newer ccwatch may have migrated the file since this one opened it.
            schema.is_current(self.connection, self.home.database)
            yield self.connection

    def scrub(self) -> None:
        """Leave no trace of deleted rows in the file or its log."""
        with translate_errors(self.home.database, "write"), self._lock():
            self.connection.executescript("PRAGMA temp_store = FILE; VACUUM")
            if self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise NotWritableError(f"another program is still reading {self.home.database}")

    def close(self) -> None:
        """Close the connection, under the lock if possible: the last one to close checkpoints."""
        with suppress(OSError), write_lock(self.home):
            self.connection.close()
        self.connection.close()
