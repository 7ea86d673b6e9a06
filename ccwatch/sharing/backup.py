"""Takes verified backups, on request and once a day, while others may be writing."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from ccwatch.config import Home, real_path
from ccwatch.db import backups, locks, reader
from ccwatch.db.failures import translate_errors
from ccwatch.errors import UsageError

_INTERVAL_SECONDS = 24 * 3600
_RETRY_SECONDS = 3600
_MAX_AUTOMATIC = 3
#: In backups/. It holds the reason why the last automatic backup failed.
_FAILURE = ".failure"


def backup(
    home: Home, file: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Path:
    """Back up to `file`, and return its path. In a folder (by default backups/) the time names it."""
    if file is None:
        home.backups.mkdir(mode=0o700, exist_ok=True)
    path = Path(real_path(file or home.backups))
    if path.is_dir():
        path /= timed_name("ccwatch")
    if Path(str(path).removesuffix("-wal").removesuffix("-shm")) == Path(real_path(home.database)):
        raise UsageError(f"{path} is the database itself")
    if not path.parent.is_dir():
        raise UsageError(f"no such folder: {path.parent}")
    if path.exists() and not (overwrite and path.is_file()):
        raise UsageError(f"{path} exists. Choose another name, or replace it with --force.")
    if Path(f"{path}-wal").exists():
        raise UsageError(f"{path} has a log beside it, which would corrupt the copy. Is it in use?")
    with (
        locks.copy_lock(home),
        translate_errors(home.database, "read"),
        closing(reader.connect(home.database)) as db,
    ):
        backups.write(db, path, home.database)
    return path


def timed_name(prefix: str) -> str:
    """Name a backup after the current time."""
    return f"{prefix}-{datetime.now(UTC):%Y%m%d-%H%M%S}.db"


def automatic(home: Home) -> list[Path]:
    """List the automatic backups, oldest first."""
    return sorted(home.backups.glob("ccwatch-auto-????????-??????.db"))


def last_failure(home: Home) -> str | None:
    """Return why the last automatic backup failed, or None if it did not."""
    with suppress(OSError):
        return (home.backups / _FAILURE).read_text("utf-8", "replace") or "the disk is full"
    return None


def retry_now(home: Home) -> None:
    """Clear the last failure, so that the next backup does not wait."""
    (home.backups / _FAILURE).unlink(missing_ok=True)


def is_due(home: Home) -> bool:
    """Whether to take an automatic backup now. This only looks at the times of a few files."""
    return (
        os.path.exists(home.database)
        and not any(_is_newer_than(path, _INTERVAL_SECONDS) for path in automatic(home))
        and not _is_newer_than(home.backups / _FAILURE, _RETRY_SECONDS)
    )


def _is_newer_than(path: Path, seconds: float) -> bool:
    with suppress(OSError):  # abs: a clock that was once wrong must not stop the backups
        return abs(time.time() - path.stat().st_mtime) < seconds
    return False


def take_if_due(home: Home) -> Path | None:
    """Take the daily backup if it is due, and return it. A failure is recorded, never raised."""
    try:
        if not is_due(home):
            return None
        with locks.copy_lock(home, timeout=0):
            return _take(home) if is_due(home) else None
    except TimeoutError:  # another copy is being made; the next call tries again
        return None
    except Exception as error:
        with suppress(OSError):
            home.backups.mkdir(mode=0o700, exist_ok=True)
            (home.backups / _FAILURE).write_text(str(error), "utf-8", "replace")
        return None


def _take(home: Home) -> Path | None:
    with translate_errors(home.database, "read"), closing(reader.connect(home.database)) as db:
        if not (db.execute("PRAGMA user_version").fetchone()[0] and _has_sessions(db)):
            return None
        home.backups.mkdir(mode=0o700, exist_ok=True)
        for draft in home.backups.glob(".ccwatch-auto-*.tmp"):  # left by a killed process
            draft.unlink()
        path = home.backups / timed_name("ccwatch-auto")
        backups.write(db, path, home.database)
    retry_now(home)
    # The backups of a database that was deleted may be all that is left of it, so they stay.
    own = origin(path)
    older = [other for other in automatic(home) if other != path and origin(other) == own]
    for other in older[: 1 - _MAX_AUTOMATIC]:
        other.unlink()
    return path


def _has_sessions(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sessions").fetchone())


def origin(path: Path) -> str | None:
    """Return when a database was created, which its backups share. None if it is unreadable."""
    with suppress(sqlite3.Error), closing(reader.connect(path)) as db:
        return str(db.execute("SELECT min(applied_at) FROM _sqlite_migrations").fetchone()[0])
    return None
