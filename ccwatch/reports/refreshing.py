"""Brings the database up to date before a report, and passes on what that has to say."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from ccwatch.query.run import IncompleteError

#: Ingests what is new and returns caveats, such as the files that it skipped.
Refresh = Callable[[], list[str]]


class _HasCaveats(Protocol):
    @property
    def caveats(self) -> list[str]: ...


Report = TypeVar("Report", bound=_HasCaveats)


def after_refresh(refresh: Refresh, build: Callable[[], Report]) -> Report:
    """Refresh, then build a report and put the refresh's caveats before its own."""
    caveats = refresh()
    try:
        report = build()
    except IncompleteError:  # the daemon has put work off since the refresh
        refresh()
        report = build()
    report.caveats[:0] = caveats
    return report
