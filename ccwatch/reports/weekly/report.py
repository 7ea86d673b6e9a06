"""A week, a month or any range against the one before."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from ccwatch import config
from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.metrics.pricing import cost_sql
from ccwatch.metrics.wall_clock import PARTS
from ccwatch.query import cost, times
from ccwatch.query.caveats import about_last_use
from ccwatch.query.filters import Filters
from ccwatch.query.run import Scope, open_scope
from ccwatch.reports import drivers
from ccwatch.reports.finding import MIN_TURNS, Finding, can_filter
from ccwatch.reports.findings import findings
from ccwatch.reports.limits import open_windows
from ccwatch.reports.periods import Period, Range
from ccwatch.utils import clock, zones
from ccwatch.utils.tool_names import AGENT_TOOLS, sql_list

Rows = list[dict[str, Any]]

_TREND_PERIODS = 8
_TOP = 5
_NOT_AN_AGENT = f"tool NOT IN {sql_list(AGENT_TOOLS)}"
_DIMENSIONS = ("project", "model", "agent", "user")

_CACHE = f"""
SELECT 1.0 * sum(reads) / nullif(sum(input_tokens), 0) AS hit_rate,
    iif(count(*), sum({cost_sql("uncached")} - cost_usd), 0.0) AS saved_usd
FROM (
    SELECT at, model, region, is_fast, is_batch, context_tokens, output_tokens, web_searches, cost_usd,
        input_tokens + cache_write_tokens + cache_read_tokens AS input_tokens, cache_read_tokens AS reads,
        0 AS cache_write_tokens, 0 AS cache_write_1h_tokens, 0 AS cache_read_tokens
    FROM turns
) uncached"""

_PROMPTS = f"""
SELECT CAST(prompt_id AS TEXT) AS prompt_id, p.at, p.session_id, s.project, s.title, p.command,
    turns, cost_usd
FROM (
    SELECT prompt_id, sum(turns) AS turns, sum(cost_usd) AS cost_usd FROM spend
    WHERE prompt_id IS NOT NULL GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT {_TOP}
)
CROSS JOIN main.prompts p ON p.id = prompt_id CROSS JOIN main.sessions s USING (session_id)
ORDER BY cost_usd DESC"""


@dataclass
class Rollup:
    """The data of `ccwatch report`."""

    label: str
    #: The filters other than time, in words. Empty without any.
    filter: str
    #: week, month or range.
    unit: str
    first_day: str
    last_day: str
    #: If so, the previous period is cut at the same point.
    is_partial: bool
    #: Here and below, None if nothing that was used has a price.
    cost_usd: float | None
    unlogged_usd: float
    #: An estimate of the output that was never counted. It is not part of the cost.
    undercount_usd: float | None
    turns: int
    unpriced_turns: int
    session_count: int
    #: The dates of the period that it is compared with.
    previous_label: str
    #: The history's first day, if that cuts off the start of the period before.
    previous_recorded_since: str | None
    previous_cost_usd: float | None
    previous_unpriced_turns: int
    #: None if the previous period cost nothing, or either has too many turns without a price.
    change_rate: float | None
    #: Cache reads over all input, cache writes included.
    cache_hit_rate: float | None
    #: What the same input would have cost uncached, less what it did cost.
    cache_saved_usd: float | None
    #: The parts of the cost. They add up to it.
    paid_for: Rows
    #: The drivers of the change in cost. They add up to it. Empty if there is no comparison.
    why_changed: Rows
    #: By month for a month, otherwise by week.
    trend: Rows
    days: Rows
    by_project: Rows
    by_model: Rows
    by_agent: Rows
    #: The name is None for work whose user is unknown.
    by_user: Rows
    sessions: Rows
    prompts: Rows
    slowest_agents: Rows
    failing_agents: Rows
    slowest_tools: Rows
    failing_tools: Rows
    #: Wall time by what it went to. None under a filter that it cannot apply, such as a model.
    time_ms: dict[str, int] | None
    #: The rows of `limits` that are open now, if the period is this one or the last.
    limits: Rows
    #: The monthly price of the plan, in an unfiltered report on a month, if config.toml has it.
    plan_usd: float | None
    has_enough_data: bool
    findings: list[Finding]
    caveats: list[str]


def choose(unit: str, which: str | date) -> Period:
    """Return the period for `this`, `last` or any day in it. Call this inside `times.in_zone`."""
    current = Period.around(unit, times.today())
    if which in ("this", "last"):
        return current if which == "this" else current.previous
    if isinstance(which, str) and len(which) == len("2026-06") and which[4] == "-":
        which += "-01"
    period = Period.around(unit, zones.local(times.moment(which)).date())
    if period.first_day > current.first_day or period.first_day.year < 1971:
        raise UsageError(f"there is nothing to report on the {unit} of {period.first_day}")
    return period


@dataclass
class _Frame:
    """The time that a report covers, and the time that it is compared with."""

    label: str
    unit: str
    span: Range
    before: Range
    is_partial: bool = False


def rollup(home: Home, unit: str, which: str | date, filters: Filters) -> Rollup:
    """Gather the figures of a week or month, or of the range in `filters`, and of the one before."""
    with times.in_zone(filters.tz):
        if filters.since is None and filters.until is None:
            frame = _calendar_frame(choose(unit, which))
        elif (unit, which) == ("week", "last"):
            frame = _range_frame(filters)
        else:
            raise UsageError("give a week, a month or a range with --since, but only one")
        previous: dict[str, Rows] = {name: [] for name in _DIMENSIONS}
        previous_usage: drivers.Usage = defaultdict(float)
        if frame.before.end > frame.before.start:
            with open_scope(home, _within(filters, frame.before)) as scope:
                previous, previous_usage = _by_dimension(scope), drivers.usage(scope)
        last = Period.around("month" if frame.unit == "month" else "week", frame.span.days[-1])
        trend = _trend(home, last, filters)
        with open_scope(home, _within(filters, frame.span)) as scope:
            report = _gather(scope, filters, frame, previous, previous_usage, trend)
            if not (report.turns or report.filter):
                report.caveats += about_last_use(scope.db, clock.stored(frame.span.start))
            return report


def _within(filters: Filters, span: Range) -> Filters:
    return replace(filters, since=span.start, until=span.end)


def _calendar_frame(period: Period) -> _Frame:
    now, before = datetime.now(UTC), period.previous
    is_partial = now < period.end
    before_end = before.as_far_in(period, now) if is_partial else before.end
    span = Range(period.start, period.end)
    return _Frame(period.label, period.unit, span, Range(before.start, before_end), is_partial)


def _range_frame(filters: Filters) -> _Frame:
    """A range stops at the present, so that both sides of the comparison are equally long."""
    since, until = filters.period()
    now = datetime.now(UTC)
    if since is None:
        raise UsageError("give --since too: a range is compared with the one before it")
    if since >= now or since.year < 1971:
        raise UsageError(f"there is nothing to report since {filters.since}")
    span = Range(since, min(until or now, now))
    return _Frame(span.label, "range", span, span.previous)


def _by_dimension(scope: Scope) -> dict[str, Rows]:
    return {name: scope.rows(cost.cost_sql([name])) for name in _DIMENSIONS}


def _trend(home: Home, period: Period, filters: Filters) -> Rows:
    periods = [period]
    while len(periods) < _TREND_PERIODS:
        periods.insert(0, periods[0].previous)
    with open_scope(home, replace(filters, since=periods[0].start, until=period.end)) as scope:
        costs = {
            row[period.unit]: row["cost_usd"] for row in scope.rows(cost.cost_sql([period.unit]))
        }
    key_length = len("2026-06" if period.unit == "month" else "2026-06-08")
    return [
        {
            "first_day": str(each.first_day),
            "cost_usd": costs.get(str(each.first_day)[:key_length], 0),
        }
        for each in periods
    ]


def _compared(now: Rows, before: Rows) -> Rows:
    """Compare each name's cost in the two periods, most expensive first. Unpriced stays None."""
    new, old = ({next(iter(row.values())): [row] for row in rows} for rows in (now, before))
    pairs = {name: (new.get(name, []), old.get(name, [])) for name in new | old}
    return [
        {
            "name": name,
            "cost_usd": _sum(rows, "cost_usd"),
            "previous_usd": _sum(previous, "cost_usd"),
            "change_usd": _change_usd(rows, previous),
        }
        for name, (rows, previous) in pairs.items()
    ]


def _sum(rows: Rows, column: str) -> float | None:
    return cost.known_sum(row[column] for row in rows)


def _count(rows: Rows, column: str) -> int:
    return sum(row[column] for row in rows)


def _change_usd(now: Rows, before: Rows) -> float | None:
    """Return the change in cost, or None if unpriced models could explain it."""
    usd, previous_usd = _sum(now, "cost_usd"), _sum(before, "cost_usd")
    if usd is None or previous_usd is None or not all(map(cost.is_comparable, (now, before))):
        return None
    return usd - previous_usd


def _first_day_within(scope: Scope, span: Range) -> str | None:
    """Return the history's first day if it is one of the span's days, other than the first."""
    query = "SELECT date(min(at), 'localtime') AS day FROM main.turn_totals"
    day: str | None = scope.row(query)["day"]
    is_within = span.end > span.start and day in [str(each) for each in span.days[1:]]
    return day if is_within else None


def _gather(
    scope: Scope,
    filters: Filters,
    frame: _Frame,
    previous: dict[str, Rows],
    previous_usage: drivers.Usage,
    trend: Rows,
) -> Rollup:
    current = _by_dimension(scope)
    models = current["model"]
    previous_usd = _sum(previous["model"], "cost_usd")
    change_usd = _change_usd(models, previous["model"])
    split = {name: _compared(rows, previous[name]) for name, rows in current.items()}
    used = drivers.usage(scope)
    changes = [] if change_usd is None else drivers.why_changed(previous_usage, used)
    days = frame.span.days
    cache = scope.row(_CACHE)
    sessions = scope.rows("SELECT session_id, project, title, turns, cost_usd FROM cost_by_session")
    has_enough_data = _count(models, "turns") >= MIN_TURNS

    words = filters.describe(with_period=False)
    is_recent = (times.today() - days[-1]).days <= len(days)

    def top(query: str, where: str = "true") -> Rows:
        return scope.rows(f"SELECT * FROM {query} WHERE {where} LIMIT {_TOP}")

    return Rollup(
        label=frame.label,
        filter=words,
        unit=frame.unit,
        first_day=str(days[0]),
        last_day=str(days[-1]),
        is_partial=frame.is_partial,
        cost_usd=_sum(models, "cost_usd"),
        unlogged_usd=_sum(models, "unlogged_usd") or 0,
        undercount_usd=_sum(models, "undercount_usd"),
        turns=_count(models, "turns"),
        unpriced_turns=_count(models, "unpriced_turns"),
        session_count=len(sessions),
        previous_label=frame.before.label,
        previous_recorded_since=_first_day_within(scope, frame.before),
        previous_cost_usd=previous_usd,
        previous_unpriced_turns=_count(previous["model"], "unpriced_turns"),
        change_rate=change_usd / previous_usd if previous_usd and change_usd is not None else None,
        cache_hit_rate=cache["hit_rate"],
        cache_saved_usd=cache["saved_usd"],
        paid_for=drivers.paid_for(used),
        why_changed=changes,
        trend=trend,
        days=_days(scope, days),
        by_project=split["project"],
        by_model=split["model"],
        by_agent=split["agent"],
        by_user=split["user"],
        sessions=sessions[:_TOP],
        prompts=scope.rows(_PROMPTS),
        slowest_agents=top("agent_latency"),
        failing_agents=top("agent_errors", "errors > 0"),
        slowest_tools=top("tool_latency", _NOT_AN_AGENT),
        failing_tools=top("tool_errors", f"errors > 0 AND {_NOT_AN_AGENT}"),
        time_ms=_time(scope),
        limits=open_windows(scope) if is_recent else [],
        plan_usd=config.load(scope.home).plan_usd if frame.unit == "month" and not words else None,
        has_enough_data=has_enough_data,
        findings=findings(scope, used, changes, filters.tz) if has_enough_data else [],
        caveats=scope.cost_caveats() + scope.name_caveats(),
    )


def _time(scope: Scope) -> dict[str, int] | None:
    if not can_filter(scope, "time_totals"):
        return None
    sums = ", ".join(f"coalesce(sum({part}_ms), 0) AS {part}" for part in PARTS)
    return scope.row(f"SELECT {sums} FROM time_breakdown")


def _days(scope: Scope, days: list[date]) -> Rows:
    by_day: dict[str, dict[str, float | None]] = {str(day): {} for day in days}
    for row in scope.rows(cost.cost_sql(["day", "project"])):
        by_day[row["day"]][row["project"]] = row["cost_usd"]
    return [
        {"day": day, "cost_usd": cost.known_sum(projects.values()), "by_project": projects}
        for day, projects in by_day.items()
    ]
