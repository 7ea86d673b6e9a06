"""The Python interface: ingest, queries and reports."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from ccwatch import config
from ccwatch.config import Config, Home
from ccwatch.errors import NotWritableError, UsageError
from ccwatch.ingest import catch_up, failures
from ccwatch.ingest.catch_up import Progress
from ccwatch.ingest.summary import Summary
from ccwatch.query import saved, times
from ccwatch.query.cost import cost_sql
from ccwatch.query.filters import Filters
from ccwatch.query.result import Result
from ccwatch.query.run import Parameters, open_scope, run
from ccwatch.query.saved import SavedQuery
from ccwatch.reports.refreshing import after_refresh, when_complete

if TYPE_CHECKING:
    from ccwatch.reports.context.contexts import Contexts
    from ccwatch.reports.profile.manager import Profiles
    from ccwatch.reports.request.manager import Requests
    from ccwatch.reports.show.details import Details
    from ccwatch.reports.weekly.report import Rollup
    from ccwatch.reports.why.explanation import Explanation
    from ccwatch.sharing.merge import Merged

__all__ = ["Filters", "History", "Result", "Summary"]

_NO_FILTERS = Filters()


class History:
    """Your Claude Code history. It holds nothing open, so there is nothing to close.

    :param home: ccwatch's folder. Default: `$CCWATCH_HOME`, else the user's data folder.
    :param auto_ingest: whether each query first reads what is new on disk.
    :param progress: called now and then while a backlog is read.
    :param may_spawn: whether worker processes may import the main script again, which is how they
        start on macOS or beside threads. Needs the usual `if __name__ == "__main__"` guard.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        auto_ingest: bool = True,
        progress: Progress | None = None,
        may_spawn: bool = False,
    ) -> None:
        self.home = Home.find(home)
        self.auto_ingest = auto_ingest
        self._progress = progress
        self._may_spawn = may_spawn
        self._skipped: list[str] = []

    def ingest(self, *paths: str | os.PathLike[str]) -> Summary:
        """Read what is new: under the given config folders, project folders or files, else all roots."""
        for path in paths:
            if not os.path.exists(os.path.expanduser(path)):
                raise UsageError(f"no such file or folder: {path}")
        real_paths = [config.real_path(path) for path in paths]
        return self._ingest(config.load_for_ingest(self.home), real_paths)

    def _ingest(
        self, settings: Config, paths: Sequence[str] = (), *, finish: bool = True
    ) -> Summary:
        summary = catch_up.catch_up(
            self.home, settings, paths, self._progress, self._may_spawn, finish=finish
        )
        if not paths:
            failures.record_success(self.home, settings)
        return summary

    def queries(self) -> list[SavedQuery]:
        """List the saved queries, including your own."""
        return list(saved.saved_queries(self.home).values())

    def query(
        self, name: str, filters: Filters = _NO_FILTERS, *, limit: int | None = None
    ) -> Result:
        """Run a saved query."""
        query = saved.find(self.home, name)
        return self._answer(query.name, query.sql(), filters, limit)

    def cost(
        self,
        by: str | Sequence[str] = (),
        filters: Filters = _NO_FILTERS,
        *,
        limit: int | None = None,
    ) -> Result:
        """Return spend by any dimensions, such as `["week", "project"]`, or with none the total."""
        names = by.replace(",", " ").split() if isinstance(by, str) else by
        return self._answer("cost", cost_sql(names), filters, limit)

    def sql(
        self,
        text: str,
        parameters: Parameters = (),
        filters: Filters = _NO_FILTERS,
        *,
        limit: int | None = None,
    ) -> Result:
        """Run one read-only statement."""
        return self._answer("this SQL", text, filters, limit, parameters)

    def report(
        self, which: str | date = "last", filters: Filters = _NO_FILTERS, *, unit: str = "week"
    ) -> "Rollup":
        """Compare a week or month (`this`, `last` or a day in it) with the one before."""
        from ccwatch.reports.weekly.report import choose, rollup

        if unit not in ("week", "month"):
            raise UsageError(f"unit must be 'week' or 'month', not {unit!r}")
        with times.in_zone(filters.tz):
            choose(unit, which)
        return after_refresh(self.refresh, lambda: rollup(self.home, unit, which, filters))

    def why(self, filters: Filters) -> "Explanation":
        """Explain what made the selected days, or session, more expensive than usual."""
        from ccwatch.reports.why.explanation import explain

        filters.period()
        return after_refresh(self.refresh, lambda: explain(self.home, filters))

    def show(
        self, thing: str, filters: Filters = _NO_FILTERS, *, with_text: bool = True
    ) -> "Details":
        """Describe a session, prompt, run or limit window by its id, or anything else by its name.

        `with_text` reads the opening words of prompts and errors from the transcripts that still exist.
        """
        from ccwatch.reports.show.details import details

        filters.period()
        return after_refresh(
            self.refresh, lambda: details(self.home, thing, filters, with_text=with_text)
        )

    @property
    def profiles(self) -> "Profiles":
        """Windows over a session, and where their time and money went."""
        from ccwatch.reports.profile.manager import Profiles

        return Profiles(self.home, self.refresh)

    @property
    def context(self) -> "Contexts":
        """What fills the context window, and what each source costs."""
        from ccwatch.reports.context.contexts import Contexts

        return Contexts(self.home, self.refresh)

    def requests(
        self,
        *,
        model: str | None = None,
        bytes_per_token: float | None = None,
        online_calls: int | None = None,
    ) -> "Requests":
        """Return the reports on single API requests, captured or recorded."""
        from ccwatch.reports.request.manager import Requests

        return Requests(
            self.home,
            self.refresh,
            model=model,
            bytes_per_token=bytes_per_token,
            online_calls=online_calls,
        )

    def merge(self, *databases: str | os.PathLike[str]) -> list["Merged"]:
        """Merge other ccwatch databases into this one."""
        from ccwatch.sharing.merge import merge

        return merge(self.home, config.load(self.home), databases)

    @contextmanager
    def of_transcripts(self, *paths: str | os.PathLike[str]) -> Iterator["History"]:
        """Yield a temporary history of only these files or folders.

        It uses your prices, and leaves your own history unchanged.
        """
        from shutil import copyfile
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="ccwatch-") as folder:
            temporary = History(
                folder, auto_ingest=False, progress=self._progress, may_spawn=self._may_spawn
            )
            config.load(self.home)  # so that a mistake is reported under the file's own name
            if self.home.config.is_file():
                copyfile(self.home.config, temporary.home.config)
            if self.home.prices.is_file():
                copyfile(self.home.prices, temporary.home.prices)
            files = (os.path.splitext(os.path.expanduser(path)) for path in paths)
            agents = [stem for stem, suffix in files if suffix == ".jsonl" and os.path.isdir(stem)]
            temporary._skipped = temporary.ingest(*paths, *agents).caveats()
            yield temporary

    def budgets(self, tz: str | None = None) -> Result:
        """Return each limit in config.toml, with the spend against it."""
        return after_refresh(self.refresh, lambda: self._check_budgets(tz))

    def _check_budgets(self, tz: str | None) -> Result:
        from ccwatch.reports import budgets
        from ccwatch.reports.periods import Period

        config.load(self.home).require("budgets")
        now = datetime.now(UTC)
        with open_scope(self.home, Filters(tz=tz)) as scope:
            rows = budgets.check(scope.db, now)
            since = min(
                (Period.around(row.period, times.today()).start for row in rows), default=now
            )
            caveats = [
                f"The budget for {name} fits no project."
                for name in budgets.unknown_projects(scope.db)
            ]
        result = Result(list(budgets.Budget._fields), list(rows), caveats)
        with open_scope(self.home, Filters(tz=tz, since=since)) as scope:
            result.caveats += scope.cost_caveats() if rows else []
        return result

    def refresh(self) -> list[str]:
        """Bring the database up to date, as every query does, and return caveats."""
        return self._refresh(finish=True)

    def _refresh(self, *, finish: bool) -> list[str]:
        settings = config.load_for_ingest(self.home)
        caveats = self._catch_up(settings, finish)
        settings.require("prices")  # checked last, so a bad price does not stop the ingest
        return caveats

    def _catch_up(self, settings: Config, finish: bool) -> list[str]:
        try:
            if not self.auto_ingest:
                if catch_up.set_up(self.home, settings, self._progress).has_pending_work and finish:
                    self._finish_pending(settings)
                return [*self._skipped]
            if catch_up.is_left_to_daemon(self.home, settings):
                return []
            return self._ingest(settings, finish=finish).caveats()
        except NotWritableError as error:
            state = catch_up.read_state(self.home, settings)
            if not state.is_readable or (finish and state.has_pending_work):
                raise
            return [f"This may be out of date: {error}."]

    def _answer(
        self, label: str, sql: str, filters: Filters, limit: int | None, parameters: Parameters = ()
    ) -> Result:
        if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**31):
            raise UsageError(f"limit must be a whole number from 0 to {2**31 - 1}, not {limit!r}")
        filters.period()  # a mistyped date should not have to wait for a backfill
        caveats = self._refresh(finish=False)  # most queries need none of the slow derivations
        result = when_complete(
            lambda: self._finish_pending(config.load_for_ingest(self.home)),
            lambda: run(self.home, label, sql, filters, limit, parameters),
        )
        result.caveats[:0] = caveats
        return result

    def _finish_pending(self, settings: Config) -> None:
        catch_up.finish_pending(self.home, settings, self._progress, self._may_spawn)
