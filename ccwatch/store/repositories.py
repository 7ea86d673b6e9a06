"""Which git repository a directory lies in. Reads .git itself, so no repository's code is run."""

import os
import re
from typing import NamedTuple

_REMOTE = re.compile(r'^\s*\[remote "([^"]*)"\][^[]*?^\s*url\s*=\s*"?([^\s"]+)', re.MULTILINE)
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|^[^/]*@|[?#].*")
_ADDRESS = re.compile(r"(?:[\w+]+://([^/:]+)(?::\d*)?|([^/:]{2,}):(?!//))/*(.*)")
_LONGEST_GIT_FILE = 1_000_000


class Repository(NamedTuple):
    root: str
    remote: str | None


def find(directory: str, if_gone: str) -> Repository | None:
    """The main checkout that holds the directory or, once that is deleted, the second one."""
    folder = start = directory if os.path.isdir(directory) else if_gone
    home = os.path.expanduser("~")
    while folder.startswith("/") and folder.strip("/"):
        # Many people keep their dotfiles in a repository at ~. That says nothing of what is below.
        if folder == home != start:
            break
        if repository := _at(folder):
            return repository
        folder = os.path.dirname(folder)
    return None


def identity(remote: str | None) -> str | None:
    """What the spellings of one remote share. A relative path means something else on each disk."""
    path = (remote or "").rstrip("/").removesuffix(".git").removeprefix("file://")
    if address := _ADDRESS.fullmatch(path):
        return f"{address[1] or address[2]}/{address[3]}".lower()
    return path if path.startswith("/") else None


def _at(folder: str) -> Repository | None:
    git_dir = os.path.join(folder, ".git")
    if not os.path.exists(git_dir):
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
    return Repository(root, remote and _CREDENTIALS.sub("", remote))


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(_LONGEST_GIT_FILE)
    except OSError:
        return ""
