"""Writes a file atomically: readers see the old content or the new, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ccwatch.utils import system


def unfinished(path: Path) -> Path:
    """Return the name of a file's draft. Spark and most sync tools skip such names."""
    return path.with_name(f".{path.name}.tmp")


@contextmanager
def replacing(path: Path, mode: int = 0o600, *, unique: bool = False) -> Iterator[Path]:
    """Yield an empty draft, which replaces `path` unless the block raises.

    The draft's name is fixed, so that a crash leaves at most one. Callers that could write the
    same path at once need a lock, or `unique`, which gives each draft a random name.
    """
    draft = unfinished(path.with_name(f"{path.name}.{os.urandom(6).hex()}") if unique else path)
    draft.unlink(missing_ok=True)
    draft.touch(mode)
    try:
        yield draft
        system.flush_to_disk(draft)
        system.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
