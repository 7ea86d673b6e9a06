"""The id under which a database writes into folders that it shares with others.

Half is in the database and half in a file beside it. A database restored in its place keeps its id.
A new one, or a copy of the file or of the whole folder, gets another, and so replaces no snapshot
or export that it did not write.
"""

import os
import sqlite3
import zlib
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import schema

FILE = "id"
#: A setting: the database was copied here, and this machine has not had its own name since.
COPIED = "copied"
# Settings: the fingerprints of the folder in which the database began, and of the latest one.
_FIRST_HOME, _LAST_HOME = "first_home", "last_home"
_MACHINE_ID = Path("/etc/machine-id")


def own(db: sqlite3.Connection, home: Home) -> str:
    """Return the id. Call this inside a write transaction."""
    if schema.setting(db, "id") is None:
        schema.save_setting(db, "id", os.urandom(4).hex())
    here, half = _fingerprint(home), _file(home).read_bytes()[:4].hex()
    return f"{half if schema.setting(db, _FIRST_HOME) == here else here}{schema.setting(db, 'id')}"


def note_home(db: sqlite3.Connection, home: Home) -> None:
    """Record which folder the database is in, and whether it was copied there. Needs the write lock."""
    here, last = _fingerprint(home), schema.setting(db, _LAST_HOME)
    if here == last:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        if last is None:
            # Older versions recorded no folder. They wrote the file once, so if its two times
            # differ, it was copied with its modification time.
            status = _file(home).stat()
            last = here if abs(status.st_ctime - status.st_mtime) < 2 else "unknown"
            schema.save_setting(db, _FIRST_HOME, last)
        if last != here:
            schema.save_setting(db, COPIED, "yes")
        schema.save_setting(db, _LAST_HOME, here)


def _file(home: Home) -> Path:
    path = home.path / FILE
    if not (path.exists() and path.stat().st_size):
        path.write_bytes(os.urandom(4))
    return path


def _fingerprint(home: Home) -> str:
    """Hash what a copy does not keep: the inode, and for a cloned Linux disk the system's id."""
    path = _file(home)
    system = _MACHINE_ID.read_bytes() if os.access(_MACHINE_ID, os.R_OK) else b""
    return f"{zlib.crc32(b'%b %d %b' % (path.read_bytes(), path.stat().st_ino, system)):08x}"
