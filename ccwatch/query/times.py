"""Times as people type them, and the zone in which days are cut."""

import re
from datetime import UTC, date, datetime, timedelta

from ccwatch.errors import UsageError
from ccwatch.utils import zones
from ccwatch.utils.zones import in_zone as in_zone

When = str | date | datetime

_AGE = re.compile(r"(\d+)\s*([wdhms])\s*")
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Nothing is stored outside these, and date arithmetic fails near the years 1 and 9999.
_FIRST, _LAST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 2, tzinfo=UTC)


def today() -> date:
    """Return today's date in the current zone."""
    return zones.local(datetime.now(UTC)).date()


def day_start(day: date) -> datetime:
    """Return the start of a local day, in UTC.

    Where the clocks change at midnight, a day has two midnights or none.
    """
    midnights = (zones.to_utc(datetime(day.year, day.month, day.day, fold=fold)) for fold in (0, 1))
    return min(midnights, key=lambda start: (zones.local(start).date() < day, start))


def moment(when: When, *, is_end: bool = False) -> datetime:
    """Return a time in UTC. A day, week or month gives its start, or with `is_end` its end."""
    try:
        value = _parse(" ".join(when.lower().split()), is_end) if isinstance(when, str) else when
        if not isinstance(value, datetime):
            return day_start(max(min(value, _LAST.date()), _FIRST.date()) + timedelta(days=is_end))
        return zones.to_utc(max(min(value if value.tzinfo else zones.to_utc(value), _LAST), _FIRST))
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"cannot read the time {str(when)!r}. Use today, yesterday, monday, last week, "
            "an age such as 7d or 1h30m, a month such as 2026-06, a date such as 2026-06-10, "
            "or an ISO time such as 2026-06-10T14:30."
        ) from None


def _days_of(text: str) -> tuple[date, date] | None:
    """Return the first and last day of a named weekday, week or month."""
    now = today()
    if match := re.fullmatch(r"(this|last)[ -](week|month)", text):
        is_last = match[1] == "last"
        if match[2] == "week":
            monday = now - timedelta(days=now.weekday() + 7 * is_last)
            return monday, monday + timedelta(days=6)
        return _month_of(now.replace(day=1) - timedelta(days=is_last))
    if re.fullmatch(r"\d{4}-\d\d", text):
        return _month_of(date.fromisoformat(f"{text}-01"))
    if (name := text.removeprefix("last ")) in _WEEKDAYS:
        days_ago = (now.weekday() - _WEEKDAYS.index(name)) % 7
        day = now - timedelta(days=days_ago or (0 if name == text else 7))
        return day, day
    return None


def _month_of(day: date) -> tuple[date, date]:
    in_next_month = day.replace(day=28) + timedelta(days=4)
    return day.replace(day=1), in_next_month - timedelta(days=in_next_month.day)


def _parse(text: str, is_end: bool) -> date | datetime:
    if days := _days_of(text):
        return days[1] if is_end else days[0]
    if text in _DAYS_AGO:
        return today() - timedelta(days=_DAYS_AGO[text])
    if (text and not _AGE.sub("", text)) or text == "now":
        seconds = sum(int(count) * _SECONDS[unit] for count, unit in _AGE.findall(text))
        return datetime.now(UTC) - timedelta(seconds=seconds)
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
        return date.fromisoformat(text)
    return datetime.fromisoformat(text.upper())
