"""Finds the files worth reading. Every answer starts here, so it imports next to nothing."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ccwatch.parse import folders
from ccwatch.parse.folders import CONTENT_FOLDERS, SUFFIXES
from ccwatch.parse.folders import is_wanted as is_wanted


class FileInfo(NamedTuple):
    path: str
    size_bytes: int
    mtime_ns: int
    root: str


class Problem(NamedTuple):
    """Something that was skipped."""

    path: str
    reason: str


class Target(NamedTuple):
    """A file or folder to read, and the config folder that it counts under."""

    path: str
    root: str

    @property
    def is_whole_root(self) -> bool:
        return self.path == folders.projects_folder(self.root)


def root_target(root: str) -> Target:
    return Target(folders.projects_folder(root), root)


def target_for(path: str) -> Target:
    """For a config folder, its projects/ folder, a folder within that, or a single file."""
    if os.path.isdir(folders.projects_folder(path)):
        return root_target(path)
    root = folders.root_of(f"{path}/")
    if root is None:
        root = path if os.path.isdir(path) else os.path.dirname(path)
    return Target(path, root or "/")


def new_roots(targets: Iterable[Target], watched: Sequence[str]) -> dict[str, bool]:
    """Return the config folders to start watching, in the form that `Store.add_roots` takes.

    They are stored because a service does not see the shell's environment variables.
    """
    return {
        target.root: True
        for target in targets
        if target.is_whole_root and target.root not in watched and os.path.isdir(target.path)
    }


def printable(path: str) -> str:
    """The path as SQLite can store it, even if its name is not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def scan(target: Target, problems: list[Problem]) -> Iterator[FileInfo]:
    try:
        status = os.stat(target.path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        problems.append(Problem(target.path, error.strerror or str(error)))
        return
    if stat.S_ISREG(status.st_mode):
        yield FileInfo(target.path, status.st_size, status.st_mtime_ns, target.root)
    else:
        yield from _walk(target, problems)


def _walk(target: Target, problems: list[Problem]) -> Iterator[FileInfo]:
    pending = [target.path]
    linked = {os.path.realpath(target.path)}
    while pending:
        folder = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            _report(problems, folder, error)
            continue
        for entry in entries:
            try:
                if entry.is_dir():
                    is_content = entry.name in CONTENT_FOLDERS and folder != target.path
                    if not is_content and not (entry.is_symlink() and _is_seen(entry.path, linked)):
                        pending.append(entry.path)
                elif entry.name.endswith(SUFFIXES):
                    status = entry.stat()
                    if stat.S_ISREG(status.st_mode):
                        yield FileInfo(entry.path, status.st_size, status.st_mtime_ns, target.root)
                    else:
                        problems.append(Problem(entry.path, "not a regular file"))
            except OSError as error:
                _report(problems, entry.path, error)


def _is_seen(link: str, linked: set[str]) -> bool:
    """Whether a link leads into or around what is walked anyway, as a loop does."""
    real = os.path.realpath(link)
    if any(os.path.commonpath([real, other]) in (real, other) for other in linked):
        return True
    linked.add(real)
    return False


def _report(problems: list[Problem], path: str, error: OSError) -> None:
    # The client deletes and moves files all the time. A link that leads nowhere is worth a word.
    if not isinstance(error, FileNotFoundError) or os.path.islink(path):
        problems.append(Problem(path, error.strerror or str(error)))
