"""The live view."""

from datetime import UTC, datetime

from ccwatch.render.cells import dollars, last_part
from ccwatch.render.page import Figure, Page, Table
from ccwatch.reports.activity import Activity
from ccwatch.reports.findings import tool_name

_MOST_SESSIONS = 8


def layout(now: Activity) -> Page:
    moment = datetime.now(UTC)

    def ms_from_now(at: str) -> float:
        return abs((datetime.fromisoformat(at) - moment).total_seconds()) * 1000

    sessions = [
        {
            **row,
            "project": last_part(row["project"] or ""),
            "window_share": row["context_rate"],
            "quiet_ms": row["last_at"] and ms_from_now(row["last_at"]),
        }
        for row in now.sessions
    ]
    running = [{**row, "doing": row["description"] or tool_name(row)} for row in now.running]
    limits = [{**row, "resets_in_ms": ms_from_now(row["resets_at"])} for row in now.limits]
    waiting = sum(row["state"] == "waiting" for row in running)
    return Page(
        f"ccwatch top, {moment.astimezone():%H:%M:%S}",
        figures=[
            Figure("Today", dollars(now.today_usd), f"{dollars(now.week_usd)} this week"),
            Figure("Per hour", dollars(now.hourly_usd), "at the pace of the last 30 minutes"),
            *([Figure("Waiting", str(waiting), "for you")] if waiting else []),
        ],
        blocks=[
            Table(
                "Sessions"
                if len(sessions) <= _MOST_SESSIONS
                else f"{_MOST_SESSIONS} of {len(sessions)} sessions",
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
                sorted(sessions, key=lambda row: row["state"] == "idle")[:_MOST_SESSIONS],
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
