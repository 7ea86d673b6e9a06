"""Reads whatever changes under the roots and in the spool, for one config and one database file."""

import logging
import os
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from datetime import date, datetime
from queue import SimpleQueue

from ccwatch.config import Config, Home, real_path
from ccwatch.errors import CcwatchError
from ccwatch.facts import key
from ccwatch.ingest import backlog, catch_up, discovery, failures, heartbeat, hook_events, spool
from ccwatch.ingest.discovery import FileInfo, Problem, Target, printable
from ccwatch.ingest.heartbeat import Heartbeat
from ccwatch.ingest.summary import Summary
from ccwatch.reports.periods import Period
from ccwatch.resources import PARSER_VERSION
from ccwatch.service.daemon.chores import Chore, DailyBackup
from ccwatch.service.daemon.syncing import Syncing
from ccwatch.service.daemon.watches import EVERYTHING, Watches, linked_folders
from ccwatch.store.store import Store
from ccwatch.utils import clock

log = logging.getLogger("ccwatch")

RESCAN_SECONDS = 120
_POLLING_RESCAN_SECONDS = 5
_EVENTS_TAKE_SECONDS = 1
_ACTIVE_FOR_SECONDS = 900
_MAX_ACTIVE = 200
# More than this is left to a backfill.
_MAX_BYTES_AT_ONCE = 2_000_000
_MAX_FILES_AT_ONCE = 200


class Tailer:
    def __init__(
        self, home: Home, config: Config, hints: SimpleQueue[str], stack: ExitStack
    ) -> None:
        """What it opens is closed with `stack`."""
        self._home = home
        self._config = config
        self._store = stack.enter_context(closing(Store(home, config)))
        self._watches = stack.enter_context(closing(Watches(hints)))
        self._backfill = stack.enter_context(
            closing(Chore(home, "ingest", f"--for-daemon={os.getpid()}"))
        )
        self._reports = stack.enter_context(closing(Chore(home, "report", "--for-daemon")))
        self._backup = stack.enter_context(closing(DailyBackup(home)))
        self._syncing = None
        if config.sync_dir:
            syncing = Syncing(home, config.sync_dir, self._store)
            self._syncing = stack.enter_context(closing(syncing))
        self._reported: tuple[datetime | None, int] = (None, 0)
        self._may_have_changed = False
        self._root_ids: dict[str, int] = {}
        #: Files that changed lately, newest last, with the size and time they were seen at.
        self._active: dict[str, FileInfo] = {}
        self._rescan_at = 0.0
        self._started_at_ns = time.time_ns()
        self._deafness: str | None = None
        self._logged: set[Problem] = set()
        self._beat: Heartbeat | None = None

    def look_around(self) -> None:
        """The regular round, which needs no event: roots, spool, active files, now and then all."""
        outcome = self._backfill.outcome()
        if outcome is False:
            raise CcwatchError("the backfill failed")
        is_due = time.monotonic() >= self._rescan_at
        has_events = bool(spool.open_and_list(self._home))
        has_new_folder = self._cover_roots(retry=is_due)
        if has_events:
            self._drain_spool()
        self._read(self._grown_active_files())
        if outcome or has_new_folder:
            self._rescan()
        elif is_due and not self._backfill.is_running:
            self._note_missed(self._rescan())
        if self._syncing and not self._backfill.is_running and self._syncing.keep_up():
            self._may_have_changed = True
        if not self._backfill.is_running:
            self._backup.keep_up()
        self._keep_weekly_reports()
        self._send_heartbeat()

    def _note_missed(self, changed: list[FileInfo]) -> None:
        """Network disks and linked folders send no events, which only a rescan can show."""
        long_ago_ns = (time.time() - _EVENTS_TAKE_SECONDS) * 1e9
        missed = [
            file
            for file in changed
            if self._started_at_ns < file.mtime_ns < long_ago_ns and os.access(file.path, os.R_OK)
        ]
        if missed and not self._deafness:
            path, *_, root = missed[0]
            folder = os.path.dirname(path) if self._store.may_name(path) else root
            self._deafness = f"is not told of changes in {folder}"
            log.warning("Polling, because ccwatch %s.", self._deafness)
            self._rescan_at = 0

    @property
    def _problem(self) -> str | None:
        return self._watches.problem or self._deafness

    def _keep_weekly_reports(self) -> None:
        """Whenever the finished weeks' turns are not those that were last reported on."""
        self._reports.outcome()
        if not (self._backfill.is_running or self._reports.is_running):
            monday = Period.around("week", date.today()).start
            if self._may_have_changed or monday != self._reported[0]:
                finished = (monday, self._store.turns_before(clock.stored(monday)))
                if finished != self._reported:
                    self._reports.start()
                self._reported, self._may_have_changed = finished, False

    def follow(self, hints: Collection[str]) -> None:
        paths = set(hints)
        if any(path.startswith(str(self._home.spool)) for path in paths):
            paths |= self._drain_spool()
        if EVERYTHING in paths:
            self._rescan()
        else:
            self._read(self._scan(paths))
        self._send_heartbeat()

    def _cover_roots(self, *, retry: bool = False) -> bool:
        roots = catch_up.all_roots(self._config, self._store.watched_roots())
        targets = [discovery.root_target(root) for root in roots]
        self._root_ids = {root: id for root, id in self._root_ids.items() if root in roots}
        unseen = catch_up.new_roots(targets, list(self._root_ids))
        if unseen:
            ids = self._store.add_roots(unseen)
            self._root_ids |= {root: ids[root] for root in unseen}
            log.info("Watching %s.", ", ".join(unseen))
        folders = [str(self._home.spool), *(target.path for target in targets)]
        folders += [link for target in targets for link in linked_folders(target.path)]
        return self._watches.cover(folders, retry=retry)

    def _drain_spool(self) -> set[str]:
        transcripts = hook_events.drain(self._home, self._store).transcripts
        if (
            any(self._root_of(real_path(path)) is None for path in transcripts)
            and self._cover_roots()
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
            if discovery.is_wanted(file.path)
        }
        self._log(problems)
        return list(found.values())

    def _grown_active_files(self) -> list[FileInfo]:
        """macOS may report nothing for a file that the client holds open."""
        oldest_ns = (time.time() - _ACTIVE_FOR_SECONDS) * 1e9
        recent = [file for file in self._active.values() if file.mtime_ns > oldest_ns]
        self._active = {file.path: file for file in recent[-_MAX_ACTIVE:]}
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
        now: list[FileInfo] = []
        room = _MAX_BYTES_AT_ONCE
        files = sorted(files, key=lambda file: file.mtime_ns, reverse=True)
        if any(map(self._may_be_read, files[_MAX_FILES_AT_ONCE:])):
            self._backfill.start()
        del files[_MAX_FILES_AT_ONCE:]
        cursors = self._store.cursors([printable(file.path) for file in files])
        for file, cursor in zip(files, cursors, strict=True):
            if (cursor.size_bytes, cursor.mtime_ns, cursor.parser_version) == (
                *file[1:3],
                PARSER_VERSION,
            ):
                continue
            unread = backlog.unread_bytes(file, cursor)
            if unread <= room:
                now.append(file)
                room -= unread
            elif self._may_be_read(file):
                self._backfill.start()
        if now:
            summary = Summary()
            backlog.read(self._store, now, self._root_ids, summary, lambda _: None, False, 0.2)
            self._log(summary.problems)
        for file in reversed(files[:_MAX_ACTIVE]):
            self._active.pop(file.path, None)
            self._active[file.path] = file

    def _may_be_read(self, file: FileInfo) -> bool:
        """False where a backfill would get nowhere, and so be started again and again."""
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
        if beat == self._beat:
            heartbeat.renew(self._home)
        else:
            if state != "backfilling":  # which may yet fail
                failures.record_success(self._home, self._config)
            heartbeat.write(self._home, beat)
            self._beat = beat
