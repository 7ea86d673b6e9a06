"""Converts times, names and paths to their stored form. Names are checked, to keep free text out."""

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
    """Convert a time to the form 2026-06-10T10:00:00.000Z. Return None if it is not plausible."""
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
    """Convert epoch seconds to a stored time."""
    return stored(datetime.fromtimestamp(0, UTC) + round(seconds * 1000) * _MILLISECOND)


def elapsed_ms(start: str, end: str) -> int | None:
    """Return the milliseconds from `start` to `end`, or None if `end` is earlier, as in some copies."""
    return ms_between(start, end) if start <= end else None


def name_or_none(value: object) -> str | None:
    """Return the value if it is a short name without spaces, and None otherwise."""
    return value if isinstance(value, str) and _is_name(value) else None


def as_in_tool_names(server: str) -> str:
    """Spell an MCP server's name as it appears inside tool names."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def absolute(path: str, cwd: str) -> str:
    """Make a path absolute and normalised, so that excluded folders can be recognised."""
    if path.startswith("/") and "/." not in path:
        return path
    if path.startswith("~/"):
        if not (home := _HOME.match(cwd)):
            return path
        path = home[0] + path[1:]
    paths = ntpath if ntpath.splitdrive(path)[0] or ntpath.splitdrive(cwd)[0] else posixpath
    return str(paths.normpath(paths.join(cwd, path)))


def description(text: str | None) -> str | None:
    """Shorten a description to the stored length. Return None if it is empty."""
    return text[:DESCRIPTION_LENGTH] if text else None


def round_or_none(amount: float | None) -> int | None:
    """Round to an integer, passing None through."""
    return None if amount is None else round(amount)
