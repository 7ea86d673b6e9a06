"""The questions about the context window, as the commands and the Python interface ask them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ccwatch.config import Home
from ccwatch.query.filters import Filters
from ccwatch.query.result import Result
from ccwatch.query.run import Scope, open_scope
from ccwatch.reports.context import allocation, sources
from ccwatch.reports.context.allocation import Allocation
from ccwatch.reports.context.sources import Sources

_EVERYTHING = Filters()


class Contexts:
    """Each method covers the turns that its filters select."""

    def __init__(self, home: Home, refresh: Callable[[], list[str]]) -> None:
        self._home = home
        self._refresh = refresh
        self._skipped: list[str] = []

    @contextmanager
    def _view(self, filters: Filters) -> Iterator[Scope]:
        filters.period()  # a mistyped date should not have to wait for a backfill
        self._skipped = self._refresh()
        with open_scope(self._home, filters) as scope:
            yield scope

    def sources(self, filters: Filters = _EVERYTHING) -> Sources:
        """The sources, most expensive first, with cache rebuilds and findings."""
        with self._view(filters) as scope:
            found = sources.sources(scope)
        found.caveats[:0] = self._skipped
        return found

    def ranking(self, filters: Filters = _EVERYTHING, limit: int | None = None) -> Result:
        """Only the sources, as the saved query context-cost gives them."""
        with self._view(filters) as scope:
            result = scope.result("SELECT * FROM context_cost", limit=limit)
            result.caveats += self._skipped + scope.cost_caveats() + scope.name_caveats()
        return result

    def steps(self, filters: Filters = _EVERYTHING) -> Result:
        """What entered and left before each turn."""
        from ccwatch.reports.context import steps

        with self._view(filters) as scope:
            result = steps.listing(scope)
            result.caveats += scope.name_caveats()
        result.caveats[:0] = self._skipped
        return result

    def versions(self, filters: Filters = _EVERYTHING) -> Result:
        """Each text of each instruction file that was loaded, its commit, and the file today."""
        from ccwatch.reports.context import versions

        with self._view(filters) as scope:
            result = versions.versions(scope)
            if not result.rows:
                result.caveats.append(
                    "The selected turns record no instruction file. Older clients record none."
                )
            result.caveats += scope.name_caveats()
        result.caveats[:0] = self._skipped
        return result

    def allocation(
        self, filters: Filters = _EVERYTHING, window_tokens: int | None = None
    ) -> Allocation:
        """The six buckets. The window is by default the one that the session shows."""
        with self._view(filters) as scope:
            found = allocation.allocation(scope, window_tokens)
        found.caveats[:0] = self._skipped
        return found

    def trend(
        self, filters: Filters = _EVERYTHING, window_tokens: int | None = None
    ) -> list[Allocation]:
        """The six buckets of each session, oldest first."""
        with self._view(filters) as scope:
            sessions = allocation.by_session(scope, window_tokens)
            caveats = self._skipped + scope.cost_caveats()
        for found in sessions:
            found.caveats += caveats
        return sessions

    def growth(self, filters: Filters = _EVERYTHING) -> list[tuple[str, Counter[str]]]:
        """The time and the tokens by bucket of each turn of the longest main conversation."""
        with self._view(filters) as scope:
            return sources.growth(scope)
