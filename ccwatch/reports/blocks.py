"""Page blocks that several reports share."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ccwatch.query.cost import known_sum
from ccwatch.render.cells import compact, dollars, duration, short_id, total_cost, undercount_note
from ccwatch.render.page import Figure, Note, Notes, Table
from ccwatch.reports.finding import MIN_TURNS, Finding

PART_NAMES = {
    "api": "API",
    "tool": "Tools",
    "permission": "Waiting for permission",
    "overhead": "Between steps",
    "user": "User thinking",
    "idle": "Idle",
}
_PAID_FOR = {
    "output": "Generating output",
    "new_input": "New input",
    "context": "Re-reading the context",
    "rebuilds": "Cache rebuilds",
    "long_context": "Long-context surcharge",
    "fast_mode": "Fast-mode premium",
    "region": "Regional premium",
    "fees": "Web search fees",
}
_DRIVERS = {
    "prompts": "Prompts",
    "turns_per_prompt": "Turns per prompt",
    "context": "Context re-read per turn",
    "new_input": "New input per turn",
    "output": "Recorded output per turn",
    "cache_misses": "Cache misses per turn",
    "model_mix": "Model mix and prices",
    "cache_lifetime": "Lifetime of cache writes",
    "premiums": "Surcharges and fees",
}
_MIN_SHOWN_USD = 0.005


def cost_figure(
    label: str, usd: float | None, undercount_usd: float | None, unpriced_turns: int, note: str = ""
) -> Figure:
    """Build a cost figure, with a note on what the total leaves out."""
    notes = (undercount_note(undercount_usd, usd), note)
    return Figure(label, total_cost(usd, unpriced_turns), "; ".join(filter(None, notes)))


def sums(rows: Sequence[Mapping[str, Any]], *columns: str) -> dict[str, float | None]:
    """Sum the dollar columns of the rows that a table leaves out, for its last row."""
    return {name: known_sum(row[name] for row in rows) for name in columns}


def wall_time(ms_by_part: Mapping[str, float], basis: Mapping[str, str] | None = None) -> Table:
    """Build the table of where the wall time went."""
    wall_ms = sum(ms_by_part.values())
    rows = [
        {"": name, "time_ms": ms, "share": ms / wall_ms, "known": (basis or {}).get(part)}
        for part, name in PART_NAMES.items()
        if (ms := ms_by_part.get(part, 0)) > 1
    ]
    columns = ["", "time_ms", "share", *(["known"] if basis else [])]
    return Table("Where the time went", columns, rows, "time_ms", is_wide=True)


def paid_for(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Build the table of what was paid for, from the rows of `drivers.paid_for`."""
    shown = [{"": _PAID_FOR[row["part"]], **row} for row in rows]
    return Table("What was paid for", ["", "cost_usd", "share"], shown, "cost_usd")


def why_changed(title: str, baseline: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    """Build the table of cost drivers. `baseline` heads the column of the earlier figures."""

    def level(driver: str, value: float | None) -> str:
        if value is None:
            return ""
        if driver == "prompts":
            return f"{value:,.1f}".removesuffix(".0")
        return f"{value:,.1f}" if driver == "turns_per_prompt" else f"{compact(value)} tokens"

    shown = [
        {
            "": _DRIVERS[row["driver"]],
            "change_usd": row["change_usd"],
            baseline: level(row["driver"], row["before"]),
            "now": level(row["driver"], row["now"]),
        }
        for row in rows
        if abs(row["change_usd"]) >= _MIN_SHOWN_USD
    ]
    return Table(title, ["", "change_usd", baseline, "now"], shown)


def show_command(id: str) -> str:
    """Return the command that shows a session or a prompt."""
    return shlex.join(["ccwatch", "show", short_id("session_id", id)])


def only_values(**splits: Sequence[Any]) -> str:
    """Return a sentence that stands in for the tables that would have had one row."""
    single = [f"{kind} {names[0]}" for kind, names in splits.items() if len(names) == 1]
    return f"All of it: {', '.join(single)}." if single else ""


def findings(found: Sequence[Finding], *, has_enough_data: bool = True) -> Notes:
    """Build the list of findings, or a note that says why there are none."""
    notes = []
    for finding in found:
        amounts = [dollars(finding.cost_usd)] if finding.cost_usd else []
        amounts += [duration(finding.time_ms)] if finding.time_ms else []
        lines = [finding.evidence, finding.advice]
        notes.append(Note(finding.title, ", ".join(amounts), lines, finding.command))
    too_little = f"Too little data to tell: findings need {MIN_TURNS} turns."
    return Notes("Findings", notes, "Nothing stands out." if has_enough_data else too_little)
