"""Parses a backlog in several processes. Workers only read and parse; they never hold a lock."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import msgspec

from ccwatch.errors import CcwatchError
from ccwatch.ingest.files import Batch, Job, read_files
from ccwatch.utils import system

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

T = TypeVar("T")
R = TypeVar("R")

#: About how much one task reads. It bounds a worker's memory.
TASK_BYTES = 16 * 1024 * 1024

_TASKS_AHEAD = 8  # enough to keep a worker busy through a commit
_MAX_WORKERS = 8  # one writer cannot keep up with more
_CHECK_SECONDS = 1
_decode_jobs = msgspec.msgpack.Decoder(list[Job]).decode
_decode_batch = msgspec.msgpack.Decoder(Batch).decode


def worker_count(backlog_bytes: int, may_spawn: bool) -> int:
    """Return how many workers to start: 0 if this process is faster alone, or starting one is unsafe.

    A spawned process imports the main script again. That is only known to be safe for ccwatch's
    own.
    """
    if not (may_spawn or _can_fork()) or backlog_bytes < 2 * TASK_BYTES:
        return 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MAX_WORKERS, backlog_bytes // TASK_BYTES) if cores > 1 else 0


def _can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


def read_all(tasks: Iterator[list[Job]], workers: int) -> Generator[Batch, None, None]:
    """Yield a batch for each task. The rest of a large file becomes a new task."""
    unfinished: list[list[Job]] = []

    def next_task() -> list[Job] | None:
        return unfinished.pop() if unfinished else next(tasks, None)

    if not workers:
        while task := next_task():
            yield _queue_unfinished(read_files(task, TASK_BYTES), unfinished)
        return

    def next_encoded() -> bytes | None:
        return msgspec.msgpack.encode(task) if (task := next_task()) else None

    with started(workers) as pool:
        for result in results(pool, _work, next_encoded, workers * _TASKS_AHEAD):
            yield _queue_unfinished(_decode_batch(result), unfinished)


@contextmanager
def started(workers: int) -> Iterator["ProcessPoolExecutor"]:
    """Start a pool of workers, and stop it at the end of the block."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker)
    try:
        pool.submit(int)  # forks now, before the caller opens anything else
        yield pool
    except BrokenExecutor as error:
        message = "a worker process was killed; run the command again to continue"
        raise CcwatchError(message) from error
    finally:
        _stop_if_broken(pool)
        pool.shutdown(cancel_futures=True)


def results(
    pool: "ProcessPoolExecutor",
    work: Callable[[T], R],
    next_task: Callable[[], T | None],
    ahead: int,
) -> Iterator[R]:
    """Yield the results in the order of their tasks, with up to `ahead` tasks handed out."""
    from concurrent.futures import wait

    pending: deque[Future[R]] = deque()
    while True:
        while len(pending) < ahead and (task := next_task()):
            pending.append(pool.submit(work, task))
        if not pending:
            return
        if wait([pending[0]], _CHECK_SECONDS).done:
            yield pending.popleft().result()
        else:
            _stop_if_broken(pool)


def _stop_if_broken(pool: "ProcessPoolExecutor") -> None:
    """Stop the pool if one of its workers has died.

    If the worker died halfway through sending a result, the pool would wait for the rest forever.
    It only notices once every writer of that pipe is closed, and it has no public way to do that.
    """
    processes = list(pool._processes.values())
    if not all(process.is_alive() for process in processes):
        for process in processes:
            process.kill()
        pool._result_queue._writer.close()  # type: ignore[attr-defined]


def _queue_unfinished(batch: Batch, unfinished: list[list[Job]]) -> Batch:
    for done in batch.done:
        if not done.is_finished:
            unfinished.append([Job(done.job.path, done.job.root_id, done.cursor)])
    return batch


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C, once
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # parsing makes no cycles
    system.lower_priority()  # the writer is the one serial step, so it goes first
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Wait for the parent to end, then exit. The pool does not notice a parent that is killed."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(0)


def _work(jobs: bytes) -> bytes:
    return msgspec.msgpack.encode(read_files(_decode_jobs(jobs), TASK_BYTES))
