"""Applies --status, --sort, --reverse and --columns to a finished result."""

from collections.abc import Sequence
from typing import Any

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.query.filters import Filters
from ccwatch.query.result import Result
from ccwatch.render.cells import heading


def find_column(columns: Sequence[str], typed: str) -> str:
    """Return the column with this name or table heading, so that `cost` finds cost_usd."""
    if typed in columns:
        return typed
    words = typed.lower().replace("-", " ").replace("_", " ").strip()
    found = [name for name in columns if words == name.lower().replace("_", " ")] or [
        name for name in columns if words == heading(name).lower()
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(f"{typed!r} fits more than one column: {', '.join(found)}")
    hint = did_you_mean(typed, list(columns)) or f" Choose from {', '.join(columns)}."
    raise UsageError(f"no column {typed!r}.{hint}")


def needs_all_rows(filters: Filters) -> bool:
    """Whether the limit has to wait until the rows are arranged."""
    return filters.reverse or filters.sort is not None or filters.status is not None


def arrange_rows(result: Result, filters: Filters, limit: int | None, label: str) -> None:
    """Keep the rows with the status, sort them, and then apply the limit."""
    if filters.status is not None:
        _keep_status(result, filters.status, label)
    if filters.sort is not None:
        index = result.columns.index(find_column(result.columns, filters.sort))
        known = [row for row in result.rows if row[index] is not None]
        known.sort(key=lambda row: _sort_key(row[index]), reverse=not filters.reverse)
        # Unknown is neither large nor small, so it comes last in both directions.
        result.rows = known + [row for row in result.rows if row[index] is None]
    elif filters.reverse:
        result.rows.reverse()
    result.rows = result.rows[:limit]


def choose_columns(result: Result, filters: Filters) -> None:
    """Keep only the chosen columns, in the order given."""
    if filters.columns is None:
        return
    typed = filters.columns.split(",") if isinstance(filters.columns, str) else filters.columns
    names = list(dict.fromkeys(find_column(result.columns, name) for name in typed if name))
    if not names:
        raise UsageError(f"--columns names no column. Choose from {', '.join(result.columns)}.")
    indexes = list(map(result.columns.index, names))
    result.columns = names
    result.rows = [tuple(row[index] for index in indexes) for row in result.rows]


def _keep_status(result: Result, status: str, label: str) -> None:
    if "status" not in result.columns:
        raise UsageError(f"{label} cannot be filtered by --status: it has no status column")
    statuses = list(map(str, result.column("status")))
    result.rows = [row for row, its in zip(result.rows, statuses, strict=True) if its == status]
    if statuses and not result.rows:
        seen = ", ".join(sorted(set(statuses))[:10])
        result.caveats.append(f"No row has the status {status!r}. There are: {seen}.")


def _sort_key(value: Any) -> tuple[int, Any]:
    """Order mixed types as SQLite does, but compare versions such as 2.1.9 part by part."""
    if not isinstance(value, str):
        return (3 if isinstance(value, bytes) else 0), value
    parts = value.split(".")
    if len(parts) == 3 and all(part.isdecimal() and len(part) < 10 for part in parts):
        return 1, list(map(int, parts))
    return 2, value
