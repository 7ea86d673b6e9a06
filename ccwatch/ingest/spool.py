"""The folder where hooks/feed.sh leaves one file per event."""

import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress

from ccwatch.config import Home

_OPEN_UNTIL = ".open-until"
_HOOK_SLOTS = 16384
_OPEN_FOR_SECONDS = 7 * 86400


def waiting(home: Home) -> list[str]:
    """Return the paths of the events in the spool."""
    try:
        return [entry.path for entry in os.scandir(home.spool) if entry.name.isdigit()]
    except OSError:
        return []


def open_and_list(home: Home) -> list[str]:
    """Tell the hooks that their events are being collected, and return the waiting events."""
    marker, until = home.spool / _OPEN_UNTIL, time.time() + _OPEN_FOR_SECONDS
    try:
        if not marker.exists():
            home.spool.mkdir(mode=0o700, exist_ok=True)
            marker.touch(0o600)
        os.utime(marker, (until, until))
    except OSError:
        pass  # the hooks cannot write there either, and transcripts alone give right answers
    return waiting(home)


def close(home: Home) -> None:
    """Tell the hooks of sessions that are still open to leave no more events."""
    with suppress(OSError):
        (home.spool / _OPEN_UNTIL).unlink()


def put(home: Home, event: str, payload: str) -> None:
    """Add an event to the spool as a hook would, unless the same one is already waiting."""
    data = f"{event} \n{payload}".encode()
    _write(home, data, [_HOOK_SLOTS + zlib.crc32(data)])


def put_event(home: Home, data: bytes) -> None:
    """Add a hook's event under one of the names that hooks/feed.sh uses, which bounds the spool."""
    _write(home, data, ((os.getpid() + attempt * 6151) % _HOOK_SLOTS for attempt in range(40)))


def _write(home: Home, data: bytes, slots: Iterable[int]) -> None:
    """Write to the first free slot, if events are being collected."""

    def private(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600)

    with suppress(OSError):
        if (home.spool / _OPEN_UNTIL).stat().st_mtime > time.time():
            for slot in slots:
                path = home.spool / str(slot)
                with suppress(FileExistsError), open(path, "xb", opener=private) as file:
                    file.write(data)
                    return
