"""Marks the sessions that have passed `stop_session_usd`, so that hooks/feed.sh stops them.

The hook has no time to ask the database. It looks for a file named after its session, which holds
the message to show as a JSON string. The folder exists only while the setting does.
"""

import json
import os
import re
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.render.cells import dollars
from ccwatch.service.alerts import conditions
from ccwatch.service.alerts.alert import Alert
from ccwatch.service.alerts.record import Record
from ccwatch.utils import atomic

_SESSION_ID = re.compile(r"[\w-]{1,100}", re.ASCII)
# By then Claude Code has deleted the transcript, so the session cannot be resumed.
_KEEP_SECONDS = 30 * 86400


def _folder(home: Home) -> Path:
    return home.path / "stopped"


def stopped_sessions(home: Home) -> list[str]:
    """Return the ids of the sessions that the hook stops."""
    try:
        return sorted(filter(_SESSION_ID.fullmatch, os.listdir(_folder(home))))
    except OSError:
        return []


def release(home: Home, session_id: str) -> None:
    """Remove a session's mark."""
    (_folder(home) / session_id).unlink(missing_ok=True)


def turn_off(home: Home) -> None:
    """Remove every mark, and their folder."""
    with suppress(OSError):
        for session_id in stopped_sessions(home):
            release(home, session_id)
        _folder(home).rmdir()


def update(
    home: Home,
    db: sqlite3.Connection,
    record: Record,
    max_usd: float,
    active: dict[str, str | None],
) -> list[Alert]:
    """Mark the sessions that are over `max_usd`, and release the others.

    Return an alert for each one that is in `active`, which gives their project names.
    """
    _folder(home).mkdir(mode=0o700, exist_ok=True)
    alerts = []
    for session_id in {*stopped_sessions(home), *filter(_SESSION_ID.fullmatch, active)}:
        mark = _folder(home) / session_id
        usd = conditions.session_cost(db, session_id)
        stop_at_usd = round(record.allowed_at_usd(session_id) + max_usd, 6)
        has_expired = session_id not in active and _mtime(mark) < time.time() - _KEEP_SECONDS
        if usd < stop_at_usd or has_expired:
            release(home, session_id)
            continue
        remedy = (
            f"To let it spend another {dollars(max_usd)}, run: ccwatch alerts allow {session_id}"
        )
        # The hook ignores a mark that is older than config.toml, since the limit may be higher now.
        if _mtime(mark) <= _mtime(home.config):
            reason = f"ccwatch stopped this session: it has passed stop_session_usd. {remedy}"
            with atomic.replacing(mark) as draft:
                draft.write_text(json.dumps(reason) + "\n", encoding="ascii")
        if session_id in active:
            project = active[session_id]
            who = conditions.session_label(session_id, project)
            message = f"{who} has cost {dollars(usd)}, and may use no more tools. {remedy}"
            occurrence = (session_id, stop_at_usd)
            alerts.append(
                Alert("session_stopped", message, session_id, project, usd, stop_at_usd, occurrence)
            )
    return alerts


def _mtime(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
