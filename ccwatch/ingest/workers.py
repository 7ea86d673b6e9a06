"""Spreads a backlog over the cores. Workers only read and parse; they never hold a lock."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import msgspec

from ccwatch.errors import CcwatchError
from ccwatch.ingest.files import Batch, Job, read_files

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

#: About how much one task reads. It bounds a worker's memory.
TASK_BYTES = 16 * 1024 * 1024

_MOST_WORKERS = 8  # one writer cannot keep up with more
_decode_jobs = msgspec.msgpack.Decoder(list[Job]).decode
_decode_batch = msgspec.msgpack.Decoder(Batch).decode


def worker_count(backlog_bytes: int, may_spawn: bool) -> int:
    """0 where reading in this process is quicker, or starting another is unsafe.

    A spawned process imports the main script again, which only ccwatch's own is known to survive.
    """
    if not (may_spawn or _can_fork()) or backlog_bytes < 2 * TASK_BYTES:
        return 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS, backlog_bytes // TASK_BYTES) if cores > 1 else 0


def _can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


def read_all(tasks: Iterator[list[Job]], workers: int) -> Generator[Batch, None, None]:
    """A batch for each task. The rest of a large file becomes a task of its own."""
    rests: list[list[Job]] = []

    def next_task() -> list[Job] | None:
        return rests.pop() if rests else next(tasks, None)

    if not workers:
        while task := next_task():
            yield _continued(read_files(task, TASK_BYTES), rests)
        return

    from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait

    pool = _start_pool(workers)
    running: set[Future[bytes]] = set()

    def keep_busy() -> None:
        while len(running) < 6 * workers and (task := next_task()):
            running.add(pool.submit(_work, msgspec.msgpack.encode(task)))

    try:
        keep_busy()
        while running:
            finished = wait(running, return_when=FIRST_COMPLETED).done.pop()
            running.remove(finished)
            batch = _continued(_decode_batch(finished.result()), rests)
            keep_busy()
            yield batch
    except BrokenExecutor as error:
        raise CcwatchError("a worker process was killed; run the command again to go on") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _continued(batch: Batch, rests: list[list[Job]]) -> Batch:
    for done in batch.done:
        if not done.is_finished:
            rests.append([Job(done.job.path, done.job.root_id, done.cursor)])
    return batch


def _start_pool(workers: int) -> "ProcessPoolExecutor":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    return ProcessPoolExecutor(workers, context, initializer=_prepare_worker)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C, once
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # parsing makes no cycles
    os.nice(5)  # the writer is the one serial step, so it goes first
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(jobs: bytes) -> bytes:
    return msgspec.msgpack.encode(read_files(_decode_jobs(jobs), TASK_BYTES))
