"""Times as people type them, and the zone in which days are cut."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

from ccwatch.errors import UsageError, did_you_mean

When = str | date | datetime

_AGE = re.compile(r"(\d+)\s*([wdhms])\s*")
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Nothing is stored outside these, and date arithmetic fails near the years 1 and 9999.
_FIRST, _LAST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 2, tzinfo=UTC)
_zone_lock = threading.RLock()


@contextmanager
def in_zone(name: str | None) -> Iterator[None]:
    """Switch the process's time zone inside the block. SQLite's 'localtime' knows no other."""
    with _zone_lock:
        before = os.environ.get("TZ")
        _set_zone(before if name is None else _zone_file(name))
        try:
            yield
        finally:
            _set_zone(before)


def _set_zone(zone: str | None) -> None:
    if zone is None:
        os.environ.pop("TZ", None)
    else:
        os.environ["TZ"] = zone
    time.tzset()


def _zone_file(name: str) -> str:
    """Return a TZ value that names the zone's file.

    Given only a name that it cannot find, the C library would silently use UTC.
    """
    import zoneinfo
    from importlib.resources import files

    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, sorted(zoneinfo.available_timezones()))
        raise UsageError(
            f"unknown time zone {name!r}.{hint or ' Use a name such as Europe/Berlin.'}"
        ) from None
    for folder in zoneinfo.TZPATH:
        if os.path.isfile(path := os.path.join(folder, name)):
            return f":{path}"
    return f":{files('tzdata.zoneinfo') / name}"


def today() -> date:
    """Return today's date in the current zone."""
    return datetime.now(UTC).astimezone().date()


def day_start(day: date) -> datetime:
    """Return the start of a local day, in UTC.

    Where the clocks change at midnight, a day has two midnights or none.
    """
    midnights = (
        datetime(day.year, day.month, day.day, fold=fold).astimezone(UTC) for fold in (0, 1)
    )
    return min(midnights, key=lambda start: (start.astimezone().date() < day, start))


def moment(when: When, *, is_end: bool = False) -> datetime:
    """Return a time in UTC. A day, week or month gives its start, or with `is_end` its end."""
    try:
        value = _parse(" ".join(when.lower().split()), is_end) if isinstance(when, str) else when
        if not isinstance(value, datetime):
            return day_start(max(min(value, _LAST.date()), _FIRST.date()) + timedelta(days=is_end))
        return max(min(value if value.tzinfo else value.astimezone(), _LAST), _FIRST).astimezone(
            UTC
        )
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
