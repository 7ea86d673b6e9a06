"""The caveats that apply to a result with dollars in it."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

from ccwatch.errors import did_you_mean
from ccwatch.query.cost import DIMENSIONS
from ccwatch.query.filters import Selection
from ccwatch.query.result import Result
from ccwatch.render.cells import count_of, dollars, is_noticeable

_MAX_MODELS = 10
#: The columns that say which spend a row of a result is about, and their SQL in spend_totals.
_KEYS = {column: sql for column, sql in DIMENSIONS.values() if column != "prompt_id"} | {
    "subagent_type": "agent_type"
}
_RUN_TURNS = """(
    SELECT tool_use_id, t.agent_type, t.session_id, t.model, t.cost_usd, t.undercount_usd,
        t.cost_usd IS NULL AS unpriced_turns
    FROM agent_invocations run CROSS JOIN main.turns t
        ON t.thread_id = run.thread_id AND t.invocation_id = run.id
)"""
_SPEND = """
SELECT model, total(cost_usd), total(undercount_usd), max(cost_usd IS NULL OR unpriced_turns),
    sum(unpriced_turns) {keys}
FROM {source} GROUP BY model {keys}"""
_IS_ANY_DOUBTFUL = """
SELECT 1 FROM spend_totals WHERE cost_usd IS NULL OR unpriced_turns OR undercount_usd LIMIT 1"""


class _Spend(NamedTuple):
    model: str
    cost_usd: float
    undercount_usd: float
    has_unpriced: bool
    unpriced_turns: int


def about_cost(db: sqlite3.Connection, config: Path) -> list[str]:
    """The caveats of all the selected spend."""
    if not db.execute(_IS_ANY_DOUBTFUL).fetchone():
        return []
    spend = [row for row, _ in _spend(db, "spend_totals", [])]
    return _unpriced(spend, config) + _undercount(*_sums(spend))


def about_result(db: sqlite3.Connection, config: Path, result: Result) -> list[str]:
    """The caveats of the spend in a result's rows, which can be less than the filters select."""
    costs = [column for column in result.columns if column.endswith("cost_usd")]
    if not (result.rows and costs and db.execute(_IS_ANY_DOUBTFUL).fetchone()):
        return []
    source, keys = _source_and_keys(result.columns)
    shown = {tuple(row[name] for name in keys) for row in result}
    grouped = _spend(db, source, keys.values())
    spend = [row for row, key in grouped if key in shown]
    cost_usd, undercount_usd = _sums(spend)
    shown_usd = _total(result, costs[0])

    if {"cost_usd", "undercount_usd"} <= set(result.columns):
        # Rows can overlap, as five-hour and weekly windows do, so the selection is the limit.
        missing_usd = _total(result, "undercount_usd")
        most_usd = _sums([row for row, _ in grouped])[1]
        scale = min(most_usd / missing_usd, 1) if missing_usd else 1
        undercount = _undercount(_total(result, "cost_usd") * scale, missing_usd * scale)
    elif isclose(shown_usd, cost_usd, rel_tol=0.01):
        undercount = _undercount(cost_usd, undercount_usd)
    elif keys and shown_usd:  # averages, or a part of each key's spend
        undercount = _undercount(cost_usd, undercount_usd, with_amount=False)
    else:
        undercount = []

    is_all_priced = "unpriced_turns" in result.columns and not any(
        row["unpriced_turns"] or row[costs[0]] is None for row in result
    )
    if is_all_priced:  # but for unlogged spend, which has no turns to count
        spend = [row for row in spend if not row.unpriced_turns]
    return _unpriced(spend, config) + undercount


def about_unknown_names(db: sqlite3.Connection, selection: Selection) -> list[str]:
    """Why a result may be empty. It is no error: a script may ask before an agent's first run."""
    caveats = []
    for column, given in (("agent_type", selection.agent), ("model", selection.model)):
        query = " UNION ".join(
            f"SELECT {column} FROM main.{table}" for table in ("turn_totals", "agent_invocations")
        )
        known = [name for (name,) in db.execute(query) if name] if given else []
        if given and given not in known:
            hint = did_you_mean(
                given, [name for name in known if given.lower() in name.lower()] or known, 0.3
            )
            caveats.append(f"No {column.replace('_', ' ')} {given!r} has been seen.{hint}")
    return caveats


def _source_and_keys(columns: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The relation that holds a result's spend, and the SQL there of each column that names a row."""
    keys = {name: sql for name, sql in _KEYS.items() if name in columns}
    if "tool_use_id" in columns and "agent_type" in columns:
        names = [name for name in ("tool_use_id", "agent_type", "session_id") if name in columns]
        return _RUN_TURNS, {name: name for name in names}
    # A session or a limit's window is shown with one project, but can have spent in several.
    if "session_id" in keys or "resets_at" in columns:
        keys = {name: sql for name, sql in keys.items() if name not in ("project", "cwd")}
    return "spend_totals", keys


def _spend(
    db: sqlite3.Connection, source: str, keys: Iterable[str]
) -> list[tuple[_Spend, tuple[Any, ...]]]:
    query = _SPEND.format(source=source, keys="".join(f", {sql}" for sql in keys))
    width = len(_Spend._fields)
    return [(_Spend._make(row[:width]), row[width:]) for row in db.execute(query)]


def _sums(spend: list[_Spend]) -> tuple[float, float]:
    return sum(row.cost_usd for row in spend), sum(row.undercount_usd for row in spend)


def _total(result: Result, column: str) -> float:
    """A user's query can put anything in a column."""
    index = result.columns.index(column)
    return sum(row[index] for row in result.rows if isinstance(row[index], int | float))


def _undercount(cost_usd: float, undercount_usd: float, *, with_amount: bool = True) -> list[str]:
    if not is_noticeable(undercount_usd, cost_usd):
        return []
    share = f"{undercount_usd / cost_usd:,.0%}" if cost_usd > 0 else ""
    amount = dollars(undercount_usd) + (f" ({share})" if share else "")
    return [
        f"Cost is a lower bound: about {amount if with_amount or not share else share} more went "
        "to output whose final count the client never wrote."
    ]


def _unpriced(spend: list[_Spend], config: Path) -> list[str]:
    turns: dict[str, int] = {}
    for row in spend:
        if row.has_unpriced:
            turns[row.model] = turns.get(row.model, 0) + row.unpriced_turns
    caveats = [_no_price(model, turns[model], config) for model in sorted(turns)]
    if len(caveats) > _MAX_MODELS:
        caveats[_MAX_MODELS:] = ["More models have no price: see ccwatch query cost-by-model."]
    return caveats


def _no_price(model: str, turns: int, config: Path) -> str:
    rates = ("input", "output", "cache_write_5m", "cache_write_1h", "cache_read")
    left_out = count_of(turns, "turn") if turns else "its use"
    return "\n  ".join(
        [
            f"No price for {model}, so the cost leaves out {left_out}. "
            f"Add its rates, in dollars per million tokens, to {config}:",
            "[[prices]]",
            f"model = {json.dumps(model)}",
            *(f"{rate} = ?" for rate in rates),
        ]
    )
