"""Records events that change a thread's context or its cache without adding any text."""

from ccwatch.facts import key
from ccwatch.metrics.attribution.records import (
    LARGE_WINDOW_TOKENS,
    MICRO_COMPACTION_MARK,
    MISSING_START_MARK,
    RESUME_MARK,
    WINDOW_MARK,
)
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Row
from ccwatch.parse.state import ThreadState


def _add(reading: Reading, thread: ThreadState, name: str, tokens: int = 0) -> None:
    reading.add_item(thread, key(f"{name}:{reading.state.position}"), "mark", name, tokens)


def read_system(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Note a micro-compaction, in which the client clears old tool results."""
    if row.subtype == "microcompact_boundary":
        saved = row.microcompact_metadata.tokens_saved if row.microcompact_metadata else None
        _add(reading, thread, MICRO_COMPACTION_MARK, saved or 0)


def read_session_start(reading: Reading, thread: ThreadState, hook_name: str | None) -> None:
    """Note a resume, which shows only in the name of a SessionStart hook."""
    if hook_name == "SessionStart:resume":
        _add(reading, thread, RESUME_MARK)


def read_exit(reading: Reading, thread: ThreadState) -> None:
    """Note that the client left the session, so that any later turn follows a resume."""
    _add(reading, thread, RESUME_MARK)


def read_turn(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Note a change of the requested context window. `row` is the first of a turn."""
    if row.requested_model:
        tokens = LARGE_WINDOW_TOKENS if row.requested_model.lower().endswith("[1m]") else 0
        if thread.marks.get(WINDOW_MARK) != tokens:
            thread.marks[WINDOW_MARK] = tokens
            _add(reading, thread, WINDOW_MARK, tokens)


def read_first_row(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Note a conversation that began before its file did."""
    if row.parent_uuid:
        _add(reading, thread, MISSING_START_MARK)
