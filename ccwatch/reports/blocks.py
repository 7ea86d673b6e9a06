"""Page blocks that several reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

from ccwatch.query.cost import known_sum
from ccwatch.render.cells import dollars, duration, total_cost, undercount_note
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


def findings(found: Sequence[Finding], *, has_enough_data: bool = True) -> Notes:
    """Build the list of findings, or a note that says why there are none."""
    notes = []
    for finding in found:
        amounts = [dollars(finding.cost_usd)] if finding.cost_usd else []
        amounts += [duration(finding.time_ms)] if finding.time_ms else []
        notes.append(Note(finding.title, ", ".join(amounts), [finding.evidence, finding.advice]))
    too_little = f"Too little data to tell: findings need {MIN_TURNS} turns."
    return Notes("Findings", notes, "Nothing stands out." if has_enough_data else too_little)
