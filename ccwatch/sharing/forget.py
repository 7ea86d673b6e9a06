"""Removes a project or a session from the database, and from every other file that ccwatch keeps."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ccwatch import clock
from ccwatch.config import Config, Home
from ccwatch.db import backups, locks, schema
from ccwatch.db.failures import explained
from ccwatch.db.writer import Writer
from ccwatch.errors import CcwatchError, NotWritableError, UsageError
from ccwatch.ingest import spool
from ccwatch.query.filters import Filters
from ccwatch.query.run import scope
from ccwatch.sharing import copies, snapshot
from ccwatch.store import erasure, projects, repositories, stale, tombstones
from ccwatch.store.store import Store
from ccwatch.store.tombstones import Tombstones

#: A setting: rows have been deleted, and their bytes may still be there.
UNFINISHED = "forget_unfinished"


@dataclass
class Target:
    """What forgetting would remove. Just one of `project` and `session_id` is set."""

    project: str | None
    session_id: str | None
    title: str | None
    sessions: int
    turns: int
    cost_usd: float


@dataclass
class _Doomed:
    sessions: set[str]
    #: The sessions that also worked elsewhere, and lose only `places`.
    mixed: set[str] = field(default_factory=set)
    places: set[int] = field(default_factory=set)
    #: Folders and remotes, each with its kind of tombstone.
    names: set[tuple[str, str]] = field(default_factory=set)
    at: str = field(default_factory=clock.now)


def find(home: Home, *, project: str | None = None, session: str | None = None) -> Target:
    """Takes what --project and --session take, and changes nothing."""
    if bool(project) == bool(session):
        raise UsageError("give either --project or --session")
    with scope(home, Filters(project=project or None, session=session or None)) as view:
        chosen = view.selection
        query = """SELECT (SELECT title FROM main.sessions WHERE session_id = ?1),
            coalesce(nullif((SELECT count(DISTINCT session_id) FROM places WHERE project = ?2), 0), 1),
            coalesce(sum(turns), 0), total(cost_usd) FROM spend_totals"""
        (row,) = view.result(query, [chosen.session, chosen.project]).rows
    return Target(chosen.project, chosen.session, *row)


def forget(home: Home, config: Config, target: Target) -> None:
    """The weekly reports are deleted, to be written again.

    The database goes last: until it has, the same command can be given again.
    """
    with closing(Store(home, config)) as store, locks.over_copies(home):
        with store.transaction() as db:
            doomed = _doomed(db, target)
        _clean_files(home, doomed)
        with store.transaction() as db:
            _erase(db, _doomed(db, target))  # with what the daemon has stored meanwhile
            stale.mark_everything(db)
            schema.save_setting(db, UNFINISHED, "yes")
    finish(home, config)


def finish(home: Home, config: Config) -> bool:
    """Complete a forgetting that was cut short. False if there is none."""
    with closing(Writer(home)) as writer, locks.over_copies(home):
        if is_due := bool(schema.setting(writer.connection, UNFINISHED)):
            _finish(home, config, writer)
    return is_due


def _finish(home: Home, config: Config, writer: Writer) -> None:
    with writer.transaction() as db:
        published = snapshot.last_published(db, home)
    try:
        writer.scrub()
        if published and (config.sync_dir or published.exists()):
            snapshot.publish(home, published, even_if_same=True)
    except NotWritableError as error:
        raise CcwatchError(
            f"the rows are deleted, but traces remain: {error}. To finish: ccwatch db forget"
        ) from error
    with writer.transaction() as db:
        db.execute("DELETE FROM settings WHERE name = ?", [UNFINISHED])


def _doomed(db: sqlite3.Connection, target: Target) -> _Doomed:
    if target.session_id:
        return _Doomed({target.session_id})
    doomed = _Doomed(set())
    cwds, other_cwds, elsewhere = set(), set(), set()
    for id, session_id, cwd, project in db.execute(
        "SELECT id, session_id, cwd, project FROM places"
    ):
        if project == target.project:
            doomed.places.add(id)
            doomed.sessions.add(session_id)
            cwds.add(cwd)
        else:
            elsewhere.add(session_id)
            other_cwds.add(cwd)
    doomed.mixed = doomed.sessions & elsewhere
    doomed.sessions -= elsewhere

    folders = {*cwds, *map(projects.folder_of, cwds - {""})}
    for cwd, repository, remote in db.execute("SELECT cwd, repository, remote FROM directories"):
        if cwd in cwds - other_cwds:
            folders.add(repository)
            if identity := repositories.identity(remote):
                doomed.names.add((tombstones.REMOTE, identity))
    others = {projects.spelled_one_way(cwd) for cwd in other_cwds}
    for folder in {projects.spelled_one_way(folder) for folder in folders if folder} - others:
        # A home folder is a project, but those within it are not part of it.
        holds_others = any(projects.is_within(other, folder) for other in others)
        doomed.names.add((tombstones.FOLDER if holds_others else tombstones.TREE, folder))
        doomed.names.add((tombstones.ENCODED, tombstones.encoded(folder)))

    # A file can hold a title and nothing else, and then only its folder tells what it is about.
    query = "SELECT session_id FROM sessions WHERE coalesce(cwd, '') = ''"
    placeless = {session_id for (session_id,) in db.execute(query)}
    for (path,) in db.execute("SELECT path FROM files"):
        folder, _, rest = path.rpartition("/projects/")[2].partition("/")
        if (tombstones.ENCODED, folder) in doomed.names:
            doomed.sessions |= placeless & {rest.partition("/")[0].removesuffix(".jsonl")}
    return doomed


def _erase(db: sqlite3.Connection, doomed: _Doomed) -> None:
    hidden = Tombstones(db)
    hidden.add(erasure.erase(db, doomed.sessions, doomed.mixed, doomed.places), for_good=True)
    for kind, sessions in ((tombstones.SESSION, doomed.sessions), (tombstones.MIXED, doomed.mixed)):
        hidden.add((tombstones.of(kind, session_id) for session_id in sessions), for_good=True)
    hidden.add((tombstones.of(*name) for name in doomed.names), doomed.at, for_good=True)
    erasure.hide_paths(db, hidden)


def _clean_files(home: Home, doomed: _Doomed) -> None:
    drafts = (f"{home.backups.name}/.*.tmp", f"{home.reports.name}/.unfinished", snapshot.DRAFT)
    for pattern in (*drafts, f"{home.reports.name}/????-??-??.html"):
        for path in home.path.glob(pattern):
            path.unlink()
    for path in home.backups.glob("*.db"):
        _clean_backup(path, doomed)

    names = {name for kind, name in doomed.names if kind in (tombstones.TREE, tombstones.ENCODED)}
    secrets = {
        os.fsencode(spelling)
        for name in (*doomed.sessions, *doomed.mixed, *names)
        for spelling in (name, json.dumps(name)[1:-1])
    }
    for path in [*map(Path, spool.waiting(home)), *home.captures.glob("*T*-*")]:
        with suppress(FileNotFoundError, IsADirectoryError):
            if _mentioned(path.read_bytes(), secrets):
                path.unlink()
    for path in home.path.glob(f"{home.log.name}*"):
        with path.open("r+b") as file:  # in place, since the daemon has it open
            found = _mentioned(text := file.read(), secrets)
            file.seek(0)
            file.writelines(line for line in text.splitlines(True) if not _mentioned(line, found))
            file.truncate()


def _mentioned(text: bytes, secrets: Iterable[bytes]) -> list[bytes]:
    """Whole: /srv/shop-admin does not mention /srv/shop."""
    present = (secret for secret in secrets if secret in text)
    return [secret for secret in present if re.search(re.escape(secret) + rb"(?![\w-])", text)]


def _clean_backup(path: Path, doomed: _Doomed) -> None:
    """It stays in its format, which is what a backup from before a migration is for."""
    copies.check(path)
    with explained(path, "write"), copies.of_own(path) as db:
        db.execute("BEGIN")
        _erase(db, doomed)
        db.execute("DELETE FROM settings WHERE name = 'derived'")  # so all is derived anew
        db.executescript("VACUUM")
        backups.write(db, path)
