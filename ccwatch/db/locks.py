"""Locks between processes. The system drops them when their holder dies."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.utils import system

_POLL_SECONDS = 0.002
_CHECK_HOLDER_SECONDS = 2
_PID_BYTES = 10
_MAX_COPY_SECONDS = 3600


@contextmanager
def exclusive(path: Path, timeout: float) -> Iterator[None]:
    """Hold a lock. Raises TimeoutError after `timeout` seconds, or if its holder is suspended."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "rb") as file:
        descriptor = file.fileno()
        _acquire(descriptor, path.name, timeout)
        try:
            with suppress(OSError):  # the lock works on a full disk too
                os.write(descriptor, b"%*d" % (_PID_BYTES, os.getpid()))
            yield
        finally:
            system.unlock(descriptor)


def _acquire(descriptor: int, name: str, timeout: float) -> None:
    started = checked = time.monotonic()
    while not system.try_lock(descriptor):
        now = time.monotonic()
        if now - started >= timeout:
            raise TimeoutError(f"another ccwatch process holds {name}")
        if now - checked >= _CHECK_HOLDER_SECONDS:
            pid = system.read_at(descriptor, _PID_BYTES, 0).decode("ascii", "ignore").strip()
            if pid.isdigit() and system.is_suspended(pid):
                raise TimeoutError(
                    f"ccwatch process {pid} is suspended and holds {name} "
                    f"(resume it with `fg` or `kill -CONT {pid}`)"
                )
            if checked == started and os.isatty(2):
                print(f"Waiting for another ccwatch process, which holds {name}.", file=sys.stderr)
            checked = now
        time.sleep(_POLL_SECONDS)


@contextmanager
def copy_lock(home: Home, timeout: float = _MAX_COPY_SECONDS) -> Iterator[None]:
    """Lock out `db forget` during a backup, export or merge, so that no copy keeps deleted rows."""
    with exclusive(home.path / "copies.lock", timeout):
        yield


def is_held(path: Path) -> bool:
    """Whether some process holds the lock."""
    with suppress(OSError), path.open("rb") as file:
        if not system.try_lock(file.fileno(), shared=True):
            return True
        system.unlock(file.fileno())
    return False
