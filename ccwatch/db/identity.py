"""The name under which a database writes into folders that it shares with others.

Half is in the database and half beside it. Restored in its place it keeps its name; copied to
another machine, or made anew, it gets another, and so replaces no file that it did not write.
"""

import os
import sqlite3

from ccwatch.config import Home
from ccwatch.db import schema

FILE = "id"


def own(db: sqlite3.Connection, home: Home) -> str:
    """Inside a write transaction."""
    path = home.path / FILE
    if not (path.exists() and path.stat().st_size):
        path.write_bytes(os.urandom(4))
    if schema.setting(db, "id") is None:
        schema.save_setting(db, "id", os.urandom(4).hex())
    return f"{path.read_bytes()[:4].hex()}{schema.setting(db, 'id')}"
