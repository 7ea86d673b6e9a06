"""Lays out a profile, its trace, and a comparison of profiles."""

from typing import Any

from ccwatch.render import cells
from ccwatch.render.cells import count_of, dollars, duration, local_time
from ccwatch.render.page import Figure, Page, Table, Timeline
from ccwatch.render.timeline import tracks
from ccwatch.reports.blocks import PART_NAMES, wall_time
from ccwatch.reports.profile import lanes
from ccwatch.reports.profile.comparison import Comparison
from ccwatch.reports.profile.figures import Json, Profile


def layout(profile: Profile) -> Page:
    """Lay out a profile's report."""
    figures, window = profile.figures, profile.window
    about = [f"Session {window.session_id[:8]}, from {local_time(window.started_at)}"]
    about += [f"{name}={value}" for name, value in window.tags.items()]
    if window.git and window.git["sha"]:
        about.append(f"git {window.git['sha'][:8]}{' with changes' if window.git['dirty'] else ''}")
    work_s = figures["api_time_sum_s"] + figures["tool_time_sum_s"]
    unpriced = ", some unpriced" if figures["cost_uncovered_models"] else ""
    ms_by_part = {part: seconds * 1000 for part, seconds in figures["wall_breakdown_s"].items()}
    return Page(
        f"Profile {window.name or window.id}",
        "; ".join([*about, *filter(None, [window.note])]),
        [
            Figure("Wall time", duration(figures["wall_time_s"] * 1000)),
            Figure(
                "Summed work",
                duration(work_s * 1000),
                "API and tools, as if nothing ran in parallel",
            ),
            Figure(
                "Critical path",
                duration(figures["critical_path_s"] * 1000),
                "the steps and waits that held up the next",
            ),
            Figure(
                "Cost",
                dollars(figures["estimated_token_cost_usd"]),
                count_of(figures["turns"], "turn") + unpriced,
            ),
        ],
        [
            wall_time(ms_by_part, figures["time_basis"]),
            _phases(figures),
            _spend(
                "By model", "model", figures["tokens_cost_by_model"], figures["api_time_by_model_s"]
            ),
            _spend(
                "By source",
                "source",
                figures["tokens_cost_by_query_source"],
                figures["api_time_by_query_source_s"],
            ),
            _spend("By agent type", "agent_type", figures["tokens_cost_by_agent_type"]),
            _tools(figures),
            Table(
                "Tool time by kind of work",
                ["bucket", "time_ms"],
                [
                    {"bucket": name, "time_ms": s * 1000}
                    for name, s in figures["tool_time_by_bucket_s"].items()
                ],
                "time_ms",
            ),
            _counts(figures),
        ],
        profile.caveats,
        zoomables=lambda: [_timeline(profile)],
    )


def _phases(figures: Json) -> Table:
    rows = [
        {
            "from_mark": phase["label"],
            "wall_ms": phase["wall_time_s"] * 1000,
            **{f"{part}_ms": seconds * 1000 for part, seconds in phase["wall_breakdown_s"].items()},
            **phase,
        }
        for phase in figures["stretches"]
    ]
    columns = [
        "from_mark",
        "wall_ms",
        "api_ms",
        "tool_ms",
        "permission_ms",
        "user_ms",
        "turns",
        "cost_usd",
    ]
    return Table("Between marks", columns, rows, is_wide=True)


def _spend(title: str, column: str, groups: Json, seconds: dict[str, float] | None = None) -> Table:
    rows = [
        {
            column: name,
            "turns": group["calls"],
            "api_ms": (seconds or {}).get(name, 0) * 1000,
            "input_tokens": group["input"] + group["cache_creation"] + group["cache_read"],
            "output_tokens": group["output"],
            "cost_usd": group["cost"],
        }
        for name, group in groups.items()
    ]
    times = [] if seconds is None else ["api_ms"]
    return Table(
        title, [column, "turns", *times, "input_tokens", "output_tokens", "cost_usd"], rows
    )


def _tools(figures: Json) -> Table:
    rows = []
    for tool, calls in figures["tool_count_by_tool"].items():
        exact, seconds = (
            figures["tool_exact_count_by_tool"].get(tool, 0),
            figures["tool_time_by_tool_s"].get(tool),
        )
        known = "measured" if exact == calls else "partly measured" if exact else "inferred"
        rows.append(
            {
                "tool": tool,
                "calls": calls,
                "errors": figures["tool_failure_count_by_tool"].get(tool, 0),
                "time_ms": seconds and seconds * 1000,
                "known": None if seconds is None else known,
            }
        )
    rows.sort(key=lambda row: -(row["time_ms"] or 0))
    return Table("By tool", ["tool", "calls", "errors", "time_ms", "known"], rows, "time_ms")


def _counts(figures: Json) -> Table:
    hit_rate = figures["cache_hit_ratio"]
    rows = {
        "Prompts": f"{figures['user_prompts']:,}",
        "Subagent runs": f"{figures['subagent_calls']:,}",
        "Cache hit rate": "-" if hit_rate is None else f"{hit_rate:.0%}",
        "API errors": f"{figures['api_error_count']:,}, {figures['retry_count']:,} retried",
        "Compactions": f"{figures['compaction_count']:,}",
        "Lines changed": f"+{figures['lines_added']:,} -{figures['lines_removed']:,}",
    }
    return Table("Also", ["", "count"], [{"": name, "count": text} for name, text in rows.items()])


def _timeline(profile: Profile) -> Timeline:
    return lanes.chart(profile.timeline.work, profile.timeline.lanes)


def trace(profile: Profile) -> Json:
    """Return the profile in Trace Event format, for Perfetto. Overlapping steps get separate tracks."""
    events: list[Json] = []
    for lane, (name, spans) in enumerate(_timeline(profile).lanes, 1):
        events.append({"ph": "M", "name": "process_name", "pid": lane, "args": {"name": name}})
        for track, span in tracks(spans):
            where = {"pid": lane, "tid": lane * 1000 + track}
            when = {"ts": span.start_ms * 1000, "dur": (span.end_ms - span.start_ms) * 1000}
            events.append({"ph": "X", "name": span.label, "cat": span.kind, **where, **when})
    return {"traceEvents": events, "displayTimeUnit": "ms"}


def comparison(compared: Comparison) -> Page:
    """Lay out two profiles side by side."""

    def shown(row: dict[str, Any]) -> dict[str, str]:
        name = row["figure"]
        scale, column = (1000, f"{name[:-2]}_ms") if name.endswith("_s") else (1, name)
        form = cells.formatter(column)
        a, b, change = (
            form(round(abs(row[side]) * scale, 4 if "usd" in name else 1))
            for side in ("a", "b", "change")
        )
        rate = "" if row["change_rate"] is None else f" ({row['change_rate']:+.0%})"
        label = (
            PART_NAMES.get(name[:-2])
            or cells.heading(column).replace("estimated token ", "").capitalize()
        )
        sign = "+" if row["change"] > 0 else "-"
        return {
            "": label,
            "A": a,
            "B": b,
            "change": f"{sign}{change}{rate}" if row["change"] else "",
        }

    sides = [("A", compared.a, compared.a_runs), ("B", compared.b, compared.b_runs)]
    subtitle = "; ".join(
        f"{side} is {name}" + (f", the mean of {runs} runs" if runs > 1 else "")
        for side, name, runs in sides
    )
    rows = [shown(row) for row in compared.rows if row["a"] or row["b"]]
    table = Table("B against A", ["", "A", "B", "change"], rows, is_wide=True)
    return Page("Profiles compared", subtitle, blocks=[table], caveats=compared.caveats)
