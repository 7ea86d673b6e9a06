"""Remembers which alerts were sent. Sessions and projects appear in it only as hashes."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ccwatch.config import Alerts, Home
from ccwatch.db import locks
from ccwatch.facts import key
from ccwatch.service.alerts.alert import Alert
from ccwatch.utils import atomic

_LOCK_TIMEOUT_SECONDS = 5
# An occurrence's end moves in steps of this size, so that a busy session causes few writes.
_STEP_SECONDS = 60


class Record:
    """The file alerts.json. It is outside the database, which may be what has failed."""

    def __init__(self, home: Home) -> None:
        self._path = home.path / "alerts.json"
        self._is_saved = True
        #: The last `[alerts]` without a mistake, for as long as config.toml has one.
        self.settings: Alerts | None = None
        #: When each occurrence that was sent counts as over, in epoch seconds.
        self._ends: dict[str, float] = {}
        #: What each session had cost when it was last allowed to go on.
        self._allowed: dict[str, float] = {}

    def exists(self) -> bool:
        """Whether alerts have ever been on."""
        return self.settings is not None or self._path.exists()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Lock and read the file, then save any changes.

        On a full disk the changes are kept in memory, so that alerts are still sent, and only once.
        """
        with ExitStack() as stack:
            with suppress(OSError):
                lock = self._path.with_suffix(".lock")
                stack.enter_context(locks.exclusive(lock, _LOCK_TIMEOUT_SECONDS))
            before = self.read() if self._is_saved else None
            yield
            self._ends = {name: end for name, end in self._ends.items() if end > time.time()}
            settings = self.settings and self.settings._asdict()
            text = json.dumps({"settings": settings, "ends": self._ends, "allowed": self._allowed})
            if text != before:
                self._is_saved = False
                with suppress(OSError):
                    with atomic.replacing(self._path) as draft:
                        draft.write_text(text, encoding="ascii")
                    self._is_saved = True

    def read(self) -> str | None:
        """Load the file and return its text. Return None if it is missing or damaged."""
        try:
            text = self._path.read_text(encoding="ascii")
            values = json.loads(text)
            self._ends = {name: float(end) for name, end in values["ends"].items()}
            self._allowed = {name: float(usd) for name, usd in values["allowed"].items()}
            self.settings = Alerts(**values["settings"]) if values["settings"] else None
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None
        return text

    def add(self, alert: Alert) -> bool:
        """Note that the alert's condition holds. Return True if this is a new occurrence."""
        name, now = _hash(alert.kind, *alert.occurrence), time.time()
        end = self._ends.get(name, 0)
        if end < now + alert.ends_after_seconds:
            self._ends[name] = round(now + alert.ends_after_seconds + _STEP_SECONDS)
        return end <= now

    def end_within(self, kind: str, seconds: float) -> None:
        """End the occurrence of `kind` within `seconds`, unless it is seen again by then."""
        if (name := _hash(kind)) in self._ends:
            self._ends[name] = min(self._ends[name], round(time.time() + seconds))

    def allowed_at_usd(self, session_id: str) -> float:
        """Return what a session had cost when it was last allowed to go on, or 0."""
        return self._allowed.get(_hash(session_id), 0)

    def allow(self, session_id: str, cost_usd: float) -> None:
        """Count a session's cost towards `stop_session_usd` only from `cost_usd` on."""
        self._allowed[_hash(session_id)] = cost_usd


def _hash(*parts: object) -> str:
    return f"{key(json.dumps(parts, default=str)):x}"
