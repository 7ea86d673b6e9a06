"""Answers requests for the app's own pages, inside the navigation and the filter bar."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datasette import Response

from ccwatch.api import Filters, History, Result
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.frontends.browse import pages
from ccwatch.frontends.browse.links import Links
from ccwatch.query import saved, times
from ccwatch.query.run import open_scope, run
from ccwatch.render import cells, html, zoomable
from ccwatch.render.formats import WRITERS
from ccwatch.render.grid import distinct_ends
from ccwatch.render.page import Note, Notes, Page
from ccwatch.utils import clock

HERE = Path(__file__).parent
SQL_TIMEOUT_SECONDS = 20

_SECTIONS = ("", "week", "why", "show", "context", "query")
_MENU = {
    "Overview": "/",
    "Sessions": "/query/cost-by-session",
    "Projects": "/query/cost-by-project",
    "Agents": "/query/agent-latency",
    "Tools": "/query/tool-latency",
    "Limits": "/query/limits",
    "Queries": "/query",
}
_CHOICES = {
    "project": "SELECT project FROM projects ORDER BY name",
    "model": "SELECT DISTINCT model FROM turn_totals ORDER BY 1",
    "agent": "SELECT DISTINCT agent_type FROM turn_totals ORDER BY 1",
}
#: A candidate in the message about a prefix that fits several ids.
_ID = re.compile(r"(?<= )(?:session|prompt|run|window):[\w-]+")
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'"
)
_TYPES = {"csv": "text/csv", "json": "application/json", "js": "text/javascript", "css": "text/css"}


class Site:
    """The app's pages over one history. It reads what is stored, and never ingests."""

    def __init__(self, history: History) -> None:
        self._history = History(history.home.path, auto_ingest=False)
        self._is_watching = history.auto_ingest
        self._files = {path.name: path for path in (HERE / "static").iterdir()} | zoomable.scripts()
        self._files["colours.css"] = Path(html.__file__).with_name("templates") / "colours.css"
        #: When the transcripts were last read, and what that had to say. The server sets both.
        self.read_at = clock.now()
        self.caveats: list[str] = []

    def has(self, path: str, parameters: Mapping[str, str]) -> bool:
        """Whether a request is for the app. All others are for Datasette."""
        is_sql_download = path == "/ccwatch.csv" and "sql" in parameters
        return is_sql_download or path[1:].partition("/")[0] in (*_SECTIONS, "static")

    def answer(self, path: str, parameters: Mapping[str, str]) -> Any:
        """Return the response to a request. An error becomes a page with the CLI's message."""
        section, _, name = path[1:].partition("/")
        if section == "static":
            return self._file(name)
        links = Links(path, parameters)
        try:
            if section == "ccwatch.csv":
                return self._sql_download(parameters)
            filters = Filters.from_strings({k: v for k, v in parameters.items() if k != "all"})
            stem, _, format = name.rpartition(".")
            with times.in_zone(filters.tz):
                if section == "query" and format in ("csv", "json"):
                    found = saved.find(self._history.home, stem).name
                    return _download(self._history.query(found, filters), found, format)
                return self._render(self._page(section, name, filters, links), links)
        except CcwatchError as error:
            status = 400 if isinstance(error, UsageError) else 500
            if section == "ccwatch.csv":
                return Response.text(str(error), status=status)
            candidates = [
                Note(thing, command=f"ccwatch show {thing}") for thing in _ID.findall(str(error))
            ]
            page = Page("Cannot show this", blocks=[Notes("Choose one", candidates)])
            if links.filters:
                page.links = {"Show it without the filters": Links(path, {}).here()}
            return self._render(page, links, str(error), status)

    def _page(self, section: str, name: str, filters: Filters, links: Links) -> Page:
        history = self._history
        match section:
            case "show":
                return pages.show(history, filters, links, name)
            case "week":
                return pages.week(history, filters, links, name or "last")
            case "why":
                return pages.why(history, filters, links)
            case "context":
                return pages.context(history, filters, links, name)
            case "query":
                return (
                    pages.query(history, filters, links, name) if name else pages.queries(history)
                )
        return pages.overview(history, filters, links)

    def _render(self, page: Page, links: Links, error: str = "", status: int = 200) -> Any:
        choices: dict[str, dict[str, str]] = {name: {} for name in _CHOICES}
        last_at = None
        # The page may be the one that reports a damaged database.
        with suppress(CcwatchError), open_scope(self._history.home, Filters()) as scope:
            for name, query in _CHOICES.items():
                choices[name] = distinct_ends(
                    value for (value,) in scope.result(query).rows if value
                )
            last_at = scope.row("SELECT max(ended_at) AS at FROM sessions")["at"]
        text = (
            html.templates(HERE / "templates")
            .get_template("app.html")
            .render(
                html.variables(page, links),
                menu=_MENU,
                bar=links if links.takes_filters else Links("/", links.filters),
                choices=choices,
                error=error,
                problems=self.caveats,
                read_ago=_age(clock.ms_between(self.read_at, clock.now())),
                is_watching=self._is_watching,
                last_at=last_at and cells.local_time(last_at),
            )
        )
        headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
        return Response.html(text.encode(errors="replace"), status=status, headers=headers)

    def _file(self, name: str) -> Any:
        if name not in self._files:
            return Response.text("No such file.", status=404)
        return Response(
            self._files[name].read_bytes(),
            headers={"Cache-Control": "private, max-age=3600"},
            content_type=f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8",
        )

    def _sql_download(self, parameters: Mapping[str, str]) -> Any:
        """Return all the rows of a statement. Datasette would stop after 1,000 without saying so."""
        home, sql = self._history.home, parameters["sql"]
        result = run(
            home, "this SQL", sql, Filters(), None, _Blank(parameters), SQL_TIMEOUT_SECONDS
        )
        return _download(result, "ccwatch", "csv")


class _Blank(dict[str, str]):
    """SQL parameters. As in Datasette, one that was not given is empty."""

    def __missing__(self, name: str) -> str:
        return ""


def _age(ms: int) -> str:
    return f"{ms // 1000}s" if ms < 60_000 else cells.duration(ms)


def _download(result: Result, name: str, format: str) -> Any:
    out = io.StringIO()
    WRITERS[format](result.columns, result.rows, out)
    file_name = "".join(c if c.isascii() and c.isalnum() else "-" for c in name)
    return Response(
        out.getvalue().encode(errors="replace"),
        headers={"Content-Disposition": f'attachment; filename="{file_name}.{format}"'},
        content_type=f"{_TYPES[format]}; charset=utf-8",
    )
