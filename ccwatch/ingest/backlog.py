"""Reads a list of changed files into the store."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain

import msgspec

from ccwatch.facts import Cursor
from ccwatch.ingest import workers
from ccwatch.ingest.discovery import Found, printable
from ccwatch.ingest.files import Batch, Job
from ccwatch.ingest.summary import Summary
from ccwatch.resources import PARSER_VERSION
from ccwatch.store.store import Store

_COST_OF_OPENING_BYTES = 8192  # keeps a task of many tiny files from growing without bound


def read(
    store: Store,
    files: Sequence[Found],
    root_ids: dict[str, int],
    summary: Summary,
    progress: Callable[[Summary], None],
    may_spawn: bool,
    commit_seconds: float,
) -> None:
    """A commit rewrites index pages all over the file, so each takes in what `commit_seconds` allows."""
    tasks, backlog_bytes = _plan(store, files, root_ids)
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


def _plan(
    store: Store, files: Sequence[Found], root_ids: dict[str, int]
) -> tuple[deque[list[Job]], int]:
    """Tasks, and the bytes they will read. In order of path, a session's files stay together."""
    tasks: deque[list[Job]] = deque()
    backlog_bytes = room = 0
    files = sorted(files)
    cursors = store.cursors([printable(found.path) for found in files])
    for found, cursor in zip(files, cursors, strict=True):
        job = Job(found.path, root_ids[found.root], cursor)
        unread = unread_bytes(found, cursor)
        backlog_bytes += unread
        if unread > workers.TASK_BYTES:
            tasks.appendleft([job])  # its slices run one after another, so it starts first
            room = room if len(tasks) > 1 else 0
            continue
        if room <= 0:
            tasks.append([])
            room = workers.TASK_BYTES
        tasks[-1].append(job)
        room -= unread + _COST_OF_OPENING_BYTES
    return tasks, backlog_bytes


def _add(store: Store, batch: Batch, summary: Summary) -> None:
    moves = [(done.job.cursor, done.cursor) for done in batch.done]
    added = store.add(msgspec.msgpack.decode(batch.facts), moves)
    summary.turns += added["turns"]
    summary.prompts += added["prompts"]
    summary.files += sum(done.is_finished for done in batch.done)
    summary.read_bytes += sum(done.read_bytes for done in batch.done)
    summary.problems += batch.problems
