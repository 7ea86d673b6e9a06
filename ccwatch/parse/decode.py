"""Decodes JSON text into typed rows. Complete records are recovered from damaged lines."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from ccwatch.parse.rows import Block, Row

T = TypeVar("T")

_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_ROW = Decoder(Row, strict=False)

# Valid to JavaScript, which cuts strings in the middle of an emoji; fatal to msgspec and to SQLite.
_LONE_SURROGATE = re.compile(
    rb"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)
_OBJECT_START = re.compile(r'\{\s*"')
_PADDING = "\x00\xef\xbb\xbf \t\r\n"  # NULs after a crash, and a byte-order mark read as Latin-1
_BAD_FIELD = re.compile(r"at `\$(.*)`$")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_MAX_BAD_FIELDS = 50
_MAX_RESCANNED_BYTES = 500_000_000  # per line, so that junk cannot take quadratic time


class Decoded(NamedTuple):
    """The decoded rows, the number of damaged records, and the bytes consumed."""

    rows: list[Row]
    damaged: int
    used_bytes: int


def decode_lines(text: memoryview) -> Decoded:
    """Decode text that consists of complete lines."""
    try:
        return Decoded(_ROW.decode_lines(text), 0, len(text))
    except _ERRORS:
        pass
    rows: list[Row] = []
    damaged = 0
    for line in bytes(text).split(b"\n"):
        try:
            rows += _ROW.decode_lines(line)
        except _ERRORS:
            found = decode_partial_line(line)
            rows += found.rows
            damaged += found.damaged + _is_junk(line[found.used_bytes :].decode("latin-1"))
    return Decoded(rows, damaged, len(text))


def decode_partial_line(line: bytes) -> Decoded:
    """Decode the complete records in a line that is damaged or still being written.

    Text after the last record is neither consumed nor counted as damage.
    """
    text = line.decode("latin-1")  # one character per byte, so that offsets carry over
    rows = []
    damaged = used = 0
    for start, end in objects(text):
        follows_junk = _is_junk(text[used:start])
        row, lost_fields = _repair(line[start:end])
        # An object nested in a truncated record also parses, but lacks a row's fields.
        if row is not None and (not follows_junk or _is_row(row)):
            rows.append(row)
            damaged += follows_junk + lost_fields
            used = end
    return Decoded(rows, damaged, used)


def _is_row(row: Row) -> bool:
    return bool(row.type and row.session_id and (row.uuid or row.timestamp or row.model_usage))


def _is_junk(text: str) -> bool:
    return bool(text.strip(_PADDING))


def objects(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each complete JSON object that is not inside another."""
    scan = json.JSONDecoder(strict=False).raw_decode
    position = rescanned = 0
    while rescanned < _MAX_RESCANNED_BYTES and (match := _OBJECT_START.search(text, position)):
        try:
            position = scan(text, match.start())[1]
        except (ValueError, RecursionError):
            position = match.start() + 1
            rescanned += len(text)
        else:
            yield match.start(), position


def _repair(record: bytes) -> tuple[Row | None, bool]:
    """Decode a record, dropping invalid fields. Also return whether that counts as damage."""
    record = _LONE_SURROGATE.sub(lambda match: match[1] or rb"\ufffd", record)
    try:
        return _ROW.decode(record), False
    except _ERRORS:
        pass
    try:
        value = json.loads(record.decode(errors="replace"), strict=False)
        for dropped in range(_MAX_BAD_FIELDS):
            try:
                row = _ROW.decode(msgspec.json.encode(value))
            except msgspec.ValidationError as error:
                _drop_field(value, str(error))
            else:
                return row, bool(dropped) and row.type in ("user", "assistant")
    except (ValueError, LookupError, OverflowError, RecursionError):
        pass
    return None, True


def _drop_field(value: Any, message: str) -> None:
    path = _PATH_STEP.findall(_BAD_FIELD.findall(message)[0])
    *parents, last = (name or int(index) for name, index in path)
    for step in parents:
        value = value[step]
    del value[last]


def reader(empty: Callable[[], T], kind: object = None) -> Callable[[Raw | bytes], T]:
    """Return a decoder for a nested value. It gives `empty()` if the value has the wrong shape."""
    decode: Callable[[Raw | bytes | str], T] = Decoder(kind or empty, strict=False).decode

    def read(raw: Raw | bytes) -> T:
        try:
            return decode(raw) if raw else empty()
        except _ERRORS:
            pass
        try:
            return decode(bytes(raw).decode(errors="replace"))
        except _ERRORS:
            return empty()

    return read


_read_content: Callable[[Raw], str | list[Block]] = reader(str, str | list[Block])


def text_of(content: Raw | str | list[Block] | None) -> str:
    """Return the text of a string or a list of content blocks, decoding it if needed."""
    if isinstance(content, Raw):
        content = _read_content(content)
    if isinstance(content, list):
        return "\n".join(text_of(block.text) for block in content if block.text)
    return content or ""
