"""Assembles a streamed Messages API response into one message."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

_DATA = re.compile(r"^data:(.*)", re.MULTILINE)


def _events(stream: str) -> Iterator[Json]:
    for line in _DATA.finditer(stream):
        with suppress(ValueError):  # the last line of a stream that was cut
            if isinstance(event := json.loads(line[1]), dict):
                yield event


def message_of(stream: str) -> Json:
    """Return as much of the message as arrived. An error in the stream is kept under `error`."""
    message: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in _events(stream):
        match event:
            case {"type": "message_start", "message": dict(opening)}:
                message |= opening
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                blocks[index] = block
            case {"index": int(index), "delta": {"citation": citation}} if index in blocks:
                blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), citation]
            case {"index": int(index), "delta": dict(delta)} if index in blocks:
                for field, piece in delta.items():
                    if field != "type" and isinstance(piece, str):
                        pieces[index, field].append(piece)
            case {"type": "message_delta", "delta": dict(delta), "usage": dict(usage)}:
                final = {name: count for name, count in usage.items() if count is not None}
                message |= {**delta, "usage": {**(message.get("usage") or {}), **final}}
            case {"type": "error", "error": error}:
                message["error"] = error
    for (index, field), texts in pieces.items():
        if field == "partial_json":
            with suppress(ValueError):
                blocks[index]["input"] = json.loads("".join(texts))
        else:
            blocks[index][field] = "".join([blocks[index].get(field) or "", *texts])
    return {**message, "content": list(blocks.values())}
