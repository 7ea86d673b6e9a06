"""Two profiles, or two groups of them, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ccwatch.metrics.wall_clock import PARTS
from ccwatch.reports.profile.figures import Profile

_FIGURES = (
    "critical_path_s estimated_token_cost_usd turns tool_calls subagent_calls total_output_tokens "
    "cache_creation_tokens cache_read_tokens api_error_count compaction_count lines_added lines_removed"
).split()


@dataclass
class Comparison:
    """The figures of two profiles, or two groups of profiles."""

    a: str
    b: str
    #: How many profiles each side's mean is over.
    a_runs: int
    b_runs: int
    #: Each has `figure`, `a`, `b`, `change` and `change_rate`.
    rows: list[dict[str, Any]]
    caveats: list[str]


def _values(profile: Profile) -> dict[str, float]:
    figures = profile.figures
    return {
        "wall_time_s": figures["wall_time_s"],
        **{f"{part}_s": figures["wall_breakdown_s"][part] for part in PARTS},
        **{name: figures[name] for name in _FIGURES},
    }


def compare(a: str, first: Sequence[Profile], b: str, second: Sequence[Profile]) -> Comparison:
    """Compare the mean figures of two groups. Cost is left out if any model has no price."""
    sides = [[_values(profile) for profile in side] for side in (first, second)]
    rows = []
    is_priced = not any(each.figures["cost_uncovered_models"] for each in (*first, *second))
    for name in (name for name in sides[0][0] if is_priced or not name.endswith("_usd")):
        old, new = (fmean(values[name] for values in side) for side in sides)
        rate = new / old - 1 if old else None
        rows.append({"figure": name, "a": old, "b": new, "change": new - old, "change_rate": rate})
    caveats = dict.fromkeys(caveat for profile in (*first, *second) for caveat in profile.caveats)
    return Comparison(a, b, len(first), len(second), rows, list(caveats))
