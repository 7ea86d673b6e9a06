"""The daemon's main loop. It restarts when its config, data folder or installation changes."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from queue import Empty, SimpleQueue

from ccwatch import config, resources
from ccwatch.config import Config, Home
from ccwatch.db import locks
from ccwatch.errors import CcwatchError, NotWritableError
from ccwatch.ingest import failures, heartbeat
from ccwatch.ingest.heartbeat import Heartbeat
from ccwatch.service.alerts.monitor import Monitor
from ccwatch.service.daemon.tailer import Tailer
from ccwatch.service.install.settings import repair
from ccwatch.utils import system

log = logging.getLogger("ccwatch")

TICK_SECONDS = 1.0
_RETRY_SECONDS = 2.0
_MAX_LOG_BYTES = 1_000_000
_WAKE_UP = "\0"


class AlreadyRunningError(CcwatchError):
    """Another daemon is using the same data folder."""


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _file_versions(*paths: Path) -> list[tuple[int, int] | None]:
    """Return a value that changes when any of the files is written, replaced or removed."""
    versions: list[tuple[int, int] | None] = []
    for path in paths:
        try:
            status = path.stat()
            versions.append((status.st_ino, status.st_mtime_ns))
        except OSError:
            versions.append(None)
    return versions


def _installed_version() -> list[tuple[int, int] | None]:
    # An installer replaces every file. In a checkout, these decide what gets stored.
    package = resources.PACKAGE
    files = (package / "__init__.py", package / "resources.py", resources.BUILT_IN_PRICES)
    return _file_versions(*files, resources.MIGRATIONS, resources.SQL)


class Daemon:
    """Holds the single-instance lock, runs a `Tailer`, and retries after errors."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._hints: SimpleQueue[str] = SimpleQueue()
        self._installed = _installed_version()
        self._is_stopping = False
        self._has_started = False
        self._failure: str | None = None
        #: None while config.toml cannot be read.
        self._config: Config | None = None
        self._alerts = Monitor(home)

    def run(self) -> None:
        """Run until SIGTERM or Ctrl-C.

        Only a permanent error at start-up is fatal. Any other is logged and retried.
        """
        for name in system.STOP_SIGNALS:
            signal.signal(signal.Signals[name], self._stop)
        while not self._should_exit():
            try:
                with self._single_instance(), self._logging():
                    for note in repair(self._home):
                        log.warning("%s", note)
                    lock = _inode(self._home.daemon_lock)
                    while not self._should_exit() and _inode(self._home.daemon_lock) == lock:
                        self._serve_or_back_off(lock)
            except OSError:  # its folder has gone, or its disk is full
                if not self._has_started:
                    raise
                time.sleep(TICK_SECONDS)
        if not self._is_stopping:
            self._restart_after_upgrade()

    def _stop(self, *_signal: object) -> None:
        self._is_stopping = True
        self._hints.put(_WAKE_UP)

    def _should_exit(self) -> bool:
        return self._is_stopping or _installed_version() != self._installed

    @contextmanager
    def _single_instance(self) -> Iterator[None]:
        self._home.create()
        with ExitStack() as stack:
            try:
                # Wait a little: other commands take this lock briefly to test whether it is held.
                stack.enter_context(locks.exclusive(self._home.daemon_lock, 0.5))
            except TimeoutError:
                beat = heartbeat.read(self._home)
                pid = f" (process {beat.pid})" if beat else ""
                raise AlreadyRunningError(f"a daemon is already running{pid}") from None
            lock = _inode(self._home.daemon_lock)
            try:
                yield
            finally:
                if _inode(self._home.daemon_lock) == lock:
                    with suppress(OSError):
                        heartbeat.clear(self._home)

    @contextmanager
    def _logging(self) -> Iterator[None]:
        file = RotatingFileHandler(
            self._home.log, "a", _MAX_LOG_BYTES, 1, "utf-8", errors="replace"
        )
        handlers: list[logging.Handler] = [file]
        if sys.stderr.isatty():
            handlers.append(logging.StreamHandler())
        logging.raiseExceptions = False  # a full disk must not flood the service's journal
        log.setLevel(logging.INFO)
        for handler in handlers:
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            log.addHandler(handler)
        log.info("Started as process %d.", os.getpid())
        try:
            yield
        finally:
            log.info("Stopped.")
            for handler in handlers:
                log.removeHandler(handler)
                handler.close()

    def _serve_or_back_off(self, lock: int | None) -> None:
        try:
            self._serve(lock)
        except Exception as error:
            failure = failures.describe(error)
            failures.record(self._home, failures.INGEST, failure)
            self._alerts.report_failure(self._config, failure)
            is_temporary = isinstance(error, NotWritableError | OSError)
            if not (self._has_started or is_temporary):
                raise
            self._has_started = True
            self._report_failure(failure)
            deadline = time.monotonic() + _RETRY_SECONDS
            while not self._is_stopping and time.monotonic() < deadline:
                self._next_hints(deadline)

    def _report_failure(self, failure: str) -> None:
        if failure != self._failure:
            log.error("Will try again: %s", failure)
        self._failure = failure
        with suppress(OSError):
            heartbeat.write(self._home, Heartbeat(os.getpid(), False, [], "failing", failure))

    def _serve(self, lock: int | None) -> None:
        """Ingest until the config changes, or the database or lock file is replaced."""
        home = self._home
        config_version = _file_versions(home.config)
        self._config = None
        settings = self._config = config.load_for_ingest(home)
        with ExitStack() as stack:
            tailer = Tailer(home, settings, self._hints, stack)
            self._has_started = True
            files = (_inode(home.database), lock)
            next_tick = 0.0
            hints: set[str] = set()
            while not self._should_exit():
                if files != (_inode(home.database), _inode(home.daemon_lock)):
                    log.warning("The data folder was changed from outside; restarting.")
                    return
                if config_version != _file_versions(home.config):
                    log.info("config.toml has changed.")
                    return
                if hints:
                    tailer.handle_hints(hints)
                if time.monotonic() >= next_tick:
                    tailer.tick()
                    next_tick = time.monotonic() + TICK_SECONDS
                self._alerts.keep_up(settings, tailer.database_version())
                self._failure = None
                hints = self._next_hints(next_tick)

    def _next_hints(self, deadline: float) -> set[str]:
        try:
            hints = {self._hints.get(timeout=max(deadline - time.monotonic(), 0))}
        except Empty:
            return set()
        hints.update(self._hints.get() for _ in range(self._hints.qsize()))
        return hints - {_WAKE_UP}

    def _restart_after_upgrade(self) -> None:
        """Wait for the installer to finish, then restart. Return if ccwatch was removed."""
        for _ in range(30):
            seen = _installed_version()
            time.sleep(TICK_SECONDS)
            if self._is_stopping:
                return
            if seen == _installed_version() and all(seen):
                os.environ["CCWATCH_HOME"] = str(self._home.path)
                system.restart_as([*resources.COMMAND, "daemon"])
