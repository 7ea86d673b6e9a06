"""Brings back the history from backups, without what was forgotten since."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ccwatch.config import Config, Home, real_path
from ccwatch.db import backups, failures, locks, reader, schema
from ccwatch.db.failures import translate_errors
from ccwatch.db.writer import Writer, write_lock
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.sharing import backup, copies, forget
from ccwatch.sharing.merge import Merged, fold_in
from ccwatch.store.forget import erasure, tombstones
from ccwatch.store.forget.tombstones import Tombstones
from ccwatch.store.store import Store
from ccwatch.utils import atomic

_DAMAGED = "ccwatch-damaged"

#: Each tombstone's id, with the time until which it holds.
_Forgotten = dict[int, str | None]


@dataclass
class Restored:
    """What a restore did."""

    #: The backup that took the place of a damaged or missing database.
    source: Path | None = None
    #: Where the damaged database is now.
    kept: Path | None = None
    #: The backups whose rows were added.
    merged: list[Merged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def restore(home: Home, config: Config, file: str | os.PathLike[str] | None = None) -> Restored:
    """Restore `file`, or the newest good backup. An undamaged database is added to, never replaced."""
    done = Restored()
    home.create()
    with locks.copy_lock(home):
        sources = [_given(home, file)] if file else _newest_good(home, done.notes)
        is_missing = not home.database.exists()
        is_damaged = not is_missing and _is_damaged(home.database)
        if not (sources or is_damaged):
            raise CcwatchError(" ".join([f"no good backup in {home.backups}.", *done.notes]))
        forgotten = _forgotten(home, sources, done.notes)
        roots = _watched_roots(home)
        if is_missing or is_damaged:
            done.source = sources.pop(0) if sources else None
            with _opened(done.source) as db:
                db.execute("BEGIN")
                _forget_again(db, forgotten)
                db.executescript("VACUUM")
                done.kept = _replace_database(home, db)
        else:
            with closing(Writer(home)) as writer, writer.transaction() as db:
                _forget_again(db, forgotten)
        with closing(Store(home, config)) as store:
            store.add_roots(dict.fromkeys(roots, True))
            done.merged = [fold_in(store, home, source) for source in sources]
        backup.retry_now(home)
    forget.finish(home, config)
    return done


def _given(home: Home, file: str | os.PathLike[str]) -> Path:
    path = Path(real_path(file))
    if not path.exists():
        raise UsageError(f"no such file: {path}")
    if path == Path(real_path(home.database)):
        raise UsageError(f"{path} is the database itself")
    _verify(path)
    return path


def _verify(path: Path) -> None:
    copies.check(path)
    with translate_errors(path, "read"), closing(copies.open_untouched(path)) as db:
        if damage := failures.find_damage(db):
            raise failures.damaged(path, damage)


def _newest_good(home: Home, notes: list[str]) -> list[Path]:
    """List the newest good backup, then that of each database that was here before this one."""
    paths = [path for path in home.backups.glob("*.db") if not path.name.startswith(_DAMAGED)]
    by_origin: dict[str | None, Path] = {}
    for path in sorted(filter(Path.is_file, paths), key=_age, reverse=True):
        if (origin := backup.origin(path)) not in by_origin:
            try:
                _verify(path)
                by_origin[origin] = path
            except CcwatchError as error:
                notes.append(f"Skipped: {str(error).rstrip('.')}.")
    return list(by_origin.values())


def _age(path: Path) -> tuple[int, str, float]:
    """Sort key, oldest first. `db forget` rewrites backups, so the file's time counts last."""
    version, modified = 0, path.stat().st_mtime
    with suppress(sqlite3.Error), closing(copies.open_untouched(path)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
    named = re.search(r"\d{8}-\d{6}", path.name)
    taken = named[0] if named else f"{datetime.fromtimestamp(modified, UTC):%Y%m%d-%H%M%S}"
    return version, taken, modified


def _is_damaged(database: Path) -> bool:
    """Check every page. Raises for a database that is newer, another program's, or unreadable."""
    with translate_errors(database, "read"):
        try:
            with closing(reader.connect(database)) as db:
                schema.is_current(db, database)
                return failures.find_damage(db) is not None
        except sqlite3.Error as error:
            if not failures.is_damage(error):
                raise
            return True


def _forgotten(home: Home, sources: Sequence[Path], notes: list[str]) -> _Forgotten:
    """Collect what `db forget` removed. It leaves its tombstones in every backup too."""
    found: _Forgotten = {}
    readable = set()
    for path in {home.database, *home.backups.glob("*.db"), *sources}:
        with suppress(sqlite3.Error), closing(reader.connect(path)) as db:
            for id, until in db.execute("SELECT id, until FROM tombstones WHERE NOT is_excluded"):
                found[id] = until and max(until, found.get(id) or "")
            readable.add(path)
    if home.database.exists() and not any(home.path in path.parents for path in readable):
        notes.append("The record of `db forget` is lost. If you had used it, run it again.")
    return found


def _watched_roots(home: Home) -> list[str]:
    with suppress(sqlite3.Error), closing(reader.connect(home.database)) as db:
        return schema.watched_roots(db)
    return []


@contextmanager
def _opened(source: Path | None) -> Iterator[sqlite3.Connection]:
    """Yield a private copy of `source` in its own format, or else an empty database."""
    with copies.scratch() as db:
        if source:
            with (
                translate_errors(source, "read"),
                closing(copies.open_untouched(source)) as original,
            ):
                original.backup(db)
        else:
            db.execute("PRAGMA page_size = 4096")
            schema.migrate(db)
        yield db


def _forget_again(db: sqlite3.Connection, forgotten: _Forgotten) -> None:
    """Delete what has a tombstone in `forgotten`, inside a transaction."""
    known = dict(db.execute("SELECT id, until FROM tombstones WHERE NOT is_excluded"))
    if forgotten.items() <= known.items():
        return
    hidden = Tombstones(db)
    for until in set(forgotten.values()):
        hidden.add((id for id in forgotten if forgotten[id] == until), until, for_good=True)
    names = [name for (name,) in db.execute("SELECT session_id FROM sessions")]
    whole, mixed = (
        {name for name in names if tombstones.of(kind, name) in forgotten}
        for kind in (tombstones.SESSION, tombstones.MIXED)
    )
    places = {id for (id,) in db.execute("SELECT id FROM places")} & forgotten.keys()
    hidden.add(erasure.erase(db, whole, mixed - whole, places), for_good=True)
    erasure.redact_paths(db, hidden)
    db.execute("DELETE FROM settings WHERE name = 'derived'")  # so that all is derived again
    schema.save_setting(db, forget.UNFINISHED, "yes")


def _replace_database(home: Home, db: sqlite3.Connection) -> Path | None:
    """Put `db` in the database's place, and return where the old file went.

    A process that has the old file open notices before its next write. The old log must go too,
    or SQLite would apply it to the new file.
    """
    path = Path(real_path(home.database))
    home.backups.mkdir(mode=0o700, exist_ok=True)
    kept = home.backups / backup.timed_name(_DAMAGED)
    while kept.exists():
        kept = home.backups / backup.timed_name(_DAMAGED)
    with translate_errors(path, "write"), ExitStack() as locked, atomic.replacing(path) as draft:
        backups.copy_verified(db, draft, path)
        locked.enter_context(write_lock(home))
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                if not suffix or os.path.getsize(f"{path}{suffix}"):
                    shutil.move(f"{path}{suffix}", f"{kept}{suffix}")
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    return kept if kept.exists() else None
