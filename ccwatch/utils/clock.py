"""Times as the database holds them: 2026-06-10T10:00:00.000Z, which sorts as text."""

from datetime import UTC, datetime, timedelta

_parse = datetime.fromisoformat


def stored(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    return stored(datetime.now(UTC))


def ms_between(start: str, end: str) -> int:
    return round((_parse(end) - _parse(start)).total_seconds() * 1000)


def after(time: str, ms: int) -> str:
    """The time that many milliseconds later."""
    return stored(_parse(time) + timedelta(milliseconds=ms))
