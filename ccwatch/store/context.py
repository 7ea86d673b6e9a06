"""Keeps what filled each thread's context, and what that cost, from where it has changed."""

import sqlite3
from typing import Any


def mark(db: sqlite3.Connection, rows: dict[str, list[list[Any]]]) -> None:
    pass


def refresh(db: sqlite3.Connection) -> None:
    pass
