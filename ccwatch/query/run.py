"""Runs read-only SQL under filters."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ccwatch.config import Home
from ccwatch.db import reader, schema
from ccwatch.db.failures import primary_code, translate_errors
from ccwatch.errors import DatabaseError, UsageError
from ccwatch.query import arrange, caveats, local_time, shadows, times, unrecorded
from ccwatch.query.dimensions import option_name
from ccwatch.query.filters import Filters, Selection, resolve
from ccwatch.query.result import Result
from ccwatch.utils import zones

Parameters = Sequence[Any] | Mapping[str, Any]


class IncompleteError(DatabaseError):
    """The query read a table whose derivation was left for later."""


class Scope:
    """One snapshot of the database under one set of filters, for any number of queries."""

    def __init__(self, home: Home, db: reader.Reader, filters: Filters | Selection) -> None:
        self.home = home
        self.db = db
        self.selection = resolve(db, filters) if isinstance(filters, Filters) else filters
        self.filtered = shadows.shadows(db, self.selection) if self.selection.given() else {}
        if self.filtered:
            db.create_temporary_views(self.filtered | shadows.views_over(self.filtered))

    def result(self, sql: str, parameters: Parameters = (), limit: int | None = None) -> Result:
        """Run `sql` and return up to `limit` rows."""
        cursor = self.db.execute(sql, parameters)
        columns = _distinct([column[0] for column in cursor.description or ()])
        return Result(
            columns, cursor.fetchall() if limit is None else cursor.fetchmany(limit)[:limit]
        )

    def rows(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """Run `sql` and return its rows as dictionaries."""
        return list(self.result(sql, parameters))

    def row(self, sql: str, parameters: Parameters = ()) -> dict[str, Any]:
        """Run `sql` and return its first row."""
        return self.rows(sql, parameters)[0]

    def name_caveats(self) -> list[str]:
        """Return a caveat for each filter value that matches nothing."""
        return caveats.about_unknown_names(self.db, self.selection)

    def cost_caveats(self) -> list[str]:
        """Return the caveats for all the selected spend."""
        return caveats.about_cost(self.db, self.home.config) + self.unrecorded_caveats()

    def unrecorded_caveats(self) -> list[str]:
        """Return the caveat for the selected sessions that left no transcript."""
        return unrecorded.about_unrecorded_sessions(self.db, self.selection)


@contextmanager
def open_scope(
    home: Home,
    filters: Filters | Selection,
    label: str = "this report",
    seconds: float | None = None,
) -> Iterator[Scope]:
    """Open the database under `filters`, and turn SQL errors into usage errors.

    `label` names the SQL in messages. `seconds` is a timeout for all queries together.
    """
    try:
        with (
            times.in_zone(filters.tz if isinstance(filters, Filters) else None),
            translate_errors(home.database, "read"),
            closing(reader.connect(home.database)) as db,
            local_time.following(db, zones.current()),
        ):
            if seconds is not None:
                db.limit(seconds)
            yield Scope(home, db, filters)
            if db.tables_used & schema.FILLED_LATER and schema.has_pending_work(db):
                raise IncompleteError("the history is still being read; ask again in a moment")
    except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
        raise _user_error(label, error, seconds) from error


def run(
    home: Home,
    label: str,
    sql: str,
    filters: Filters,
    limit: int | None = None,
    parameters: Parameters = (),
    seconds: float | None = None,
) -> Result:
    """Run one query under `filters`, and add its caveats."""
    with open_scope(home, filters, label, seconds) as scope:
        result = scope.result(sql, parameters, None if arrange.needs_all_rows(filters) else limit)
        if not result.columns:
            raise UsageError(f"{label} holds no query")
        if scope.filtered and not scope.db.views_used & scope.filtered.keys():
            raise UsageError(
                f"{label} cannot be filtered by {option_name(scope.selection.given()[0])}"
            )
        arrange.arrange_rows(result, filters, limit, label)
        if not result.rows:
            result.caveats += scope.name_caveats()
        about_cost = caveats.about_result(scope.db, home.config, result)
        if "cost_usd" in result.columns:
            about_cost += scope.unrecorded_caveats()
        arrange.choose_columns(result, filters)  # only now: the caveats need the other columns
        if any(column.endswith("_usd") for column in result.columns):
            result.caveats += about_cost
        return result


def _user_error(label: str, error: Exception, seconds: float | None) -> BaseException:
    code = primary_code(error) if isinstance(error, sqlite3.Error) else None
    if code == sqlite3.SQLITE_INTERRUPT:
        too_slow = UsageError(f"{label} took over {seconds} s and was stopped: ask for less")
        return KeyboardInterrupt() if seconds is None else too_slow
    if code == sqlite3.SQLITE_AUTH or "cannot modify" in str(error) or "VACUUM" in str(error):
        return UsageError(f"{label} may only read: ccwatch runs no SQL that changes anything")
    if name := str(error).partition(shadows.REFUSAL)[2]:
        return UsageError(f"{label} cannot be filtered by {option_name(name)}")
    return UsageError(f"{label}: {error}")


def _distinct(names: list[str]) -> list[str]:
    """Number repeated column names, so that a row can become a dictionary."""
    columns: list[str] = []
    for name in names:
        number = 1
        while (column := name if number == 1 else f"{name}_{number}") in columns:
            number += 1
        columns.append(column)
    return columns
