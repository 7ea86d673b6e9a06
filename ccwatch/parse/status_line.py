"""Reads what Claude Code sends to a status line. It runs often, so it imports nothing heavy."""

from typing import Any, NamedTuple

_WINDOW_HOURS = {"five_hour": 5, "seven_day": 168}


class Limit(NamedTuple):
    """How much of a plan's usage limit is used, and when it resets."""

    hours: int
    used_rate: float
    #: Epoch seconds.
    resets_at: float | None


def _number(value: Any, *path: str, maximum: float) -> float | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, int | float) and 0 <= value <= maximum else None


def limits(payload: dict[str, Any]) -> list[Limit]:
    """Return the usage limits in the payload. Only subscribers have them."""
    found = []
    for name, hours in _WINDOW_HOURS.items():
        used = _number(payload, "rate_limits", name, "used_percentage", maximum=1000)
        resets_at = _number(payload, "rate_limits", name, "resets_at", maximum=1e10)
        if used is not None:
            found.append(Limit(hours, round(used / 100, 4), resets_at))
    return found


def context_rate(payload: dict[str, Any]) -> float | None:
    """Return the fraction of the context window in use, if the payload has it."""
    used = _number(payload, "context_window", "used_percentage", maximum=1000)
    return None if used is None else used / 100
