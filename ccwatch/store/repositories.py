"""Finds a directory's git repository. It reads .git itself, so no repository's code is run."""

import errno
import os
import re
import stat
from typing import NamedTuple

from ccwatch.utils import system

_REMOTE = re.compile(r'^\s*\[remote "([^"]*)"\][^[]*?^\s*url\s*=[ \t]*(.+)', re.MULTILINE)
_COMMENT = re.compile(r"\s[#;].*")
_SCHEME = re.compile(r"(?:[\w+.-]+::)?[\w+.-]+://")
_HOST = r"(?:[\w.~-]+|\[[\w:.%]+\])"
_AFTER_SCHEME = re.compile(rf"{_HOST}(?::\d*)?(?:/.*)?")
_WITHOUT_SCHEME = re.compile(rf"{_HOST}:(?!:)\S*|[^:\s]+")
_ADDRESS = re.compile(r"(?:[\w+]+://([^/:]+)(?::\d*)?|([^/:]{2,}):(?!//))/*(.*)")
_MAX_GIT_FILE_BYTES = 1_000_000


class Repository(NamedTuple):
    """A main checkout and its remote."""

    root: str
    remote: str | None


def find(directory: str, if_gone: str) -> Repository | None:
    """Find the main checkout that holds `directory`, or `if_gone` if `directory` was deleted.

    Raises OSError if something on the way cannot be read: the answer is then unknown.
    """
    if not system.is_local_path(directory):
        return None
    folder = start = directory if stat.S_ISDIR(_mode(directory)) else if_gone
    home = os.path.normcase(os.path.expanduser("~"))
    while system.is_local_path(folder) and folder != os.path.dirname(folder):
        # Many people keep their dotfiles in a repository at ~. That says nothing of what is below.
        if os.path.normcase(folder) == home and folder != start:
            break
        if repository := _at(folder):
            return repository
        folder = os.path.dirname(folder)
    return None


def without_credentials(remote: str) -> str | None:
    """Remove the user, password and query from a remote. None if the rest is not an address.

    A password can hold any character, so everything up to the last @ goes.
    """
    if remote.startswith(("/", ".", "~", "file://")) or re.match(r"[A-Za-z]:[\\/]", remote):
        return remote
    scheme = found[0] if (found := _SCHEME.match(remote)) else ""
    before, _, address = remote.removeprefix(scheme).rpartition("@")
    if re.search(r"[?&][\w-]+=", before):  # the @ may be part of a secret in the query
        return None
    address = re.split(r"[?#]", address)[0]
    is_address = (_AFTER_SCHEME if scheme else _WITHOUT_SCHEME).fullmatch(address)
    return scheme + address if is_address else None


def identity(remote: str | None) -> str | None:
    """Normalize a remote, so that its SSH and HTTPS forms are equal.

    Returns None for a relative path, which means something else on each disk.
    """
    path = (remote or "").rstrip("/").removesuffix(".git").removeprefix("file://")
    if address := _ADDRESS.fullmatch(path):
        return f"{address[1] or address[2]}/{address[3]}".lower()
    return path if path.startswith("/") else None


def _at(folder: str) -> Repository | None:
    git_dir = os.path.join(folder, ".git")
    if not _mode(git_dir):
        return None
    root = folder
    if pointer := _read(git_dir).partition("gitdir:")[2].strip():
        git_dir = os.path.normpath(os.path.join(folder, pointer))
        # A worktree's folder is COMMON/worktrees/NAME. A submodule is a repository of its own.
        if os.path.basename(os.path.dirname(git_dir)) == "worktrees":
            git_dir = os.path.dirname(os.path.dirname(git_dir))
            is_hidden = os.path.basename(git_dir).startswith(".")
            root = os.path.dirname(git_dir) if is_hidden else git_dir
    remotes = dict(_REMOTE.findall(_read(os.path.join(git_dir, "config"))))
    remote = remotes.get("origin") or next(iter(remotes.values()), None)
    return Repository(
        root, remote and without_credentials(_COMMENT.sub("", remote).strip().strip('"'))
    )


def _mode(path: str) -> int:
    """The file's type and permissions, or 0 if there is no such file."""
    try:
        return os.stat(path).st_mode
    except ValueError:  # a character that no path can have
        return 0
    except OSError as error:
        if error.errno in (
            errno.ENOENT,
            errno.ENOTDIR,
            errno.ENAMETOOLONG,
            errno.ELOOP,
            errno.EINVAL,
        ):
            return 0
        raise


def _read(path: str) -> str:
    if not stat.S_ISREG(_mode(path)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(_MAX_GIT_FILE_BYTES)
