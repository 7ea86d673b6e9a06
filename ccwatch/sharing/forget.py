"""Removes a project, session or user from the database and every other file that ccwatch keeps."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ccwatch.config import Config, Home
from ccwatch.db import locks, schema
from ccwatch.db.rewrite import rewriting
from ccwatch.db.writer import Writer
from ccwatch.errors import CcwatchError, NotWritableError, UsageError, did_you_mean
from ccwatch.ingest import spool
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.sharing import snapshot
from ccwatch.store import repositories
from ccwatch.store.derive import projects, stale
from ccwatch.store.forget import erasure, old_text, tombstones
from ccwatch.store.forget.tombstones import Tombstones
from ccwatch.store.store import Store
from ccwatch.utils import clock

#: A setting: rows have been deleted, and their bytes may still be there.
UNFINISHED = "forget_unfinished"
_SESSIONS_OF_USER = """SELECT session_id FROM place_details WHERE user = ?1
UNION SELECT session_id FROM session_users WHERE user = ?1"""


@dataclass
class Target:
    """What forgetting would remove. Just one of `project`, `session_id` and `user` is set."""

    project: str | None
    session_id: str | None
    title: str | None
    sessions: int
    turns: int
    cost_usd: float
    #: Projects whose paths differ from `project` only in case or Unicode form, and go with it.
    other_spellings: list[str] = field(default_factory=list)
    user: str | None = None


@dataclass
class _Deletion:
    sessions: set[str]
    #: The sessions that also worked elsewhere, and lose only `places`.
    mixed: set[str] = field(default_factory=set)
    places: set[int] = field(default_factory=set)
    #: The config folders of a forgotten user.
    roots: set[int] = field(default_factory=set)
    #: Folders and remotes, each with its kind of tombstone.
    names: set[tuple[str, str]] = field(default_factory=set)
    at: str = field(default_factory=clock.now)
    #: False if a project that stays differs only in case or Unicode form.
    in_any_spelling: bool = True


def find(
    home: Home, *, project: str | None = None, session: str | None = None, user: str | None = None
) -> Target:
    """Describe what --project, --session or --user would remove. This changes nothing."""
    if sum(map(bool, (project, session, user))) != 1:
        raise UsageError("give either --project, --session or --user")
    if user:
        return _find_user(home, user)
    with open_scope(home, Filters(project=project or None, session=session or None)) as scope:
        chosen = scope.selection
        stored = [name for (name,) in scope.result("SELECT project FROM main.projects").rows]
        spellings = [name for name in stored if _is_other_spelling(name, chosen.project or "")]
        query = """SELECT (SELECT title FROM main.sessions WHERE session_id = ?1),
            max(1, count(DISTINCT session_id)) FROM main.places
            WHERE project IN (SELECT value FROM json_each(?2))"""
        names = json.dumps([chosen.project, *spellings])
        ((title, sessions),) = scope.result(query, [chosen.session, names]).rows
    target = Target(chosen.project, chosen.session, title, sessions, 0, 0, spellings)
    for name in (chosen.project, *spellings):
        with open_scope(home, Filters(project=name, session=chosen.session)) as scope:
            query = "SELECT coalesce(sum(turns), 0), total(cost_usd) FROM spend_totals"
            ((turns, cost_usd),) = scope.result(query).rows
        target.turns += turns
        target.cost_usd += cost_usd
    return target


def _find_user(home: Home, user: str) -> Target:
    with open_scope(home, Filters()) as scope:
        query = "SELECT user FROM roots WHERE user NOT NULL UNION SELECT user FROM session_users"
        known = [name for (name,) in scope.result(query).rows]
        if user not in known:
            raise UsageError(f"no user {user!r}.{did_you_mean(user, known)}")
        query = f"""SELECT (SELECT count(*) FROM ({_SESSIONS_OF_USER})), coalesce(sum(turns), 0),
            total(cost_usd) FROM spend_totals WHERE session_id IN ({_SESSIONS_OF_USER})"""
        ((sessions, turns, cost_usd),) = scope.result(query, [user]).rows
    return Target(None, None, None, sessions, turns, cost_usd, user=user)


def _is_other_spelling(path: str, project: str) -> bool:
    """Whether the paths differ only in case or Unicode form, and may be the same folder."""
    is_alias = not re.search(r"[/\\]", project)
    if is_alias or path == project or projects.folded(path) != projects.folded(project):
        return False
    with suppress(OSError):
        return os.path.samefile(path, project)
    # Where the disk ignores case, either both exist or neither does.
    return not (os.path.exists(path) or os.path.exists(project))


def forget(home: Home, config: Config, target: Target) -> None:
    """Remove the target everywhere. The weekly reports are deleted, and must be written again.

    The database is changed last, so that an interrupted command can be repeated.
    """
    with closing(Store(home, config)) as store, locks.copy_lock(home):
        with store.transaction() as db:
            deletion = _plan_deletion(db, target)
        unusable = _clean_backups(home, deletion)
        _clean_files(home, deletion)
        with store.transaction() as db:
            _erase(db, _plan_deletion(db, target))  # with what the daemon has stored meanwhile
            stale.mark_everything(db)
            schema.save_setting(db, UNFINISHED, "yes")
    finish(home, config)
    if unusable:
        raise CcwatchError(
            f"it is forgotten, but may remain in {', '.join(map(str, unusable))}: damaged, or no "
            "backup that this version can read. Delete what you do not need."
        )


def finish(home: Home, config: Config) -> bool:
    """Complete an interrupted `db forget`. Returns False if there is none."""
    with closing(Writer(home)) as writer, locks.copy_lock(home):
        if is_due := bool(schema.setting(writer.connection, UNFINISHED)):
            _finish(home, config, writer)
        has_old_text = schema.setting(writer.connection, old_text.PENDING)
    if has_old_text:  # as after `db restore`, whose lock made the Store put it off
        old_text.remove(home)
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


def _plan_deletion(db: sqlite3.Connection, target: Target) -> _Deletion:
    if target.session_id:
        return _Deletion({target.session_id})
    if target.user:
        sessions, roots = (
            {id for (id,) in db.execute(query, [target.user])}
            for query in (_SESSIONS_OF_USER, "SELECT id FROM roots WHERE user = ?")
        )
        return _Deletion(sessions, roots=roots)
    deletion = _Deletion(set())
    cwds, other_cwds, elsewhere = set(), set(), set()
    for id, session_id, cwd, project in db.execute(
        "SELECT id, session_id, cwd, project FROM places"
    ):
        if project == target.project or project in target.other_spellings:
            deletion.places.add(id)
            deletion.sessions.add(session_id)
            cwds.add(cwd)
        else:
            elsewhere.add(session_id)
            other_cwds.add(cwd)
    deletion.mixed = deletion.sessions & elsewhere
    deletion.sessions -= elsewhere

    folders = {*cwds, *map(projects.folder_of, cwds - {""})}
    for cwd, repository, remote in db.execute("SELECT cwd, repository, remote FROM directories"):
        if cwd in cwds - other_cwds:
            folders.add(repository)
            if identity := repositories.identity(remote):
                deletion.names.add((tombstones.REMOTE, identity))
    others = {projects.normalize_path(cwd) for cwd in other_cwds}
    folders = {projects.normalize_path(folder) for folder in folders if folder} - others
    deletion.in_any_spelling = not any(
        projects.is_within(projects.folded(other), projects.folded(folder))
        and not projects.is_within(other, folder)
        for folder in folders
        for other in others
    )
    for folder in folders:
        # A home folder is a project, but those within it are not part of it.
        holds_others = any(projects.is_within(other, folder) for other in others)
        deletion.names.add((tombstones.FOLDER if holds_others else tombstones.TREE, folder))
        for form in tombstones.unicode_forms(folder):
            deletion.names.add((tombstones.ENCODED, tombstones.encoded(form)))

    # A file can hold a title and nothing else, and then only its folder tells what it is about.
    query = "SELECT session_id FROM sessions WHERE coalesce(cwd, '') = ''"
    placeless = {session_id for (session_id,) in db.execute(query)}
    for (path,) in db.execute("SELECT path FROM files"):
        folder, _, rest = path.rpartition("/projects/")[2].partition("/")
        if (tombstones.ENCODED, folder) in deletion.names:
            deletion.sessions |= placeless & {rest.partition("/")[0].removesuffix(".jsonl")}
    return deletion


def _erase(db: sqlite3.Connection, deletion: _Deletion) -> None:
    hidden = Tombstones(db)
    hidden.add(erasure.erase(db, deletion.sessions, deletion.mixed, deletion.places), for_good=True)
    for kind, sessions in (
        (tombstones.SESSION, deletion.sessions),
        (tombstones.MIXED, deletion.mixed),
    ):
        hidden.add((tombstones.of(kind, session_id) for session_id in sessions), for_good=True)
    hidden.add((tombstones.of(*name) for name in deletion.names), deletion.at, for_good=True)
    if deletion.in_any_spelling:
        ids = (tombstones.of_any_spelling(*name) for name in deletion.names)
        hidden.add(ids, deletion.at, for_good=True)
    hidden.add((tombstones.of(tombstones.ROOT, str(id)) for id in deletion.roots), for_good=True)
    erasure.remove_forgotten_roots(db, hidden)
    erasure.redact_paths(db, hidden)


def _clean_files(home: Home, deletion: _Deletion) -> None:
    old_text.delete_reports_and_drafts(home)
    names = {name for kind, name in deletion.names if kind in (tombstones.TREE, tombstones.ENCODED)}
    secrets = {
        os.fsencode(spelling)
        for name in (*deletion.sessions, *deletion.mixed, *names)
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
    """List the secrets that occur as whole names: /srv/shop-admin does not mention /srv/shop."""
    present = (secret for secret in secrets if secret in text)
    return [secret for secret in present if re.search(re.escape(secret) + rb"(?![\w-])", text)]


def _clean_backups(home: Home, deletion: _Deletion) -> list[Path]:
    """Erase from each backup, which keeps its format. Returns the files that are unusable."""
    unusable = []
    for path in sorted(home.backups.glob("*.db")):
        try:
            with rewriting(path) as db:
                db.execute("BEGIN")
                _erase(db, deletion)
                db.execute("DELETE FROM settings WHERE name = 'derived'")  # so all is derived anew
        except NotWritableError:
            raise
        except CcwatchError:
            unusable.append(path)
    return unusable
