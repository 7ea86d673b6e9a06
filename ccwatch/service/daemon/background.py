"""Background ingests: the one that a hook starts, and the daemon's backfill."""

import time
from contextlib import ExitStack, closing

from ccwatch import config
from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.ingest import failures
from ccwatch.ingest.catch_up import catch_up
from ccwatch.ingest.summary import Summary
from ccwatch.service.alerts.monitor import Monitor
from ccwatch.sharing.backup import take_if_due
from ccwatch.utils import system

# The client flushes its rows about every 100 ms, and writes its total cost only on exit.
_FLUSH_DELAY_SECONDS = 0.5
_MAX_BACKFILL_SECONDS = 3600
# Short, so that the daemon's own writes are not kept waiting.
_COMMIT_SECONDS = 0.2


def after_hook() -> None:
    """Ingest after a hook has fired, raise any alerts, and take the daily backup if it is due.

    However many hooks fire, one ingest runs and at most one more waits.
    """
    home = Home.find()
    home.create()
    with ExitStack() as running:
        try:
            with locks.exclusive(home.path / "hook-next.lock", 0):
                lock = locks.exclusive(home.path / "hook.lock", _MAX_BACKFILL_SECONDS)
                running.enter_context(lock)
        except TimeoutError:
            return
        time.sleep(_FLUSH_DELAY_SECONDS)
        failures.clear(home, failures.HOOK)
        settings = None
        try:
            settings = config.load_for_ingest(home)
            catch_up(home, settings, may_spawn=True)
        except Exception as error:
            failure = failures.describe(error)
            failures.record(home, failures.INGEST, failure)
            Monitor(home).report_failure(settings, failure)
        else:
            failures.record_success(home, settings)
            Monitor(home).check(settings)
            take_if_due(home)


def for_daemon(daemon_pid: int) -> None:
    """Run the daemon's backfill, and print a summary for its log."""

    def stop_if_orphaned(_summary: Summary) -> None:
        if system.is_orphan(daemon_pid):
            raise SystemExit(1)

    system.lower_priority()
    home = Home.find()
    settings = config.load_for_ingest(home)
    summary = catch_up(home, settings, (), stop_if_orphaned, True, _COMMIT_SECONDS)
    if summary.problems:
        from ccwatch.store.store import Store

        with closing(Store(home, settings)) as store:
            summary.problems = [each for each in summary.problems if store.may_name(each.path)]
    print(f"Backfill added {summary.turns:,} turns from {summary.files:,} files.")
    for caveat in summary.caveats() if summary.problems else ():
        print(caveat)
