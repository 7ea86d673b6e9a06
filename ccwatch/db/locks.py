"""Locks between processes. The system drops them when their holder dies."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ccwatch.config import Home

_POLL_SECONDS = 0.002
_CHECK_HOLDER_SECONDS = 2
_PID_BYTES = 10
_MAX_COPY_SECONDS = 3600


_held: set[int] = set()


def _release_in_child() -> None:
    """Release the locks in a forked worker, which would otherwise hold them after its parent dies."""
    with open(os.devnull) as nothing:
        for descriptor in _held:
            os.dup2(nothing.fileno(), descriptor)


os.register_at_fork(after_in_child=_release_in_child)


@contextmanager
def _not_inherited(descriptor: int) -> Iterator[None]:
    _held.add(descriptor)
    try:
        yield
    finally:
        _held.discard(descriptor)


@contextmanager
def exclusive(path: Path, timeout: float) -> Iterator[None]:
    """Hold a lock. Raises TimeoutError after `timeout` seconds, or if its holder is suspended."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "rb") as file:
        descriptor = file.fileno()
        with _not_inherited(descriptor):
            _acquire(descriptor, path.name, timeout)
            with suppress(OSError):  # the lock works on a full disk too
                os.pwrite(descriptor, b"%*d" % (_PID_BYTES, os.getpid()), 0)
            yield


def _acquire(descriptor: int, name: str, timeout: float) -> None:
    started = checked = time.monotonic()
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        now = time.monotonic()
        if now - started >= timeout:
            raise TimeoutError(f"another ccwatch process holds {name}")
        if now - checked >= _CHECK_HOLDER_SECONDS:
            pid = os.pread(descriptor, _PID_BYTES, 0).decode("ascii", "ignore").strip()
            if pid.isdigit() and _is_suspended(pid):
                raise TimeoutError(
                    f"ccwatch process {pid} is suspended and holds {name} "
                    f"(resume it with `fg` or `kill -CONT {pid}`)"
                )
            if checked == started and os.isatty(2):
                print(f"Waiting for another ccwatch process, which holds {name}.", file=sys.stderr)
            checked = now
        time.sleep(_POLL_SECONDS)


def _is_suspended(pid: str) -> bool:
    with suppress(OSError):
        if sys.platform == "linux":  # where ps may not be installed
            state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
        else:
            import subprocess

            command = ["ps", "-o", "state=", "-p", pid]
            state = subprocess.run(command, capture_output=True, check=False).stdout
        return state.strip().startswith(b"T")
    return False


@contextmanager
def copy_lock(home: Home, timeout: float = _MAX_COPY_SECONDS) -> Iterator[None]:
    """Lock out `db forget` during a backup, export or merge, so that no copy keeps deleted rows."""
    with exclusive(home.path / "copies.lock", timeout):
        yield


def is_held(path: Path) -> bool:
    """Whether some process holds the lock."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
