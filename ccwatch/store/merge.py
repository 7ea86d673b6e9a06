"""The rules for combining two records of the same thing, such as a turn that is in two files.

Every rule commutes and can be repeated, which is why neither the order of files nor the way they
are split into reads changes the tables.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from operator import iadd
from typing import Any, NamedTuple, get_type_hints

from ccwatch import facts, resources
from ccwatch.db import schema
from ccwatch.metrics.pricing import cost_sql

# SQLite journals each page once per statement, so one statement for many rows is a third quicker.
_ROWS_PER_STATEMENT = (32, 4, 1)
# This changes no value. Without an adapter, sqlite3 searches for one each time that it binds None.
sqlite3.register_adapter(type(None), lambda _: None)


class Merge(NamedTuple):
    """The rule for one table."""

    fact: type[facts.Fact]
    key: tuple[str, ...]
    #: Expressions over a row `{0}`. The record with the lowest tuple supplies every field that
    #: facts.py does not mark. Without a rank, those fields keep their largest value.
    rank: tuple[str, ...] = ()
    #: For tables with a parser_version: SQL that is true if the rows `{0}` and `{1}` come from the
    #: same transcript record. Then the row that the newer parser read replaces the other.
    same_record: str | None = None
    #: Columns that SQL works out from a new row, which is called `fact`.
    computed: Mapping[str, str] = {}
    #: False if hooks or the status line supply the rows, which no parser can read again.
    is_from_transcripts: bool = True

    def statement(self, table: str, source: str, parser_version: int) -> str:
        """Build the upsert for the facts that the SELECT or VALUES `source` gives."""
        fields = self.fact.__struct_fields__
        version = {"parser_version": f"{parser_version:d}"} if self.same_record else {}
        extra = {**version, **self.computed}
        return (
            f"WITH fact ({', '.join(fields)}) AS ({source}) "
            f"INSERT INTO {table} AS old ({', '.join([*fields, *extra])}) "
            f"SELECT {', '.join(['*', *extra.values()])} FROM fact WHERE true "
            f"ON CONFLICT ({', '.join(self.key)}) {self._on_conflict([*fields, *version])}"
        )

    def _on_conflict(self, columns: list[str]) -> str:
        types = get_type_hints(self.fact, include_extras=True)
        changes = []
        for column in columns:
            if column not in self.key:
                merged = self._merged(column, getattr(types.get(column), "__metadata__", ()))
                if self.same_record:
                    merged = (
                        f"iif({self._replaces('excluded', 'old')}, excluded.{column}, {merged})"
                    )
                changes.append(f"{column} = {merged}")
        if not changes:
            return "DO NOTHING"
        # In a merge of databases, the older parser's reading can also come second.
        unless = f" WHERE NOT ({self._replaces('old', 'excluded')})" if self.same_record else ""
        return f"DO UPDATE SET {', '.join(changes)}{unless}"

    def _replaces(self, row: str, other: str) -> str:
        is_same = str(self.same_record).format(row, other)
        return f"{row}.parser_version > {other}.parser_version AND {is_same}"

    def _merged(self, column: str, marks: tuple[str, ...]) -> str:
        new, old = f"excluded.{column}", f"old.{column}"
        largest = f"coalesce(max({new}, {old}), {new}, {old})"
        if "least" in marks:
            return f"coalesce(min({new}, {old}), {new}, {old})"
        if "input count" in marks:
            more_final = "excluded.has_final_input - old.has_final_input"
            return f"CASE {more_final} WHEN 1 THEN {new} WHEN -1 THEN {old} ELSE {largest} END"
        if "largest" in marks or not self.rank:
            return largest
        rank = f"({', '.join(self.rank)})"
        return f"iif({rank.format('excluded')} < {rank.format('old')}, {new}, {old})"


_IS_PRINTED = f"({{0}}.doubt = {facts.PRINTED_DOUBT})"
# The output of `claude -p` has less than a transcript, so it replaces none, whichever parser read it.
_SAME_THREAD = f"{{0}}.thread_id = {{1}}.thread_id AND {_IS_PRINTED} <= {_IS_PRINTED.format('{1}')}"
_WHERE_IT_HAPPENED = (_IS_PRINTED, "{0}.at", "{0}.doubt", "{0}.thread_id", "{0}.place_id")

MERGES = {
    "sessions": Merge(
        facts.Session,
        ("session_id",),
        rank=("-{0}.title_rank", "coalesce({0}.title, '')"),
    ),
    "places": Merge(
        facts.Place, ("id",), rank=("{0}.entrypoint IS NULL", "coalesce({0}.entrypoint, '')")
    ),
    "threads": Merge(
        facts.Thread,
        ("id",),
        rank=("-coalesce(julianday({0}.ended_at), 0)", "-{0}.end_position"),
    ),
    "prompts": Merge(
        facts.Prompt,
        ("id",),
        rank=(
            "{0}.answered_at IS NULL",
            "{0}.copy_rank",
            "coalesce({0}.answered_at, '')",
            *_WHERE_IT_HAPPENED,
        ),
        same_record=_SAME_THREAD,
    ),
    "turns": Merge(
        facts.Turn,
        ("id",),
        # The terms after the position let a later read of a response replace an earlier read of it.
        rank=(
            "{0}.copy_rank",
            *_WHERE_IT_HAPPENED,
            "{0}.position",
            "-{0}.stream_ms",
            "{0}.api_ms IS NOT NULL",  # the rows after it can show that a latency is false
            "-coalesce({0}.api_ms, 0)",
            "-{0}.has_final_input",
            "-{0}.output_bytes",
            "-{0}.iterations",
            "-{0}.context_tokens",
        ),
        same_record=_SAME_THREAD,
        computed={"cost_usd": cost_sql("fact")},
    ),
    "later_rows": Merge(facts.LaterRow, ("id",)),
    "tool_calls": Merge(
        facts.ToolCall,
        ("id",),
        rank=(
            "{0}.status = 'pending'",
            "{0}.is_printed",
            "{0}.at",
            "{0}.wall_ms IS NULL",
            "coalesce({0}.wall_ms, 0)",
            "{0}.status",
            "-{0}.result_bytes",
            # The record that shows more of the call: its progress, its siblings, its input.
            "-{0}.is_reported",
            "-coalesce({0}.queue_ms, -1)",
            "-coalesce({0}.inferred_wait_ms, -1)",
            "-coalesce({0}.transcript_work_ms, -1)",
            "-{0}.lines_added - {0}.lines_removed",
        ),
        same_record="{0}.at = {1}.at AND {0}.status != 'pending' AND {0}.is_printed <= {1}.is_printed",
    ),
    "tool_results": Merge(
        facts.ToolResult, ("id",), ("coalesce({0}.at, '9')", "{0}.status", "{0}.session_id")
    ),
    "tool_timings": Merge(facts.ToolTiming, ("id",), is_from_transcripts=False),
    "permission_requests": Merge(
        facts.PermissionRequest, ("session_id", "at", "input_hash"), is_from_transcripts=False
    ),
    "limit_readings": Merge(
        facts.LimitReading,
        ("root_id", "hours", "resets_at", "used_rate"),
        is_from_transcripts=False,
    ),
    "stops": Merge(facts.Stop, ("session_id", "agent_id"), is_from_transcripts=False),
    "agent_calls": Merge(facts.AgentCall, ("session_id", "tool_call_id")),
    "task_endings": Merge(facts.TaskEnding, ("task_id", "at", "tool_use_id")),
    "pull_requests": Merge(facts.PullRequest, ("session_id", "repository", "number")),
    "compactions": Merge(facts.Compaction, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "api_failures": Merge(facts.ApiFailure, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "hook_runs": Merge(facts.HookRun, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "client_totals": Merge(
        facts.ClientTotal,
        ("id",),
        rank=("{0}.at", "{0}.place_id"),
    ),
    "client_usage": Merge(facts.ClientUsage, ("total_id", "model")),
    "context_items": Merge(facts.ContextItem, ("thread_id", "position", "id"), same_record="true"),
    "context_parts": Merge(facts.ContextPart, ("item_hash", "ordinal"), rank=("{0}.hash",)),
}


def values(column_count: int, row_count: int) -> str:
    """Build a VALUES clause with placeholders for that many rows."""
    row = f"({', '.join('?' * column_count)})"
    return f"VALUES {', '.join([row] * row_count)}"


@cache
def _statement(table: str, row_count: int, into: str, parser_version: int) -> str:
    rule = MERGES[table] if into == table else MERGES[table]._replace(computed={})
    return rule.statement(into, values(len(rule.fact.__struct_fields__), row_count), parser_version)


@cache
def _insertion(table: str, columns: tuple[str, ...], row_count: int) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) {values(len(columns), row_count)}"


def in_groups(rows: Sequence[Sequence[Any]]) -> Iterator[tuple[int, list[Any]]]:
    """Split rows into groups for one statement each. Yields the row count and the flat values."""
    start = 0
    for count in _ROWS_PER_STATEMENT:
        while len(rows) - start >= count:
            yield count, reduce(iadd, rows[start : start + count], [])
            start += count


def merge(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Store what the parser has read. After an upgrade, also keep it apart for retraction.py."""
    targets = [table]
    if rows and MERGES[table].is_from_transcripts and is_rereading(db):
        targets.append(reread_table(db, table))
    for count, bound in in_groups(rows):
        for into in targets:
            db.execute(_statement(table, count, into, resources.PARSER_VERSION), bound)


def is_rereading(db: sqlite3.Connection) -> bool:
    """Whether the files still have to be read again by this version's parser."""
    return int(schema.setting(db, "parser_version") or 0) < resources.PARSER_VERSION


def reread_table(db: sqlite3.Connection, table: str) -> str:
    """Name the table that holds only this parser's facts, and create it if need be."""
    rule, name = MERGES[table], f"reread_{resources.PARSER_VERSION}_{table}"
    columns = [*rule.fact.__struct_fields__, *["parser_version"] * bool(rule.same_record)]
    db.execute(
        f"CREATE TABLE IF NOT EXISTS {name} AS SELECT {', '.join(columns)} FROM {table} WHERE false"
    )
    db.execute(f"CREATE UNIQUE INDEX IF NOT EXISTS {name}_key ON {name} ({', '.join(rule.key)})")
    return name


def insert(
    db: sqlite3.Connection, table: str, columns: tuple[str, ...], rows: Sequence[Sequence[Any]]
) -> None:
    """Insert rows without merging. This is for derived rows, which never conflict."""
    for count, bound in in_groups(rows):
        db.execute(_insertion(table, columns, count), bound)
