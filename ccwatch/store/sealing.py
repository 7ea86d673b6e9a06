"""The cursor of a hidden transcript: without it, the file would be read again at every catch-up.

Its path is not stored, and the parser's state is masked with a stream that takes the path to make.
The path holds the session's random id, so the state is lost with the transcript.
"""

from msgspec.structs import replace

from ccwatch.db import stamps
from ccwatch.facts import Cursor


def sealed(cursor: Cursor) -> Cursor:
    return replace(cursor, path=stamps.sealed_path(cursor.path), state=_masked(cursor, cursor.path))


def opened(cursor: Cursor, path: str) -> Cursor:
    if not stamps.is_sealed(cursor.path):
        return cursor
    return replace(cursor, path=path, state=_masked(cursor, path))


def _masked(cursor: Cursor, path: str) -> bytes | None:
    from hashlib import shake_256

    if not cursor.state:
        return None
    size = len(cursor.state)
    mask = shake_256(f"{cursor.read_bytes} {path}".encode()).digest(size)
    return (int.from_bytes(cursor.state) ^ int.from_bytes(mask)).to_bytes(size)
