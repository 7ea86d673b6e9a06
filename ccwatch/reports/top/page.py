"""The live view."""

from datetime import UTC, datetime

from ccwatch.render.cells import last_part, total_cost
from ccwatch.render.page import Figure, Page, Table
from ccwatch.reports.blocks import cost_figure
from ccwatch.reports.findings import tool_name
from ccwatch.reports.top.activity import Activity
from ccwatch.utils import zones

_MAX_SESSIONS = 8


def layout(now: Activity) -> Page:
    """Lay out one frame of `ccwatch top`."""
    moment = datetime.now(UTC)

    def ms_from_now(at: str) -> float:
        return abs((datetime.fromisoformat(at) - moment).total_seconds()) * 1000

    sessions = [
        {
            **row,
            "project": last_part(row["project"] or ""),
            "whole_project": row["project"],
            "window_share": row["context_rate"],
            "quiet_ms": row["last_at"] and ms_from_now(row["last_at"]),
        }
        for row in now.sessions
    ]
    running = [{**row, "doing": row["description"] or tool_name(row)} for row in now.running]
    limits = [{**row, "resets_in_ms": ms_from_now(row["resets_at"])} for row in now.limits]
    waiting = sum(row["state"] == "waiting" for row in running)
    today = now.today
    this_week = f"{total_cost(now.week.cost_usd, now.week.unpriced_turns)} this week"
    per_hour = total_cost(now.hourly_usd, now.recent_unpriced_turns)
    return Page(
        f"ccwatch top, {zones.local(moment):%H:%M:%S}",
        figures=[
            cost_figure(
                "Today", today.cost_usd, today.undercount_usd, today.unpriced_turns, this_week
            ),
            Figure("Per hour", per_hour, "at the pace of the last 30 minutes"),
            *([Figure("Waiting", str(waiting), "for you")] if waiting else []),
        ],
        blocks=[
            Table(
                "Sessions"
                if len(sessions) <= _MAX_SESSIONS
                else f"{_MAX_SESSIONS} of {len(sessions)} sessions",
                [
                    "session_id",
                    "state",
                    "project",
                    "cost_usd",
                    "context_tokens",
                    "window_share",
                    "quiet_ms",
                    "title",
                    "model",
                ],
                sorted(sessions, key=lambda row: row["state"] == "idle")[:_MAX_SESSIONS],
                if_empty="None in the last 30 minutes.",
            ),
            Table("Running", ["session_id", "state", "elapsed_ms", "agent_type", "doing"], running),
            Table(
                "Limits",
                ["span", "source", "used_rate", "resets_in_ms", "left_ms", "cost_usd"],
                limits,
            ),
            Table(
                "Budgets",
                ["period", "project", "cost_usd", "limit_usd", "used_rate", "status"],
                [budget._asdict() for budget in now.budgets],
            ),
        ],
    )
