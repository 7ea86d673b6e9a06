"""Turns what SQLite and the system raise into errors that say what to do."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ccwatch.errors import DatabaseError, NotWritableError

_DISK_FULL = "the disk is full"
_NOT_WRITABLE = {
    sqlite3.SQLITE_FULL: _DISK_FULL,
    sqlite3.SQLITE_IOERR: "a disk error (is the disk full?)",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened",
    sqlite3.SQLITE_PERM: "permission denied",
    sqlite3.SQLITE_BUSY: "another program holds its lock",
}


def primary_code(error: sqlite3.Error) -> int | None:
    """Return SQLite's result code, without its extended part."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    """Whether the error means that the file is damaged."""
    return primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def translate_errors(database: Path, verb: str) -> Iterator[None]:
    """Turn SQLite and system errors into ours. `verb` names the action, such as read or write."""
    try:
        yield
    except sqlite3.Error as error:
        code = primary_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            raise DatabaseError(
                f"{database} is not a ccwatch database, or its start is damaged. {_fix(database)}"
            ) from error
        if code == sqlite3.SQLITE_CORRUPT:
            raise damaged(database, str(error)) from error
        if code not in _NOT_WRITABLE:
            raise
        raise NotWritableError(f"cannot {verb} {database}: {_NOT_WRITABLE[code]}") from error
    except TimeoutError as error:
        raise NotWritableError(f"cannot {verb} {database}: {error}") from error
    except OSError as error:
        reason = _DISK_FULL if error.errno == errno.ENOSPC else (error.strerror or str(error))
        raise NotWritableError(f"cannot {verb} {database}: {reason.lower()}") from error


def find_damage(db: sqlite3.Connection, *, quick: bool = False) -> str | None:
    """Read every page, and describe the first damage found. `quick` skips the indexes' contents."""
    try:
        (found,) = db.execute(f"PRAGMA {'quick' if quick else 'integrity'}_check(1)").fetchone()
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return str(error)
    return None if found == "ok" else str(found).splitlines()[-1]


def damaged(database: Path, damage: str) -> DatabaseError:
    """Build the error for a damaged database."""
    return DatabaseError(f"{database} is damaged ({damage}). {_fix(database)}")


def _fix(database: Path) -> str:
    return "Run: ccwatch db restore" if database.name == "ccwatch.db" else "It was left as it is."


def foreign(database: Path) -> DatabaseError:
    """Build the error for a file that is not a ccwatch database."""
    return DatabaseError(
        f"{database} is not a ccwatch database. It was left as it is: move it away, "
        "or set CCWATCH_HOME to another folder."
    )
