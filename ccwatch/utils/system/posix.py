"""System calls on Linux and macOS."""

import fcntl
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

assert sys.platform != "win32"

IS_WINDOWS: bool = False
#: The signals that ask a process to stop.
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")

read_at = os.pread
replace = os.replace
remove = os.remove
stat_entry = os.DirEntry.stat

_held_locks: set[int] = set()


def open_to_read(path: str) -> int:
    """Open a file and return its descriptor. This does not hang if it has just become a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def with_slashes(path: str) -> str:
    """Return a path of this system with / between its parts."""
    return path


def path_of(temporary: IO[bytes]) -> str:
    """Return a path by which a `TemporaryFile` can be opened with `open_to_read`."""
    return f"/dev/fd/{temporary.fileno()}"


def is_local_path(path: str) -> bool:
    """Whether a path from a transcript is an absolute path of this system, and not a share."""
    return path.startswith("/") and not path.startswith("//")


def host_name() -> str:
    """Return this machine's host name."""
    return os.uname().nodename


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file without waiting. Return False if another holder is in the way."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    _held_locks.add(descriptor)
    return True


def unlock(descriptor: int) -> None:
    """Give up a lock. The caller closes the file next, which releases it."""
    _held_locks.discard(descriptor)


def _release_in_child() -> None:
    """Release the locks in a forked worker, which would otherwise hold them after its parent dies."""
    with open(os.devnull) as nothing:
        for descriptor in _held_locks:
            os.dup2(nothing.fileno(), descriptor)


os.register_at_fork(after_in_child=_release_in_child)


def flush_to_disk(path: os.PathLike[str]) -> None:
    """Wait until a file's content would survive a power cut."""
    with open(path, "rb") as file:
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
            with suppress(OSError):  # network disks refuse this
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
        os.fsync(file.fileno())


def copy_owner(status: os.stat_result, path: os.PathLike[str]) -> None:
    """Give `path` the owner in `status`, if that is allowed."""
    with suppress(PermissionError):
        os.chown(path, status.st_uid, status.st_gid)


def lower_priority() -> None:
    """Let other processes go first."""
    os.nice(5)


def is_orphan(parent_pid: int) -> bool:
    """Whether the process that started this one has ended."""
    return os.getppid() != parent_pid


def is_suspended(pid: str) -> bool:
    """Whether a process has been stopped, as by Ctrl-Z."""
    with suppress(OSError):
        if sys.platform == "linux":  # where ps may not be installed
            with open(f"/proc/{pid}/stat", "rb") as file:
                state = file.read().rpartition(b")")[2]
        else:
            import subprocess

            command = ["ps", "-o", "state=", "-p", pid]
            state = subprocess.run(command, capture_output=True, check=False).stdout
        return state.strip().startswith(b"T")
    return False


def start_detached(command: Sequence[str]) -> None:
    """Start a program that outlives this process and shares no stream with it."""
    from subprocess import DEVNULL, Popen

    Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def restart_as(command: Sequence[str]) -> None:
    """Replace this process with `command`."""
    os.execv(command[0], list(command))


def kill_tree(pid: int) -> None:
    """Kill a process that was started in its own session, and whatever it started."""
    import signal

    os.killpg(pid, signal.SIGKILL)
