"""Locks between processes. The system drops them when their holder dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_POLL_SECONDS = 0.002


@contextmanager
def exclusive(path: Path, patience_seconds: float) -> Iterator[None]:
    """Raises TimeoutError if another process keeps the lock for longer than that."""
    deadline = time.monotonic() + patience_seconds
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"another ccwatch process holds {path.name}") from None
                time.sleep(_POLL_SECONDS)
        yield
