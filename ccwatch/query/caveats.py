"""Caveats for results that show costs: unpriced models and missing output counts."""

import json
import sqlite3
from collections.abc import Sequence
from math import isclose
from pathlib import Path
from typing import NamedTuple

from ccwatch.errors import did_you_mean
from ccwatch.query.cost import DIMENSIONS, TURN_COLUMNS
from ccwatch.query.dimensions import BY_FILTER, is_in_family
from ccwatch.query.filters import Selection
from ccwatch.query.result import Result
from ccwatch.render.cells import count_of, dollars, is_noticeable

_MAX_MODELS = 10
#: The columns that say which spend a row of a result is about, and their SQL in spend_totals.
_KEYS = {column: sql for column, sql in DIMENSIONS.values() if column not in TURN_COLUMNS} | {
    "subagent_type": "agent_type"
}
_RUN_TURNS = """(
    SELECT CAST(run.id AS TEXT) AS run_id, tool_use_id, t.agent_type, t.session_id, t.model,
        t.cost_usd, t.undercount_usd, t.cost_usd IS NULL AS unpriced_turns
    FROM agent_invocations run CROSS JOIN main.turns t
        ON t.thread_id = run.thread_id AND t.invocation_id = run.id
)"""
_SPEND = """
SELECT model, total(cost_usd), total(undercount_usd), max(cost_usd IS NULL OR unpriced_turns),
    sum(unpriced_turns) {keys}
FROM {source} GROUP BY model {keys}"""
_IS_UNPRICED = "(cost_usd IS NULL OR unpriced_turns)"
_ANY_INCOMPLETE = f"SELECT 1 FROM spend_totals WHERE {_IS_UNPRICED} OR undercount_usd LIMIT 1"


class _Spend(NamedTuple):
    model: str
    cost_usd: float
    undercount_usd: float
    has_unpriced: bool
    unpriced_turns: int


def about_cost(db: sqlite3.Connection, config: Path) -> list[str]:
    """Return the caveats for all the spend that the filters select."""
    spend = [*map(_Spend._make, db.execute(_SPEND.format(source="spend_totals", keys="")))]
    return _unpriced(spend, config) + _undercount(*_sums(spend))


def about_result(db: sqlite3.Connection, config: Path, result: Result) -> list[str]:
    """Return the caveats for the spend in a result's rows.

    That can be less than the filters select, for example with a limit.
    """
    costs = [column for column in result.columns if column.endswith("cost_usd")]
    if not (result.rows and costs and db.execute(_ANY_INCOMPLETE).fetchone()):
        return []
    if {"cost_usd", "undercount_usd"} <= set(result.columns):
        spend = _spend_in(db, result, _IS_UNPRICED)
        undercount = _undercount(
            _total(result, "cost_usd"),
            _total(result, "undercount_usd"),
            with_amount="resets_at" not in result.columns,  # the windows of limits overlap
        )
    else:
        spend = _spend_in(db, result)
        cost_usd, undercount_usd = _sums(spend)
        shown_usd = _total(result, costs[0])
        # An average, or a part of a key's spend, is too low by about the same share.
        # For any other result the share is unknown.
        is_whole = isclose(shown_usd, cost_usd, rel_tol=0.01)
        is_part = shown_usd and _KEYS.keys() & result.columns
        undercount = (
            _undercount(cost_usd, undercount_usd, with_amount=is_whole)
            if is_whole or is_part
            else []
        )

    if "unpriced_turns" in result.columns and any(row.unpriced_turns for row in spend):
        is_all_priced = not any(row["unpriced_turns"] or row[costs[0]] is None for row in result)
        if is_all_priced:  # unlogged spend has no turns, so it may still be unpriced
            spend = [row for row in spend if not row.unpriced_turns]
    return _unpriced(spend, config) + undercount


def about_last_use(db: sqlite3.Connection, before: str) -> list[str]:
    """Point to the last day with a turn before a stored time, to explain a period without any."""
    query = "SELECT date(max(at), 'localtime') FROM main.turn_totals WHERE at < ?"
    (day,) = db.execute(query, [before]).fetchone()
    return [f"The last turn before that was on {day}: ccwatch report --week {day}"] if day else []


def about_unknown_names(db: sqlite3.Connection, selection: Selection) -> list[str]:
    """Name the filter values that match nothing, to explain an empty result.

    This is not an error, because a script may ask before an agent's first run.
    """
    caveats = []
    for name, given in selection.chosen().items():
        if name in ("project", "session", "prompt"):
            continue  # an unknown one has already raised an error
        known = known_values(db, name)
        if given in known or (name == "model" and any(is_in_family(each, given) for each in known)):
            continue
        if name == "pr" and any(each.endswith(given) for each in known):
            continue
        containing = [each for each in known if given.lower() in each.lower()]
        hint = did_you_mean(given, containing, 0) or did_you_mean(given, known)
        caveats.append(
            f"No {BY_FILTER[name].column.replace('_', ' ')} {given!r} has been seen.{hint}"
        )
    return caveats


def known_values(db: sqlite3.Connection, name: str) -> list[str]:
    """Return the values that a dimension has anywhere in the database."""
    dimension = BY_FILTER[name]
    sources = {
        "place": ["place_details"],
        "total": ["turn_totals", "agent_invocations"],
        "turn": ["spend"],
    }
    query = " UNION ".join(
        f"SELECT DISTINCT {dimension.expression} FROM main.{source} s"
        for source in sources[dimension.level]
    )
    return [str(value) for (value,) in db.execute(query) if value]


def _source_and_keys(columns: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Return the relation that holds a result's spend, and the SQL of its key columns."""
    keys = {name: sql for name, sql in _KEYS.items() if name in columns}
    if "tool_use_id" in columns and "agent_type" in columns:
        names = [name for name in ("tool_use_id", "agent_type", "session_id") if name in columns]
        return _RUN_TURNS, {name: name for name in (["run_id"] if "run_id" in columns else names)}
    # A session or a limit's window is shown with one project, but can have spent in several.
    if "session_id" in keys or "resets_at" in columns:
        keys = {name: sql for name, sql in keys.items() if name not in ("project", "cwd")}
    return "spend_totals", keys


def _spend_in(db: sqlite3.Connection, result: Result, condition: str = "true") -> list[_Spend]:
    """Add up the selected spend that meets `condition` and belongs to a row of `result`."""
    source, keys = _source_and_keys(result.columns)
    if not db.execute(f"SELECT 1 FROM {source} s WHERE {condition}").fetchone():
        return []
    shown = set(zip(*map(result.column, keys), strict=True)) or {()}
    values = []
    if keys:  # an optimisation: the exact match is below
        first = next(iter(keys.values()))
        condition += f" AND ({first} IS NULL OR {first} IN (SELECT value FROM json_each(?)))"
        # A user's query can select a run's id as the number that is stored.
        values.append(json.dumps([str(key[0]) for key in shown if isinstance(key[0], (str, int))]))
    if "run_id" in keys:  # a run always has an id, so that match was exact
        keys, shown = {}, {()}
    query = _SPEND.format(
        source=f"{source} s WHERE {condition}", keys="".join(f", {sql}" for sql in keys.values())
    )
    width = len(_Spend._fields)
    return [_Spend._make(row[:width]) for row in db.execute(query, values) if row[width:] in shown]


def _sums(spend: list[_Spend]) -> tuple[float, float]:
    return sum(row.cost_usd for row in spend), sum(row.undercount_usd for row in spend)


def _total(result: Result, column: str) -> float:
    """Add up a column's numbers. A user's query can put other values there too."""
    return sum(value for value in result.column(column) if isinstance(value, (int, float)))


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
            "Run `ccwatch prices update` to look for it in a public table. "
            f"Or add its rates, in dollars per million tokens, to {config}:",
            "[[prices]]",
            f"model = {json.dumps(model)}",
            *(f"{rate} = ?" for rate in rates),
        ]
    )
