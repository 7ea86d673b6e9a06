"""Builds each page of the app from the reports that the commands print."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import takewhile
from typing import Any

from ccwatch.api import Filters, History, Result
from ccwatch.frontends.browse.links import Links, path_of
from ccwatch.query import saved, times
from ccwatch.query.run import open_scope
from ccwatch.render.cells import count_of, last_part, local_time
from ccwatch.render.page import Chart, Note, Notes, Page, Table
from ccwatch.reports import limits
from ccwatch.reports.context import page as context_page
from ccwatch.reports.show import page as show_page
from ccwatch.reports.show.groups import Group
from ccwatch.reports.top import page as top_page
from ccwatch.reports.top.activity import activity
from ccwatch.reports.weekly import page as report_page
from ccwatch.reports.why import page as why_page
from ccwatch.utils import zones

_DEFAULT_DAYS = 30
_MAX_LISTED_ROWS = 200
_MAX_SOURCES = 40

_EMPTY = Page(
    "No history yet",
    "ccwatch has found no Claude Code transcripts on this machine.",
    blocks=[
        Notes(
            "What to do",
            [
                Note("Use Claude Code, and then reload this page"),
                Note("Read transcripts from another folder", command="ccwatch ingest FOLDER"),
                Note("See which folders ccwatch looks in", command="ccwatch status"),
                Note("Look around in sample data", command="ccwatch demo browse"),
            ],
        )
    ],
)


def days_used(history: History, filters: Filters) -> tuple[str | None, str | None]:
    """Return the first and last day with any use under the filters, whatever their range."""
    query = "SELECT min(at), max(at) FROM spend_totals"
    with open_scope(history.home, replace(filters, since=None, until=None)) as scope:
        first, last = scope.result(query).rows[0]
    return first and local_time(first)[:10], last and local_time(last)[:10]


def overview(history: History, filters: Filters, links: Links) -> Page:
    """The report on a range, with open limits and what is running now.

    Without a range it covers the last 30 days that end with any use, so that it is never empty.
    """
    label = None
    if not filters.since:
        first, last = days_used(history, filters)
        if not (first or days_used(history, Filters())[0]):
            return _EMPTY
        today = str(times.today())
        if filters.until:
            links.parameters["since"] = first or today
            label = "All history" if filters.until == "now" else None
        else:
            end = min(last or today, today)
            start = date.fromisoformat(end) - timedelta(days=_DEFAULT_DAYS - 1)
            links.parameters |= {"since": str(start)} | ({"until": end} if end < today else {})
            label = f"The last {_DEFAULT_DAYS} days" if end == today else None
        filters = Filters.from_strings(links.filters)
    report = history.report(filters=filters)
    if not report.limits:  # the report of an earlier range leaves them out
        with open_scope(history.home, Filters(tz=filters.tz)) as scope:
            report.limits = limits.open_windows(scope)
    page = report_page.layout(replace(report, label=label or report.label))
    now = top_page.layout(activity(history.home, filters.tz, with_limits=False))
    current = [
        replace(
            block, title="Running now" if block.title == "Sessions" else block.title, is_wide=True
        )
        for block in now.shown_blocks()
        if isinstance(block, Table)
    ]
    charts = [block for block in page.blocks if isinstance(block, Chart)]
    others = [block for block in page.blocks if not isinstance(block, Chart)]
    page.blocks = [*charts, *current, *others]
    if not filters.chosen():  # today's figure takes no filter
        page.figures = [*page.figures, now.figures[0]]
    page.links = {
        "Compare with the usual": links.to("/why"),
        "What fills the context": links.to("/context"),
    }
    return page


def week(history: History, filters: Filters, links: Links, day: str) -> Page:
    """The report on the calendar week around a day."""
    links.takes_filters = False
    return report_page.layout(history.report(day, filters))


def why(history: History, filters: Filters, links: Links) -> Page:
    """What made a day or a range more expensive than usual."""
    if not (filters.since or filters.until or filters.session):
        links.parameters |= {"since": "today", "until": "today"}
        filters = Filters.from_strings(links.filters)
    since, until = filters.since or "the start", filters.until or "now"
    subject = str(since) if since == until else f"{since} to {until}"
    page = why_page.layout(subject, history.why(filters))
    page.links = {"Sessions": links.to("/query/cost-by-session"), "Report": links.to("/")}
    if since == until and filters.since:
        day = zones.local(times.moment(filters.since)).date()
        before, after = (str(day + timedelta(days=step)) for step in (-1, 1))
        page.links = {
            "← Day before": links.period(before, before),
            **({"Day after →": links.period(after, after)} if day < times.today() else {}),
            **page.links,
        }
    return page


def show(history: History, filters: Filters, links: Links, thing: str) -> Page:
    """The details of one thing, with links to what it is part of."""
    details = history.show(thing, filters)
    links.takes_filters = isinstance(details, Group)
    is_whole = "all" in links.parameters
    page = show_page.layout(details, is_whole=is_whole)
    related: dict[str, str | None] = {}
    if project := getattr(details, "project", None):
        related[f"Project {last_part(project)}"] = links.thing(f"project:{project}")
    for kind in ("session", "prompt"):
        if id := getattr(details, f"{kind}_id", None):
            related[kind.capitalize()] = links.thing(f"{kind}:{id}")
    if details.kind in ("project", "model", "agent"):
        only = {details.kind: details.id}
        related["Overview"] = links.to("/", **only)
        related["Sessions"] = links.to("/query/cost-by-session", **only)
        related["Runs"] = links.to("/query/agent-runs", **only)
    if details.kind == "session":
        related["Turns in Datasette"] = Links("", {}).to("/ccwatch/turns", session_id=details.id)
    related["Shorter lists" if is_whole else "Whole lists"] = links.here(
        all=None if is_whole else "1"
    )
    page.links = {label: address for label, address in related.items() if address}
    return page


def context(history: History, filters: Filters, links: Links, session: str) -> Page:
    """What fills the context of one session, or of everything under the filters."""
    if session:
        links.takes_filters = False
        filters = Filters(tz=filters.tz, session=session)
    contexts = history.context
    page = context_page.ranking(
        contexts.sources(filters), filters.describe() or "all history", _MAX_SOURCES
    )
    if not session:
        return page
    page.links = {"Session": links.to(path_of(f"session:{session}"))}
    return context_page.with_pictures(page, contexts.allocation(filters), contexts.growth(filters))


def queries(history: History) -> Page:
    """The list of saved queries, including the user's own."""
    rows = [
        {"query": query.name, "question": next(iter(query.comment()), "")}
        for query in history.queries()
    ]
    table = Table("Saved queries", ["query", "question"], rows, is_wide=True)
    subtitle = f"A file NAME.sql in {history.home.queries} becomes a query too."
    return Page("Queries", subtitle, blocks=[table], links={"Write SQL": "/ccwatch"})


def query(history: History, filters: Filters, links: Links, name: str) -> Page:
    """The rows of a saved query."""
    found = saved.find(history.home, name)
    question, *details = [*takewhile(bool, found.comment())] or [found.name]
    result = history.query(name, filters)
    limit = None if "all" in links.parameters else _MAX_LISTED_ROWS
    rows = list(Result(result.columns, result.rows[:limit]))
    title = count_of(len(result), "row")
    related = {"CSV": links.here(".csv"), "JSON": links.here(".json")}
    if len(rows) < len(result):
        title = f"The first {len(rows)} of {title}"
        related["All rows"] = links.here(all="1")
    table = Table(title, _shown_columns(result.columns, rows), rows, None, "No rows.", True)
    return Page(question, " ".join(details), [], [table], result.caveats, links=related)


def _shown_columns(columns: list[str], rows: list[dict[str, Any]]) -> list[str]:
    """Leave out empty columns, and move the cost forward so that it is in view."""
    shown = [name for name in columns if any(row[name] is not None for row in rows)] or columns
    if "cost_usd" in shown[4:]:
        shown = [*shown[:2], "cost_usd", *(name for name in shown[2:] if name != "cost_usd")]
    return shown
