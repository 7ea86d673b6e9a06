"""The usage-limit windows that are open now, in words for `ccwatch` and the report."""

from datetime import UTC, datetime, timedelta
from typing import Any

from ccwatch.query.run import Scope
from ccwatch.render.cells import last_part, total_cost
from ccwatch.render.page import Note, Notes
from ccwatch.utils import clock, zones

Row = dict[str, Any]

SPANS = {"5h": "Five-hour limit", "week": "Weekly limit"}

_HAS_LIMITS = """SELECT 1 FROM main.limit_readings
    UNION ALL SELECT 1 FROM main.api_failures WHERE usage_limit NOT NULL LIMIT 1"""
# An inferred window says nothing unless the limit was hit in it, or before.
_OPEN = """SELECT * FROM main.limits WHERE max(resets_at, coalesce(hit_resets_at, '')) > ?
    AND (coalesce(used_rate, guessed_rate) NOT NULL OR limit_hits) ORDER BY account, span"""


def open_windows(scope: Scope) -> list[Row]:
    """The rows of `limits` that are open now. Empty for anyone who has never been shown a limit."""
    return scope.rows(_OPEN, [clock.now()]) if scope.rows(_HAS_LIMITS) else []


def usage(window: Row) -> str:
    """How much of a window is used, such as `92% used`."""
    if window["used_rate"] is not None:
        return f"{window['used_rate']:.0%} used"
    if window["limit_hits"]:
        return "limit hit"
    if window["guessed_rate"] is not None:
        return f"about {window['guessed_rate']:.0%} used (a guess from your past limit hits)"
    return f"{total_cost(window['cost_usd'], window['unpriced_turns'])} used"


def outlook(window: Row) -> str:
    """When an open window resets, and whether the limit comes first."""
    words = f"resets {_when(window['hit_resets_at'] or window['resets_at'])}"
    if window["left_ms"] and not window["limit_hits"]:
        reached_at = clock.after(clock.now(), window["left_ms"])
        words += f"; at this pace you reach the limit {_when(reached_at)}"
    return words


def _when(at: str) -> str:
    local, now = zones.local(datetime.fromisoformat(at)), zones.local(datetime.now(UTC))
    if local.date() == now.date():
        return f"at {local:%H:%M}"
    return (
        f"on {local:%a} at {local:%H:%M}"
        if local - now < timedelta(days=6)
        else f"on {local:%d %b} at {local:%H:%M}"
    )


def notes(windows: list[Row]) -> Notes:
    """A block with one note for each open window."""
    has_accounts = len({window["account"] for window in windows}) > 1
    return Notes(
        "Usage limits",
        [
            Note(
                f"{SPANS[window['span']]}{f' of {name}' if has_accounts else ''}: {usage(window)}",
                lines=[f"It {outlook(window)}."],
                command=f"ccwatch show {window['window_id']}",
            )
            for window in windows
            for name in [last_part(window["account"])]
        ],
    )
