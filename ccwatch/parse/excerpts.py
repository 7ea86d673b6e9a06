"""Reads content on request from a transcript that still exists. The content is never stored."""

import re
from collections.abc import Iterable, Iterator
from mmap import mmap

from ccwatch.parse.decode import decode_lines, decode_partial_line, text_of
from ccwatch.parse.prompts import without_client_prefix
from ccwatch.parse.values import stored_time

_MAX_CHARACTERS = 200
_COMMAND_MARKUP = re.compile(r"<command-message>.*?</command-message>|</?(?:command|bash)-\w+>")


def prompt_excerpt(transcript: mmap | bytes, uuid: str) -> str | None:
    """Return the start of the prompt with this uuid, or None if it is not in the transcript."""
    position = 0
    while (found := transcript.find(uuid.encode(), position)) >= 0:
        position = transcript.find(b"\n", found) + 1 or len(transcript)
        line = transcript[transcript.rfind(b"\n", 0, found) + 1 : position]
        for row in decode_partial_line(line).rows:
            if row.uuid == uuid:
                queued = row.attachment.prompt if row.attachment else row.content
                text = without_client_prefix(
                    text_of(row.message.content if row.message else queued)
                )
                words = " ".join(_COMMAND_MARKUP.sub(" ", text[: 5 * _MAX_CHARACTERS]).split())
                return (
                    words if len(words) <= _MAX_CHARACTERS else words[: _MAX_CHARACTERS - 1] + "…"
                )
    return None


def lines_between(lines: Iterable[bytes], since: str, until: str) -> Iterator[bytes]:
    """Yield the lines that have a timestamp from `since` up to, but not including, `until`."""
    for line in lines:
        times = (stored_time(row.timestamp or "") for row in decode_lines(memoryview(line)).rows)
        if any(at and since <= at < until for at in times):
            yield line.rstrip() + b"\n"
