"""The folder where hooks/feed.sh leaves one file per event."""

import os
import time

from ccwatch.config import Home

_OPEN_UNTIL = ".open-until"
_OPEN_FOR_SECONDS = 7 * 86400


def waiting(home: Home) -> list[str]:
    try:
        return [entry.path for entry in os.scandir(home.spool) if entry.name.isdigit()]
    except OSError:
        return []


def open_and_list(home: Home) -> list[str]:
    """Tell the hooks that their events are being collected, and return those that wait."""
    marker, until = home.spool / _OPEN_UNTIL, time.time() + _OPEN_FOR_SECONDS
    try:
        if not marker.exists():
            home.spool.mkdir(mode=0o700, exist_ok=True)
            marker.touch(0o600)
        os.utime(marker, (until, until))
    except OSError:
        pass  # the hooks cannot write there either, and transcripts alone give right answers
    return waiting(home)
