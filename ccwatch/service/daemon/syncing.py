"""Decides when a round with the sync folder is due. The round itself is a chore."""

import time
from pathlib import Path

from ccwatch.config import Home
from ccwatch.service.daemon.chores import Chore
from ccwatch.sharing import folder
from ccwatch.store.store import Store

_LOOK_SECONDS = 3
_RETRY_SECONDS = 60
# Each snapshot is uploaded whole, so a larger one is written less often.
_PAUSE_SECONDS_PER_BYTE = 1e-5
_SHORTEST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 5, 900


class Syncing:
    def __init__(self, home: Home, sync_dir: str, store: Store) -> None:
        self._home = home
        self._folder = Path(sync_dir)
        self._store = store
        self._own_name = folder.snapshot_name(store.machine, store.own_id())
        self._whole_round = Chore(home, "db", "sync", "--for-daemon")
        self._merge_only = Chore(home, "db", "sync", "--for-daemon", "--no-publish")
        self._seen: dict[str, list[int]] | None = None
        self._published: object = None
        self._look_at = self._publish_at = 0.0

    def close(self) -> None:
        self._whole_round.close()
        self._merge_only.close()

    def keep_up(self) -> bool:
        """True when a round has just ended."""
        now = time.monotonic()
        outcomes = {self._whole_round.outcome(), self._merge_only.outcome()} - {None}
        if False in outcomes:
            self._seen = self._published = None
            self._look_at = now + _RETRY_SECONDS
        if now >= self._look_at and not (
            self._whole_round.is_running or self._merge_only.is_running
        ):
            self._look_at = now + _LOOK_SECONDS
            self._start_if_due(now)
        return bool(outcomes)

    def _start_if_due(self, now: float) -> None:
        others = folder.versions(self._folder)
        is_there = others.pop(self._own_name, None) is not None
        version = self._store.version()
        if now >= self._publish_at and (version != self._published or not is_there):
            pause = self._home.database.stat().st_size * _PAUSE_SECONDS_PER_BYTE
            self._publish_at = now + min(max(pause, _SHORTEST_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
            self._published = version
            self._whole_round.start()
        elif others != self._seen:
            self._merge_only.start()
        self._seen = others
