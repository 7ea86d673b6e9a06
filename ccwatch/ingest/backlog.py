"""Reads a list of changed files into the store."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice, starmap
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ccwatch.db import checksums
from ccwatch.facts import Cursor
from ccwatch.ingest import hidden_state, workers
from ccwatch.ingest.discovery import FileInfo, Problem, printable
from ccwatch.ingest.files import Batch, Job, read_files
from ccwatch.ingest.summary import Summary
from ccwatch.resources import PARSER_VERSION
from ccwatch.store.store import Store
from ccwatch.store.synced import Rows, column

POSTPONE_FROM_BYTES = 8_000_000

_FILES_AT_ONCE = 1000
_COST_OF_OPENING_BYTES = 8192  # keeps a task of many tiny files from growing without bound
_HELD_BACK = -2  # stored as a cursor's size while its file may belong to an excluded repository


class _Parsed(NamedTuple):
    batch: Batch
    rows: Rows


def read(
    store: Store,
    files: Iterable[FileInfo],
    root_ids: dict[str, int],
    summary: Summary,
    progress: Callable[[Summary], None],
    may_spawn: bool,
    commit_seconds: float,
    *,
    may_postpone: bool = False,
) -> None:
    """Parse `files` and store their facts.

    Commits are slow, so commit about every `commit_seconds`. `files` is iterated twice. With
    `may_postpone`, a large backlog leaves the slow derivations for `finishing.finish`.
    """
    unknown = store.look_up(store.held_files.values())
    store.held_files = {id: cwd for id, cwd in store.held_files.items() if cwd in unknown}
    backlog_bytes = sum(starmap(unread_bytes, _with_cursors(store, files)))
    tasks = _tasks(store, files, root_ids)
    summary.backlog_bytes += backlog_bytes
    progress(summary)
    store.is_postponing = may_postpone and backlog_bytes >= POSTPONE_FROM_BYTES
    count = workers.worker_count(backlog_bytes, may_spawn)
    with closing(workers.read_all(tasks, count)) as batches:
        parsed = map(_decode, batches)
        current = next(parsed, None)
        while current:
            # Finding a folder's repository can be slow, so do it between transactions.
            unknown = store.look_up(column(current.rows, "places", "cwd"))
            with store.transaction():
                deadline = time.monotonic() + commit_seconds
                while current and not store.needs_look_up(current.rows):
                    _add_or_hold_back(store, current, unknown, summary)
                    progress(summary)
                    current = next(parsed, None) if time.monotonic() <= deadline else None
            current = current or next(parsed, None)
    store.finish_look_ups()


def unread_bytes(found: FileInfo, cursor: Cursor) -> int:
    """Return how many bytes are left to read. A file that has not simply grown is read in full."""
    if cursor.size_bytes == _HELD_BACK:
        return 0  # otherwise the daemon would start one backfill after another for it
    can_resume = cursor.state and cursor.parser_version == PARSER_VERSION
    grown_by = found.size_bytes - cursor.read_bytes
    return grown_by if can_resume and grown_by > 0 else found.size_bytes


def _with_cursors(store: Store, files: Iterable[FileInfo]) -> Iterator[tuple[FileInfo, Cursor]]:
    rest = iter(files)
    while chunk := list(islice(rest, _FILES_AT_ONCE)):
        yield from zip(
            chunk, store.cursors([printable(found.path) for found in chunk]), strict=True
        )


def _tasks(
    store: Store, files: Iterable[FileInfo], root_ids: dict[str, int]
) -> Iterator[list[Job]]:
    task: list[Job] = []
    task_bytes = 0
    for found, cursor in _with_cursors(store, files):
        if cursor.id in store.held_files:
            continue
        task.append(Job(found.path, root_ids[found.root], cursor))
        task_bytes += unread_bytes(found, cursor) + _COST_OF_OPENING_BYTES
        if task_bytes >= workers.TASK_BYTES:
            yield task
            task, task_bytes = [], 0
    if task:
        yield task


def _decode(batch: Batch) -> _Parsed:
    return _Parsed(batch, msgspec.msgpack.decode(batch.facts))


def _add_or_hold_back(
    store: Store, parsed: _Parsed, unknown: dict[str, OSError], summary: Summary
) -> None:
    """Store a batch, except for sessions that may be excluded. Their files are read again later."""
    if any(done.cursor.id in store.held_files for done in parsed.batch.done):
        return  # the rest of a large file, which is a batch of its own
    undecided = {place.session_id: place.cwd for place in store.undecided(parsed.rows)}
    if not undecided:
        _add(store, parsed, summary)
        return
    for cwd in sorted(set(undecided.values())):
        reason = (
            f"the work in {cwd}, which may belong to an excluded or forgotten repository "
            f"({unknown[cwd].strerror}). Make that file readable to have it stored"
        )
        summary.problems.append(Problem(str(unknown[cwd].filename or cwd), reason))
    # A batch does not say which file a row is from, so each is parsed alone.
    summary.problems += parsed.batch.problems
    for done in parsed.batch.done:
        alone = _decode(read_files([done.job], workers.TASK_BYTES))
        alone.batch.problems = []
        if sessions := undecided.keys() & column(alone.rows, "sessions", "session_id"):
            before = done.job.cursor
            store.held_files[before.id] = undecided[min(sessions)]
            held = replace(before, size_bytes=_HELD_BACK, path=checksums.redacted_path(before.path))
            store.add({table: [] for table in alone.rows}, [(before, held)], hidden_state.redact)
        elif not (store.needs_look_up(alone.rows) or store.undecided(alone.rows)):
            _add(store, alone, summary)


def _add(store: Store, parsed: _Parsed, summary: Summary) -> None:
    batch = parsed.batch
    moves = [(done.job.cursor, done.cursor) for done in batch.done]
    added = store.add(parsed.rows, moves, hidden_state.redact)
    summary.turns += added["turns"]
    summary.prompts += added["prompts"]
    summary.files += sum(done.is_finished for done in batch.done)
    summary.read_bytes += sum(done.read_bytes for done in batch.done)
    summary.problems += batch.problems
