"""How two sightings of one thing combine.

Every rule commutes and can be repeated, which is why neither the order of files nor the way they
are split into reads changes the tables.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from ccwatch import facts
from ccwatch.db.pricing import cost_sql
from ccwatch.resources import PARSER_VERSION

# SQLite journals each page once per statement, so one statement for many rows is a third quicker.
_ROWS_PER_STATEMENT = (128, 16, 1)
# Without an adapter, sqlite3 searches for one at every NULL. This one hands None back.
sqlite3.register_adapter(type(None), dict[None, None]().get)


class Merge(NamedTuple):
    fact: type[facts.Fact]
    key: tuple[str, ...]
    #: Expressions over a row `{0}`. The sighting with the lowest tuple supplies every column that
    #: no other rule names. Without a rank, those columns keep their largest value.
    rank: tuple[str, ...] = ()
    largest: tuple[str, ...] = ()
    least: tuple[str, ...] = ()
    #: For tables with a parser_version: when two sightings come from the same record.
    same_record: str | None = None
    #: Columns that SQL works out from a new row, which is called `fact`.
    computed: Mapping[str, str] = {}

    def statement(self, table: str, row_count: int) -> str:
        """The upsert of that many facts, whose fields are bound one after another."""
        fields = self.fact.__struct_fields__
        row = f"({', '.join('?' * len(fields))})"
        version = {"parser_version": str(PARSER_VERSION)} if self.same_record else {}
        extra = {**version, **self.computed}
        return (
            f"WITH fact ({', '.join(fields)}) AS (VALUES {', '.join([row] * row_count)}) "
            f"INSERT INTO {table} AS old ({', '.join([*fields, *extra])}) "
            f"SELECT {', '.join(['*', *extra.values()])} FROM fact WHERE true "
            f"ON CONFLICT ({', '.join(self.key)}) {self._on_conflict([*fields, *version])}"
        )

    def _on_conflict(self, columns: list[str]) -> str:
        rank = f"({', '.join(self.rank)})"
        wins = f"{rank.format('excluded')} < {rank.format('old')}"
        changes = []
        for column in columns:
            new, old = f"excluded.{column}", f"old.{column}"
            if column in self.key:
                continue
            if column in self.least:
                merged = f"coalesce(min({new}, {old}), {new}, {old})"
            elif column in self.largest or not self.rank:
                merged = f"coalesce(max({new}, {old}), {new}, {old})"
            else:
                merged = f"iif({wins}, {new}, {old})"
            if self.same_record:
                reread = f"excluded.parser_version > old.parser_version AND {self.same_record}"
                merged = f"iif({reread}, {new}, {merged})"
            changes.append(f"{column} = {merged}")
        return f"DO UPDATE SET {', '.join(changes)}" if changes else "DO NOTHING"


def _fields(fact: type[facts.Fact], first: str, last: str) -> tuple[str, ...]:
    fields = fact.__struct_fields__
    return fields[fields.index(first) : fields.index(last) + 1]


_SAME_THREAD = "excluded.thread_id = old.thread_id"
_WHERE_IT_HAPPENED = ("{0}.at", "{0}.doubt", "{0}.thread_id", "{0}.place_id")

MERGES = {
    "sessions": Merge(
        facts.Session,
        ("session_id",),
        rank=("-{0}.title_rank", "coalesce({0}.title, '')"),
        largest=("route",),
    ),
    "places": Merge(facts.Place, ("id",), least=("at",)),
    "threads": Merge(
        facts.Thread,
        ("id",),
        rank=("-coalesce(julianday({0}.ended_at), 0)", "-{0}.end_position"),
        largest=_fields(facts.Thread, "role", "reported_status"),
        least=("started_at",),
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
            "-coalesce({0}.api_ms, -1)",
            "-{0}.iterations",
            "-{0}.context_tokens",
        ),
        largest=("region", "stop_reason", *_fields(facts.Turn, "input_tokens", "thinking_blocks")),
        same_record=_SAME_THREAD,
        computed={"cost_usd": cost_sql("fact")},
    ),
    "later_rows": Merge(facts.LaterRow, ("id",)),
    "tool_calls": Merge(
        facts.ToolCall,
        ("id",),
        rank=(
            "{0}.status = 'pending'",
            "{0}.at",
            "{0}.wall_ms IS NULL",
            "coalesce({0}.wall_ms, 0)",
            "{0}.status",
            "-{0}.result_bytes",
        ),
        largest=("inferred_wait_ms",),
        same_record="excluded.at = old.at AND excluded.status != 'pending'",
    ),
    "tool_timings": Merge(facts.ToolTiming, ("id",), least=("at", "ended_at")),
    "permission_requests": Merge(facts.PermissionRequest, ("session_id", "at", "input_hash")),
    "limit_readings": Merge(
        facts.LimitReading, ("root_id", "hours", "resets_at", "used_rate"), least=("at",)
    ),
    "stops": Merge(facts.Stop, ("session_id", "agent_id")),
    "agent_calls": Merge(facts.AgentCall, ("session_id", "tool_call_id")),
    "task_endings": Merge(facts.TaskEnding, ("task_id", "at", "tool_use_id")),
    "compactions": Merge(facts.Compaction, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "api_failures": Merge(facts.ApiFailure, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "hook_runs": Merge(facts.HookRun, ("id",), _WHERE_IT_HAPPENED, same_record=_SAME_THREAD),
    "client_totals": Merge(
        facts.ClientTotal,
        ("id",),
        rank=("{0}.at", "{0}.place_id"),
        largest=("api_ms", "tool_ms"),
        least=("resumed_at",),
    ),
    "client_usage": Merge(facts.ClientUsage, ("total_id", "model")),
    "context_items": Merge(facts.ContextItem, ("thread_id", "position", "id"), same_record="true"),
    "context_parts": Merge(facts.ContextPart, ("item_hash", "ordinal"), rank=("{0}.hash",)),
}


@cache
def _statement(table: str, row_count: int) -> str:
    return MERGES[table].statement(table, row_count)


@cache
def _insertion(table: str, column_count: int, row_count: int) -> str:
    row = f"({', '.join('?' * column_count)})"
    return f"INSERT INTO {table} VALUES {', '.join([row] * row_count)}"


def in_groups(rows: Sequence[Sequence[Any]]) -> Iterator[tuple[int, list[Any]]]:
    start = 0
    for count in _ROWS_PER_STATEMENT:
        while len(rows) - start >= count:
            yield count, [*chain(*rows[start : start + count])]
            start += count


def merge(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    for count, values in in_groups(rows):
        db.execute(_statement(table, count), values)


def insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """For derived rows, which meet no earlier sighting."""
    for count, values in in_groups(rows):
        db.execute(_insertion(table, len(values) // count, count), values)
