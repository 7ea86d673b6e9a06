"""Measures the named parts of a listing or preamble. They repeat, so each is stored once."""

import re
from collections.abc import Iterable
from typing import Any

from ccwatch.facts import ContextPart, content_hash
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.values import as_in_tool_names

#: Kind, name and content.
Part = tuple[str, str, Any]

_DESCRIPTION = re.compile(rb'"description"\s*:\s*"([^"\\]*+(?:\\.[^"\\]*+)*+)"')


def describe(
    reading: Reading, item_hash: int, parts: Iterable[Part], wrapper: Part | None = None
) -> int:
    """Store an item's parts and return their total size.

    `wrapper` is the whole item, including the parts.
    """
    if item_hash not in reading.described:
        sized = [_sized(item_hash, ordinal, *part) for ordinal, part in enumerate(parts)]
        if wrapper:
            kind, name, content = wrapper
            rest = max(len(content) - sum(part.bytes for part in sized), 1)
            sized.append(ContextPart(item_hash, len(sized), kind, name, "", rest, 0, 0, 0))
        size = reading.described[item_hash] = sum(part.bytes for part in sized)
        for part in sized:
            part.share = part.bytes / (size or 1)
        reading.facts.context_parts += sized
    return reading.described[item_hash]


def _sized(item_hash: int, ordinal: int, kind: str, name: str, content: Any) -> ContextPart:
    is_tool = kind in ("tool definition", "deferred tool")
    server = server_of(name) if is_tool else ""
    if kind == "mcp instructions":
        server = as_in_tool_names(name)
    prose = prose_bytes(content) if kind == "tool definition" else 0
    return ContextPart(
        item_hash, ordinal, kind, name, server, len(content), prose, 0, content_hash(content)
    )


def prose_bytes(definition: Any) -> int:
    """Return how many bytes of a tool's JSON are descriptions. The rest is schema."""
    return sum(map(len, _DESCRIPTION.findall(definition)))
