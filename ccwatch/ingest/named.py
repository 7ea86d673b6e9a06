"""Checks the files that the user named, and reads one from a pipe."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import IO

import msgspec

from ccwatch.config import Config, Home, claude_folders, real_path
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.facts import Cursor
from ccwatch.ingest import catch_up, formats
from ccwatch.ingest.files import Job, read_files
from ccwatch.ingest.summary import Summary
from ccwatch.parse import folders
from ccwatch.parse.layout import source_of
from ccwatch.store.store import Store
from ccwatch.store.synced import column
from ccwatch.utils import system


def refusal(path: str) -> str | None:
    """Return why a file is in none of the formats that ccwatch reads, or None if it is in one."""
    source = source_of(path)
    # An unreadable file is reported when it is read.
    with suppress(OSError), open(system.open_to_read(path), "rb") as file:
        descriptor, size = file.fileno(), os.fstat(file.fileno()).st_size
        if not (size or source.session_id):
            return "empty"
        if source.kind == folders.TRANSCRIPT and not formats.printed_records(descriptor, size)[0]:
            return formats.refusal(descriptor, size, source)
    return None


def read_for_user(home: Home, config: Config, paths: Sequence[str], user: str) -> Summary:
    """Read files or folders as one user's work, including what has been read from them before."""
    for path in paths:
        if not os.path.exists(os.path.expanduser(path)):
            raise UsageError(f"no such file or folder: {path}")
    paths = [real_path(path) for path in paths]
    with closing(Store(home, config)) as store:
        store.assign_user(paths, user)
    return catch_up.catch_up(home, config._replace(ingest_user=user), paths)


def read_pipe(home: Home, config: Config, pipe: IO[bytes], name: str) -> Summary:
    """Read a pipe to its end, and store it as work of this environment's Claude config folder."""
    with tempfile.TemporaryFile() as copy:  # the system deletes it, so no text outlives the process
        shutil.copyfileobj(pipe, copy)
        size = copy.tell()
        copy.seek(0)
        path = system.path_of(copy)
        if reason := refusal(path):
            raise UsageError(f"{name} is {reason}")
        root = claude_folders()[0]
        with closing(Store(home, config)) as store:
            job = Job(path, store.add_roots({root: False})[root], Cursor(0, "piped"))
            batch = read_files([job], sys.maxsize)
            rows = msgspec.msgpack.decode(batch.facts)
            if not (rows["sessions"] or batch.problems):
                raise UsageError(f"{name} is {formats.UNKNOWN}")
            store.look_up(column(rows, "places", "cwd"))
            if places := store.undecided(rows):
                raise CcwatchError(
                    f"nothing was stored from {name}: the repository of {places[0].cwd} cannot be "
                    "read, and it may be an excluded or forgotten one"
                )
            with store.transaction():
                added = store.add(rows, [])
            store.finish_look_ups()
    return Summary(
        found_files=1,
        files=1,
        read_bytes=size,
        is_finished=True,
        turns=added["turns"],
        prompts=added["prompts"],
        problems=[problem._replace(path=name) for problem in batch.problems],
    )
