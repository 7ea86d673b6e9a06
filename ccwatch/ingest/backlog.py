"""Reads a list of changed files into the store."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, starmap

import msgspec

from ccwatch.facts import Cursor
from ccwatch.ingest import workers
from ccwatch.ingest.discovery import Found, printable
from ccwatch.ingest.files import Batch, Job
from ccwatch.ingest.summary import Summary
from ccwatch.resources import PARSER_VERSION
from ccwatch.store.store import Store

_FILES_AT_ONCE = 1000
_COST_OF_OPENING_BYTES = 8192  # keeps a task of many tiny files from growing without bound


def read(
    store: Store,
    files: Iterable[Found],
    root_ids: dict[str, int],
    summary: Summary,
    progress: Callable[[Summary], None],
    may_spawn: bool,
    commit_seconds: float,
) -> None:
    """A commit rewrites index pages all over the file, so each takes in what `commit_seconds` allows.

    `files` is gone through twice.
    """
    backlog_bytes = sum(starmap(unread_bytes, _with_cursors(store, files)))
    tasks = _tasks(store, files, root_ids)
    summary.backlog_bytes += backlog_bytes
    progress(summary)
    count = workers.worker_count(backlog_bytes, may_spawn)
    with closing(workers.read_all(tasks, count)) as batches:
        for first in batches:
            with store.transaction():
                deadline = time.monotonic() + commit_seconds
                for batch in chain([first], batches):
                    _add(store, batch, summary)
                    progress(summary)
                    if time.monotonic() > deadline:
                        break


def unread_bytes(found: Found, cursor: Cursor) -> int:
    """A file that has not simply grown is read from its start."""
    can_resume = cursor.state and cursor.parser_version == PARSER_VERSION
    grown_by = found.size_bytes - cursor.read_bytes
    return grown_by if can_resume and grown_by > 0 else found.size_bytes


def _with_cursors(store: Store, files: Iterable[Found]) -> Iterator[tuple[Found, Cursor]]:
    rest = iter(files)
    while some := list(islice(rest, _FILES_AT_ONCE)):
        yield from zip(some, store.cursors([printable(found.path) for found in some]), strict=True)


def _tasks(store: Store, files: Iterable[Found], root_ids: dict[str, int]) -> Iterator[list[Job]]:
    task: list[Job] = []
    task_bytes = 0
    for found, cursor in _with_cursors(store, files):
        task.append(Job(found.path, root_ids[found.root], cursor))
        task_bytes += unread_bytes(found, cursor) + _COST_OF_OPENING_BYTES
        if task_bytes >= workers.TASK_BYTES:
            yield task
            task, task_bytes = [], 0
    if task:
        yield task


def _add(store: Store, batch: Batch, summary: Summary) -> None:
    moves = [(done.job.cursor, done.cursor) for done in batch.done]
    added = store.add(msgspec.msgpack.decode(batch.facts), moves)
    summary.turns += added["turns"]
    summary.prompts += added["prompts"]
    summary.files += sum(done.is_finished for done in batch.done)
    summary.read_bytes += sum(done.read_bytes for done in batch.done)
    summary.problems += batch.problems
