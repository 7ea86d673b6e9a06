"""Brings the database up to date. With nothing new it neither writes nor imports the parser."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from ccwatch.config import Config, Home, claude_folders
from ccwatch.db import checksums, locks, reader, schema
from ccwatch.db.failures import translate_errors
from ccwatch.errors import UsageError
from ccwatch.ingest import discovery, heartbeat, spool
from ccwatch.ingest.discovery import FileInfo, Target, printable
from ccwatch.ingest.summary import Summary
from ccwatch.parse import folders
from ccwatch.resources import PARSER_VERSION

if TYPE_CHECKING:
    from ccwatch.store.store import Store

Progress = Callable[[Summary], None]

# A larger file is read in slices, one after another, so it has to start early.
_LARGE_FILE_BYTES = 16 * 1024 * 1024


class DatabaseState(NamedTuple):
    """What the database already contains."""

    #: Whether it exists, with current tables and with views of any version.
    is_readable: bool = False
    #: False if it needs updating for this version of ccwatch or for config.toml.
    is_set_up: bool = False
    watched_roots: Sequence[str] = ()
    #: The hash of (path, size, modification time) for each file that has been read to its end.
    #: The tuples themselves would leave the daemon several megabytes larger.
    files: frozenset[int] = frozenset()
    has_sessions: bool = False
    has_pending_work: bool = False


def read_state(home: Home, config: Config, *, with_files: bool = False) -> DatabaseState:
    """Read the database's state without changing it. `with_files` adds the list of files."""
    with translate_errors(home.database, "read"):
        if not home.database.exists():
            return DatabaseState()
        with closing(reader.connect(home.database)) as db:
            if not schema.is_current(db, home.database):
                return DatabaseState()
            return DatabaseState(
                schema.setting(db, "views") is not None,
                not checksums.outdated(db, config),
                schema.watched_roots(db),
                frozenset(map(hash, _read_files(db)) if with_files else ()),
                db.execute("SELECT 1 FROM sessions").fetchone() is not None,
                schema.has_pending_work(db),
            )


def _read_files(db: sqlite3.Connection) -> Iterable[tuple[str, int, int]]:
    query = "SELECT path, size_bytes, mtime_ns FROM files WHERE parser_version = ?"
    return db.execute(query, [PARSER_VERSION])


def set_up(
    home: Home, config: Config, progress: Progress | None = None, *, with_files: bool = False
) -> DatabaseState:
    """Make the database ready to be read, without looking at any transcript."""
    known = read_state(home, config, with_files=with_files)
    if not known.is_set_up:
        from ccwatch.store.store import Store

        is_upgrade = not known.is_readable and home.database.exists()
        with _step(progress if is_upgrade else None, "Upgrading the database") as show:
            Store(home, config, finish_pending=False, show=show).close()
        known = read_state(home, config, with_files=with_files)
    return known


@contextmanager
def _step(progress: Progress | None, title: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that says how far the work is, until the block ends."""
    report = progress or (lambda _: None)
    try:
        yield lambda text: report(Summary(step=f"{title}: {text}"))
    finally:
        report(Summary(step=""))


def all_roots(config: Config, watched: Sequence[str]) -> list[str]:
    """Return every Claude config folder to read: from the environment, config and database."""
    return list(dict.fromkeys([*config.find_roots(), *watched]))


def changed_files(
    targets: Sequence[Target], known: DatabaseState, summary: Summary
) -> list[FileInfo]:
    """Return the files under `targets` that are new or have changed."""
    return list(_changed(targets, known, summary))


def _changed(
    targets: Sequence[Target], known: DatabaseState, summary: Summary
) -> Iterator[FileInfo]:
    for target in _outermost(targets):
        summary.searched.append(target.path)
        for found in discovery.scan(target, summary.problems):
            summary.found_files += 1
            path, version = printable(found.path), (found.size_bytes, found.mtime_ns)
            is_read = hash((path, *version)) in known.files
            if not (is_read or hash((checksums.redacted_path(path), *version)) in known.files):
                yield found


def _outermost(targets: Sequence[Target]) -> list[Target]:
    """Drop targets that are inside another target, so that no file is found twice."""
    paths = {target.path for target in targets}
    return [
        target
        for target in dict.fromkeys(targets)
        if not any(str(parent) in paths for parent in PurePath(target.path).parents)
    ]


def _read_order(found: FileInfo) -> str:
    """Sort large files first, then by session. Most indexes start with it, so rows get appended."""
    return "" if found.size_bytes > _LARGE_FILE_BYTES else folders.session_sort_key(found.path)


def catch_up(
    home: Home,
    config: Config,
    paths: Sequence[str] = (),
    progress: Progress | None = None,
    may_spawn: bool = False,
    commit_seconds: float = 3,
    *,
    finish: bool = True,
) -> Summary:
    """Read what is new under `paths`. Without paths, read the spool and every root.

    Without `finish`, the slow derivations may be left for a later call of `finish_pending`.
    """
    summary = Summary()
    report = progress or (lambda _: None)
    known = set_up(home, config, progress, with_files=True)
    if paths:
        targets = [_named_target(path) for path in paths]
    else:
        if spool.open_and_list(home):
            summary.hook_events, watched_roots = drain_spool(home, config)
            known = known._replace(watched_roots=watched_roots)
        targets = [discovery.root_target(root) for root in all_roots(config, known.watched_roots)]
    changed = sorted(_changed(targets, known, summary), key=_read_order)
    if paths:
        changed = [found for found in changed if found.path in paths or not _is_other_json(found)]
    summary.is_first_time = not known.files
    summary.has_history = known.has_sessions
    roots = {found.root: False for found in changed} | discovery.new_roots(
        targets, known.watched_roots
    )
    try:
        if roots:
            from ccwatch.ingest import backlog

            with _store(home, config) as store:
                root_ids = store.add_roots(roots)
                backlog.read(
                    store,
                    changed,
                    root_ids,
                    summary,
                    report,
                    may_spawn,
                    commit_seconds,
                    may_postpone=True,
                )
                if not paths:
                    with _step(progress, "Upgrading the database") as show:
                        store.retract_old_facts(show)
        # A daemon keeps every table complete, and would not notice what is left here.
        if (roots or known.has_pending_work) and (finish or locks.is_held(home.daemon_lock)):
            finish_pending(home, config, progress, may_spawn)
    finally:
        summary.is_finished = True
        report(summary)
    return summary


def finish_pending(home: Home, config: Config, progress: Progress | None, may_spawn: bool) -> None:
    """Complete the derivations that were left for later, if there are any."""
    if read_state(home, config).has_pending_work:
        from ccwatch.ingest import finishing

        with _step(progress, "Adding up context and time") as show:
            finishing.finish(home, config, show, may_spawn)


def _named_target(path: str) -> Target:
    """Return the target for a path that the user gave. Refuse a file in an unknown format."""
    if os.path.isfile(path):
        from ccwatch.ingest import named

        if reason := named.refusal(path):
            raise UsageError(f"{printable(path)} is {reason}")
    target = discovery.target_for(path)
    return target._replace(with_json=not target.is_whole_root)


def _is_other_json(found: FileInfo) -> bool:
    """Return whether a file is one of the many .json files that are not the output of `claude -p`."""
    if found.path.endswith(folders.SUFFIXES):
        return False
    from ccwatch.ingest import named

    return named.refusal(found.path) is not None


def drain_spool(home: Home, config: Config) -> tuple[int, list[str]]:
    """Store the spooled hook events.

    Return their number and the watched roots, which they may add to.
    """
    from ccwatch.ingest import hook_events

    with _store(home, config) as store:
        return hook_events.drain(home, store).events, store.watched_roots()


def _store(home: Home, config: Config) -> "closing[Store]":
    from ccwatch.store.store import Store

    return closing(Store(home, config, finish_pending=False))


def is_left_to_daemon(home: Home, config: Config) -> bool:
    """Return whether a running daemon has already read everything that a catch-up would."""
    beat = heartbeat.read(home)
    if beat is None or not beat.is_current:
        return False
    known = read_state(home, config)
    existing = {
        root
        for root in all_roots(config, known.watched_roots)
        if os.path.isdir(folders.projects_folder(root))
    }
    return known.is_set_up and not known.has_pending_work and existing <= set(beat.roots)


def remember_roots(home: Home, config: Config) -> None:
    """Watch the folders in CLAUDE_CONFIG_DIR, even if Claude Code has not written to them yet."""
    named = claude_folders() if os.environ.get("CLAUDE_CONFIG_DIR") else []
    with _store(home, config) as store:
        store.add_roots(dict.fromkeys(named, True))
