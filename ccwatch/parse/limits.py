"""Reads the message that the client shows when a plan's allowance is used up."""

import re
from datetime import datetime, timedelta

from ccwatch.parse.values import time_from_epoch
from ccwatch.utils.clock import stored

_USAGE_LIMIT = re.compile(
    r"""(?!API\ Error).{0,40}?(?:
        (?<!context\ )(?<!rate\ )limit\ reached
        | (?:hit|reached|exceeded)\ (?:your|the)\ (?:(?!context|rate\ ).){0,40}limit
        | out\ of\ (?:extra\ usage|usage)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# The first match wins.
_KINDS = {
    "extra": "extra usage|usage credits|spend",
    "weekly": "week",
    "session": "session|5-hour",
    "model": "opus|sonnet|haiku|fable|mythos",
}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_WEEKDAYS = "mon tue wed thu fri sat sun".split()
_EPOCH_RESET = re.compile(r"\|(\d{10})\b")
_CLOCK_RESET = re.compile(
    rf"""resets?\ (?:at\ |on\ )?
    (?:(?P<weekday>{"|".join(_WEEKDAYS)})\w*,?\ )?
    (?:(?P<month>{"|".join(_MONTHS)})\w*\ (?P<day>\d\d?),?\ (?:\d{{4}},?\ )?)?
    (?:at\ )?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>am|pm)?
    \ \((?P<zone>[\w/+-]+)\)""",
    re.IGNORECASE | re.VERBOSE,
)
_MAX_DAYS_AHEAD = 62


def is_usage_limit(text: str) -> bool:
    """Return whether the text starts with a usage limit message."""
    return _USAGE_LIMIT.match(text) is not None


def mentions_reset(text: str) -> bool:
    """Return whether the text says when a limit resets."""
    return bool(_EPOCH_RESET.search(text) or _CLOCK_RESET.search(text))


def kind(text: str) -> str:
    """Return which limit was hit. Only the headline counts, since the advice names other limits."""
    headline = re.split(r"·|∙|\. ", text.lower())[0]
    return next((name for name, words in _KINDS.items() if re.search(words, headline)), "unknown")


def reset_time(text: str, at: str) -> str | None:
    """Return the first time after `at` that matches the stated reset, or None without a time and zone."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if epoch := _EPOCH_RESET.search(text):
        return time_from_epoch(int(epoch[1]))
    if not (reset := _CLOCK_RESET.search(text)):
        return None
    hour = int(reset["hour"])
    if reset["half"]:
        hour = hour % 12 + (12 if reset["half"].lower() == "pm" else 0)
    try:
        now = datetime.fromisoformat(at).astimezone(ZoneInfo(reset["zone"]))
        today = now.replace(hour=hour, minute=int(reset["minute"] or 0), second=0, microsecond=0)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
    for days in range(_MAX_DAYS_AHEAD):
        moment = today + timedelta(days=days)
        # The client rounds the time down, so it can be slightly earlier than the message.
        if moment > now - timedelta(minutes=1) and _is_stated_day(moment, reset):
            return stored(moment)
    return None


def _is_stated_day(moment: datetime, reset: re.Match[str]) -> bool:
    if reset["month"]:
        return (_MONTHS[moment.month - 1], moment.day) == (
            reset["month"].lower(),
            int(reset["day"]),
        )
    return not reset["weekday"] or _WEEKDAYS[moment.weekday()] == reset["weekday"].lower()
