"""Small values as they are stored: times, and names that cannot smuggle in a sentence."""

import ntpath
import posixpath
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from ccwatch.utils.clock import ms_between, stored

_MILLISECOND = timedelta(milliseconds=1)
_is_name = lru_cache(maxsize=512)(re.compile(r"[\w.:@/+-]{1,100}").fullmatch)
_HOME = re.compile(r"/root\b|/home/[^/]+|(?:[A-Za-z]:)?[\\/]Users[\\/][^\\/]+")
_parse = datetime.fromisoformat

DESCRIPTION_LENGTH = 300


def stored_time(text: str) -> str | None:
    """As 2026-06-10T10:00:00.000Z, which sorts as text. None if it is no plausible time."""
    try:
        moment = _parse(text)
        if not 1970 <= moment.year < 3000:
            return None
        if len(text) == 24 and text[7:20:3] == "-T::." and text[23] == "Z":
            return text
        return time_from_epoch(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except ValueError:
        return None


def time_from_epoch(seconds: float) -> str:
    return stored(datetime.fromtimestamp(0, UTC) + round(seconds * 1000) * _MILLISECOND)


def elapsed_ms(start: str, end: str) -> int | None:
    """None if the clock ran backwards, as it does in a copy that was stamped anew."""
    return ms_between(start, end) if start <= end else None


def name_or_none(value: object) -> str | None:
    return value if isinstance(value, str) and _is_name(value) else None


def as_in_tool_names(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def absolute(path: str, cwd: str) -> str:
    """One spelling for each file, by which a forgotten or excluded folder is recognised."""
    if path.startswith("/") and "/." not in path:
        return path
    if path.startswith("~/"):
        if not (home := _HOME.match(cwd)):
            return path
        path = home[0] + path[1:]
    paths = ntpath if ntpath.splitdrive(path)[0] or ntpath.splitdrive(cwd)[0] else posixpath
    return str(paths.normpath(paths.join(cwd, path)))


def description(text: str | None) -> str | None:
    return text[:DESCRIPTION_LENGTH] if text else None


def round_or_none(amount: float | None) -> int | None:
    return None if amount is None else round(amount)
