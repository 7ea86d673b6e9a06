"""A consistent copy of the database, whoever is writing to it meanwhile."""

import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from ccwatch.config import Home, real_path
from ccwatch.db import backups, locks, reader
from ccwatch.db.failures import explained
from ccwatch.errors import UsageError


def backup(
    home: Home, file: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Path:
    """Returns the file. Given a folder, or nothing for the home's backups/, it is named by the time."""
    if file is None:
        home.backups.mkdir(mode=0o700, exist_ok=True)
    path = Path(real_path(file or home.backups))
    if path.is_dir():
        path /= f"ccwatch-{datetime.now(UTC):%Y%m%d-%H%M%S}.db"
    if str(path).removesuffix("-wal").removesuffix("-shm") == real_path(home.database):
        raise UsageError(f"{path} is the database itself")
    if not path.parent.is_dir():
        raise UsageError(f"no such folder: {path.parent}")
    if path.exists() and not (overwrite and path.is_file()):
        raise UsageError(f"{path} exists. Choose another name, or replace it with --force.")
    if Path(f"{path}-wal").exists():
        raise UsageError(f"{path} has a log beside it, which would spoil the copy: is it in use?")
    with (
        locks.over_copies(home),
        explained(home.database, "read"),
        closing(reader.connect(home.database)) as db,
    ):
        backups.write(db, path)
    return path
