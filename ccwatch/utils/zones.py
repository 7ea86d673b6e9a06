"""The time zone in which days are cut and times are shown. Each thread or task has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo

from ccwatch.errors import UsageError, did_you_mean

_zone: ContextVar[tzinfo | None] = ContextVar("zone", default=None)


def current() -> tzinfo | None:
    """The zone chosen with `in_zone`, or None for the system's."""
    return _zone.get()


@contextmanager
def in_zone(name: str | None) -> Iterator[None]:
    """Use an IANA zone inside the block. None keeps the current one."""
    token = _zone.set(current() if name is None else _named(name))
    try:
        yield
    finally:
        _zone.reset(token)


def local(moment: datetime) -> datetime:
    """Convert a time to the current zone."""
    return moment.astimezone(current())


def to_utc(moment: datetime) -> datetime:
    """Convert a time to UTC. One without an offset is in the current zone."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=current())).astimezone(UTC)


def _named(name: str) -> tzinfo:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, sorted(zoneinfo.available_timezones()))
        raise UsageError(
            f"unknown time zone {name!r}.{hint or ' Use a name such as Europe/Berlin.'}"
        ) from None
