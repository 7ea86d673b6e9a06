"""Lets the daemon put off attributing a very long context segment until its session pauses.

An append has its whole segment attributed again, so without this its cost would grow with the segment.
"""

import sqlite3
import time

from ccwatch.db import schema
from ccwatch.store.derive.pending import IS_STALE_THREAD

LONG_TURNS = 1500
PAUSE_SECONDS = 5
_MAX_DELAY_SECONDS = 60
# After a reader has had to do the work itself, nothing is put off, so that its answer gets through.
_READER_SECONDS = 10

_LONG_THREADS = f"""
SELECT thread_id FROM pending_context p WHERE is_conversation AND EXISTS (
    SELECT 1 FROM context_totals WHERE thread_id = p.thread_id AND turns >= ? AND position = (
        SELECT max(position) FROM stretches WHERE thread_id = p.thread_id AND position <= p.position
    )
) AND {IS_STALE_THREAD}"""


class LongSegments:
    """Decides which threads stay pending, and for how long."""

    def __init__(self) -> None:
        #: When work was first and last put off. None while nothing is.
        self._times: tuple[float, float] | None = None
        self._not_before = 0.0

    @property
    def is_waiting(self) -> bool:
        """Whether any work has been put off."""
        return self._times is not None

    @property
    def is_due(self) -> bool:
        """Whether the work that was put off should be done now."""
        if self._times is None:
            return False
        first, last = self._times
        return time.monotonic() >= min(first + _MAX_DELAY_SECONDS, last + PAUSE_SECONDS)

    def notice_readers(self, db: sqlite3.Connection) -> None:
        """Check whether another process has done the work. Call this before more is noted."""
        if self._times and not schema.has_pending_work(db):
            self._times, self._not_before = None, time.monotonic() + _READER_SECONDS

    def put_off(self, db: sqlite3.Connection) -> set[int]:
        """Return the stale threads that are to stay pending."""
        now = time.monotonic()
        if now < self._not_before:
            return set()
        threads = {id for (id,) in db.execute(_LONG_THREADS, [LONG_TURNS])}
        if threads:
            self._times = (self._times[0] if self._times else now, now)
        return threads

    def clear(self) -> None:
        """Note that the work has been done."""
        self._times = None
