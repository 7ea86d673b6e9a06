"""Puts the files to be read in the order that suits the database, however many there are."""

import os
import sqlite3
from collections.abc import Iterable, Iterator

from ccwatch.ingest.discovery import FileInfo

# A larger file is read in slices, one after another, so it has to start early.
_LARGE_BYTES = 16 * 1024 * 1024


class InOrder:
    """Large files first, then by session: most indexes start with it, and so grow at their ends.

    The list lies in a temporary database, which keeps little of it in memory.
    """

    def __init__(self, files: Iterable[FileInfo]) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE files (name, path, size_bytes, mtime_ns, root)")
        self._roots: dict[str, int] = {}
        self._db.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?)", map(self._row, files))
        self._db.execute("CREATE INDEX in_order ON files (name)")

    def _row(self, found: FileInfo) -> tuple[bytes, bytes, int, int, int]:
        path = os.fsencode(found.path)
        name = path.rpartition(b"/projects/")[2].partition(b"/")[2]
        root = self._roots.setdefault(found.root, len(self._roots))
        return b"" if found.size_bytes > _LARGE_BYTES else name[:36], path, *found[1:3], root

    @property
    def roots(self) -> list[str]:
        return list(self._roots)

    def __iter__(self) -> Iterator[FileInfo]:
        roots = self.roots
        for path, size_bytes, mtime_ns, root in self._db.execute(
            "SELECT path, size_bytes, mtime_ns, root FROM files ORDER BY name"
        ):
            yield FileInfo(os.fsdecode(path), size_bytes, mtime_ns, roots[root])

    def close(self) -> None:
        self._db.close()
