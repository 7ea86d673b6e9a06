"""Reads a list of changed files into the store."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing

import msgspec

from ccwatch.ingest import workers
from ccwatch.ingest.discovery import Found, printable
from ccwatch.ingest.files import Batch, Job
from ccwatch.ingest.summary import Summary
from ccwatch.store.store import Store

_COST_OF_OPENING_BYTES = 8192  # keeps a task of many tiny files from growing without bound
_MOST_FACT_BYTES = 4_000_000


def read(
    store: Store,
    files: Sequence[Found],
    root_ids: dict[str, int],
    summary: Summary,
    may_spawn: bool,
) -> Generator[None, None, None]:
    """Yields after each commit, so that the caller can show progress or see to other work."""
    tasks, backlog_bytes = _plan(store, files, root_ids)
    summary.backlog_bytes += backlog_bytes
    yield
    waiting: list[Batch] = []
    with closing(
        workers.read_all(tasks, workers.worker_count(backlog_bytes, may_spawn))
    ) as batches:
        for batch in batches:
            waiting.append(batch)
            # Each commit rewrites index pages all over the file, so a long backlog makes few. They
            # shrink towards its end, where no parsing is left to overlap with them.
            read_bytes = sum(done.read_bytes for batch in waiting for done in batch.done)
            if (
                sum(len(batch.facts) for batch in waiting) >= _MOST_FACT_BYTES
                or 4 * read_bytes >= summary.backlog_bytes - summary.read_bytes
            ):
                _save(store, waiting, summary)
                waiting = []
                yield
    if waiting:
        _save(store, waiting, summary)
        yield


def _plan(
    store: Store, files: Sequence[Found], root_ids: dict[str, int]
) -> tuple[deque[list[Job]], int]:
    """Tasks, and the bytes they will read. In order of path, a session's files stay together."""
    tasks: deque[list[Job]] = deque()
    backlog_bytes = room = 0
    for found in sorted(files):
        job = Job(found.path, root_ids[found.root], store.cursor(printable(found.path)))
        unread = found.size_bytes - job.cursor.read_bytes
        unread = unread if unread > 0 else found.size_bytes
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


def _save(store: Store, batches: list[Batch], summary: Summary) -> None:
    done = [each for batch in batches for each in batch.done]
    added = store.save(
        (msgspec.msgpack.decode(batch.facts) for batch in batches),
        [(each.job.cursor, each.cursor) for each in done],
    )
    summary.turns += added["turns"]
    summary.prompts += added["prompts"]
    summary.files += sum(each.is_finished for each in done)
    summary.read_bytes += sum(each.read_bytes for each in done)
    summary.problems += [problem for batch in batches for problem in batch.problems]
