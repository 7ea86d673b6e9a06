"""The file through which the daemon tells commands and hooks that it is running."""

import json
import os
import time
from typing import NamedTuple

from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.utils import system

#: A daemon that has not renewed its heartbeat for this long counts as stuck.
VALID_SECONDS = 10


class Heartbeat(NamedTuple):
    """What the daemon reports about itself."""

    pid: int
    #: Whether it has read everything, and is notified of each change immediately.
    is_current: bool
    roots: list[str]
    #: One of watching, backfilling, polling or failing.
    state: str
    problem: str | None = None


def _path(home: Home) -> str:
    return f"{home.path}/daemon.pid"


def write(home: Home, beat: Heartbeat) -> None:
    """Write the heartbeat file. hooks/feed.sh reads only its first line."""
    with open(f"{_path(home)}.new", "w", encoding="ascii") as file:
        file.write(f"{beat.pid}\n{json.dumps(beat[1:])}\n")
    system.replace(file.name, _path(home))
    renew(home)


def renew(home: Home) -> None:
    """Extend the heartbeat. The file's modification time is when it expires."""
    until = time.time() + VALID_SECONDS
    os.utime(_path(home), (until, until))


def clear(home: Home) -> None:
    """Delete the heartbeat file."""
    os.unlink(_path(home))


def read(home: Home) -> Heartbeat | None:
    """Return the heartbeat, or None if the daemon is stopped or stuck."""
    try:
        with open(_path(home), encoding="ascii") as file:
            beat = Heartbeat(int(file.readline()), *json.loads(file.readline()))
            is_fresh = os.fstat(file.fileno()).st_mtime > time.time()
    except (OSError, ValueError, TypeError):
        return None
    return beat if is_fresh and locks.is_held(home.daemon_lock) else None
