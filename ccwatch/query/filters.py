"""The filters that every listing shares, and what their values refer to."""

import os
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ccwatch.config import real_path
from ccwatch.errors import UsageError, did_you_mean
from ccwatch.query import times
from ccwatch.query.times import When
from ccwatch.utils import clock
from ccwatch.utils.models import canonical

_MAX_CANDIDATES = 5
_MAX_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Which rows a query sees, before it adds anything up."""

    #: `today`, `yesterday`, an age such as `7d`, a date or an ISO time.
    since: When | None = None
    #: The same forms. A date is included whole.
    until: When | None = None
    #: The IANA zone in which days are cut. Default: the system's.
    tz: str | None = None
    #: A project's name, an alias, or a path in it.
    project: str | None = None
    #: A session's id, or a unique prefix.
    session: str | None = None
    #: An agent type, or `main`.
    agent: str | None = None
    #: A model id, in any provider's spelling.
    model: str | None = None

    def period(self) -> tuple[datetime | None, datetime | None]:
        """Return the start and the exclusive end, in UTC."""
        with times.in_zone(self.tz):
            since = None if self.since is None else times.moment(self.since)
            until = None if self.until is None else times.moment(self.until, is_end=True)
        if since and until and until <= since:
            raise UsageError(f"--until {self.until} is not after --since {self.since}")
        return since, until


class Selection(NamedTuple):
    """Filters in the database's own terms. `until` is exclusive."""

    since: datetime | None
    until: datetime | None
    project: str | None
    session: str | None
    agent: str | None
    model: str | None

    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]


def resolve(db: sqlite3.Connection, filters: Filters) -> Selection:
    return Selection(
        *filters.period(),
        None if filters.project is None else find_project(db, filters.project),
        None if filters.session is None else find_session(db, filters.session),
        filters.agent,
        None if filters.model is None else canonical(filters.model)[0],
    )


def find_session(db: sqlite3.Connection, prefix: str) -> str:
    """Return the id of the one session that starts with `prefix`."""
    query = "SELECT session_id FROM sessions WHERE session_id BETWEEN :p AND :p || '~' ORDER BY 1"
    found = [row[0] for row in db.execute(query, {"p": prefix}).fetchmany(_MAX_CANDIDATES + 1)]
    if not found:
        raise UsageError(f"no session starts with {prefix!r}. See: ccwatch query cost-by-session")
    return prefix if prefix in found else _only(found, "session", prefix)


def latest_session(db: sqlite3.Connection) -> tuple[str, str]:
    """Return the latest session's id, preferring this project, and how it was chosen."""
    # A session dated in the future, by a wrong clock, would otherwise stay the latest until then.
    query = """SELECT session_id FROM sessions WHERE ended_at IS NOT NULL AND {}
        ORDER BY ended_at > ?, ended_at DESC LIMIT 1"""
    soon = clock.stored(datetime.now(UTC) + _MAX_CLOCK_SKEW)
    with suppress(UsageError):
        if row := db.execute(query.format("project = ?"), [find_project(db, "."), soon]).fetchone():
            return row[0], "the latest in this project"
    if row := db.execute(query.format("true"), [soon]).fetchone():
        return row[0], "the latest"
    raise UsageError("no transcript found, so there is no session to show")


def find_project(db: sqlite3.Connection, given: str) -> str:
    """Return the project that a name, an alias or a path refers to."""
    names: dict[str, str] = dict(db.execute("SELECT project, name FROM projects ORDER BY 1"))
    if given in names:
        return given
    if found := [
        project
        for project, name in names.items()
        if given == name or _is_same_windows_path(given, project)
    ]:
        return _only(found, "project", given)

    # A path stands for the project of the nearest directory around it that Claude has worked in.
    if given.startswith((".", "~")) or "/" in given:
        for path in (os.path.abspath(os.path.expanduser(given)), real_path(given)):
            while path != "/":
                query = "SELECT project FROM places WHERE cwd = ? ORDER BY at DESC LIMIT 1"
                if path in names:
                    return path
                if row := db.execute(query, [path]).fetchone():
                    return str(row[0])
                if not os.path.isdir(path) or os.path.exists(os.path.join(path, ".git")):
                    break
                path = os.path.dirname(path)
    hint = did_you_mean(given, list(names.values())) or " See: ccwatch query cost-by-project"
    name = os.path.abspath(given) if given in (".", "..") else given
    raise UsageError(f"no project {name!r}.{hint}")


def _is_same_windows_path(given: str, project: str) -> bool:
    """Whether two Windows paths are equal, ignoring case and the kind of slash."""
    one, other = (path.replace("/", "\\").rstrip("\\").lower() for path in (given, project))
    return "\\" in project and one == other


def _only(found: list[str], kind: str, given: str) -> str:
    if len(found) > 1:
        more = ", ..." if len(found) > _MAX_CANDIDATES else ""
        raise UsageError(
            f"{given!r} fits more than one {kind}: {', '.join(found[:_MAX_CANDIDATES])}{more}"
        )
    return found[0]
