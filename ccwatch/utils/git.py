"""Runs git so that a repository can neither run a program of its own nor reach the network."""

import io
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

_SAFE_OPTIONS = (
    "--no-optional-locks --no-pager --literal-pathspecs -c core.fsmonitor=false "
    "-c core.hooksPath=/dev/null -c log.showSignature=false -c protocol.allow=never"
).split()
_CHANGE = re.compile(rb"^(\w+) (\d+)\n+:\d+ \d+ \w+ (\w+) [^D]", re.MULTILINE)


def is_installed() -> bool:
    """Whether git is on the PATH."""
    return shutil.which("git") is not None


def run(directory: str | Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """Run git with `given` as its input. Return its output, or None if it fails or is missing."""
    # Inside a git hook, these would name another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(
            ["git", *_SAFE_OPTIONS, "-C", directory, *arguments],
            input=given,
            capture_output=True,
            timeout=20,
            check=True,
            env=environment | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def status(directory: str | Path) -> bytes | None:
    """Run `git status --porcelain=v2 --branch` with every filter off.

    Git pipes a touched file through the filter that its attributes name, which can be any program.
    """
    keys = run(directory, "config", "--list", "--name-only", "-z")
    if keys is None:
        return None
    filters = {
        key.rpartition(".")[0] for key in os.fsdecode(keys).split("\0") if key.startswith("filter.")
    }
    if any("=" in name for name in filters):
        return None  # -c cannot name such a filter
    off = [f"{name}.{key}=" for name in filters for key in ("clean", "process", "required")]
    options = [word for setting in off for word in ("-c", setting)]
    return run(directory, *options, "status", "--porcelain=v2", "--branch", "--ignore-submodules")


def history(file: Path, max_commits: int) -> list[tuple[str, datetime, bytes]] | None:
    """Return the id, time and file content of the latest commits to a file, on any branch."""
    folder = next(parent for parent in file.parents if os.path.isdir(parent))
    options = [
        "--all",
        f"-{max_commits}",
        "--format=%H %ct",
        "--raw",
        "--no-abbrev",
        "--no-renames",
        "--root",
    ]
    log = run(folder, "log", *options, "--no-color", "--", file.relative_to(folder).as_posix())
    if log is None:
        return None
    changes = _CHANGE.findall(log)
    blobs = run(folder, "cat-file", "--batch", given=b"".join(blob + b"\n" for *_, blob in changes))
    found = []
    stream = io.BytesIO(blobs or b"")
    for commit, seconds, _ in changes:
        header = stream.readline().split()
        if len(header) == 3:  # else it is missing, as in a partial clone
            text = stream.read(int(header[2]) + 1)[:-1]
            found.append((commit.decode(), datetime.fromtimestamp(int(seconds), UTC), text))
    return found
