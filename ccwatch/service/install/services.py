"""Runs the daemon as a user service: systemd on Linux, launchd on macOS."""

import os
import plistlib
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from ccwatch.config import Home
from ccwatch.errors import CcwatchError
from ccwatch.resources import COMMAND

_DAEMON = (*COMMAND, "daemon")


def _try_run(*command: str) -> str | None:
    """Run a command. Return its error message, or None if it succeeded."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip() or f"exit code {done.returncode}") if done.returncode else None


def _run(*command: str) -> None:
    if failure := _try_run(*command):
        raise CcwatchError(f"`{' '.join(command)}` failed: {failure}")


class Service(ABC):
    """The daemon's entry in a service manager. `path` is its definition file."""

    name: str
    path: Path

    @abstractmethod
    def definition(self, home: Home) -> str:
        """Return the text of the definition file."""

    @abstractmethod
    def is_available(self) -> bool:
        """Whether the service manager is running for this user."""

    @abstractmethod
    def is_active(self) -> bool:
        """Whether the service is running."""

    @abstractmethod
    def start(self) -> None:
        """Start the service from its definition file, now and at every login."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the service and disable it."""


class Systemd(Service):
    """A systemd user unit."""

    name = "systemd"
    _UNIT = "ccwatch.service"

    def __init__(self) -> None:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = folder / "systemd" / "user" / self._UNIT

    def definition(self, home: Home) -> str:
        program, *arguments = _DAEMON
        return f"""\
[Unit]
Description=ccwatch: keeps Claude Code's history in SQLite

[Service]
ExecStart={self._quoted(program)} {" ".join(arguments)}
Environment={self._quoted(f"CCWATCH_HOME={home.path}")}
Restart=on-failure
RestartSec=30

[Install]
WantedBy=default.target
"""

    @staticmethod
    def _quoted(text: str) -> str:
        for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n")):
            text = text.replace(special, escaped)
        return f'"{text}"'

    def is_available(self) -> bool:
        return not _try_run("systemctl", "--user", "show-environment")

    def is_active(self) -> bool:
        return not _try_run("systemctl", "--user", "is-active", "--quiet", self._UNIT)

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self._UNIT)
        _run("systemctl", "--user", "restart", self._UNIT)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self._UNIT)


class Launchd(Service):
    """A launchd agent."""

    name = "launchd"
    _LABEL = "ccwatch.daemon"

    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self._LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"

    def definition(self, home: Home) -> str:
        job = {
            "Label": self._LABEL,
            "ProgramArguments": _DAEMON,
            "EnvironmentVariables": {"CCWATCH_HOME": str(home.path)},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
        }
        return plistlib.dumps(job).decode()

    def is_available(self) -> bool:
        return not _try_run("launchctl", "print", self._domain)

    def is_active(self) -> bool:
        return not _try_run("launchctl", "print", f"{self._domain}/{self._LABEL}")

    def start(self) -> None:
        self.stop()
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        if self.is_active():
            _run("launchctl", "bootout", f"{self._domain}/{self._LABEL}")


def for_this_system() -> Service:
    """Return the service for this operating system."""
    return Launchd() if sys.platform == "darwin" else Systemd()
