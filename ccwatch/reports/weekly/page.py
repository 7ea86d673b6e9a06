"""Lays out the page of `ccwatch report`."""

from datetime import date

from ccwatch.render.cells import count_of, dollars, signed_dollars, total_cost
from ccwatch.render.grid import distinct_ends
from ccwatch.render.page import Block, Chart, Figure, Note, Notes, Page, Table
from ccwatch.reports import blocks, limits
from ccwatch.reports.periods import Period
from ccwatch.reports.weekly.report import Rollup, Rows

_MAX_SERIES = 5
_MAX_ROWS = 8
_MAX_DAYS = 31
#: A larger rise says only that the period before was almost empty.
_MAX_SHOWN_RATE = 3


def layout(report: Rollup) -> Page:
    """Lay out the report: the total, the findings, and then each section."""
    title = ", ".join(filter(None, [report.label, report.filter]))
    if not report.turns and report.cost_usd == 0:
        is_past = report.unit != "range" and not report.is_partial
        hint = f" For the one under way: --{report.unit} this" if is_past else ""
        subtitle = f"Nothing was used. {_dates(report)}{hint}"
        return Page(title, subtitle, _figures(report)[:1], [_trend(report)], report.caveats)

    splits = {"project": report.by_project, "model": report.by_model, "agent": report.by_agent}
    only = blocks.only_values(**{kind: [r["name"] for r in rows] for kind, rows in splits.items()})
    sections = (_causes, _over_time, _shares, _most_expensive, _time_and_failures, _next_steps)
    shown = [block for section in sections for block in section(report)]
    return Page(title, f"{_dates(report)} {only}".strip(), _figures(report), shown, report.caveats)


def _dates(report: Rollup) -> str:
    if report.unit == "range":
        return f"Compared with {report.previous_label}."
    first, last = (date.fromisoformat(day) for day in (report.first_day, report.last_day))
    so_far = f", so far; compared with the {report.unit} before up to the same point"
    dates = f"{first:%a} {first.day} {first:%b} to {last:%a} {last.day} {last:%b}"
    return f"{dates}{so_far if report.is_partial else ''}."


def _figures(report: Rollup) -> list[Figure]:
    previous = total_cost(report.previous_cost_usd, report.previous_unpriced_turns)
    if report.change_rate is not None:
        rate = report.change_rate
        size = "up from" if rate > _MAX_SHOWN_RATE else f"{rate:+.0%} on"
        change = f"{size} {previous} the {report.unit} before"
        if report.previous_recorded_since:
            change += f", which is recorded only from {report.previous_recorded_since}"
    elif report.previous_cost_usd == 0 and not report.previous_unpriced_turns:
        change = f"nothing to compare with in the {report.unit} before"
    else:
        change = f"no comparison without all prices; the {report.unit} before: {previous}"
    hit_rate = "-" if report.cache_hit_rate is None else f"{report.cache_hit_rate:.0%}"
    return [
        blocks.cost_figure(
            "Cost", report.cost_usd, report.undercount_usd, report.unpriced_turns, change
        ),
        *_plan(report),
        Figure("Turns", f"{report.turns:,}", f"in {count_of(report.session_count, 'session')}"),
        Figure("Cache hit rate", hit_rate, "of all input, cache writes included"),
    ]


def _plan(report: Rollup) -> list[Figure]:
    """Compare the month's use at list prices with the price of the plan."""
    if not report.plan_usd or report.cost_usd is None:
        return []
    ratio, so_far = report.cost_usd / report.plan_usd, " so far" * report.is_partial
    size = f"{ratio:.1f} times" if ratio >= 1 else f"{ratio:.0%} of"
    return [Figure("Plan", dollars(report.plan_usd), f"your use{so_far} is worth {size} that")]


def _causes(report: Rollup) -> list[Block]:
    change = signed_dollars(sum(row["change_usd"] for row in report.why_changed))
    return [
        blocks.findings(report.findings, has_enough_data=report.has_enough_data),
        limits.notes(report.limits),
        blocks.why_changed(f"Why it changed by {change}", "before", report.why_changed),
        blocks.paid_for(report.paid_for),
    ]


def _over_time(report: Rollup) -> list[Block]:
    return [*([_days(report)] if 1 < len(report.days) <= _MAX_DAYS else []), _trend(report)]


def _shares(report: Rollup) -> list[Block]:
    amounts = ["cost_usd", *(["change_usd"] if report.previous_cost_usd else [])]
    splits = (
        ("By user", "user", report.by_user),
        ("By project", "project", report.by_project),
        ("By model", "model", report.by_model),
        ("By agent", "agent_type", report.by_agent),
    )
    return [_split(title, name, amounts, rows) for title, name, rows in splits if len(rows) > 1]


def _most_expensive(report: Rollup) -> list[Block]:
    lists = (
        ("Most expensive sessions", "session_id cost_usd turns title", report.sessions),
        (
            "Most expensive prompts",
            "prompt_id cost_usd turns at session_id command",
            report.prompts,
        ),
    )
    return [_table(title, columns, rows) for title, columns, rows in lists if len(rows) > 1]


def _time_and_failures(report: Rollup) -> list[Block]:
    return [
        blocks.wall_time(report.time_ms or {}),
        _table("Slowest agents", "agent_type runs avg_ms p95_ms", report.slowest_agents, "avg_ms"),
        _table("Failing agents", "agent_type runs errors error_rate", report.failing_agents),
        _table(
            "Slowest tools", "tool program calls total_ms p95_ms", report.slowest_tools, "total_ms"
        ),
        _table("Failing tools", "tool program calls errors error_rate", report.failing_tools),
    ]


def _next_steps(report: Rollup) -> list[Block]:
    notes = [
        Note(f"The most expensive {kind}", command=blocks.show_command(rows[0][f"{kind}_id"]))
        for kind, rows in (("session", report.sessions), ("prompt", report.prompts))
        if rows
    ]
    return [Notes("Go deeper", notes)]


def _table(title: str, columns: str, rows: Rows, bar: str | None = None) -> Table:
    """Build a table without the columns that have no value in any row."""
    known = [name for name in columns.split() if any(row[name] is not None for row in rows)]
    return Table(title, known, rows, bar if bar in known else None)


def _days(report: Rollup) -> Chart:
    projects = [row["name"] for row in report.by_project if row["cost_usd"]]
    names = distinct_ends(projects)
    series: dict[str, list[float]] = {}
    for nth, project in enumerate(projects):
        values = series.setdefault(
            names[project] if nth < _MAX_SERIES else "(others)", [0.0] * len(report.days)
        )
        for index, day in enumerate(report.days):
            values[index] += day["by_project"].get(project) or 0
    days = [date.fromisoformat(day["day"]) for day in report.days]
    labels = [f"{day:%a} {day.day}" for day in days]
    periods = [(str(day), str(day)) for day in days]
    things = {name: f"project:{project}" for project, name in names.items()}
    unknown = _unpriced(report.days)
    return Chart("By day", labels, series, unknown=unknown, periods=periods, things=things)


def _trend(report: Rollup) -> Chart:
    days = [date.fromisoformat(row["first_day"]) for row in report.trend]
    labels = [f"{day:%b}" if report.unit == "month" else f"{day.day} {day:%b}" for day in days]
    series = {"all": [row["cost_usd"] or 0 for row in report.trend]}
    unknown = _unpriced(report.trend)
    unit = "month" if report.unit == "month" else "week"
    return Chart(
        f"By {unit}",
        labels,
        series,
        is_sparkline=True,
        unknown=unknown,
        periods=[(str(day), str(Period(unit, day).days[-1])) for day in days],
    )


def _unpriced(rows: Rows) -> list[int]:
    return [nth for nth, row in enumerate(rows) if row["cost_usd"] is None]


def _split(title: str, column: str, amounts: list[str], rows: Rows) -> Table:
    shown = [{column: row["name"], **row} for row in rows[:_MAX_ROWS]]
    if rest := rows[_MAX_ROWS:]:
        shown.append({column: f"({len(rest)} others)", **blocks.sums(rest, *amounts)})
    return Table(title, [column, *amounts], shown, "cost_usd")
