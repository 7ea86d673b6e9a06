"""Writes profile windows and their marks."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from ccwatch.store.forget.tombstones import Tombstones


def add(db: sqlite3.Connection, window: Mapping[str, Any]) -> bool:
    """Store a profile window. Returns False if it is open and the session has an open one already."""
    values = {name: json.dumps(v) if isinstance(v, dict) else v for name, v in window.items()}
    if Tombstones(db).is_hidden_path(window["session_id"]):
        values |= {"cwd": None, "git": None}
    columns, marks = ", ".join(values), ", ".join(f":{name}" for name in values)
    query = f"INSERT INTO profiles ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING"
    return bool(db.execute(query, values).rowcount)


def mark(db: sqlite3.Connection, profile_id: str, at: str, label: str) -> None:
    """Add a labelled moment to a profile."""
    db.execute(
        "INSERT OR IGNORE INTO profile_marks (profile_id, at, label) VALUES (?, ?, ?)",
        [profile_id, at, label],
    )


def close(db: sqlite3.Connection, profile_id: str, at: str) -> None:
    """Stop a profile, if it is still open."""
    query = (
        "UPDATE profiles SET stopped_at = max(?, started_at) WHERE id = ? AND stopped_at IS NULL"
    )
    db.execute(query, [at, profile_id])


def remove(db: sqlite3.Connection, profile_id: str) -> None:
    """Delete a profile and its marks."""
    db.execute("DELETE FROM profile_marks WHERE profile_id = ?", [profile_id])
    db.execute("DELETE FROM profiles WHERE id = ?", [profile_id])
