"""Writes a copy of a database as one file, and verifies it before it replaces anything."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import failures
from ccwatch.db.failures import translate_errors
from ccwatch.utils.atomic import replacing


def write(db: sqlite3.Connection, path: Path, source: Path | None = None) -> None:
    """Copy `db` to `path`. If the copy is damaged, raise an error that names `source`."""
    with translate_errors(path, "write"), replacing(path) as draft:
        copy_verified(db, draft, source or path)


def copy_verified(db: sqlite3.Connection, draft: Path, source: Path) -> None:
    """Copy `db` to `draft`, and check every page of the copy."""
    with closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA journal_mode = OFF")
        db.backup(copy)
        if damage := failures.find_damage(copy):
            raise failures.damaged(source, damage)
        # The copy inherits WAL mode, in which even reading it would make two more files.
        copy.execute("PRAGMA journal_mode = DELETE")


def before_migration(db: sqlite3.Connection, home: Home) -> None:
    """Back up the database in its present format, unless it is new."""
    if version := db.execute("PRAGMA user_version").fetchone()[0]:
        home.backups.mkdir(mode=0o700, exist_ok=True)
        write(db, home.backups / f"ccwatch-format-{version}.db", home.database)
