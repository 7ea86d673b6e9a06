"""Records whose work a session is. By default that is the user of its root."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from ccwatch.config import Config
from ccwatch.db import schema
from ccwatch.store import synced
from ccwatch.utils import clock


def own_name(db: sqlite3.Connection, config: Config) -> str | None:
    """Return this machine's user. The first login name is kept, so that sudo does not change it."""
    if name := config.user or schema.setting(db, "user"):
        return name
    from getpass import getuser

    with suppress(KeyError, OSError):  # a container can run under an id that has no name
        return getuser()
    return None


def assign(db: sqlite3.Connection, session_ids: Iterable[str], user: str) -> None:
    """Give sessions a user of their own, in place of their root's."""
    now = clock.now()
    synced.upsert(db, "session_users", [[id, user, now] for id in sorted(set(session_ids))])


def assign_files(db: sqlite3.Connection, paths: Iterable[str], user: str) -> None:
    """Give a user the sessions of the transcripts that have been read under these paths.

    The cursor of `claude -p` output names no session, so such a file is left to be read again.
    """
    is_under = "instr(path || '/', ? || '/') = 1"
    query = f"SELECT session_id FROM files JOIN threads ON threads.id = thread_id WHERE {is_under}"
    for path in paths:
        assign(db, (session_id for (session_id,) in db.execute(query, [path])), user)
        db.execute(f"DELETE FROM files WHERE thread_id IS NULL AND {is_under}", [path])
