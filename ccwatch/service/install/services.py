"""Runs the daemon as a user service: systemd on Linux, launchd on macOS, a Run key on Windows."""

import json
import os
import plistlib
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.errors import CcwatchError
from ccwatch.ingest import heartbeat
from ccwatch.resources import COMMAND
from ccwatch.utils import system

_DAEMON = (*COMMAND, "daemon")
_STOP_TIMEOUT_SECONDS = 10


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


def _wait_until(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def stop_daemon(home: Home) -> bool:
    """Stop the daemon of a data folder. Return whether none is running now."""
    if beat := heartbeat.read(home):
        with suppress(OSError):
            if system.IS_WINDOWS:
                # There it gets no chance to stop its jobs, which hold the database open.
                system.kill_tree(beat.pid)
            else:
                os.kill(beat.pid, signal.SIGTERM)
    if not _wait_until(lambda: not locks.is_held(home.daemon_lock)):
        return False
    # On Windows it had no chance to do this, and the next daemon would seem to have its process id.
    with suppress(OSError):
        heartbeat.clear(home)
    return True


@contextmanager
def database_released(home: Home) -> Iterator[None]:
    """On Windows, stop the daemon for the length of the block: an open file cannot be replaced."""
    was_stopped = system.IS_WINDOWS and heartbeat.read(home) and stop_daemon(home)
    try:
        yield
    finally:
        if was_stopped:
            os.environ["CCWATCH_HOME"] = str(home.path)
            system.start_detached(_DAEMON)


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
        self._job = f"{self._domain}/{self._LABEL}"

    def definition(self, home: Home) -> str:
        job = {
            "Label": self._LABEL,
            "ProgramArguments": _DAEMON,
            "EnvironmentVariables": {"CCWATCH_HOME": str(home.path)},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "StandardErrorPath": str(home.path / "daemon.err"),
            # Without this, reading a snapshot that is only in the cloud fails.
            "MaterializeDatalessFiles": True,
        }
        return plistlib.dumps(job).decode()

    def is_available(self) -> bool:
        return not _try_run("launchctl", "print", self._domain)

    def is_active(self) -> bool:
        # `print` succeeds for any job that is loaded, even one that has exited.
        with suppress(OSError, subprocess.TimeoutExpired):
            command = ["launchctl", "print", self._job]
            printed = subprocess.run(command, capture_output=True, timeout=30, check=False).stdout
            return b"state = running" in printed
        return False

    def start(self) -> None:
        self.stop()
        command = ("launchctl", "bootstrap", self._domain, str(self.path))
        # For a few seconds after `bootout`, this fails with error 5.
        if not _wait_until(lambda: not _try_run(*command)):
            _run(*command)
        _run("launchctl", "kickstart", self._job)

    def stop(self) -> None:
        if not _try_run("launchctl", "print", self._job):
            _run("launchctl", "bootout", self._job)


class RunKey(Service):
    """A script that the registry's Run key starts at logon. This needs no administrator."""

    name = "Windows"
    _KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
    _HOME_LINE = "os.environ['CCWATCH_HOME'] = "

    def __init__(self) -> None:
        folder = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
        self.path = folder / "ccwatch-daemon.pyw"
        # Read now, because `install` may rewrite the script before it stops the old daemon.
        self._home = self._home_in_script()

    def _home_in_script(self) -> Home | None:
        with suppress(OSError, ValueError, TypeError):
            line = self.path.read_text("utf-8").partition(self._HOME_LINE)[2].partition("\n")[0]
            return Home(Path(json.loads(line)))
        return None

    def definition(self, home: Home) -> str:
        return f"""\
# Starts the ccwatch daemon at logon. `ccwatch uninstall` removes this file.
import os
from ccwatch.utils import system
{self._HOME_LINE}{json.dumps(str(home.path), ensure_ascii=False)}
system.start_detached({_DAEMON!r})
"""

    def is_available(self) -> bool:
        return True

    def is_active(self) -> bool:
        return self._home is not None and locks.is_held(self._home.daemon_lock)

    def start(self) -> None:
        self.stop()
        # pythonw opens no console window.
        command = [str(Path(sys.executable).with_name("pythonw.exe")), "-P", str(self.path)]
        self._set_value(subprocess.list2cmdline(command))
        _run(*command)

    def stop(self) -> None:
        self._set_value(None)
        if self._home and not stop_daemon(self._home):
            raise CcwatchError("the daemon did not stop")

    def _set_value(self, command: str | None) -> None:
        if sys.platform == "win32":
            import winreg

            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, self._KEY) as key:
                if command:
                    winreg.SetValueEx(key, "ccwatch", 0, winreg.REG_SZ, command)
                else:
                    with suppress(FileNotFoundError):
                        winreg.DeleteValue(key, "ccwatch")


def for_this_system() -> Service:
    """Return the service for this operating system."""
    if sys.platform == "win32":
        return RunKey()
    return Launchd() if sys.platform == "darwin" else Systemd()
