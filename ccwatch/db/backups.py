"""Copies of the database as it is at one moment, each a single file that appears whole or not at all."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db.failures import explained


def unfinished(path: Path) -> Path:
    """Where a file is until it is whole. Spark and most sync tools pass over such a name."""
    return path.with_name(f".{path.name}.tmp")


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """Yields an empty file, which takes the place of `path` if all goes well."""
    draft = unfinished(path)
    draft.unlink(missing_ok=True)
    draft.touch(mode)
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(db: sqlite3.Connection, path: Path) -> None:
    with (
        explained(path, "write"),
        replacing(path) as draft,
        closing(sqlite3.connect(draft)) as copy,
    ):
        copy.execute("PRAGMA journal_mode = OFF")
        db.backup(copy)
        # The copy inherits WAL mode, in which even reading it would make two more files.
        copy.executescript("SELECT 1 FROM sqlite_master; PRAGMA journal_mode = DELETE")


def before_migration(db: sqlite3.Connection, home: Home) -> None:
    if version := db.execute("PRAGMA user_version").fetchone()[0]:
        home.backups.mkdir(mode=0o700, exist_ok=True)
        write(db, home.backups / f"ccwatch-format-{version}.db")
