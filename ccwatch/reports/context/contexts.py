"""The context reports, as the commands and the Python API call them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ccwatch.config import Home
from ccwatch.query.filters import Filters
from ccwatch.query.result import Result
from ccwatch.query.run import Scope, open_scope
from ccwatch.render.page import ContextChart
from ccwatch.reports.context import allocation, sources
from ccwatch.reports.context.allocation import Allocation
from ccwatch.reports.context.sources import Sources
from ccwatch.reports.refreshing import Refresh, Report, T, after_refresh, when_complete

_EVERYTHING = Filters()


class _Trend(NamedTuple):
    sessions: list[Allocation]
    caveats: list[str]


class Contexts:
    """Reports on the context window. Each method covers the turns that its filters select."""

    def __init__(self, home: Home, refresh: Refresh) -> None:
        self._home = home
        self._refresh = refresh

    def _build(self, filters: Filters, build: Callable[[Scope], T]) -> T:
        with open_scope(self._home, filters) as scope:
            return build(scope)

    def _report(self, filters: Filters, build: Callable[[Scope], Report]) -> Report:
        filters.period()  # report a mistyped date before a long ingest, not after
        return after_refresh(self._refresh, lambda: self._build(filters, build))

    def _chart_data(self, filters: Filters, build: Callable[[Scope], T]) -> T:
        filters.period()
        self._refresh()
        return when_complete(self._refresh, lambda: self._build(filters, build))

    def sources(self, filters: Filters = _EVERYTHING) -> Sources:
        """Return the sources, most expensive first, with cache rebuilds and findings."""
        return self._report(filters, sources.sources)

    def ranking(self, filters: Filters = _EVERYTHING, limit: int | None = None) -> Result:
        """Return only the sources, as the saved query context-cost gives them."""

        def build(scope: Scope) -> Result:
            result = scope.result("SELECT * FROM context_cost", limit=limit)
            result.caveats += scope.cost_caveats() + scope.name_caveats()
            return result

        return self._report(filters, build)

    def steps(self, filters: Filters = _EVERYTHING) -> Result:
        """List what entered and left the context before each turn."""
        from ccwatch.reports.context import steps

        def build(scope: Scope) -> Result:
            result = steps.listing(scope)
            result.caveats += scope.name_caveats()
            return result

        return self._report(filters, build)

    def versions(self, filters: Filters = _EVERYTHING) -> Result:
        """List each loaded version of each instruction file, with its commit and the file today."""
        from ccwatch.reports.context import versions

        def build(scope: Scope) -> Result:
            result = versions.versions(scope)
            if not result.rows:
                result.caveats.append(
                    "The selected turns record no instruction file. Older clients record none."
                )
            result.caveats += scope.name_caveats()
            return result

        return self._report(filters, build)

    def allocation(
        self, filters: Filters = _EVERYTHING, window_tokens: int | None = None
    ) -> Allocation:
        """Group the sources into six buckets. By default the session shows the window's size."""
        return self._report(filters, lambda scope: allocation.allocation(scope, window_tokens))

    def trend(
        self, filters: Filters = _EVERYTHING, window_tokens: int | None = None
    ) -> list[Allocation]:
        """Return the six buckets of each session, oldest first."""
        trend = self._report(
            filters,
            lambda scope: _Trend(allocation.by_session(scope, window_tokens), scope.cost_caveats()),
        )
        for session in trend.sessions:
            session.caveats += trend.caveats
        return trend.sessions

    def growth(self, filters: Filters = _EVERYTHING) -> list[tuple[str, Counter[str]]]:
        """Return each turn's time and tokens by bucket, for the longest main conversation."""
        return self._chart_data(filters, sources.growth)

    def chart(self, filters: Filters) -> ContextChart:
        """Return the chart of one session's context at every turn, as `show` draws it."""
        from ccwatch.reports.show import charts, session

        return charts.context(self._chart_data(filters, session.context_points))
