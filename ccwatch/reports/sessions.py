"""Chooses the session to report on when the user names none."""

import os
import sqlite3

from ccwatch.query.filters import latest_session


def current_session() -> str | None:
    """Return the id of the Claude Code session that started this process, if one did."""
    return os.environ.get("CLAUDE_CODE_SESSION_ID") or None


def default_session(db: sqlite3.Connection) -> tuple[str, str | None]:
    """Return the current session's id, or else the latest session's.

    The second value is None for the current session. Otherwise it is a sentence that tells the
    user which session was chosen.
    """
    if session_id := current_session():
        return session_id, None
    session_id, reason = latest_session(db)
    return session_id, f"This is session {session_id[:8]}, {reason}."
