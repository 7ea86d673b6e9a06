"""Two breakdowns that add up exactly: what was paid for, and why the cost changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations
from math import prod
from typing import Any

from ccwatch.metrics.cost_parts import PARTS, parts_sql
from ccwatch.query.run import Scope

Rows = list[dict[str, Any]]
#: Prompts, turns, and the columns of `parts_sql`. Turns without a price are left out.
Usage = defaultdict[str, float]
#: A driver, and the numerator and denominator of the ratio that it stands for.
_Factor = tuple[str, float, float]

_PREMIUMS = ("long_context", "fast_mode", "region", "fees")
# A session's turns before its first recorded prompt count as one prompt.
_COUNTS = """
SELECT {key} AS key, count(*) AS turns, count(DISTINCT coalesce(prompt_id, session_id)) AS prompts
FROM turns WHERE cost_usd NOT NULL GROUP BY 1"""


def usage_by(scope: Scope, key: str) -> dict[Any, Usage]:
    """Return the selection's usage by `key`, an SQL expression over `at` and `session_id`."""
    found: dict[Any, Usage] = defaultdict(lambda: defaultdict(float))
    for row in scope.rows(parts_sql(key)) + scope.rows(_COUNTS.format(key=key)):
        found[row.pop("key")].update(row)
    return found


def usage(scope: Scope) -> Usage:
    """Return the usage of the whole selection."""
    return usage_by(scope, "NULL")[None]


def scaled_sum(usages: Iterable[Usage], factor: float) -> Usage:
    """Add up several usages, and multiply the sum by `factor`."""
    total: Usage = defaultdict(float)
    for each in usages:
        for name, amount in each.items():
            total[name] += amount * factor
    return total


def paid_for(used: Usage) -> Rows:
    """Return the cost of each part, largest first. Parts that cost nothing are left out."""
    total = sum(used[f"{part}_usd"] for part in PARTS)
    rows: Rows = [
        {"part": part, "cost_usd": usd, "share": usd / total}
        for part in PARTS
        if abs(usd := used[f"{part}_usd"]) > 1e-12
    ]
    return sorted(rows, key=lambda row: -row["cost_usd"])


def why_changed(before: Usage, now: Usage) -> Rows:
    """Split the change in cost among its drivers, largest first. Empty if either has no turns.

    Each part of the cost is a product of ratios. A ratio's effect depends on which others have
    changed already, so it gets its mean effect over every order (its Shapley value).
    """
    if not before["turns"] or not now["turns"]:
        return []
    change: dict[str, float] = defaultdict(float)
    for old, new in zip(_products(before), _products(now), strict=True):
        ratios = [_ratios(a, b) for a, b in zip(old, new, strict=True)]
        orders = list(permutations(range(len(ratios))))
        for order in orders:
            values = [ratio[0] for ratio in ratios]
            for nth in order:
                usd = prod(values)
                values[nth] = ratios[nth][1]
                change[old[nth][0]] += (prod(values) - usd) / len(orders)
    old_levels, new_levels = _levels(before), _levels(now)
    rows: Rows = [
        {"driver": name, "before": old_levels.get(name), "now": new_levels.get(name)}
        | {"change_usd": usd}
        for name, usd in change.items()
        if abs(usd) > 1e-12
    ]
    return sorted(rows, key=lambda row: -abs(row["change_usd"]))


def _products(used: Usage) -> Iterator[list[_Factor]]:
    """Yield each part of the cost as factors whose product is its dollars."""
    turns = used["turns"]
    volume: list[_Factor] = [
        ("prompts", used["prompts"], 1),
        ("turns_per_prompt", turns, used["prompts"]),
    ]
    for part in ("context", "output"):
        tokens = used[f"{part}_tokens"]
        yield [*volume, (part, tokens, turns), ("model_mix", used[f"{part}_usd"], tokens)]
    for part, driver, markup in (
        ("new_input", "new_input", "cache_lifetime"),
        ("rebuilds", "cache_misses", "cache_misses"),
    ):
        tokens, list_usd = used[f"{part}_tokens"], used[f"{part}_list_usd"]
        yield [
            *volume,
            (driver, tokens, turns),
            ("model_mix", list_usd, tokens),
            (markup, used[f"{part}_usd"], list_usd),
        ]
    yield [*volume, ("premiums", sum(used[f"{part}_usd"] for part in _PREMIUMS), turns)]


def _ratios(old: _Factor, new: _Factor) -> tuple[float, float]:
    """Return a factor's two values. One that is 0/0 in a period counts as unchanged."""
    known = [top / bottom for _, top, bottom in (old, new) if bottom] or [0.0]
    return known[0], known[-1]


def _levels(used: Usage) -> dict[str, float]:
    """Return the figure behind each driver that has one: a count, or tokens per turn."""
    turns = used["turns"]
    return {
        "prompts": used["prompts"],
        "turns_per_prompt": turns / used["prompts"],
        "cache_misses": used["rebuilds_tokens"] / turns,
        **{part: used[f"{part}_tokens"] / turns for part in ("context", "new_input", "output")},
    }
