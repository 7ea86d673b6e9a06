"""Changes a backup or snapshot so that nothing of what is deleted stays in the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ccwatch.db import backups, failures, reader, schema


@contextmanager
def rewriting(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a private copy in the file's own format, which then replaces the file.

    Raises NotWritableError if trying again may help, and DatabaseError if the file is damaged,
    newer or not ours.
    """
    with (
        failures.translate_errors(path, "rewrite"),
        closing(sqlite3.connect("", isolation_level=None)) as copy,
    ):
        with closing(reader.connect(path)) as db:
            db.backup(copy)
        if damage := failures.find_damage(copy):
            raise failures.damaged(path, damage)
        if copy.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise failures.foreign(path)
        schema.is_current(copy, path)
        yield copy
        copy.executescript("VACUUM")
        backups.write(copy, path)
