"""Formats single values for people. The unit at the end of a column's name picks the format."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from ccwatch.utils import zones

MISSING = "-"
UNPRICED = "unpriced"
_MIN_NOTICEABLE_SHARE = 0.01

# Control characters, and the marks that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STORED_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z")
_PATH_COLUMNS = ("project", "cwd", "account", "path")
_SHORT_IDS = ("session_id", "prompt_id", "run_id", "window_id", "tool_use_id")
_SHORT_ID_LENGTH = 8
# All tool use ids of a provider start alike, so the short form counts from after that.
_TOOL_USE_PREFIX = re.compile(r"toolu_(bdrk_|vrtx_)")
_SHORT_TOOL_USE_ID_LENGTH = 14


def escape_control(text: str, keep: str = "") -> str:
    """Escape the characters that a terminal would act on, except those in `keep`."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], text)


def duration(ms: float) -> str:
    """Format milliseconds, such as 850ms or 1m 12s."""
    if abs(ms) < 999.5:
        return f"{ms:.0f}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    if minutes < 60:
        return f"{minutes}m {seconds:02d}s"
    hours, minutes = divmod(round(ms / 60_000), 60)
    return f"{hours:,}h {minutes:02d}m"


def dollars(usd: float) -> str:
    """Format dollars, with a third decimal for amounts under a cent."""
    size = abs(usd)
    if size < 5e-7:
        return "$0.00"
    sign = "-" if usd < 0 else ""
    if size < 0.0005:
        return f"{sign}<$0.001"
    return f"{sign}${size:.3f}" if size < 0.0095 else f"{sign}${size:,.2f}"


def total_cost(usd: float | None, unpriced_turns: int = 0) -> str:
    """Format a total that may leave out turns without a price. None means that none has one."""
    if usd is None or (unpriced_turns and not usd):
        return UNPRICED
    return f"{dollars(usd)} + {UNPRICED}" if unpriced_turns else dollars(usd)


def is_noticeable(undercount_usd: float | None, cost_usd: float | None) -> bool:
    """Whether an estimate of missing cost is worth showing beside that cost."""
    return bool(undercount_usd and undercount_usd >= _MIN_NOTICEABLE_SHARE * (cost_usd or 0))


def undercount_note(undercount_usd: float | None, cost_usd: float | None) -> str:
    """Return the note to put beside a total, or "" if little is missing."""
    if not is_noticeable(undercount_usd, cost_usd):
        return ""
    return f"about {dollars(undercount_usd or 0)} more not recorded"


def signed_dollars(usd: float) -> str:
    """Format a change in dollars, with its sign."""
    return f"+{dollars(usd)}" if usd >= 5e-7 else dollars(usd)


def compact(count: float) -> str:
    """Format a count, such as 12.3k."""
    for suffix, unit in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(count) >= unit * 0.99995:
            return f"{count / unit:,.1f}{suffix}"
    return f"{count:.0f}"


def signed_compact(count: float) -> str:
    """Format a change in a count, with its sign."""
    return f"+{compact(count)}" if count > 0 else compact(count)


def size(count: float) -> str:
    """Format bytes, such as 1.5 MB."""
    for suffix, unit in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= unit * 0.99995:
            return f"{count / unit:,.1f} {suffix}"
    return f"{count:.0f} B"


def number(value: float) -> str:
    """Format a number with thousands separators."""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.10g}"


def count_of(count: int, noun: str) -> str:
    """Format a count with its noun, such as "2 turns"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(stored: str) -> str:
    """Format a stored UTC time in the local zone, to the minute."""
    if not _STORED_TIME.fullmatch(stored):
        return escape_control(stored)
    return zones.local(datetime.fromisoformat(stored)).isoformat(" ", "minutes")[:16]


def short_path(path: str) -> str:
    """Replace the home folder with ~."""
    home = os.path.expanduser("~")
    return escape_control(
        f"~{path[len(home) :]}" if (path + os.sep).startswith(home + os.sep) else path
    )


def last_part(path: str) -> str:
    """Return the last part of a POSIX or Windows path."""
    return path.replace("\\", "/").rpartition("/")[2] or path


_BY_UNIT: dict[str, Callable[[float], str]] = {
    "_ms": duration,
    "_usd": dollars,
    "_tokens": compact,
    "_bytes": size,
    "_rate": "{:.1%}".format,
    "_share": "{:.1%}".format,
    "_id": str,
}


def is_path(column: str) -> bool:
    """Whether the column holds paths."""
    return column in _PATH_COLUMNS


def is_id(column: str) -> bool:
    """Whether the column holds ids that commands accept by prefix."""
    return column.endswith(_SHORT_IDS)


def short_id(column: str, value: object) -> str:
    """Return the start of an id, which commands accept in its place. Other values stay whole."""
    text = str(value)
    if not column.endswith("tool_use_id"):
        return text[:_SHORT_ID_LENGTH] if is_id(column) else text
    prefix = _TOOL_USE_PREFIX.match(text)
    return text[: prefix.end() + _SHORT_ID_LENGTH if prefix else _SHORT_TOOL_USE_ID_LENGTH]


def heading(column: str) -> str:
    """Return a column's heading, without the unit that its values already show."""
    for unit in ("_ms", "_usd", "_tokens", "_bytes"):
        column = column.removesuffix(unit)
    return escape_control(column.replace("_", " "))


def formatter(column: str) -> Callable[[Any], str]:
    """Return the function that formats a column's values."""
    as_number = next(
        (form for unit, form in _BY_UNIT.items() if f"_{column}".endswith(unit)), number
    )
    as_text: Callable[[str], str] = escape_control
    if column in ("change_usd", "excess_usd"):
        as_number = signed_dollars
    elif column == "change_tokens":
        as_number = signed_compact
    if column in ("at", "ts") or column.endswith("_at"):
        as_text = local_time
    elif is_path(column):
        as_text = short_path

    shortens = is_id(column)

    def format_value(value: Any) -> str:
        if value is None:
            return MISSING
        if shortens:
            return escape_control(short_id(column, value))
        if isinstance(value, str):
            return as_text(value)
        if isinstance(value, bytes):
            return value.hex()
        return as_number(value) if abs(value) < 1e100 else str(value)

    return format_value


def bar(share: float, cells: int) -> str:
    """Draw a share from 0 to 1 as a bar, to the nearest eighth of a cell."""
    whole, eighths = divmod(round(share * cells * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
