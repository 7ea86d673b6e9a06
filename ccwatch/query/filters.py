"""The filters that every listing shares, and what their values refer to."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ccwatch.config import real_path
from ccwatch.errors import UsageError, did_you_mean
from ccwatch.query import times
from ccwatch.query.dimensions import BY_FILTER, Dimensions
from ccwatch.query.times import When
from ccwatch.render.cells import short_id
from ccwatch.utils import clock

_MAX_CANDIDATES = 5
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_MAX_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class Filters(Dimensions):
    """Which rows a query sees before it adds anything up, and how its result is arranged.

    Every dimension is a keyword too: `project`, `session`, `agent`, `model`, `branch` and so on.
    """

    #: `today`, `monday`, `last week`, an age such as `7d`, a month, a date or an ISO time.
    since: When | None = None
    #: The same forms. A day, week or month is included whole.
    until: When | None = None
    #: The IANA time zone for days and times. Default: the system's.
    tz: str | None = None
    #: Keep the result's rows that have this value in their `status` column.
    status: str | None = None
    #: Sort the result by this column, largest or latest first, before any limit.
    sort: str | None = None
    #: Reverse the order.
    reverse: bool = False
    #: Keep only these columns of the result: a list, or names separated by commas.
    columns: str | Sequence[str] | None = None

    @classmethod
    def from_strings(cls, values: Mapping[str, str]) -> "Filters":
        """Build filters from text, such as a URL's parameters. Empty values are ignored.

        Raises UsageError for an unknown name, time or zone.
        """
        known = [each.name for each in fields(cls)]
        given: dict[str, Any] = {}
        for key, value in values.items():
            name = key.replace("-", "_")
            if name not in known:
                hint = did_you_mean(name, known) or f" Choose from {', '.join(known)}."
                raise UsageError(f"no filter {key!r}.{hint}")
            if value:
                given[name] = value
        reverse = given.pop("reverse", "false")
        if reverse.lower() not in _BOOLEANS:
            raise UsageError(f"reverse must be true or false, not {reverse!r}")
        filters = cls(**given, reverse=_BOOLEANS[reverse.lower()])
        filters.period()
        return filters

    def describe(self, *, with_period: bool = True) -> str:
        """Describe the given filters for a heading, such as "project shop, since 7d", or ""."""
        values: dict[str, object] = {
            name: short_id(BY_FILTER[name].column, value) for name, value in self.chosen().items()
        }
        values["status"] = self.status
        if with_period:
            values |= {"since": self.since, "until": self.until}
        return ", ".join(
            f"{name.replace('_', ' ')} {value}" for name, value in values.items() if value
        )

    def period(self) -> tuple[datetime | None, datetime | None]:
        """Return the start and the exclusive end, in UTC."""
        with times.in_zone(self.tz):
            since = None if self.since is None else times.moment(self.since)
            until = None if self.until is None else times.moment(self.until, is_end=True)
        if since and until and until <= since:
            raise UsageError(f"--until {self.until} is not after --since {self.since}")
        return since, until


@dataclass(frozen=True, init=False)
class Selection(Dimensions):
    """Filters resolved to the values in the database. `until` is exclusive."""

    since: datetime | None = None
    until: datetime | None = None

    def __init__(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        **others: str | None,
    ) -> None:
        values = Dimensions(project=project, session=session, agent=agent, model=model, **others)
        vars(self).update(vars(values), since=since, until=until)

    def given(self) -> list[str]:
        """Return the names of the filters that have a value."""
        return [*(name for name in ("since", "until") if getattr(self, name)), *self.chosen()]

    def _replace(self, **changes: Any) -> "Selection":
        """Return a copy with some values changed."""
        return replace(self, **changes)


def resolve(db: sqlite3.Connection, filters: Filters) -> Selection:
    """Turn times, names and id prefixes into the values in the database."""
    since, until = filters.period()
    finders = {"project": find_project, "session": find_session, "prompt": find_prompt}
    values = {
        name: finders[name](db, typed) if name in finders else BY_FILTER[name].normalize(typed)
        for name, typed in filters.chosen().items()
    }
    return Selection(since, until, **values)


def find_prompt(db: sqlite3.Connection, prefix: str) -> str:
    """Return the id of the one prompt that starts with `prefix`."""
    query = "SELECT CAST(id AS TEXT) FROM prompts WHERE instr(id, ?) = 1 ORDER BY 1"
    found = [row[0] for row in db.execute(query, [prefix]).fetchmany(_MAX_CANDIDATES + 1)]
    if not found:
        raise UsageError(f"no prompt starts with {prefix!r}. See: ccwatch cost --by prompt")
    return prefix if prefix in found else _only(found, "prompt", prefix)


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
    if given.startswith((".", "~")) or "/" in given or os.sep in given:
        for path in (
            os.path.abspath(os.path.expanduser(given)),
            os.path.normpath(real_path(given)),
        ):
            while path != os.path.dirname(path):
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
