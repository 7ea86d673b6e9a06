"""The weekly or monthly report."""

from datetime import date

from ccwatch.render.cells import count_of, last_part, total_cost
from ccwatch.render.page import Block, Chart, Figure, Page, Table
from ccwatch.reports.blocks import cost_figure, findings, sums, wall_time
from ccwatch.reports.findings import tool_name
from ccwatch.reports.weekly.report import Rollup, Rows

_MAX_SERIES = 5
_MAX_ROWS = 8


def layout(report: Rollup) -> Page:
    """Lay out the weekly or monthly report."""
    first, last = (date.fromisoformat(day) for day in (report.first_day, report.last_day))
    subtitle = f"{first:%a} {first.day} {first:%b} to {last:%a} {last.day} {last:%b}"
    if report.is_partial:
        subtitle += f", so far; compared with the {report.unit} before up to the same point"
    if not report.turns and report.cost_usd == 0:
        hint = "" if report.is_partial else f" For the one under way: --{report.unit} this"
        subtitle = f"Nothing was used. {subtitle}.{hint}"
        return Page(report.label, subtitle, _figures(report)[:1], [_trend(report)], report.caveats)

    tools = [
        [{**row, "tool": tool_name(row)} for row in rows]
        for rows in (report.slowest_tools, report.failing_tools)
    ]
    blocks: list[Block] = [
        _days(report),
        _trend(report),
        _split("By project", "project", report.by_project),
        _split("By model", "model", report.by_model),
        _split("By agent", "agent_type", report.by_agent),
        Table("Biggest movers", ["name", "kind", "cost_usd", "change_usd"], report.movers),
        Table(
            "Most expensive sessions", ["session_id", "title", "turns", "cost_usd"], report.sessions
        ),
        Table("Most expensive prompts", ["at", "session_id", "title", "cost_usd"], report.prompts),
        Table(
            "Slowest agents",
            ["agent_type", "runs", "avg_ms", "p95_ms"],
            report.slowest_agents,
            "avg_ms",
        ),
        Table(
            "Failing agents",
            ["agent_type", "runs", "errors", "error_rate"],
            report.failing_agents,
            "error_rate",
        ),
        Table("Slowest tools", ["tool", "calls", "total_ms", "p95_ms"], tools[0], "total_ms"),
        Table("Failing tools", ["tool", "calls", "errors", "error_rate"], tools[1], "error_rate"),
        wall_time(report.time_ms or {}),
        findings(report.findings, has_enough_data=report.has_enough_data),
    ]
    return Page(report.label, subtitle, _figures(report), blocks, report.caveats)


def _figures(report: Rollup) -> list[Figure]:
    previous = total_cost(report.previous_cost_usd, report.previous_unpriced_turns)
    if report.change_rate is not None:
        change = f"{report.change_rate:+.0%} on {previous} the {report.unit} before"
    elif report.previous_cost_usd == 0 and not report.previous_unpriced_turns:
        change = f"nothing to compare with in the {report.unit} before"
    else:
        change = f"no comparison without all prices; the {report.unit} before: {previous}"
    hit_rate = "-" if report.cache_hit_rate is None else f"{report.cache_hit_rate:.0%}"
    return [
        cost_figure("Cost", report.cost_usd, report.undercount_usd, report.unpriced_turns, change),
        Figure("Turns", f"{report.turns:,}", f"in {count_of(report.session_count, 'session')}"),
        Figure("Cache hit rate", hit_rate, "of all input, cache writes included"),
        Figure("Caching saved", total_cost(report.cache_saved_usd), "against uncached input"),
    ]


def _days(report: Rollup) -> Chart:
    projects = [row["name"] for row in report.by_project if row["cost_usd"]]
    names = [last_part(project) for project in projects]
    series: dict[str, list[float]] = {}
    for nth, project in enumerate(projects):
        name = names[nth] if names.count(names[nth]) == 1 else project
        values = series.setdefault(
            name if nth < _MAX_SERIES else "(others)", [0.0] * len(report.days)
        )
        for index, day in enumerate(report.days):
            values[index] += day["by_project"].get(project) or 0
    days = [date.fromisoformat(day["day"]) for day in report.days]
    labels = [f"{day:%a} {day.day}" for day in days]
    return Chart("By day", labels, series, unknown=_unpriced(report.days))


def _trend(report: Rollup) -> Chart:
    days = [date.fromisoformat(row["first_day"]) for row in report.trend]
    labels = [f"{day:%b}" if report.unit == "month" else f"{day.day} {day:%b}" for day in days]
    series = {"all": [row["cost_usd"] or 0 for row in report.trend]}
    unknown = _unpriced(report.trend)
    return Chart(f"By {report.unit}", labels, series, is_sparkline=True, unknown=unknown)


def _unpriced(rows: Rows) -> list[int]:
    return [nth for nth, row in enumerate(rows) if row["cost_usd"] is None]


def _split(title: str, column: str, rows: Rows) -> Table:
    shown = [{column: row["name"], **row} for row in rows[:_MAX_ROWS]]
    if rest := rows[_MAX_ROWS:]:
        shown.append({column: f"({len(rest)} others)", **sums(rest, "cost_usd", "change_usd")})
    return Table(title, [column, "cost_usd", "change_usd"], shown, "cost_usd")
