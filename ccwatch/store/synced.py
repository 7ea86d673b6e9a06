"""Describes the rows that pass between databases: the parser's facts, and a few more tables."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from ccwatch.facts import Fact, Least
from ccwatch.store.merge import MERGES, Merge, in_groups, values

#: Table name to rows, each with the `fields` of its table.
Rows = dict[str, list[list[Any]]]


class Root(Fact):
    """A row of `roots`."""

    id: int
    machine: str
    path: str
    account: str
    renamed_at: str | None
    user: str | None


class SessionUser(Fact):
    """A row of `session_users`."""

    session_id: str
    user: str
    at: str


class Directory(Fact):
    """A row of `directories`."""

    machine: str
    cwd: str
    repository: str
    remote: str | None


class Profile(Fact):
    """A row of `profiles`."""

    id: str
    session_id: str
    name: str | None
    started_at: str
    stopped_at: Least[str]
    note: str | None
    tags: str
    cwd: str | None
    model: str | None
    git: str | None
    env: str


class ProfileMark(Fact):
    """A row of `profile_marks`."""

    profile_id: str
    at: str
    label: str


SYNCED_TABLES = MERGES | {
    "roots": Merge(
        Root,
        ("id",),
        (
            "-coalesce(julianday({0}.renamed_at), 0)",
            "{0}.user IS NULL",
            "{0}.machine",
            "{0}.account",
            "coalesce({0}.user, '')",
        ),
    ),
    "session_users": Merge(SessionUser, ("session_id",), ("-julianday({0}.at)", "{0}.user")),
    "directories": Merge(
        Directory,
        ("machine", "cwd"),
        ("{0}.remote IS NULL", "{0}.repository", "coalesce({0}.remote, '')"),
    ),
    "profiles": Merge(Profile, ("id",)),
    "profile_marks": Merge(ProfileMark, ("profile_id", "at", "label")),
}

#: A row with one of these columns belongs to the row that it names, and is deleted with it.
PARENTS = {
    "session_id": "sessions",
    "place_id": "places",
    "thread_id": "threads",
    "turn_id": "turns",
    "tool_call_id": "tool_calls",
    "total_id": "client_totals",
    "profile_id": "profiles",
}


def fields(table: str) -> tuple[str, ...]:
    """Name the fields of a table's fact, in order."""
    return SYNCED_TABLES[table].fact.__struct_fields__


def columns(table: str) -> tuple[str, ...]:
    """Name the columns of a synced row: its fields, then parser_version if the table has one."""
    return (*fields(table), "parser_version") if SYNCED_TABLES[table].same_record else fields(table)


def column(rows: Rows, table: str, name: str) -> list[Any]:
    """Pick one column out of a table's rows."""
    index = fields(table).index(name)
    return [row[index] for row in rows.get(table, ())]


def session_of(table: str, row: str) -> str | None:
    """SQL for the session that a row is part of. None for a table whose rows have none."""
    if "session_id" in fields(table):
        return f"{row}.session_id"
    for name, parent in PARENTS.items():
        if name in fields(table):
            return f"(SELECT session_id FROM {parent} WHERE id = {row}.{name})"
    return None


def is_finished(table: str, row: str) -> str:
    """SQL for whether a row may be synced. An open profile may not, as it can still be abandoned."""
    return {
        "profiles": f"{row}.stopped_at IS NOT NULL",
        "profile_marks": f"{row}.profile_id IN (SELECT id FROM profiles WHERE stopped_at NOT NULL)",
    }.get(table, "true")


@cache
def _statement(table: str, parser_version: int | None, row_count: int) -> str:
    rule = SYNCED_TABLES[table]
    return rule.statement(table, values(len(fields(table)), row_count), parser_version or 0)


def upsert(db: sqlite3.Connection, table: str, rows: Sequence[list[Any]]) -> None:
    """Merge rows that have all their `columns`. This removes parser_version from each row."""
    by_version = defaultdict(list)
    for row in rows:
        by_version[row.pop() if SYNCED_TABLES[table].same_record else None].append(row)
    for version, same in by_version.items():
        for count, bound in in_groups(same):
            db.execute(_statement(table, version, count), bound)
