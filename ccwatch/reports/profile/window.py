"""Profile windows, and how to find one by name, id or tag."""

import json
import sqlite3
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.metrics import intervals
from ccwatch.metrics.intervals import epoch_ms
from ccwatch.utils.clock import stored

_JSON_COLUMNS = ("tags", "git", "env")
_WHOLE_SESSION = intervals.of_sessions("(SELECT ?1 AS session_id, '' AS since, 'z' AS until)")
_EDGES = f"""(
    SELECT start, end FROM ({_WHOLE_SESSION})
    UNION ALL SELECT {epoch_ms("started_at")}, {epoch_ms("ended_at")} FROM sessions WHERE session_id = ?1
)"""
#: The times that are named after a session's own events, as SQL for epoch milliseconds.
ANCHORS = {
    "first": f"SELECT min(start) FROM {_EDGES}",
    "last": f"SELECT max(end) + 1 FROM {_EDGES}",  # a range's end is exclusive
    # Skip the /profile command that asked for this report.
    "last-prompt": f"""SELECT {epoch_ms("max(at)")} FROM threads JOIN prompts ON thread_id = threads.id
        WHERE threads.session_id = ? AND coalesce(command, '') NOT IN ('profile', 'ccwatch:profile')""",
}


@dataclass
class Window:
    """The time range of a session that a profile covers."""

    id: str
    session_id: str
    name: str | None
    started_at: str
    #: None while it is open.
    stopped_at: str | None = None
    note: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    model: str | None = None
    git: dict[str, Any] | None = None
    env: dict[str, str] = field(default_factory=dict)
    #: Each has `at` and `label`.
    marks: list[dict[str, str]] = field(default_factory=list)


def anchor(db: sqlite3.Connection, session_id: str, name: str) -> str:
    """Return the time that `first`, `last` or `last-prompt` stands for in a session."""
    (ms,) = db.execute(ANCHORS[name], [session_id]).fetchone()
    if ms is None:
        raise UsageError(f"session {session_id[:8]} has nothing yet for `{name}` to refer to")
    return stored(datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms))


def windows(db: sqlite3.Connection, where: str = "true", *parameters: str) -> list[Window]:
    """Read the windows that match an SQL condition, the latest first."""
    cursor = db.execute(f"SELECT * FROM profiles WHERE {where} ORDER BY rowid DESC", parameters)
    names = [column[0] for column in cursor.description]
    found = []
    for row in cursor.fetchall():
        values = dict(zip(names, row, strict=True))
        values |= {name: values[name] and json.loads(values[name]) for name in _JSON_COLUMNS}
        query = "SELECT at, label FROM profile_marks WHERE profile_id = ? ORDER BY at"
        marks = [{"at": at, "label": label} for at, label in db.execute(query, [values["id"]])]
        found.append(Window(**values, marks=marks))
    return found


def named(db: sqlite3.Connection, reference: str) -> list[Window]:
    """Find one window by `last`, name or id prefix, or all closed ones with a tag KEY=VALUE."""
    every = windows(db)
    tag, is_tag, value = reference.partition("=")
    found = [window for window in every if reference in ("last", window.name)][:1]
    if not found and is_tag:
        found = [window for window in every if window.tags.get(tag) == value and window.stopped_at]
    elif not found:
        found = [window for window in every if reference and window.id.startswith(reference)]
        if len(found) > 1:
            raise UsageError(f"{reference!r} is the start of more than one profile's id")
    if not found:
        hint = did_you_mean(reference, [window.name for window in every if window.name])
        what = "finished profile with the tag" if is_tag else "profile"
        raise UsageError(f"no {what} {reference!r}.{hint or ' See: ccwatch profile list'}")
    return found
