"""Takes preambles and listings apart into the tools, skills and files that they hold."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch.metrics.attribution.shares import apportion


class Part(NamedTuple):
    """A tool, skill or file inside a source, or a whole source that has no parts."""

    kind: str
    name: str
    #: The MCP server that a definition comes from; else empty.
    server: str = ""
    #: 0 for a source that is not a part of a larger item.
    bytes: int = 0
    prose_bytes: int = 0


class Parts:
    """Looks up the parts of sources, and caches them."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._known: dict[int, list[Part]] = {}

    def of(self, source: tuple[str, str, int], tokens: int) -> Iterator[tuple[Part, int, float]]:
        """Yield each part with its tokens and its share. The tokens add up to `tokens`."""
        kind, name, item_hash = source
        if item_hash and item_hash not in self._known:
            query = """SELECT kind, name, server, bytes, prose_bytes FROM context_parts
                WHERE item_hash = ? AND bytes ORDER BY ordinal"""
            self._known[item_hash] = list(map(Part._make, self._db.execute(query, [item_hash])))
        if parts := self._known.get(item_hash):
            sizes = [part.bytes for part in parts]
            whole = sum(sizes)
            for part, share in zip(parts, apportion(tokens, sizes), strict=True):
                yield part, share, part.bytes / whole
        else:
            yield Part(kind, name), tokens, 1.0
