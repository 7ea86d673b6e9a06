"""Opens, marks, closes and reports on windows over a session."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from ccwatch.config import Home
from ccwatch.db.writer import Writer
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.metrics.wall_clock import IDLE_AFTER_MS
from ccwatch.query import times
from ccwatch.query.filters import Filters, find_session, latest_session
from ccwatch.query.run import open_scope
from ccwatch.reports.profile import environment, figures
from ccwatch.reports.profile.comparison import Comparison, compare
from ccwatch.reports.profile.figures import Profile
from ccwatch.reports.profile.window import ANCHORS, Window, anchor, named, windows
from ccwatch.reports.refreshing import Refresh
from ccwatch.reports.sessions import current_session
from ccwatch.store import profiles
from ccwatch.utils import clock


class Profiles:
    """Manages profile windows.

    `session` is an id or a unique prefix. Default: `$CLAUDE_CODE_SESSION_ID`, else a guess.
    """

    def __init__(self, home: Home, refresh: Refresh) -> None:
        self._home = home
        self._refresh = refresh
        #: What the user should be told: which session was guessed, what catching up skipped.
        self.notes: list[str] = []
        #: For the reports: when a pause becomes idle time, and entries as in config.toml's prices.
        self.idle_after = timedelta(milliseconds=IDLE_AFTER_MS)
        self.prices: Sequence[Mapping[str, Any]] = ()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        self.notes += self._refresh()
        with open_scope(self._home, Filters()) as scope:
            yield scope.db

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with closing(Writer(self._home)) as writer, writer.transaction() as db:
            yield db

    def start(
        self,
        name: str | None = None,
        *,
        tags: Mapping[str, str] | None = None,
        note: str | None = None,
        session: str | None = None,
    ) -> Window:
        """Open a window. A session can have only one open at a time."""
        with self._reading() as db:
            window = self._new_window(db, self._session(db, session), name, clock.now())
        window.tags, window.note, window.env = dict(tags or {}), note, environment.settings()
        window.git = environment.git_state(window.cwd or ".")
        if not self._add(window):
            raise CcwatchError("this session has an open profile already: stop or reset it first")
        return window

    def current(self, session: str | None = None) -> Window | None:
        """Return the session's open window, if it has one."""
        with self._reading() as db:
            open_windows = windows(db, "stopped_at IS NULL")
            if not open_windows:
                return None
            session_id = self._session(db, session, likely=open_windows[0].session_id)
        return next((window for window in open_windows if window.session_id == session_id), None)

    def _open_window(self, session: str | None) -> Window:
        if window := self.current(session):
            return window
        raise CcwatchError("no profile is open in this session: ccwatch profile start")

    def mark(self, label: str, session: str | None = None) -> Window:
        """Start a labelled phase in the open window."""
        at = clock.now()
        window = self._open_window(session)
        with self._writing() as db:
            profiles.mark(db, window.id, at, label)
        return window

    def stop(self, session: str | None = None) -> Profile:
        """Close the open window and return its report."""
        at = clock.now()
        window = self._open_window(session)
        window.stopped_at = max(at, window.started_at)
        profile = self.report(window)  # first, so that a bad price leaves the window open
        with self._writing() as db:
            profiles.close(db, window.id, at)
        return profile

    def reset(self, session: str | None = None) -> Window | None:
        """Abandon the open window, and return it."""
        if window := self.current(session):
            with self._writing() as db:
                profiles.remove(db, window.id)
        return window

    def retro(
        self,
        since: str = "first",
        until: str = "now",
        *,
        name: str | None = None,
        tags: Mapping[str, str] | None = None,
        session: str | None = None,
        save: bool = True,
    ) -> Profile:
        """Report on a past range. Times can also be `first`, `last` or `last-prompt`."""
        with self._reading() as db:
            session_id = self._session(db, session)
            start, end = (
                self._time(db, session_id, since),
                self._time(db, session_id, until, is_end=True),
            )
            if end <= start:
                raise UsageError(
                    f"the range is empty: --until {until} is not after --since {since}"
                )
            window = self._new_window(db, session_id, name, start)
        window.stopped_at, window.tags = end, dict(tags or {})
        profile = self.report(window)
        if not (profile.timeline.steps or profile.figures["turns"]):
            raise UsageError(f"nothing happened in session {session_id[:8]} from {start} to {end}")
        if save:
            self._add(window)
        return profile

    def list(self) -> Sequence[Window]:
        """List all windows, the latest first."""
        with self._reading() as db:
            return windows(db)

    def show(self, reference: str = "last") -> Profile:
        """Report on a window, given its id, its name, a tag KEY=VALUE, or `last`."""
        with self._reading() as db:
            window = named(db, reference)[0]
        return self.report(window)

    def compare(self, a: str, b: str) -> Comparison:
        """Compare two profiles. A tag stands for the mean of all profiles that have it."""
        with self._reading() as db:
            sides = [named(db, reference) for reference in (a, b)]
        first, second = ([self.report(window) for window in side] for side in sides)
        return compare(a, first, b, second)

    def report(self, window: Window) -> Profile:
        """Compute a window's report. An open window is covered up to now."""
        until = window.stopped_at or max(clock.now(), window.started_at)
        idle_after_ms = self.idle_after // timedelta(milliseconds=1)
        return figures.profile(self._home, window, until, idle_after_ms, self.prices)

    def _add(self, window: Window) -> bool:
        columns = asdict(window)
        del columns["marks"]
        with self._writing() as db:
            return profiles.add(db, columns)

    def _session(self, db: sqlite3.Connection, given: str | None, likely: str | None = None) -> str:
        own = current_session()
        # A session's first command runs before its transcript exists.
        if own and not given and os.environ.get("CLAUDECODE"):
            return own
        if given := given or own:
            is_open = db.execute("SELECT 1 FROM profiles WHERE session_id = ?", [given]).fetchone()
            return given if is_open else find_session(db, given)
        guess, reason = (likely, "which has an open profile") if likely else latest_session(db)
        self.notes.append(f"Guessed session {guess[:8]}, {reason}. Choose another with --session.")
        return guess

    @staticmethod
    def _time(db: sqlite3.Connection, session_id: str, when: str, *, is_end: bool = False) -> str:
        if when in ANCHORS:
            return anchor(db, session_id, when)
        moment = times.moment(when, is_end=is_end)
        if not 1971 <= moment.year < 3000:
            raise UsageError(f"the time {when!r} is out of range")
        return min(clock.stored(moment), clock.now())

    @staticmethod
    def _new_window(db: sqlite3.Connection, session_id: str, name: str | None, at: str) -> Window:
        latest = db.execute(
            """SELECT model, (SELECT cwd FROM places WHERE id = place_id)
            FROM threads JOIN turns t ON t.thread_id = threads.id
            WHERE threads.session_id = ?1 AND agent_id IS NULL
            ORDER BY at > ?2, abs(julianday(at) - julianday(?2)) LIMIT 1""",
            [session_id, at],
        ).fetchone()
        model, cwd = latest or (None, os.getcwd())
        return Window(os.urandom(4).hex(), session_id, name, at, cwd=cwd, model=model)
