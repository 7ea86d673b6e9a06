"""Locks between processes. The system drops them when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ccwatch.config import Home

_POLL_SECONDS = 0.002
_MAX_COPY_SECONDS = 3600


_held: set[int] = set()


def _let_go_in_child() -> None:
    """A forked worker shares its parent's locks, and would keep them past the parent's death."""
    with open(os.devnull) as nothing:
        for descriptor in _held:
            os.dup2(nothing.fileno(), descriptor)


os.register_at_fork(after_in_child=_let_go_in_child)


@contextmanager
def _not_inherited(descriptor: int) -> Iterator[None]:
    _held.add(descriptor)
    try:
        yield
    finally:
        _held.discard(descriptor)


@contextmanager
def exclusive(path: Path, patience_seconds: float) -> Iterator[None]:
    """Raises TimeoutError if another process keeps the lock for longer than that."""
    deadline = time.monotonic() + patience_seconds
    with path.open("a") as file, _not_inherited(file.fileno()):
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"another ccwatch process holds {path.name}") from None
                time.sleep(_POLL_SECONDS)
        yield


@contextmanager
def over_copies(home: Home, timeout: float = _MAX_COPY_SECONDS) -> Iterator[None]:
    """Lock out `db forget` during a backup, export or merge, so that no copy keeps deleted rows."""
    with exclusive(home.path / "copies.lock", timeout):
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
