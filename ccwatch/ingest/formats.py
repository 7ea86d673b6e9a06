"""Tells from a file's content whether it is a transcript, the output of `claude -p`, or neither."""

import io
import json
import re

from ccwatch.parse import decode, printed, transcript
from ccwatch.parse.layout import Source
from ccwatch.utils import system

_HEAD_BYTES = 4096
_SAMPLE_BYTES = 1024 * 1024
# Transcripts spell their keys in camel case, and printed output in snake case.
_FIRST_KEY = re.compile(
    rb'"(?:(session_id|total_cost_usd|duration_api_ms|num_turns)|parentUuid|sessionId|leafUuid)"\s*:'
)
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")

UNKNOWN = (
    "not a Claude Code transcript, nor the output of claude -p --output-format json or stream-json"
)
_REWRITTEN = "a transcript in {}; ccwatch reads it as Claude Code wrote it, in UTF-8 JSON Lines"


def printed_records(descriptor: int, size: int) -> tuple[list[printed.Record], int]:
    """Return the file's printed records, and the number of damaged ones. Other files have none."""
    head = system.read_at(descriptor, _HEAD_BYTES, 0)
    first = _FIRST_KEY.search(head) or _FIRST_KEY.search(
        _text(descriptor, min(size, _SAMPLE_BYTES // 16)).encode(errors="replace")
    )
    return printed.records_in(_text(descriptor, size)) if first and first[1] else ([], 0)


def refusal(descriptor: int, size: int, source: Source) -> str | None:
    """Return why a file without printed records is no transcript either, or None if it is one."""
    if source.session_id:  # it has a transcript's name, so anything else in it is damage
        is_utf16 = system.read_at(descriptor, 2, 0) in _UTF16_MARKS
        return _REWRITTEN.format("UTF-16") if is_utf16 else None
    sample = system.read_at(descriptor, min(size, _SAMPLE_BYTES), 0)
    is_unfinished = b"\n" not in sample and sample[:1] == b"{" and sample[-1:] != b"}"
    first = _FIRST_KEY.search(sample)
    if is_unfinished and first and first[1]:
        return "output of claude -p that is cut off before the end of its first record"
    if not sample or sample.isspace() or is_unfinished:
        return None
    if sample.startswith(_UTF16_MARKS):
        return _REWRITTEN.format("UTF-16") if '"parentUuid"' in _text(descriptor, size) else UNKNOWN
    for line in io.BytesIO(sample):
        if any(map(transcript.is_known, decode.decode_lines(memoryview(line)).rows)):
            return None
    if first and first[0].startswith(b'"parentUuid"'):
        is_cut = len(sample) < size and b"\n" not in sample[first.end() :]
        return None if is_cut else _REWRITTEN.format("another layout")
    return UNKNOWN


def _text(descriptor: int, size: int) -> str:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        data = file.read(size)
    return data.decode(json.detect_encoding(data), "replace")  # PowerShell's > writes UTF-16
