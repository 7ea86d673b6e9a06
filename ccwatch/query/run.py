"""Runs read-only SQL under filters."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from ccwatch.config import Home
from ccwatch.db import reader
from ccwatch.db.failures import explained, primary_code
from ccwatch.errors import UsageError
from ccwatch.query import caveats, shadows, times
from ccwatch.query.filters import Filters, resolve
from ccwatch.query.result import Result

Parameters = Sequence[Any] | Mapping[str, Any]


def run(
    home: Home,
    label: str,
    sql: str,
    filters: Filters,
    limit: int | None = None,
    parameters: Parameters = (),
) -> Result:
    """`label` names the SQL in messages."""
    try:
        with (
            times.in_zone(filters.tz),
            explained(home.database, "read"),
            closing(reader.connect(home.database)) as db,
        ):
            selection = resolve(db, filters)
            filtered = shadows.shadows(selection) if selection.given() else {}
            if filtered:
                db.create_temporary_views(filtered | shadows.views_over(filtered))
            cursor = db.execute(sql, parameters)
            if cursor.description is None:
                raise UsageError(f"{label} holds no query")
            if filtered and not db.views_used & filtered.keys():
                raise UsageError(f"{label} cannot be filtered by --{selection.given()[0]}")
            columns = _distinct([column[0] for column in cursor.description])
            rows = cursor.fetchall() if limit is None else cursor.fetchmany(limit)[:limit]
            result = Result(columns, rows)
            if rows and any(column.endswith("cost_usd") for column in columns):
                agents_only = not db.tables_used & {"turns", "turn_totals"}
                result.caveats += caveats.about_cost(db, home.config, agents_only=agents_only)
            return result
    except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
        raise _complaint(label, error) from error


def _complaint(label: str, error: Exception) -> BaseException:
    code = primary_code(error) if isinstance(error, sqlite3.Error) else None
    if code == sqlite3.SQLITE_INTERRUPT:
        return KeyboardInterrupt()
    if code == sqlite3.SQLITE_AUTH or "cannot modify" in str(error) or "VACUUM" in str(error):
        return UsageError(f"{label} may only read: ccwatch runs no SQL that changes anything")
    if name := str(error).partition(shadows.REFUSAL)[2]:
        return UsageError(f"{label} cannot be filtered by --{name}")
    return UsageError(f"{label}: {error}")


def _distinct(names: list[str]) -> list[str]:
    """A row must be able to become a dictionary without losing a column."""
    columns: list[str] = []
    for name in names:
        number = 1
        while (column := name if number == 1 else f"{name}_{number}") in columns:
            number += 1
        columns.append(column)
    return columns
