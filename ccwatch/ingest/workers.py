"""Spreads a backlog over the cores. Workers only read and parse; they never hold a lock."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, cast

import msgspec

from ccwatch.errors import CcwatchError
from ccwatch.ingest.files import Batch, Job, read_files

if TYPE_CHECKING:
    from concurrent.futures import Future
    from multiprocessing.connection import Connection

#: About how much one task reads. It bounds a worker's memory.
TASK_BYTES = 16 * 1024 * 1024

_TASKS_AHEAD = 8  # enough to keep a worker busy through a commit
_MAX_WORKERS = 8  # one writer cannot keep up with more
_decode_jobs = msgspec.msgpack.Decoder(list[Job]).decode
_decode_batch = msgspec.msgpack.Decoder(Batch).decode


def worker_count(backlog_bytes: int, may_spawn: bool) -> int:
    """0 where reading in this process is quicker, or starting another is unsafe.

    A spawned process imports the main script again, which only ccwatch's own is known to survive.
    """
    if not (may_spawn or _can_fork()) or backlog_bytes < 2 * TASK_BYTES:
        return 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MAX_WORKERS, backlog_bytes // TASK_BYTES) if cores > 1 else 0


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

    from multiprocessing.connection import wait

    with ExitStack() as stack:
        waiting = {stack.enter_context(_worker()): 0 for _ in range(workers)}

        def keep_busy() -> None:
            while waiting[idlest := min(waiting, key=waiting.__getitem__)] < _TASKS_AHEAD:
                if not (task := next_task()):
                    return
                idlest.send_bytes(msgspec.msgpack.encode(task))
                waiting[idlest] += 1

        try:
            keep_busy()
            while busy := [connection for connection, count in waiting.items() if count]:
                for connection in cast("list[Connection]", wait(busy)):
                    batch = _continued(_decode_batch(connection.recv_bytes()), rests)
                    waiting[connection] -= 1
                    keep_busy()
                    yield batch
        except (EOFError, OSError) as error:
            message = "a worker process was killed; run the command again to go on"
            raise CcwatchError(message) from error


def _continued(batch: Batch, rests: list[list[Job]]) -> Batch:
    for done in batch.done:
        if not done.is_finished:
            rests.append([Job(done.job.path, done.job.root_id, done.cursor)])
    return batch


@contextmanager
def _worker() -> Iterator["Connection"]:
    """No pool: its threads would make each of the writer's calls into SQLite take real locks."""
    import multiprocessing

    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    ours, theirs = context.Pipe()
    with ours:
        with theirs:
            process = context.Process(target=_serve, args=(theirs, ours), daemon=True)  # type: ignore[attr-defined]
            process.start()
        try:
            yield ours
        finally:
            process.kill()
            process.join()


def _serve(connection: "Connection", parents_end: "Connection") -> None:
    """Takes tasks and hands results over while it parses, and ends with its parent."""
    from concurrent.futures import ThreadPoolExecutor

    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C, once
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # parsing makes no cycles
    os.nice(5)  # the writer is the one serial step, so it goes first
    parser, sender = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
    with suppress(EOFError, OSError):
        while True:
            sender.submit(_send, connection, parser.submit(_work, connection.recv_bytes()))
    os._exit(0)


def _work(jobs: bytes) -> bytes:
    return msgspec.msgpack.encode(read_files(_decode_jobs(jobs), TASK_BYTES))


def _send(connection: "Connection", batch: "Future[bytes]") -> None:
    try:
        connection.send_bytes(batch.result())
    except BaseException:  # or else the parent would wait for ever
        os._exit(1)
