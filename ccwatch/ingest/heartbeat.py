"""How a daemon tells commands and hooks that it is alive, and what it has in hand."""

import json
import os
import time
from typing import NamedTuple

from ccwatch.config import Home
from ccwatch.db import locks

#: A daemon that has not been heard from for this long is taken to be stuck.
VALID_SECONDS = 10


class Heartbeat(NamedTuple):
    pid: int
    #: Whether it has read everything, and is told of each change at once.
    is_current: bool
    roots: list[str]
    #: In a word: watching, backfilling, polling or failing.
    state: str
    problem: str | None = None


def _path(home: Home) -> str:
    return f"{home.path}/daemon.pid"


def write(home: Home, beat: Heartbeat) -> None:
    """The first line is all that hooks/feed.sh reads."""
    with open(f"{_path(home)}.new", "w", encoding="ascii") as file:
        file.write(f"{beat.pid}\n{json.dumps(beat[1:])}\n")
    os.replace(file.name, _path(home))
    renew(home)


def renew(home: Home) -> None:
    until = time.time() + VALID_SECONDS
    os.utime(_path(home), (until, until))


def clear(home: Home) -> None:
    os.unlink(_path(home))


def read(home: Home) -> Heartbeat | None:
    """None unless a daemon is alive and well."""
    try:
        with open(_path(home), encoding="ascii") as file:
            beat = Heartbeat(int(file.readline()), *json.loads(file.readline()))
            is_fresh = os.fstat(file.fileno()).st_mtime > time.time()
    except (OSError, ValueError, TypeError):
        return None
    return beat if is_fresh and locks.is_held(home.daemon_lock) else None
