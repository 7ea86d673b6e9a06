"""Times as the database holds them: 2026-06-10T10:00:00.000Z, which sorts as text."""

from datetime import UTC, datetime, timedelta

_parse = datetime.fromisoformat


def stored(moment: datetime) -> str:
    """Format a time as the database stores it."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    """Return the current time in the stored format."""
    return stored(datetime.now(UTC))


def ms_between(start: str, end: str) -> int:
    """Return the milliseconds between two stored times."""
    return round((_parse(end) - _parse(start)).total_seconds() * 1000)


def after(time: str, ms: int) -> str:
    """Return the stored time that is `ms` milliseconds later."""
    return stored(_parse(time) + timedelta(milliseconds=ms))
