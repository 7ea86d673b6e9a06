"""Decides when the daemon runs `ccwatch db sync`."""

import time
from pathlib import Path

from ccwatch.config import Home
from ccwatch.service.daemon.jobs import Job
from ccwatch.sharing import folder
from ccwatch.store.store import Store

_CHECK_SECONDS = 3
_RETRY_SECONDS = 60
# Each snapshot is uploaded whole, so a larger one is written less often.
_PAUSE_SECONDS_PER_BYTE = 1e-5
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 5, 900


class SyncScheduler:
    """Starts a sync when the database or another machine's snapshot has changed."""

    def __init__(self, home: Home, sync_dir: str, store: Store) -> None:
        self._home = home
        self._folder = Path(sync_dir)
        self._store = store
        self._own_name = folder.snapshot_name(store.machine, store.own_id())
        self._full_sync = Job(home, "db", "sync", "--for-daemon")
        self._merge_only = Job(home, "db", "sync", "--for-daemon", "--no-publish")
        self._seen: dict[str, list[int]] | None = None
        self._published: object = None
        self._check_at = self._publish_at = 0.0

    def close(self) -> None:
        """Stop any running sync."""
        self._full_sync.close()
        self._merge_only.close()

    def keep_up(self) -> bool:
        """Start a sync if one is due. Return True if one has just ended."""
        now = time.monotonic()
        results = {self._full_sync.poll(), self._merge_only.poll()} - {None}
        if False in results:
            self._seen = self._published = None
            self._check_at = now + _RETRY_SECONDS
        if now >= self._check_at and not (
            self._full_sync.is_running or self._merge_only.is_running
        ):
            self._check_at = now + _CHECK_SECONDS
            self._start_if_due(now)
        return bool(results)

    def _start_if_due(self, now: float) -> None:
        others = folder.versions(self._folder)
        has_own_snapshot = others.pop(self._own_name, None) is not None
        version = self._store.version()
        if now >= self._publish_at and (version != self._published or not has_own_snapshot):
            pause = self._home.database.stat().st_size * _PAUSE_SECONDS_PER_BYTE
            self._publish_at = now + min(max(pause, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
            self._published = version
            self._full_sync.start()
        elif others != self._seen:
            self._merge_only.start()
        self._seen = others
