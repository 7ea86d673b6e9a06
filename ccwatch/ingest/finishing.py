"""Completes the derivations that a backlog left for later, on every core if there are many."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from ccwatch.config import Config, Home
from ccwatch.db import reader
from ccwatch.db.failures import translate_errors
from ccwatch.ingest import workers
from ccwatch.store.derive import pending
from ccwatch.store.store import Store

# Deriving this many threads takes about as long as parsing one worker's task.
_THREADS_PER_TASK = 300


def finish(home: Home, config: Config, show: Callable[[str], None], may_spawn: bool) -> None:
    """Leave every table complete. `show` is told how far the work is."""
    with translate_errors(home.database, "read"), closing(reader.connect(home.database)) as db:
        (threads,) = db.execute("SELECT count(*) FROM pending_context").fetchone()
    count = workers.worker_count(threads * workers.TASK_BYTES // _THREADS_PER_TASK, may_spawn)
    if not count:
        Store(home, config).close()
        return
    # The workers start first: a forked process must not inherit an open database.
    with (
        workers.started(count) as pool,
        closing(Store(home, config, finish_pending=False)) as store,
    ):
        done = 0

        def compute(tasks: list[pending.Task]) -> Iterator[pending.Result]:
            nonlocal done
            rest = iter(tasks)
            work = partial(_compute, home.database)
            for result in workers.results(pool, work, lambda: next(rest, None), 2 * count):
                done += len(result[0].threads)
                show(f"{min(done / max(threads, 1), 1):.0%}")
                yield result

        store.finish_pending(compute)


def _compute(database: Path, task: pending.Task) -> pending.Result:
    with closing(reader.connect(database)) as db:
        return pending.compute(db, task)
