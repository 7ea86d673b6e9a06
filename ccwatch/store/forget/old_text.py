"""Removes the typed text and secrets that format 1 stored from wherever a migration cannot reach.

The migration lists those places in a setting. Each is struck off once it is clean, so work that is
interrupted or has to wait goes on when the database is next opened for writing.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import locks, schema
from ccwatch.db.rewrite import rewriting
from ccwatch.db.writer import Writer
from ccwatch.errors import CcwatchError, NotWritableError

#: A setting: the places that are still to be cleaned, separated by spaces.
PENDING = "old_text_in"
#: A setting: a JSON list of the files that could not be cleaned because they are damaged.
DAMAGED = "old_text_in_damaged_files"


def remove(home: Home) -> None:
    """Clean what can be cleaned now. It does not wait for a backup, export or merge."""
    with (
        suppress(TimeoutError),
        locks.copy_lock(home, timeout=0),
        closing(Writer(home)) as writer,
    ):
        pending = (schema.setting(writer.connection, PENDING) or "").split()
        for place in list(pending):
            with suppress(NotWritableError, OSError):
                _CLEANERS[place](writer)
                pending.remove(place)
                with writer.transaction() as db:
                    schema.save_setting(db, PENDING, " ".join(pending))


def delete_reports_and_drafts(home: Home) -> None:
    """Delete the weekly reports, which are written again, and what an interrupted write left."""
    for folder, pattern in (
        (home.reports, "????-??-??.html"),
        (home.reports, ".unfinished"),
        (home.reports, ".*.tmp"),
        (home.backups, ".*.tmp"),
        (home.path, ".snapshot.tmp"),
    ):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)


def _clean_backups(writer: Writer) -> None:
    for path in sorted(writer.home.backups.glob("*.db")):
        _clean_file(writer, path)
    if "database" in (schema.setting(writer.connection, PENDING) or ""):
        raise NotWritableError("new backups still copy the database's free pages")


def _clean_snapshot(writer: Writer) -> None:
    if name := schema.setting(writer.connection, "snapshot"):
        path = Path(name)
        path.parent.stat()  # fails while the sync folder is not mounted
        path.with_name(f".{path.name}.tmp").unlink(missing_ok=True)
        if path.exists():
            _clean_file(writer, path)


def _clean_file(writer: Writer, path: Path) -> None:
    """The file keeps its format, so that the version that wrote it can still read it."""
    if _is_clean(path):
        return
    try:
        with rewriting(path) as copy:
            if copy.execute("PRAGMA user_version").fetchone()[0] == 1:
                copy.executescript(schema.marked_sql("remove text"))
            schema.save_setting(copy, PENDING, "")
    except NotWritableError:
        raise
    except CcwatchError:
        with writer.transaction() as db:
            damaged = {*json.loads(schema.setting(db, DAMAGED) or "[]"), str(path)}
            schema.save_setting(db, DAMAGED, json.dumps(sorted(damaged)))


def _is_clean(path: Path) -> bool:
    uri = f"{path.as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
        if (pending := schema.setting(db, PENDING)) is not None:
            return "database" not in pending
        return bool(db.execute("PRAGMA user_version").fetchone()[0] > 1)
    return False


def _clean_database(writer: Writer) -> None:
    # A command should not wait long for another program's open query.
    writer.connection.execute("PRAGMA busy_timeout = 2000")
    writer.scrub()


_CLEANERS = {
    "reports": lambda writer: delete_reports_and_drafts(writer.home),
    "backups": _clean_backups,
    "snapshot": _clean_snapshot,
    "database": _clean_database,
}
