"""Finds the files to read. Every command starts here, so it imports very little."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ccwatch.parse import folders
from ccwatch.parse.folders import CONTENT_FOLDERS, SUFFIXES
from ccwatch.utils import system


class FileInfo(NamedTuple):
    """A file found by a scan, and the config folder that it belongs to."""

    path: str
    size_bytes: int
    mtime_ns: int
    root: str


class Problem(NamedTuple):
    """Something that was skipped, and why."""

    path: str
    reason: str


class Target(NamedTuple):
    """A file or folder to read, and the config folder that it belongs to."""

    path: str
    root: str
    #: Whether to look at .json files too. Claude Code's own folders have many, and none is output.
    with_json: bool = False

    @property
    def is_whole_root(self) -> bool:
        """Whether the target covers every transcript of its config folder."""
        return self.path == folders.projects_folder(self.root)


def root_target(root: str) -> Target:
    """Return the target for all transcripts in a config folder."""
    return Target(folders.projects_folder(root), root)


def target_for(path: str) -> Target:
    """Return the target for a config folder, its projects folder, a subfolder or one file."""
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
    """Return the path in a form that SQLite can store, even if it is not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def scan(target: Target, problems: list[Problem]) -> Iterator[FileInfo]:
    """Yield the files to read under `target`. Add what cannot be read to `problems`."""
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
    suffixes = (*SUFFIXES, ".json") if target.with_json else SUFFIXES
    pending = [target.path]
    linked = {os.path.realpath(target.path)}
    while pending:
        folder = pending.pop()
        try:
            # After a slash, Windows adds no backslash.
            entries = list(os.scandir(f"{folder.rstrip('/')}/"))
        except OSError as error:
            _report(problems, folder, error)
            continue
        for entry in entries:
            try:
                if entry.is_dir():
                    is_content = entry.name in CONTENT_FOLDERS and folder != target.path
                    if not is_content and not (entry.is_symlink() and _is_seen(entry.path, linked)):
                        pending.append(entry.path)
                elif entry.name.endswith(suffixes):
                    status = system.stat_entry(entry)
                    if stat.S_ISREG(status.st_mode):
                        yield FileInfo(entry.path, status.st_size, status.st_mtime_ns, target.root)
                    else:
                        problems.append(Problem(entry.path, "not a regular file"))
            except OSError as error:
                _report(problems, entry.path, error)


def _is_seen(link: str, linked: set[str]) -> bool:
    """Return whether a symlink overlaps a folder that is already scanned. If not, record it."""
    real = os.path.realpath(link)
    if any(overlap(real, other) for other in linked):
        return True
    linked.add(real)
    return False


def overlap(one: str, other: str) -> bool:
    """Return whether one of two resolved paths is, or lies inside, the other."""
    one, other = (os.path.join(path, "") for path in (one, other))
    return one.startswith(other) or other.startswith(one)


def _report(problems: list[Problem], path: str, error: OSError) -> None:
    # The client deletes and moves files all the time. A broken link is still reported.
    if not isinstance(error, FileNotFoundError) or os.path.islink(path):
        problems.append(Problem(path, error.strerror or str(error)))
