"""Spend by any mix of dimensions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.query.dimensions import BY_FILTER

#: Each name that `cost --by` takes, with its column and its SQL for a row `s` of spend.
DIMENSIONS = {
    "day": ("day", "date(at, 'localtime')"),
    "week": ("week", "date(at, 'localtime', '-6 days', 'weekday 1')"),
    "month": ("month", "strftime('%Y-%m', at, 'localtime')"),
} | {each.by or name: (each.column, each.expression) for name, each in BY_FILTER.items()}
#: The columns that spend_totals is too coarse for.
TURN_COLUMNS = {each.column for each in BY_FILTER.values() if each.level == "turn"}
_ALIASES = {name: each.by for name, each in BY_FILTER.items() if each.by}
COST_COLUMNS = (
    "turns cost_usd unlogged_usd undercount_usd unpriced_turns input_tokens output_tokens "
    "cache_write_5m_tokens cache_write_1h_tokens cache_read_tokens"
).split()
_PERIODS = ("day", "week", "month")
_MAX_UNPRICED_SHARE = 0.01


def known_sum(amounts: Iterable[float | None]) -> float | None:
    """Add up dollars as SQL does: None if none is known. The sum of no amounts is zero."""
    amounts = list(amounts)
    known = [usd for usd in amounts if usd is not None]
    return float(sum(known)) if known or not amounts else None


def is_comparable(rows: Sequence[Mapping[str, Any]]) -> bool:
    """Whether enough of the turns have a price for their cost to be compared."""
    unpriced, turns = (sum(row[name] for row in rows) for name in ("unpriced_turns", "turns"))
    return bool(unpriced <= _MAX_UNPRICED_SHARE * turns)


def cost_sql(by: Sequence[str]) -> str:
    """Build the SQL for spend grouped by `by`: in time order, then most expensive first."""
    by = list(dict.fromkeys(_ALIASES.get(name.replace("-", "_"), name) for name in by))
    for name in by:
        if name not in DIMENSIONS:
            hint = did_you_mean(name, list(DIMENSIONS)) or f" Choose from {', '.join(DIMENSIONS)}."
            raise UsageError(f"cannot group by {name!r}.{hint}")
    columns = [DIMENSIONS[name][0] for name in by]
    keys = "".join("{1} AS {0}, ".format(*DIMENSIONS[name]) for name in by)
    sums = ", ".join(f"sum({column}) AS {column}" for column in COST_COLUMNS)
    source = "spend s" if TURN_COLUMNS.intersection(columns) else "spend_totals s"
    grouping = f"GROUP BY {', '.join(columns)}" if by else ""
    order = ", ".join([*(name for name in by if name in _PERIODS), "cost_usd DESC", *columns])
    totals = f"SELECT {keys}{sums} FROM {source} {grouping}"
    if "prompt" not in by:
        return f"{totals} ORDER BY {order}"
    # From main: a prompt's turns can fall in a range that the prompt itself is outside.
    prompts = """SELECT id, at, session_id AS in_session_id, command AS typed FROM main.prompts"""
    others = "".join(
        f"{column}, " for column in columns if column not in ("prompt_id", "session_id", "command")
    )
    figures = ", ".join(COST_COLUMNS)
    return f"""SELECT {others} at AS prompt_at, {"" if "session" in by else "in_session_id AS"} session_id,
            typed AS command, {figures}, CAST(prompt_id AS TEXT) AS prompt_id
        FROM ({totals}) LEFT JOIN ({prompts}) ON id = prompt_id ORDER BY {order}"""
