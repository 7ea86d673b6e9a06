"""Moves spooled hook events into the store."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ccwatch.config import Home, real_path
from ccwatch.db import locks
from ccwatch.db.failures import translate_errors
from ccwatch.facts import Facts
from ccwatch.ingest import discovery, spool
from ccwatch.parse import folders, hook_payloads
from ccwatch.parse.values import time_from_epoch
from ccwatch.store.store import Store
from ccwatch.utils import system

# A hook is cancelled long before this, so a file that is still incomplete will stay so.
_GIVE_UP_SECONDS = 60
_LOCK_TIMEOUT_SECONDS = 60


class Drained(NamedTuple):
    """The result of emptying the spool."""

    events: int
    #: The transcripts that the events name, which are about to grow.
    transcripts: set[str]


def drain(home: Home, store: Store) -> Drained:
    """Store the spooled events, then delete their files.

    This holds a lock, because file names are reused.
    """
    lock = home.path / "spool.lock"
    with translate_errors(home.database, "write"), locks.exclusive(lock, _LOCK_TIMEOUT_SECONDS):
        facts = Facts()
        finished = []
        transcripts = set()
        for path in spool.waiting(home):
            spooled, mtime = _read(path)
            payload = hook_payloads.decode(spooled)
            if payload:
                hook_payloads.read(payload, time_from_epoch(mtime), facts)
                transcript = hook_payloads.transcript_path(payload)
                if transcript:
                    transcript = system.with_slashes(transcript)
                    transcripts.add(transcript)
                    if hook_payloads.is_status_line(payload) and (root := _root_of(transcript)):
                        root_id = store.add_roots({root: False})[root]
                        hook_payloads.read_limits(payload, root_id, time_from_epoch(mtime), facts)
            if payload or abs(time.time() - mtime) > _GIVE_UP_SECONDS:
                finished.append(path)
        if finished:
            _remember_roots(store, transcripts)
            with store.transaction():
                store.add(msgspec.to_builtins(facts), [])
        for path in finished:
            with suppress(OSError):
                os.unlink(path)
    return Drained(len(finished), transcripts)


def _read(path: str) -> tuple[bytes, float]:
    """Return the file's content and the time of its event."""
    try:
        with open(system.open_to_read(path), "rb") as file:
            return file.read(2 * hook_payloads.KEPT_BYTES) or b"", os.fstat(file.fileno()).st_mtime
    except OSError:
        return b"", 0


def _root_of(transcript: str) -> str | None:
    root = folders.root_of(transcript)
    return real_path(root) if root and os.path.isabs(root) else None


def _remember_roots(store: Store, transcripts: set[str]) -> None:
    # A session's first hook fires before its projects/ folder exists, so later ones must count too.
    targets = [discovery.root_target(root) for root in set(map(_root_of, transcripts)) if root]
    if new := discovery.new_roots(targets, store.watched_roots()):
        store.add_roots(new)
