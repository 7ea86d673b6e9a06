"""Ingests transcripts and spooled hook events as they are written."""

import logging
import os
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing, suppress
from datetime import date, datetime
from queue import SimpleQueue

from ccwatch.config import Config, Home, real_path
from ccwatch.errors import CcwatchError
from ccwatch.facts import key
from ccwatch.ingest import backlog, catch_up, discovery, failures, heartbeat, hook_events, spool
from ccwatch.ingest.discovery import FileInfo, Problem, Target, printable
from ccwatch.ingest.heartbeat import Heartbeat
from ccwatch.ingest.summary import Summary
from ccwatch.parse import folders
from ccwatch.reports.periods import Period
from ccwatch.resources import PARSER_VERSION
from ccwatch.service.daemon.jobs import DailyBackup, Job
from ccwatch.service.daemon.syncing import SyncScheduler
from ccwatch.service.daemon.watches import EVERYTHING, Watches, linked_folders
from ccwatch.store.derive.long_segments import LongSegments
from ccwatch.store.store import Store
from ccwatch.utils import clock, system

log = logging.getLogger("ccwatch")

RESCAN_SECONDS = 120
_POLLING_RESCAN_SECONDS = 5
_MAX_EVENT_DELAY_SECONDS = 1
_ACTIVE_FOR_SECONDS = 900
_MAX_ACTIVE_FILES = 200
# Larger batches go to a backfill process.
_MAX_BATCH_BYTES = 2_000_000
_MAX_BATCH_FILES = 200


class Tailer:
    """Follows the roots and the spool for one config and one database file."""

    def __init__(
        self, home: Home, config: Config, hints: SimpleQueue[str], stack: ExitStack
    ) -> None:
        """Open the database, watches and jobs. Closing `stack` closes them."""
        self._home = home
        self._config = config
        self._spool = system.with_slashes(str(home.spool))
        self._store = stack.enter_context(closing(Store(home, config)))
        self._store.use_small_cache()
        self._long_segments = self._store.long_segments = LongSegments()
        stack.callback(self._finish_before_closing)
        self._watches = stack.enter_context(closing(Watches(hints)))
        self._backfill = stack.enter_context(
            closing(Job(home, "ingest", f"--for-daemon={os.getpid()}"))
        )
        self._reports = stack.enter_context(closing(Job(home, "report", "--for-daemon")))
        self._backup = stack.enter_context(closing(DailyBackup(home)))
        self._sync = None
        if config.sync_dir:
            syncing = SyncScheduler(home, config.sync_dir, self._store)
            self._sync = stack.enter_context(closing(syncing))
        self._reported: tuple[datetime | None, int] = (None, 0)
        self._may_have_changed = False
        self._root_ids: dict[str, int] = {}
        #: Recently changed files, newest last, with their last seen size and modification time.
        self._active: dict[str, FileInfo] = {}
        self._rescan_at = 0.0
        self._started_at_ns = time.time_ns()
        self._missed_events: str | None = None
        self._logged: set[Problem] = set()
        self._last_heartbeat: Heartbeat | None = None

    def tick(self) -> None:
        """Do the periodic work, which needs no file-system event.

        Checks the roots, the spool and the active files, rescans everything when that is due, and
        starts background jobs.
        """
        succeeded = self._backfill.poll()
        if succeeded is False:
            raise CcwatchError("the backfill failed")
        is_due = time.monotonic() >= self._rescan_at
        has_events = bool(spool.open_and_list(self._home))
        has_new_folder = self._watch_roots(retry=is_due)
        if has_events:
            self._drain_spool()
        self._read(self._grown_active_files())
        if succeeded or has_new_folder:
            self._rescan()
        elif is_due and not self._backfill.is_running:
            self._poll_if_events_missed(self._rescan())
        if self._sync and not self._backfill.is_running and self._sync.keep_up():
            self._may_have_changed = True
        if not self._backfill.is_running:  # a backfill finishes all pending work itself
            if self._long_segments.is_due:
                self._store.finish_pending()
                self._long_segments.clear()
            self._backup.keep_up()
        if not self._long_segments.is_waiting:
            self._update_weekly_reports()
        self._send_heartbeat()

    def _finish_before_closing(self) -> None:
        if self._long_segments.is_waiting:
            with suppress(CcwatchError):  # it stays pending, for the next command or daemon
                self._store.finish_pending()

    def database_version(self) -> object:
        """Return a value that changes whenever any process writes to the database."""
        return self._store.version()

    def _poll_if_events_missed(self, changed: list[FileInfo]) -> None:
        """Switch to polling if a rescan found a change that raised no event.

        This happens on network disks and in linked folders.
        """
        cutoff_ns = (time.time() - _MAX_EVENT_DELAY_SECONDS) * 1e9
        missed = [
            file
            for file in changed
            if self._started_at_ns < file.mtime_ns < cutoff_ns and os.access(file.path, os.R_OK)
        ]
        if missed and not self._missed_events:
            path, *_, root = missed[0]
            folder = os.path.dirname(path) if self._store.may_name(path) else root
            self._missed_events = f"gets no file-system events for {folder}"
            log.warning("Polling, because ccwatch %s.", self._missed_events)
            self._rescan_at = 0

    @property
    def _problem(self) -> str | None:
        return self._watches.problem or self._missed_events

    def _update_weekly_reports(self) -> None:
        """Rewrite the weekly reports if the turns of finished weeks have changed."""
        self._reports.poll()
        if not (self._backfill.is_running or self._reports.is_running):
            monday = Period.around("week", date.today()).start
            if self._may_have_changed or monday != self._reported[0]:
                finished = (monday, self._store.turns_before(clock.stored(monday)))
                if finished != self._reported:
                    self._reports.start()
                self._reported, self._may_have_changed = finished, False

    def handle_hints(self, hints: Collection[str]) -> None:
        """Ingest the paths that file-system events have named."""
        paths = set(hints)
        if any(path.startswith(self._spool) for path in paths):
            paths |= self._drain_spool()
        if EVERYTHING in paths:
            self._rescan()
        else:
            self._read(self._scan(paths))
        self._send_heartbeat()

    def _watch_roots(self, *, retry: bool = False) -> bool:
        roots = catch_up.all_roots(self._config, self._store.watched_roots())
        targets = [discovery.root_target(root) for root in roots]
        self._root_ids = {root: id for root, id in self._root_ids.items() if root in roots}
        unseen = discovery.new_roots(targets, list(self._root_ids))
        if unseen:
            ids = self._store.add_roots(unseen)
            self._root_ids |= {root: ids[root] for root in unseen}
            log.info("Watching %s.", ", ".join(unseen))
        watched = [self._spool, *(target.path for target in targets)]
        watched += [link for target in targets for link in linked_folders(target.path)]
        return self._watches.update(watched, retry=retry)

    def _drain_spool(self) -> set[str]:
        transcripts = hook_events.drain(self._home, self._store).transcripts
        if (
            any(self._root_of(real_path(path)) is None for path in transcripts)
            and self._watch_roots()
        ):
            self._rescan()
        return transcripts

    def _root_of(self, path: str) -> str | None:
        return next((root for root in self._root_ids if path.startswith(f"{root}/projects/")), None)

    def _scan(self, paths: Iterable[str]) -> list[FileInfo]:
        problems: list[Problem] = []
        found = {
            file.path: file
            for path in paths
            if (root := self._root_of(path))
            for file in discovery.scan(Target(path, root), problems)
            if folders.is_wanted(file.path)
        }
        self._log(problems)
        return list(found.values())

    def _grown_active_files(self) -> list[FileInfo]:
        """Return the active files that changed. macOS may send no event for an open file."""
        oldest_ns = (time.time() - _ACTIVE_FOR_SECONDS) * 1e9
        recent = [file for file in self._active.values() if file.mtime_ns > oldest_ns]
        self._active = {file.path: file for file in recent[-_MAX_ACTIVE_FILES:]}
        return [file for file in self._scan(self._active) if file != self._active[file.path]]

    def _rescan(self) -> list[FileInfo]:
        summary = Summary()
        targets = [discovery.root_target(root) for root in self._root_ids]
        known = catch_up.read_state(self._home, self._config, with_files=True)
        changed = catch_up.changed_files(targets, known, summary)
        self._log(summary.problems)
        self._read(changed)
        if changed and not self._backfill.is_running:
            self._store.retract_old_facts()
        seconds = _POLLING_RESCAN_SECONDS if self._problem else RESCAN_SECONDS
        self._rescan_at = time.monotonic() + seconds
        self._may_have_changed = True
        return changed

    def _read(self, files: list[FileInfo]) -> None:
        if not files:
            return
        batch: list[FileInfo] = []
        bytes_left = _MAX_BATCH_BYTES
        files = sorted(files, key=lambda file: file.mtime_ns, reverse=True)
        if any(map(self._is_readable, files[_MAX_BATCH_FILES:])):
            self._backfill.start()
        del files[_MAX_BATCH_FILES:]
        cursors = self._store.cursors([printable(file.path) for file in files])
        for file, cursor in zip(files, cursors, strict=True):
            if (cursor.size_bytes, cursor.mtime_ns, cursor.parser_version) == (
                *file[1:3],
                PARSER_VERSION,
            ):
                continue
            unread = backlog.unread_bytes(file, cursor)
            if unread <= bytes_left:
                batch.append(file)
                bytes_left -= unread
            elif self._is_readable(file):
                self._backfill.start()
        if batch:
            summary = Summary()
            backlog.read(self._store, batch, self._root_ids, summary, lambda _: None, False, 0.2)
            self._log(summary.problems)
        for file in reversed(files[:_MAX_ACTIVE_FILES]):
            self._active.pop(file.path, None)
            self._active[file.path] = file

    def _is_readable(self, file: FileInfo) -> bool:
        """Whether a backfill could read the file. If not, it would be restarted forever."""
        is_held = key(printable(file.path)) in self._store.held_files
        return not is_held and os.access(file.path, os.R_OK)

    def _log(self, problems: list[Problem]) -> None:
        for problem in problems:
            if problem not in self._logged and len(self._logged) < 10_000:
                self._logged.add(problem)
                if self._store.may_name(problem.path):
                    log.warning("Skipped in %r: %s.", *problem)

    def _send_heartbeat(self) -> None:
        state = "polling" if self._problem else "watching"
        state = "backfilling" if self._backfill.is_running else state
        beat = Heartbeat(
            os.getpid(), state == "watching", list(self._root_ids), state, self._problem
        )
        if beat == self._last_heartbeat:
            heartbeat.renew(self._home)
        else:
            if state != "backfilling":  # a backfill can still fail
                failures.record_success(self._home, self._config)
            heartbeat.write(self._home, beat)
            self._last_heartbeat = beat
