"""The caveat for sessions that only hooks saw, whose cost is therefore unknown."""

import sqlite3

from ccwatch.query.filters import Selection
from ccwatch.render.cells import count_of
from ccwatch.utils.clock import stored

# A session that was opened and closed without a prompt has no transcript either, but cost nothing.
_SESSIONS = """
SELECT count(*) FROM main.stops
WHERE agent_id = '' AND at >= ? AND at < ? AND session_id NOT IN (SELECT session_id FROM main.sessions)"""


def about_unrecorded_sessions(db: sqlite3.Connection, selection: Selection) -> list[str]:
    """Count the sessions in the period in which Claude answered, but that left no transcript.

    Hooks do not say where such a session ran, so no filter but time can select it.
    """
    if set(selection.given()) - {"since", "until"}:
        return []
    since = stored(selection.since) if selection.since else ""
    until = stored(selection.until) if selection.until else "9999"
    (count,) = db.execute(_SESSIONS, [since, until]).fetchone()
    if not count:
        return []
    return [
        f"The cost leaves out {count_of(count, 'session')} with hook events but no transcript, "
        "as after --no-session-persistence. To count such a run, save what "
        "claude -p --output-format stream-json --verbose prints, and run: ccwatch ingest FILE"
    ]
