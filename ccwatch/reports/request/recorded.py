"""A recorded turn as a request, from the stored rows alone."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ccwatch import config
from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.facts import Turn
from ccwatch.ingest import catch_up
from ccwatch.metrics.attribution.records import UNRECORDED_PREAMBLE
from ccwatch.parse.requests import (
    CURRENT,
    HISTORY,
    RESULT,
    SYSTEM,
    TOOL,
    UNATTRIBUTED,
    Part,
    Request,
)
from ccwatch.query.filters import Filters, find_session
from ccwatch.query.run import Scope, open_scope
from ccwatch.render.cells import count_of
from ccwatch.reports.context.steps import Component, at_turn
from ccwatch.reports.request.sizes import Ratio

_KINDS = {
    "tool definition": TOOL,
    "system prompt": SYSTEM,
    "unattributed": UNATTRIBUTED,
    **dict.fromkeys(["tool result", "file read", "repeated read", "agent result"], RESULT),
}
# Claude Code sends it so that there is always a deferred tool. Nobody can call or remove it.
_PLACEHOLDER = "DeferredToolPlaceholder"
_TURN = f"SELECT {', '.join(Turn.__struct_fields__)} FROM turns WHERE id = ?"
# A subagent's turns count only where there are no others, as in its own file.
_CONVERSATION = """
SELECT id FROM (
    SELECT id, at, position, rank() OVER (ORDER BY agent_type IS NOT 'main') AS place
    FROM turns WHERE position AND context_tokens AND (?1 IS NULL OR session_id = ?1)
) WHERE place = 1 ORDER BY at, position"""
_CALLS = """
SELECT tool_use_id, tool FROM turns t JOIN tool_calls ON turn_id = t.id
WHERE t.thread_id = ? AND t.at <= ?"""
_REBUILD = (
    "SELECT cause, NULL AS changed, rebuilt_tokens, excess_usd FROM rebuilds WHERE turn_id = ?"
)
_LATEST_MODEL = "SELECT model FROM turn_totals WHERE agent_type = 'main' ORDER BY at DESC LIMIT 1"
_PREAMBLES = """
SELECT sum(loads * (SELECT sum(bytes) FROM context_parts WHERE item_hash = t.hash)), sum(entered_tokens)
FROM context_totals t
WHERE kind = 'preamble' AND thread_id IN (
    SELECT thread_id FROM turn_totals GROUP BY 1 HAVING min(model) = ?1 AND max(model) = ?1
    ORDER BY max(at) DESC LIMIT 50
)"""


@contextmanager
def transcript(home: Home, path: str) -> Iterator[Scope]:
    """Read one transcript into a temporary database, and yield a scope over it."""
    if not os.path.isfile(path):
        raise UsageError(f"{path}: no such file")
    with tempfile.TemporaryDirectory(prefix="ccwatch-") as folder:
        temporary = Home.find(folder)
        own = config.load(home)
        settings = config.Config(
            prices=own.prices, discount=own.discount, fetched_prices=own.fetched_prices
        )
        catch_up.catch_up(temporary, settings, [config.real_path(path)])
        with open_scope(temporary, Filters()) as scope:
            if not scope.result(_CONVERSATION, [None], limit=1).rows:
                raise UsageError(f"{path} holds no turn of a Claude Code transcript")
            yield scope


def nth_turn(scope: Scope, session_id: str | None, number: int) -> int:
    """Return the id of the main conversation's nth turn. 1 is the first and -1 the last."""
    turns = [turn_id for (turn_id,) in scope.result(_CONVERSATION, [session_id]).rows]
    if not 0 < abs(number) <= len(turns):
        raise UsageError(f"no turn {number}: the conversation has {count_of(len(turns), 'turn')}")
    return int(turns[number - (number > 0)])


def find_turn(scope: Scope, reference: str, number: int) -> int:
    """Return a turn's id, given a message id, or a session id and a turn number."""
    if found := scope.result("SELECT id FROM turns WHERE message_id = ?", [reference]).rows:
        if len(found) > 1:
            raise UsageError(f"several turns have the id {reference}: name one as SESSION:NUMBER")
        return int(found[0][0])
    return nth_turn(scope, find_session(scope.db, reference), number)


def _parts(components: list[Component]) -> list[Part]:
    """Return the parts in the order that decides their price: preamble, history, then new text."""
    parts: dict[tuple[int, str], Part] = {}
    for source, tokens, new_tokens in components:
        kind = _KINDS.get(source.kind, HISTORY)
        name = f"{source.kind}: {source.name}".removesuffix(": ")
        if source.name == _PLACEHOLDER:
            kind = HISTORY
        if kind in (TOOL, SYSTEM):
            name = source.name or "system"
            part = Part(name, kind, source.bytes, 0, source.server, source.prose_bytes)
            part.tokens = tokens
            parts[kind == SYSTEM, name] = part
            continue
        if source[:2] == UNRECORDED_PREAMBLE[:2]:
            parts[0, name] = Part(source.name, kind, tokens=tokens)
            continue
        for place, share in ((2, tokens - new_tokens), (3, new_tokens)):
            is_current = place == 3 and source.kind == "prompt"
            part = parts.setdefault((place, name), Part(name, CURRENT if is_current else kind))
            part.tokens = (part.tokens or 0) + share
    for (place, name), part in parts.items():
        if place == 3 and parts[2, name].tokens:
            part.name += " (new)"
    ordered = sorted(parts.items(), key=lambda item: item[0][0])
    return [part for _, part in ordered if part.tokens or part.is_floor]


def request(scope: Scope, turn_id: int, source: str) -> Request:
    """Rebuild a recorded turn as a request."""
    turn = Turn(*scope.result(_TURN, [turn_id]).rows[0])
    found = Request(
        source,
        turn,
        _parts(at_turn(scope, turn_id)),
        calls=dict(scope.result(_CALLS, [turn.thread_id, turn.at]).rows),
        stored_rebuilds=scope.rows(_REBUILD, [turn_id]),
        caveats=["The total is as billed; each share of it is from the growth between turns."],
    )
    if not any(part.is_floor for part in found.parts):
        found.caveats.append(
            "This transcript does not hold the system prompt and the tools. To see them, use: "
            "ccwatch request capture"
        )
    return found


def usual(home: Home, model: str | None) -> tuple[str | None, Ratio | None]:
    """Return a model (default: the latest used) and its recent bytes per token.

    The ratio comes from system prompts and tools. This neither creates a database nor ingests.
    """
    if not catch_up.read_state(home, config.load(home)).is_readable:
        return model, None
    with open_scope(home, Filters()) as scope:
        model = model or next((name for (name,) in scope.result(_LATEST_MODEL).rows), None)
        ((size, tokens),) = scope.result(_PREAMBLES, [model]).rows
    return model, Ratio(size / tokens, f"as in your recent turns of {model}") if tokens else None
