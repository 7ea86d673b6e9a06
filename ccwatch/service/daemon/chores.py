"""Heavy work runs in a process of its own, so that the daemon stays small and attentive."""

import logging
import os
import subprocess
import time

from ccwatch.config import Home
from ccwatch.resources import COMMAND
from ccwatch.sharing import backup

log = logging.getLogger("ccwatch")

_BACKUP_CHECK_SECONDS = 300


class Chore:
    def __init__(self, home: Home, *arguments: str) -> None:
        self._home = home
        self._arguments = arguments
        self._process: subprocess.Popen[str] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                [*COMMAND, *self._arguments],
                env={**os.environ, "CCWATCH_HOME": str(self._home.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

    def outcome(self) -> bool | None:
        """Once, when it has ended: whether it went well."""
        if self._process is None or self._process.poll() is None:
            return None
        process, self._process = self._process, None
        for line in process.communicate()[0].splitlines():
            log.info("%s", line)
        return process.returncode == 0

    def close(self) -> None:
        """What it has finished stays, and the next run goes on from there."""
        if self._process:
            with self._process:
                self._process.terminate()
            self._process = None


class DailyBackup(Chore):
    def __init__(self, home: Home) -> None:
        super().__init__(home, "db", "backup", "--for-daemon")
        self._check_at = 0.0

    def keep_up(self) -> None:
        """Start a backup if one is due. Call this regularly."""
        self.outcome()
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _BACKUP_CHECK_SECONDS
            if backup.is_due(self._home):
                self.start()
