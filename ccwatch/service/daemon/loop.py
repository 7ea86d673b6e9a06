"""The daemon's life: one instance, which starts afresh whenever the ground shifts under it."""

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
from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.errors import CcwatchError, NotWritableError
from ccwatch.ingest import failures, heartbeat
from ccwatch.ingest.heartbeat import Heartbeat
from ccwatch.service.daemon.tailer import Tailer
from ccwatch.service.install.settings import repair

log = logging.getLogger("ccwatch")

TICK_SECONDS = 1.0
_RETRY_SECONDS = 2.0
_LOG_BYTES = 1_000_000
_WAKE_UP = "\0"


class AlreadyRunningError(CcwatchError):
    pass


def _identity(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _version_of(*paths: Path) -> list[tuple[int, int] | None]:
    """Changes when any of the files is written, replaced or removed."""
    versions: list[tuple[int, int] | None] = []
    for path in paths:
        try:
            status = path.stat()
            versions.append((status.st_ino, status.st_mtime_ns))
        except OSError:
            versions.append(None)
    return versions


def _installation() -> list[tuple[int, int] | None]:
    # An installer replaces every file. In a checkout, these are what decides what is written.
    package = resources.PACKAGE
    files = (package / "__init__.py", package / "resources.py", resources.BUILT_IN_PRICES)
    return _version_of(*files, resources.MIGRATIONS, resources.SQL)


class Daemon:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._hints: SimpleQueue[str] = SimpleQueue()
        self._installed = _installation()
        self._is_stopping = False
        self._has_started = False
        self._failure: str | None = None

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C. An error is fatal only if it is there at the start, and lasting."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)
        while not self._should_leave():
            try:
                with self._only_instance(), self._logging():
                    for note in repair(self._home):
                        log.warning("%s", note)
                    lock = _identity(self._home.daemon_lock)
                    while not self._should_leave() and _identity(self._home.daemon_lock) == lock:
                        self._serve_or_wait(lock)
            except OSError:  # its folder has gone, or its disk is full
                if not self._has_started:
                    raise
                time.sleep(TICK_SECONDS)
        if not self._is_stopping:
            self._become_new_version()

    def _stop(self, *_signal: object) -> None:
        self._is_stopping = True
        self._hints.put(_WAKE_UP)

    def _should_leave(self) -> bool:
        return self._is_stopping or _installation() != self._installed

    @contextmanager
    def _only_instance(self) -> Iterator[None]:
        self._home.create()
        with ExitStack() as stack:
            try:
                # Patient, because a command takes this lock for an instant to see if it is held.
                stack.enter_context(locks.exclusive(self._home.daemon_lock, 0.5))
            except TimeoutError:
                beat = heartbeat.read(self._home)
                pid = f" (process {beat.pid})" if beat else ""
                raise AlreadyRunningError(f"a daemon is already running{pid}") from None
            lock = _identity(self._home.daemon_lock)
            try:
                yield
            finally:
                if _identity(self._home.daemon_lock) == lock:
                    with suppress(OSError):
                        heartbeat.clear(self._home)

    @contextmanager
    def _logging(self) -> Iterator[None]:
        file = RotatingFileHandler(self._home.log, "a", _LOG_BYTES, 1, "utf-8", errors="replace")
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

    def _serve_or_wait(self, lock: int | None) -> None:
        try:
            self._serve(lock)
        except Exception as error:
            failure = failures.describe(error)
            failures.record(self._home, failures.INGEST, failure)
            is_passing = isinstance(error, NotWritableError | OSError)
            if not (self._has_started or is_passing):
                raise
            self._has_started = True
            self._note_failure(failure)
            deadline = time.monotonic() + _RETRY_SECONDS
            while not self._is_stopping and time.monotonic() < deadline:
                self._next_hints(deadline)

    def _note_failure(self, failure: str) -> None:
        if failure != self._failure:
            log.error("Will try again: %s", failure)
        self._failure = failure
        with suppress(OSError):
            heartbeat.write(self._home, Heartbeat(os.getpid(), False, [], "failing", failure))

    def _serve(self, lock: int | None) -> None:
        """Returns when the config has changed, or the database or the lock is no longer its own."""
        home = self._home
        config_version = _version_of(home.config)
        with ExitStack() as stack:
            tailer = Tailer(home, config.load_for_ingest(home), self._hints, stack)
            self._has_started = True
            files = (_identity(home.database), lock)
            round_at = 0.0
            hints: set[str] = set()
            while not self._should_leave():
                if files != (_identity(home.database), _identity(home.daemon_lock)):
                    log.warning("The data folder was changed from outside; starting afresh.")
                    return
                if config_version != _version_of(home.config):
                    log.info("config.toml has changed.")
                    return
                if hints:
                    tailer.follow(hints)
                if time.monotonic() >= round_at:
                    tailer.look_around()
                    round_at = time.monotonic() + TICK_SECONDS
                self._failure = None
                hints = self._next_hints(round_at)

    def _next_hints(self, deadline: float) -> set[str]:
        try:
            hints = {self._hints.get(timeout=max(deadline - time.monotonic(), 0))}
        except Empty:
            return set()
        hints.update(self._hints.get() for _ in range(self._hints.qsize()))
        return hints - {_WAKE_UP}

    def _become_new_version(self) -> None:
        """Once the installer has finished. If ccwatch was removed instead, just end."""
        for _ in range(30):
            seen = _installation()
            time.sleep(TICK_SECONDS)
            if self._is_stopping:
                return
            if seen == _installation() and all(seen):
                os.environ["CCWATCH_HOME"] = str(self._home.path)
                os.execv(sys.executable, [*resources.COMMAND, "daemon"])
