"""System calls on Windows. posix.py says what each one does."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

IS_WINDOWS: bool = True
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")

# A directory listing has an old size for a file that is open for writing.
stat_entry = os.stat

# Otherwise a git.exe in the working directory, which may be a stranger's repository, would be run.
os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = ctypes.c_ssize_t
_kernel.OpenProcess.restype = ctypes.c_void_p
_LOCKFILE_FAIL_IMMEDIATELY, _LOCKFILE_EXCLUSIVE_LOCK = 1, 2
_ERROR_LOCK_VIOLATION = 33
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000
_SHARE_READ_WRITE_DELETE = 7
_SYNCHRONIZE = 0x100000
_REPLACE_TIMEOUT_SECONDS = 2
_REMOVE_TIMEOUT_SECONDS = 15
# Nobody else can read a locked byte, so it lies past the file's content.
_LOCKED_BYTE = 1024


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", ctypes.c_uint64),
        ("event", ctypes.c_void_p),
    )


def open_to_read(path: str) -> int:
    """Open a file so that others can still rename or delete it, which `os.open` would prevent."""
    access, sharing = _winapi.GENERIC_READ, _SHARE_READ_WRITE_DELETE
    handle = _kernel.CreateFileW(path, access, sharing, None, _winapi.OPEN_EXISTING, 0, None)
    if handle == -1:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def read_at(descriptor: int, length: int, offset: int) -> bytes:
    """Read from an offset, and leave the file's position as it was."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    os.lseek(descriptor, offset, os.SEEK_SET)
    try:
        return os.read(descriptor, length)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)


def _when_released(change: Callable[[], None], seconds: float) -> None:
    """Retry a change to a file. It fails while a reader or a virus scanner has the file open."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return change()
        time.sleep(0.02)
    return change()


def replace(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    """Rename over `target`."""
    _when_released(lambda: os.replace(source, target), _REPLACE_TIMEOUT_SECONDS)


def remove(path: str | os.PathLike[str]) -> None:
    """Delete a file."""
    _when_released(lambda: os.remove(path), _REMOVE_TIMEOUT_SECONDS)


def with_slashes(path: str) -> str:
    """Turn backslashes into slashes, which Windows accepts too."""
    return path.replace("\\", "/")


def path_of(temporary: IO[bytes]) -> str:
    """Return the path of a `TemporaryFile`."""
    return with_slashes(temporary.name)


def is_local_path(path: str) -> bool:
    """Whether a path is absolute and on a drive. Opening a share would call its host."""
    return path[:1].isalpha() and path[1:3] in (":/", ":\\")


def host_name() -> str:
    """Return this machine's host name."""
    import socket

    return socket.gethostname()


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file without waiting. `msvcrt.locking` has no shared locks."""
    flags = _LOCKFILE_FAIL_IMMEDIATELY | (0 if shared else _LOCKFILE_EXCLUSIVE_LOCK)
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
    if _kernel.LockFileEx(handle, flags, 0, 1, 0, ctypes.byref(_Overlapped(offset=_LOCKED_BYTE))):
        return True
    if (error := ctypes.get_last_error()) != _ERROR_LOCK_VIOLATION:
        raise ctypes.WinError(error)
    return False


def unlock(descriptor: int) -> None:
    """Release a lock. Closing the file would too, but not always at once."""
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
    _kernel.UnlockFileEx(handle, 0, 1, 0, ctypes.byref(_Overlapped(offset=_LOCKED_BYTE)))


def flush_to_disk(path: os.PathLike[str]) -> None:
    """Flush a file. That needs a handle that can write."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


def copy_owner(status: os.stat_result, path: os.PathLike[str]) -> None:
    """Do nothing: a new file takes its permissions from its folder."""


def lower_priority() -> None:
    """Let other processes go first."""
    this_process = ctypes.c_void_p(-1)
    _kernel.SetPriorityClass(this_process, _BELOW_NORMAL_PRIORITY_CLASS)


def is_orphan(parent_pid: int) -> bool:
    """Whether the parent has ended. `getppid` never changes, and in a venv it names a launcher."""
    handle = ctypes.c_void_p(_kernel.OpenProcess(_SYNCHRONIZE, False, parent_pid))
    if not handle:
        return True
    has_ended: bool = _kernel.WaitForSingleObject(handle, 0) == 0
    _kernel.CloseHandle(handle)
    return has_ended


def is_suspended(pid: str) -> bool:
    """Return False: Windows shells cannot suspend a job."""
    return False


def start_detached(command: Sequence[str]) -> None:
    """Start a program with a hidden console, outside the caller's job if that is allowed."""
    import subprocess

    flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    nothing = subprocess.DEVNULL

    def start(flags: int) -> None:
        # A process's working directory cannot be deleted, so it must not be the user's project.
        subprocess.Popen(
            command,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            cwd=os.environ.get("SYSTEMROOT"),
            creationflags=flags,
        )

    try:
        start(flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:
        start(flags)


def restart_as(command: Sequence[str]) -> None:
    """Start `command` and exit, since Windows cannot replace a process."""
    start_detached(command)
    sys.exit()


def kill_tree(pid: int) -> None:
    """Kill a process and whatever it started."""
    import signal
    import subprocess

    program = os.path.expandvars(r"%SYSTEMROOT%\System32\taskkill.exe")
    if subprocess.run([program, "/F", "/T", "/PID", str(pid)], capture_output=True).returncode:
        os.kill(pid, signal.SIGTERM)
