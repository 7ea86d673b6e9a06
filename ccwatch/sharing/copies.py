"""Makes private copies of databases. They are unnamed temporary files, so a crash leaves none
behind.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ccwatch.db import reader, schema
from ccwatch.db.failures import primary_code, translate_errors
from ccwatch.errors import CcwatchError
from ccwatch.sharing.folder import version_of


class UnusableSourceError(CcwatchError):
    """A file cannot be merged as it is now."""


@contextmanager
def scratch() -> Iterator[sqlite3.Connection]:
    """Yield an empty temporary database."""
    with (
        translate_errors(Path("a temporary file"), "write"),
        closing(sqlite3.connect("", uri=True, isolation_level=None)) as db,
    ):
        db.executescript("PRAGMA page_size = 8192; PRAGMA cache_size = -8000")
        yield db


@contextmanager
def of_own(database: Path) -> Iterator[sqlite3.Connection]:
    """Yield a copy of this machine's database."""
    with scratch() as copy:
        with translate_errors(database, "read"), closing(reader.connect(database)) as db:
            db.backup(copy)
        yield copy


def open_untouched(path: Path) -> sqlite3.Connection:
    """Open a database for reading, without creating -wal and -shm files beside it."""
    access = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{access}", uri=True, timeout=30)


def check(path: Path) -> None:
    """Raises unless the file is a ccwatch database in a format that this version reads."""
    if not path.is_file():
        raise UnusableSourceError(f"{path} is not a file")
    if not os.access(path, os.R_OK):
        raise UnusableSourceError(f"cannot read {path}: permission denied")
    with _translate_source_errors(path), closing(open_untouched(path)) as db:
        if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise UnusableSourceError(f"{path} is not a ccwatch database")
        schema.is_current(db, path)


@contextmanager
def of_other(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a copy of another database, checked and migrated to this version's format."""
    check(path)
    with scratch() as copy:
        with _translate_source_errors(path):
            version, is_in_use = version_of(path), Path(f"{path}-wal").exists()
            with closing(open_untouched(path)) as db:
                db.backup(copy)
            if not is_in_use and version_of(path) != version:
                raise UnusableSourceError(f"{path} changed while it was being read: try again")
            if copy.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise _incomplete(path)
            if not schema.is_current(copy, path):
                schema.migrate(copy)
        yield copy


def _incomplete(path: Path) -> UnusableSourceError:
    return UnusableSourceError(f"{path} is damaged, or has not been copied to its end")


@contextmanager
def _translate_source_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if primary_code(error) == sqlite3.SQLITE_NOTADB:
            raise UnusableSourceError(f"{path} is not a ccwatch database") from error
        if primary_code(error) == sqlite3.SQLITE_CORRUPT:
            raise _incomplete(path) from error
        raise UnusableSourceError(f"cannot read {path}: {error}") from error
