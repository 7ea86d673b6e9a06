"""Stores the Claude config folders, with the names of their machine and accounts."""

import os
import sqlite3

from ccwatch import facts
from ccwatch.config import Config
from ccwatch.db import schema


def machine_name(db: sqlite3.Connection, config: Config) -> str:
    """Kept once seen: a laptop's host name changes with the network it is on."""
    return config.machine or schema.setting(db, "machine") or os.uname().nodename


def add(
    db: sqlite3.Connection, config: Config, machine: str, is_watched_by_path: dict[str, bool]
) -> dict[str, int]:
    """Store the roots, and return the id of each. A root that has been watched stays watched."""
    ids: dict[str, int] = dict(
        db.execute("SELECT path, id FROM roots WHERE machine = ?", [machine])
    )
    for path, is_watched in is_watched_by_path.items():
        root_id = ids.setdefault(path, facts.key(f"{machine}\n{path}"))
        db.execute(
            "INSERT INTO roots (id, machine, path, account, is_watched) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET is_watched = max(is_watched, excluded.is_watched)",
            [root_id, machine, path, config.accounts.get(path, path), is_watched],
        )
    return ids


def rename(db: sqlite3.Connection, config: Config) -> None:
    known_as, machine = schema.setting(db, "machine"), machine_name(db, config)
    schema.save_setting(db, "machine", machine)
    query = "UPDATE OR REPLACE directories SET machine = ? WHERE machine = ?"
    db.execute(query, [machine, known_as])
    query = "SELECT id, path FROM roots WHERE machine IN (?, ?)"
    db.executemany(
        """UPDATE roots SET machine = ?1, account = ?2, renamed_at = strftime('%Y-%m-%dT%H:%M:%fZ')
        WHERE id = ?3 AND (machine, account) != (?1, ?2)""",
        [
            (machine, config.accounts.get(path, path), id)
            for id, path in db.execute(query, [machine, known_as]).fetchall()
        ],
    )
