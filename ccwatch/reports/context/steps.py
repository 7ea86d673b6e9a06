"""The context turn by turn."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch.errors import UsageError
from ccwatch.metrics import segments
from ccwatch.metrics.attribution.growth import Growth
from ccwatch.metrics.attribution.records import HOW, SPLIT, Change, Source, Turn
from ccwatch.query.context_totals import selected_segments
from ccwatch.query.result import Result
from ccwatch.query.run import Scope
from ccwatch.reports.context.parts import Part, Parts

# Dozens of each enter at once, so a step gives their sum.
_LISTED = ("tool definition", "deferred tool", "skill listing", "agent listing")


class Step(NamedTuple):
    """One turn, with the changes to the context before it."""

    thread_id: int
    turn: Turn
    #: They add up to the change in the context's size; a segment's first turn starts from nothing.
    changes: list[Change]
    #: Valid until the next step is taken.
    sizes: dict[Source, int]


class Component(NamedTuple):
    """One part of a turn's prompt."""

    part: Part
    tokens: int
    #: How many of them entered just before this turn.
    new_tokens: int


def walk(scope: Scope, thread_ids: list[int]) -> Iterator[Step]:
    """Yield the selected turns of those threads, each thread's in order."""
    for thread_id, segment, chosen in selected_segments(scope.db, thread_ids):
        growth = Growth(segment)
        for turn, changes in growth:
            if turn.id in chosen:
                yield Step(thread_id, turn, changes, growth.sizes)


def at_turn(scope: Scope, turn_id: int) -> list[Component]:
    """Return what one turn's prompt held. The tokens add up to its context size."""
    query = f"SELECT thread_id, {segments.POSITION} FROM main.turns t WHERE id = ?"
    for thread_id, position in scope.db.execute(query, [turn_id]).fetchall():
        for segment in segments.around(scope.db, thread_id, [position]):
            growth = Growth(segment)
            for turn, changes in growth:
                if turn.id == turn_id:
                    return _components(Parts(scope.db), growth.sizes, changes)
    raise UsageError("no such turn")


def _components(parts: Parts, sizes: dict[Source, int], changes: list[Change]) -> list[Component]:
    new: Counter[Source] = Counter()
    for source, tokens, _ in changes:
        new[source] += max(tokens, 0)
    return [
        Component(part, tokens, round(tokens * min(new[source] / size, 1)))
        for source, size in sizes.items()
        if size
        for part, tokens, _ in parts.of(source, size)
    ]


def listing(scope: Scope) -> Result:
    """Return one row for each source that changed before each turn."""
    threads = scope.result("SELECT DISTINCT thread_id FROM spend_totals WHERE turns").rows
    parts = Parts(scope.db)
    rows = []
    for thread_id, turn, changes, _ in walk(scope, [thread_id for (thread_id,) in threads]):
        named: Counter[tuple[str, str, str]] = Counter()
        for source, tokens, how in changes:
            for part, share, _ in parts.of(source, tokens):
                name = "" if part.kind in _LISTED else part.name
                named[part.kind, name, HOW[max(how, SPLIT) if part.bytes else how]] += share
        where = (turn.at, turn.agent_type, turn.context_tokens)
        rows += [
            (*where, tokens, kind, name, how, turn.id, thread_id)
            for (kind, name, how), tokens in named.items()
            if tokens
        ]
    rows.sort(key=lambda row: row[0])
    columns = ["at", "agent_type", "context_tokens", "change_tokens", "kind", "name", "how"]
    # As text: JavaScript would round numbers of this size.
    return Result([*columns, "turn", "thread"], [(*row[:-2], *map(str, row[-2:])) for row in rows])
