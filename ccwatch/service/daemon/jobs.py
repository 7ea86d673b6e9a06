"""Runs heavy jobs in child processes, so that the daemon stays small and responsive."""

import logging
import os
import subprocess
import time

from ccwatch.config import Home
from ccwatch.resources import COMMAND
from ccwatch.sharing import backup

log = logging.getLogger("ccwatch")

_BACKUP_CHECK_SECONDS = 300


class Job:
    """A ccwatch command that runs in the background. Its output goes to the daemon's log."""

    def __init__(self, home: Home, *arguments: str) -> None:
        self._home = home
        self._arguments = arguments
        self._process: subprocess.Popen[str] | None = None

    @property
    def is_running(self) -> bool:
        """Whether the job was started and `poll` has not yet seen it end."""
        return self._process is not None

    def start(self) -> None:
        """Start the command, unless it is already running."""
        if self._process is None:
            self._process = subprocess.Popen(
                [*COMMAND, *self._arguments],
                env={**os.environ, "CCWATCH_HOME": str(self._home.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )

    def poll(self) -> bool | None:
        """Return whether the job succeeded if it has just ended, and otherwise None."""
        if self._process is None or self._process.poll() is None:
            return None
        process, self._process = self._process, None
        for line in process.communicate()[0].splitlines():
            log.info("%s", line)
        return process.returncode == 0

    def close(self) -> None:
        """Stop the job. Its finished work is kept, and the next run continues from there."""
        if self._process:
            with self._process:
                self._process.terminate()
            self._process = None


class DailyBackup(Job):
    """The job that backs up the database once a day."""

    def __init__(self, home: Home) -> None:
        super().__init__(home, "db", "backup", "--for-daemon")
        self._check_at = 0.0

    def keep_up(self) -> None:
        """Start a backup if one is due. Call this regularly."""
        self.poll()
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _BACKUP_CHECK_SECONDS
            if backup.is_due(self._home):
                self.start()
