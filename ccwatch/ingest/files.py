"""Reads files, starting at their cursors. Worker processes run this code."""

import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import structs

from ccwatch.facts import Cursor, Facts, content_hash, thread_key
from ccwatch.ingest import formats
from ccwatch.ingest.discovery import Problem
from ccwatch.ingest.readers import READERS, DocumentReader, LineReader
from ccwatch.parse import decode, folders, printed
from ccwatch.parse.layout import Source, source_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Row
from ccwatch.parse.state import FileState
from ccwatch.parse.values import time_from_epoch
from ccwatch.render.cells import count_of
from ccwatch.resources import PARSER_VERSION
from ccwatch.utils import system

#: The API refuses a whole request of this size. A row with a pasted image is about 1 MB.
MAX_LINE_BYTES = 32 * 1024 * 1024

_BLOCK_BYTES = 128 * 1024  # so that a block and its rows stay in the processor's cache
# Most files are small and never grow again. Rereading one costs less than storing its state.
# For an idle session the threshold is ten times higher.
_KEEP_STATE_FROM_BYTES = 100_000
_IDLE_SECONDS = 2 * 86_400
_MAX_DOCUMENT_BYTES = 1024 * 1024
_encode = msgspec.msgpack.Encoder().encode
_decode_state = msgspec.msgpack.Decoder(FileState).decode


class Job(msgspec.Struct, array_like=True, gc=False):
    """One file to read, and where to start."""

    path: str
    root_id: int
    cursor: Cursor


class JobResult(msgspec.Struct, array_like=True, gc=False):
    """How far a job got."""

    job: Job
    cursor: Cursor
    read_bytes: int
    #: False if the budget ran out first.
    is_finished: bool


class Batch(msgspec.Struct, array_like=True):
    """The facts and results of a list of jobs."""

    #: `Facts`, which only the store unpacks.
    facts: msgspec.Raw
    done: list[JobResult]
    problems: list[Problem]


class _Output(NamedTuple):
    facts: Facts
    described: dict[int, int]
    problems: list[Problem]


def read_files(jobs: list[Job], budget_bytes: int) -> Batch:
    """Read at most about `budget_bytes` of each file."""
    output = _Output(Facts(), {}, [])
    done = []
    for job in jobs:
        try:
            descriptor = system.open_to_read(job.path)
            try:
                done.append(_read_file(descriptor, job, budget_bytes, output))
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            pass  # moved or deleted since the scan
        except OSError as error:
            output.problems.append(Problem(job.path, error.strerror or str(error)))
        except Exception as error:  # its cursor stays, so a fixed ccwatch reads it again
            reason = f"the rest of the file, because of a bug in ccwatch ({type(error).__name__})"
            output.problems.append(Problem(job.path, reason))
    return Batch(msgspec.Raw(_encode(output.facts)), done, output.problems)


def _read_file(descriptor: int, job: Job, budget_bytes: int, output: _Output) -> JobResult:
    status = os.fstat(descriptor)
    source = source_of(job.cursor.path)
    cursor = _resume(descriptor, job.cursor, status)
    start = cursor.read_bytes
    reader = READERS[source.kind]
    if isinstance(reader, DocumentReader):
        _read_document(reader, descriptor, source, cursor, status.st_size, output)
        is_finished = True
    elif (
        not start
        and source.kind == folders.TRANSCRIPT
        and _read_other_format(descriptor, job, source, cursor, status, output)
    ):
        is_finished = True
    else:
        is_finished = _read_lines(
            reader, descriptor, job, source, cursor, status, budget_bytes, output
        )
    cursor.fingerprint = _fingerprint(descriptor, cursor.read_bytes)
    cursor.size_bytes = status.st_size if is_finished else -1
    cursor.mtime_ns = status.st_mtime_ns

    if (count := cursor.damaged_lines - job.cursor.damaged_lines) > 0:
        output.problems.append(Problem(job.path, f"{count_of(count, 'line')} damaged"))
    if (count := cursor.oversized_lines - job.cursor.oversized_lines) > 0:
        limit = MAX_LINE_BYTES // 1024**2
        output.problems.append(
            Problem(job.path, f"{count_of(count, 'line')} over the limit of {limit} MiB")
        )
    return JobResult(job, cursor, cursor.read_bytes - start, is_finished)


def _fingerprint(descriptor: int, end: int) -> int:
    """Hash the bytes before `end`, to tell later whether the file was rewritten."""
    # A small file is read again anyway, so there this only tells that it was rewritten.
    start = max(end - (65536 if end >= _KEEP_STATE_FROM_BYTES else 4096), 0)
    return content_hash(system.read_at(descriptor, end - start, start))


def _resume(descriptor: int, stored: Cursor, status: os.stat_result) -> Cursor:
    """Return the cursor to read from.

    It is the start, unless the file has only grown and the parser is the same.
    """
    if not stored.read_bytes:
        return Cursor(stored.id, stored.path, parser_version=PARSER_VERSION)
    has_changed = _fingerprint(descriptor, stored.read_bytes) != stored.fingerprint
    may_have_changed = status.st_size == stored.size_bytes and status.st_mtime_ns != stored.mtime_ns
    if (
        has_changed
        or may_have_changed
        or not stored.state
        or stored.parser_version != PARSER_VERSION
    ):
        was_rewritten = int(stored.was_rewritten or has_changed)
        return Cursor(
            stored.id, stored.path, parser_version=PARSER_VERSION, was_rewritten=was_rewritten
        )
    return structs.replace(stored)


def _read_document(
    reader: DocumentReader,
    descriptor: int,
    source: Source,
    cursor: Cursor,
    size: int,
    output: _Output,
) -> None:
    text = system.read_at(descriptor, min(size, _MAX_DOCUMENT_BYTES), 0)
    # A file that was just created is empty, not damaged.
    if text and not reader.read(source, text.decode("utf-8-sig", "replace"), output.facts):
        cursor.damaged_lines = 1


def _read_other_format(
    descriptor: int,
    job: Job,
    source: Source,
    cursor: Cursor,
    status: os.stat_result,
    output: _Output,
) -> bool:
    """Read the output of `claude -p` whole, or refuse an unknown file. Return False for a transcript."""
    records, damaged = formats.printed_records(descriptor, status.st_size)
    if records:
        damaged += printed.read(records, output.facts, job.root_id, status.st_mtime)
        cursor.read_bytes, cursor.damaged_lines = status.st_size, damaged
        return True
    if reason := formats.refusal(descriptor, status.st_size, source):
        output.problems.append(Problem(job.path, f"the whole file, which is {reason}"))
    return reason is not None


def _read_lines(
    reader: LineReader,
    descriptor: int,
    job: Job,
    source: Source,
    cursor: Cursor,
    status: os.stat_result,
    budget_bytes: int,
    output: _Output,
) -> bool:
    state = _decode_state(cursor.state) if cursor.state else FileState()
    reading = Reading(source, state, output.facts, output.described, job.root_id, status.st_mtime)
    if cursor.unknown_rows:
        reading.unknown_rows = json.loads(cursor.unknown_rows)

    stop_at = cursor.read_bytes + budget_bytes
    is_finished = True
    for rows in _rows(descriptor, cursor, state, status.st_size):
        reader.read_rows(reading, rows)
        if stop_at <= cursor.read_bytes < status.st_size:
            is_finished = False
            break
    reading.close()

    cursor.damaged_lines += reading.damaged
    cursor.unknown_rows = json.dumps(reading.unknown_rows) if reading.unknown_rows else None
    keeps_state = not is_finished or _is_worth_keeping(state, cursor.read_bytes)
    cursor.state = _encode(state) if keeps_state else None
    if state.session_id and reader.has_thread:
        cursor.thread_id = thread_key(state.session_id, source.agent_id or state.teammate)
    return is_finished


def _is_worth_keeping(state: FileState, read_bytes: int) -> bool:
    if read_bytes < _KEEP_STATE_FROM_BYTES:
        return False
    is_idle = (state.at or "") < time_from_epoch(time.time() - _IDLE_SECONDS)
    return not is_idle or read_bytes >= 10 * _KEEP_STATE_FROM_BYTES


def _rows(descriptor: int, cursor: Cursor, state: FileState, size: int) -> Iterator[list[Row]]:
    """Yield the rows up to `size`, one block at a time, and advance the cursor."""
    while cursor.read_bytes < size:
        start = cursor.read_bytes
        block = system.read_at(descriptor, min(_BLOCK_BYTES, size - start), start)
        if not block:
            return  # truncated during the read
        length = block.rfind(b"\n") + 1
        if state.in_oversized_line or not length:
            end = _line_end(descriptor, start, size)
            if state.in_oversized_line or (end or size) - start > MAX_LINE_BYTES:
                cursor.oversized_lines += not state.in_oversized_line
                cursor.read_bytes, state.in_oversized_line = end or size, end is None
                continue
            block = system.read_at(descriptor, (end or size) - start, start)
            length = len(block) if end else 0
        if length:
            decoded = decode.decode_lines(memoryview(block)[:length])
        else:
            decoded = decode.decode_partial_line(block)
        cursor.read_bytes += decoded.used_bytes
        cursor.damaged_lines += decoded.damaged
        yield decoded.rows
        if not length:
            return  # the rest of the last line is not there yet


def _line_end(descriptor: int, position: int, size: int) -> int | None:
    """Return the offset after the next newline, without holding the line in memory."""
    while block := system.read_at(descriptor, min(_BLOCK_BYTES, size - position), position):
        if (index := block.find(b"\n")) >= 0:
            return position + index + 1
        position += len(block)
    return None
