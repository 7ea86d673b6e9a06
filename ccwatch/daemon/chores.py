"""Heavy work runs in a process of its own, so that the daemon stays small and attentive."""

import logging
import os
import subprocess

from ccwatch.config import Home
from ccwatch.resources import COMMAND

log = logging.getLogger("ccwatch")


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
