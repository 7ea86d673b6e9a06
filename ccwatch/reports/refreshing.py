"""Brings the database up to date before a report, and passes on what that has to say."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from ccwatch.query.run import IncompleteError

#: Ingests what is new and returns caveats, such as the files that it skipped.
Refresh = Callable[[], list[str]]


class _HasCaveats(Protocol):
    @property
    def caveats(self) -> list[str]: ...


T = TypeVar("T")
Report = TypeVar("Report", bound=_HasCaveats)


def when_complete(finish: Callable[[], object], build: Callable[[], T]) -> T:
    """Call `build`. If it reads a table whose derivation was left for later, `finish` that and try again.

    This can happen right after a refresh too, since the daemon puts some work off.
    """
    while True:
        try:
            return build()
        except IncompleteError:
            finish()


def after_refresh(refresh: Refresh, build: Callable[[], Report]) -> Report:
    """Refresh, then build a report and put the refresh's caveats before its own."""
    caveats = refresh()
    report = when_complete(refresh, build)
    report.caveats[:0] = caveats
    return report
