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


def sessions_under(db: sqlite3.Connection, paths: Iterable[str]) -> set[str]:
    """Return the sessions that have been read from these files or folders."""
    query = """SELECT session_id FROM files CROSS JOIN threads ON threads.id = thread_id
        WHERE instr(path || '/', ? || '/') = 1"""
    return {session_id for path in paths for (session_id,) in db.execute(query, [path])}
