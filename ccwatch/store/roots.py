"""Stores the Claude config folders, with the names of their machine and accounts."""

import os
import re
import sqlite3
from contextlib import suppress

from ccwatch import facts
from ccwatch.config import Config, claude_folders, real_path
from ccwatch.db import identity, schema
from ccwatch.errors import UsageError
from ccwatch.store import users
from ccwatch.utils import system

_SAMPLE_FILES = 20
_FACTORY_NAME = r"(MacBook(?:-?Pro|-?Air)?|iMac|Mac(?:-mini|-Studio|-Pro)?)(?:-\d+)?(?:\..*)?"
_NOW = "strftime('%Y-%m-%dT%H:%M:%fZ')"
# Whether a row of `files` is in the root ?1.
_IS_UNDER = "instr(path, ?1 || '/projects/') = 1"


def machine_name(db: sqlite3.Connection, config: Config) -> str:
    """Return this machine's name. The first one is kept, since a laptop's host name changes."""
    return config.machine or schema.setting(db, "machine") or _default_machine_name()


def _default_machine_name() -> str:
    """Return the host name. One that many Macs share gets a suffix from the home folder."""
    name = system.host_name()
    if factory := re.fullmatch(_FACTORY_NAME, name):
        with suppress(OSError):
            status = os.stat(os.path.expanduser("~"))
            unique = f"{status.st_ino} {getattr(status, 'st_birthtime', 0)}"
            return f"{factory[1]}-{facts.key(unique) & 0xFFFF:04x}"
    return name


def add(
    db: sqlite3.Connection, config: Config, machine: str, is_watched_by_path: dict[str, bool]
) -> dict[str, int]:
    """Store the roots, and return the id of each. A watched root stays watched.

    A folder that was moved keeps its id, so that its sessions stay in one account.
    """
    ids = _ids(db, machine)
    user = users.own_name(db, config)
    to_store = dict(is_watched_by_path)
    for path in sorted(is_watched_by_path.keys() - ids.keys()):
        if old := _moved_from(db, path):
            _move(db, config, machine, old, path)
            ids = _ids(db, machine)
            to_store[path] = True
            if os.path.isdir(old) and real_path(old) != path:  # the client has made a new one
                to_store[old] = True
    for path, is_watched in to_store.items():
        if path not in ids and real_path(path) in ids:  # a link that a move left behind
            ids[path] = ids[real_path(path)]
        elif path not in ids:
            ids[path] = _new_id(db, machine, path)
        db.execute(
            "INSERT INTO roots (id, machine, path, account, is_watched, user) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET is_watched = max(is_watched, excluded.is_watched)",
            [ids[path], machine, path, config.account_of(path), is_watched, user],
        )
    return ids


def _ids(db: sqlite3.Connection, machine: str) -> dict[str, int]:
    """Map each root's path to its id. If `drop` gave two roots one path, the watched one wins."""
    query = "SELECT path, id FROM roots WHERE machine = ? ORDER BY is_watched"
    return dict(db.execute(query, [machine]))


def _new_id(db: sqlite3.Connection, machine: str, path: str) -> int:
    name = f"{machine}\n{path}"
    query = "SELECT 1 FROM roots WHERE id = ? AND path != ?"
    while db.execute(query, [facts.key(name), path]).fetchone():  # it went with a moved folder
        name += "\n"
    return facts.key(name)


def _moved_from(db: sqlite3.Connection, new: str) -> str | None:
    """Find the root whose latest transcripts are now in `new`, and no longer where they were."""
    query = f"SELECT path FROM files WHERE {_IS_UNDER} ORDER BY mtime_ns DESC LIMIT {_SAMPLE_FILES}"
    for old in schema.watched_roots(db):
        names = [path.removeprefix(old) for (path,) in db.execute(query, [old])]
        if any(os.path.exists(new + name) for name in names) and (
            real_path(old) == new or not any(os.path.exists(old + name) for name in names)
        ):
            return old
    return None


def _move(db: sqlite3.Connection, config: Config, machine: str, old: str, new: str) -> None:
    """Give a root and its files' cursors a new path."""
    db.execute(
        f"UPDATE roots SET path = ?, account = ?, renamed_at = {_NOW} WHERE (machine, path) = (?, ?)",
        [new, config.account_of(new), machine, old],
    )
    query = f"SELECT id, ?2 || substr(path, length(?1) + 1) FROM files WHERE {_IS_UNDER}"
    db.executemany(
        "UPDATE OR IGNORE files SET id = ?, path = ? WHERE id = ?",
        [(facts.key(path), path, id) for id, path in db.execute(query, [old, new])],
    )
    db.execute(f"DELETE FROM files WHERE {_IS_UNDER}", [old])  # those read at both paths


def find_droppable(watched: list[str], config: Config, given: str) -> str:
    """Return the remembered root that `given` names. Raises if it would only be remembered again."""
    path = system.with_slashes(os.path.abspath(os.path.expanduser(given)))
    path = path if path in watched else real_path(path)
    if path not in watched:
        raise UsageError(f"{path} is not a remembered folder. See: ccwatch db roots")
    if path in config.roots:
        raise UsageError(f"{path} is in `roots` in config.toml. Remove it there first.")
    if path in claude_folders() and os.path.isdir(f"{path}/projects"):
        raise UsageError(f"{path} is Claude Code's folder in this shell, so it is always read")
    return path


def drop(db: sqlite3.Connection, config: Config, machine: str, path: str, new: str | None) -> None:
    """Stop watching a root. With `new`, its history goes to that folder's account."""
    if new == path:
        raise UsageError(f"{path} is both the old and the new path")
    db.execute("UPDATE roots SET is_watched = 0 WHERE (machine, path) = (?, ?)", [machine, path])
    if new:
        _move(db, config, machine, path, new)
        add(db, config, machine, {new: True})


def rename(db: sqlite3.Connection, config: Config) -> None:
    """Apply the machine, user and account names of config.toml."""
    known_as, machine = schema.setting(db, "machine"), machine_name(db, config)
    watched = schema.watched_roots(db)
    schema.save_setting(db, "machine", machine)
    if machine != known_as and schema.setting(db, identity.COPIED):
        # A copy with its own name is another machine. The work so far stays the first one's.
        db.execute("DELETE FROM settings WHERE name = ?", [identity.COPIED])
        db.execute("UPDATE roots SET is_watched = 0")
        add(db, config, machine, dict.fromkeys(watched, True))
        known_as = machine
    query = "UPDATE OR REPLACE directories SET machine = ? WHERE machine = ?"
    db.execute(query, [machine, known_as])
    query = "SELECT id, path FROM roots WHERE machine IN (?, ?)"
    db.executemany(
        f"""UPDATE roots SET machine = ?1, account = ?2, renamed_at = {_NOW}
        WHERE id = ?3 AND (machine, account) != (?1, ?2)""",
        [
            (machine, config.account_of(path), id)
            for id, path in db.execute(query, [machine, known_as]).fetchall()
        ],
    )
    if user := users.own_name(db, config):
        # A merged root that has another user stays theirs, even if its machine has our name.
        db.execute(
            f"""UPDATE roots SET user = ?1, renamed_at = {_NOW}
            WHERE machine = ?2 AND user IS NOT ?1 AND (is_watched OR user IS ?3)""",
            [user, machine, schema.setting(db, "user")],
        )
        schema.save_setting(db, "user", user)
