"""The sample plan's usage limits, so that hits and readings follow from the work done."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ccwatch.demo.transcript_writer import Json

_FIVE_HOUR_USD = 9.0
_WEEK_USED_PERCENT = 81


@dataclass
class _Window:
    resets_at: datetime
    last_used_at: datetime
    usd: float = 0


class Allowance:
    """Adds up spend in five-hour windows. Spend must arrive in order of time."""

    def __init__(self) -> None:
        """Start with nothing used."""
        self._windows: list[_Window] = []

    def spend(self, at: datetime, usd: float) -> None:
        """Add a turn's cost, opening a window if none is open."""
        if not self._windows or at >= self._windows[-1].resets_at:
            self._windows.append(_Window(_hour(at) + timedelta(hours=5), at))
        self._windows[-1].usd += usd
        self._windows[-1].last_used_at = at

    def blocked_until(self, at: datetime) -> datetime | None:
        """Return when the limit resets, if it is used up at `at`."""
        for window in self._windows[-1:]:
            if window.usd >= _FIVE_HOUR_USD and at < window.resets_at:
                return window.resets_at
        return None

    def readings(self) -> list[tuple[datetime, Json]]:
        """Return the time and `rate_limits` of each window's last status line."""
        readings = [
            (
                window.last_used_at,
                {"five_hour": _reading(100 * window.usd / _FIVE_HOUR_USD, window.resets_at)},
            )
            for window in self._windows
        ]
        at, latest = readings[-1]
        latest["seven_day"] = _reading(_WEEK_USED_PERCENT, _hour(at) + timedelta(days=2))
        return readings


def _hour(at: datetime) -> datetime:
    return at.replace(minute=0, second=0, microsecond=0)


def _reading(percent: float, resets_at: datetime) -> Json:
    return {"used_percentage": min(round(percent), 100), "resets_at": resets_at.timestamp()}
