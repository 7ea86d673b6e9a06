"""Finds the files worth reading. Every answer starts here, so it imports next to nothing."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

_SUFFIXES = (".jsonl", ".meta.json", ".jsonl.record")
# Beside the transcripts lie saved tool output and Claude's notes, which can be named anything.
_FOLDERS_OF_CONTENT = frozenset({"tool-results", "memory"})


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
        return self.path == os.path.join(self.root, "projects")


def root_target(root: str) -> Target:
    return Target(os.path.join(root, "projects"), root)


def target_for(path: str) -> Target:
    """For a config folder, its projects/ folder, a folder within that, or a single file."""
    if os.path.isdir(os.path.join(path, "projects")):
        return root_target(path)
    root, inside_projects, _ = f"{path}/".rpartition("/projects/")
    if not inside_projects:
        root = path if os.path.isdir(path) else os.path.dirname(path)
    return Target(path, root or "/")


def is_wanted(path: str) -> bool:
    return path.endswith(_SUFFIXES) and _FOLDERS_OF_CONTENT.isdisjoint(
        path.rpartition("/projects/")[2].split("/")[1:]
    )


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
    folders = [target.path]
    linked = {os.path.realpath(target.path)}
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            _report(problems, folder, error)
            continue
        for entry in entries:
            try:
                if entry.is_dir():
                    is_content = entry.name in _FOLDERS_OF_CONTENT and folder != target.path
                    if not is_content and not (entry.is_symlink() and _is_seen(entry.path, linked)):
                        folders.append(entry.path)
                elif entry.name.endswith(_SUFFIXES):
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
