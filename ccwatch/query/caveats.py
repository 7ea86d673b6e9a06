"""The caveats that apply to a result with dollars in it."""

import json
import sqlite3
from pathlib import Path

from ccwatch.errors import did_you_mean
from ccwatch.query.filters import Selection
from ccwatch.render.cells import count_of

_DOUBTFUL = """
SELECT model, max(cost_usd IS NULL), sum(unpriced_turns), sum(undercounted_turns) FROM spend_totals
WHERE (cost_usd IS NULL OR unpriced_turns OR undercounted_turns) AND {}
GROUP BY model ORDER BY model"""
_MOST_MODELS = 10


def about_cost(db: sqlite3.Connection, config: Path, *, agents_only: bool) -> list[str]:
    rows = db.execute(
        _DOUBTFUL.format("agent_type != 'main'" if agents_only else "true")
    ).fetchall()
    caveats = [
        _unpriced(model, turns, config) for model, is_null, turns, _ in rows if is_null or turns
    ]
    if len(caveats) > _MOST_MODELS:
        caveats[_MOST_MODELS:] = ["More models have no price: see ccwatch query cost-by-model."]
    if undercounted := sum(row[3] for row in rows):
        caveats.append(
            f"Cost is a lower bound: the client never wrote the final output count of "
            f"{count_of(undercounted, 'turn')}."
        )
    return caveats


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


def _unpriced(model: str, turns: int, config: Path) -> str:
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
