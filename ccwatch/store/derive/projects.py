"""Gives each place its project and ticket, and each session its start, end and first directory."""

import json
import ntpath
import re
import sqlite3
import unicodedata
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from ccwatch.store import repositories, synced
from ccwatch.store.derive import clones, stale

Aliases = Mapping[str, Sequence[str]]

_WINDOWS_PATH = re.compile(r"[A-Za-z]:(?:[\\/]|$)|\\\\")
# Each task has its own directory, on the host or under a made-up name in a virtual machine.
_COWORK_TASK = re.compile(
    r"[\\/]local-agent-mode-sessions[\\/]|^/sessions/[a-z]+-[a-z]+-[a-z]+(?:/|$)"
)
_WORKTREE = re.compile(
    r"(?:[\\/]\.claude[\\/]worktrees|[\\/]\.worktrees|(?<![\\/])[-.]worktrees)[\\/].+"
)


class Place(NamedTuple):
    """A place, with the repository of its directory."""

    session_id: str
    id: int
    cwd: str
    project: str | None
    repository: str | None
    remote: str | None


_STALE_PLACES = """
stale_sessions CROSS JOIN places p USING (session_id) CROSS JOIN roots ON roots.id = p.root_id
LEFT JOIN directories d ON d.machine = roots.machine AND d.cwd = p.cwd"""


def _span(bound: str) -> str:
    """SQL for the time of a session's first (min) or last (max) turn or prompt."""
    turn, prompt = (
        f"(SELECT {bound}(at) FROM {table} WHERE thread_id = threads.id)"
        for table in ("turns", "prompts")
    )
    return f"""(SELECT {bound}(at) FROM (
        SELECT {turn} AS at FROM threads WHERE session_id = sessions.session_id
        UNION ALL SELECT {prompt} FROM threads WHERE session_id = sessions.session_id))"""


_UPDATE_SESSION = f"""
UPDATE sessions SET cwd = ?, project = ?, started_at = {_span("min")}, ended_at = {_span("max")}
WHERE session_id = ?"""


@lru_cache(maxsize=4096)
def normalize_path(cwd: str) -> str:
    """Remove trailing separators, and normalize a Windows path."""
    if _WINDOWS_PATH.match(cwd):
        path = ntpath.normpath(cwd).rstrip("\\")
        return path[0].upper() + path[1:]
    return cwd.rstrip("/") or cwd or "(unknown)"


@lru_cache(maxsize=4096)
def folder_of(cwd: str) -> str:
    """Guess a directory's project from its name alone, by removing any worktree suffix."""
    if _COWORK_TASK.search(cwd):
        return "Cowork"
    return _WORKTREE.sub("", normalize_path(cwd)) or cwd


@lru_cache(maxsize=4096)
def folded(path: str) -> str:
    """Fold a path's case and Unicode form, as a Mac's disk does when it compares names."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


def add_directories(db: sqlite3.Connection, rows: list[list[Any]]) -> None:
    """Store directories, and mark the sessions whose project may change.

    Earlier sessions may have run there before it was a repository, or in another clone of it.
    """
    if not rows:
        return
    before = clones.by_checkout(db)
    synced.upsert(db, "directories", rows)
    changed = set()
    for checkout, now in clones.by_checkout(db).items():
        if now != before.get(checkout):
            changed |= {checkout.root, before.get(checkout, now).project}
    query = """SELECT session_id, ? FROM places
        WHERE cwd IN (SELECT value FROM json_each(?)) OR project IN (SELECT value FROM json_each(?))"""
    lists = (json.dumps([cwd for _, cwd, *_ in rows]), json.dumps(list(changed)))
    stale.mark_sessions(db, db.execute(query, [stale.NEVER, *lists]).fetchall())


def refresh(db: sqlite3.Connection, aliases: Aliases, ticket: str) -> None:
    """Assign projects and tickets to the places of the stale sessions."""
    _assign_tickets(db, ticket)
    query = f"""SELECT session_id, p.id, p.cwd, p.project, d.repository, d.remote
        FROM {_STALE_PLACES} ORDER BY session_id, p.cwd = '', p.at, p.cwd, p.id"""
    places = [Place._make(row) for row in db.execute(query)]
    known = clones.by_checkout(db) if places else {}
    sessions = []
    moved = []
    remotes: dict[str, str | None] = {}
    for session_id, group in groupby(places, lambda place: place.session_id):
        start, *others = _fill_missing_repositories(list(group))
        for place in (start, *others):
            checkout = _checkout(place, start)
            same = known.get(checkout) or clones.Clones(checkout.root, checkout.remote, ())
            alias = _alias((place.cwd, checkout.root, *same.paths), aliases)
            project = alias or same.project
            remotes[project] = remotes.get(project) or (None if alias else same.remote)
            if place is start:
                sessions.append((start.cwd, project, session_id))
            if project != place.project:
                moved.append((project, place))

    db.executemany(
        "INSERT INTO projects (project, name, remote) VALUES (?, ?, ?) "
        "ON CONFLICT DO UPDATE SET remote = coalesce(excluded.remote, remote)",
        [(name, ntpath.basename(name) or name, remote) for name, remote in remotes.items()],
    )
    db.executemany(
        "UPDATE places SET project = ? WHERE id = ?", [(name, place.id) for name, place in moved]
    )
    db.executemany(_UPDATE_SESSION, sessions)
    if any(place.project for _, place in moved):
        db.execute("DELETE FROM projects WHERE project NOT IN (SELECT project FROM places)")


def _assign_tickets(db: sqlite3.Connection, pattern: str) -> None:
    """Store what the pattern matches in each branch name: its first group, if it has one."""
    query = "SELECT id, branch, ticket FROM stale_sessions CROSS JOIN places USING (session_id)"
    changed = []
    for id, branch, stored in db.execute(query):
        match = re.search(pattern, branch) if branch else None
        ticket = (match and next(filter(None, match.groups()), match[0])) or None
        if ticket != stored:
            changed.append((ticket, id))
    db.executemany("UPDATE places SET ticket = ? WHERE id = ?", changed)


def _fill_missing_repositories(places: list[Place]) -> list[Place]:
    """Fill in a missing repository from another machine's record of the same directory."""
    known = {place.cwd: place[-2:] for place in places if place.repository}
    return [
        place if place.repository else Place._make(place[:-2] + known.get(place.cwd, place[-2:]))
        for place in places
    ]


def _checkout(place: Place, start: Place) -> repositories.Repository:
    if place.repository:
        return repositories.Repository(place.repository, place.remote)
    folder = folder_of(place.cwd)
    if place is not start and (not place.cwd or is_within(folder, folder_of(start.cwd))):
        return _checkout(start, start)
    return repositories.Repository(folder, None)


def _alias(paths: Sequence[str], aliases: Aliases) -> str | None:
    for alias, globs in aliases.items():
        if any(matches(path, glob) for path in paths for glob in globs):
            return alias
    return None


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies inside it."""
    if _WINDOWS_PATH.match(folder):
        return f"{path}\\".lower().startswith(f"{folder}\\".lower())
    return f"{path}/".startswith(f"{folder}/")


def matches(path: str, glob: str) -> bool:
    """Whether a glob matches the path or a folder above it, ignoring case and Unicode form."""
    path, glob = (folded(normalize_path(text)).replace("\\", "/") for text in (path, glob))
    return fnmatchcase(path, glob) or fnmatchcase(path, glob + "/*")
