"""Lays out the page of `ccwatch why`."""

from ccwatch.render.cells import count_of, dollars, local_time, signed_dollars
from ccwatch.render.page import Block, Figure, Note, Notes, Page, Table
from ccwatch.reports.blocks import cost_figure, findings, sums
from ccwatch.reports.why.explanation import Explanation, Rows

_MAX_ROWS = 5


def layout(subject: str, why: Explanation) -> Page:
    """Lay out the excess, or the whole cost if there is none, by each dimension."""
    figures = [cost_figure("Cost", why.cost_usd, why.undercount_usd, why.has_unpriced)]
    if not why.count:
        return Page(f"Nothing was spent: {subject}", figures=figures, caveats=why.caveats)
    is_above_usual = why.usual_usd is not None and (why.excess_usd or 0) >= 0.005
    amount = "excess_usd" if is_above_usual else "cost_usd"
    samples = count_of(why.samples, f"active {why.unit}")
    if why.usual_usd is None:
        title = f"Where the money went: {subject}"
        subtitle = (
            f"The four weeks before have {samples} with prices: too few to say what is usual."
        )
    else:
        otherwise = (
            "Cannot tell without all prices" if why.has_unpriced else "No more expensive than usual"
        )
        title = f"{'More expensive than usual' if is_above_usual else otherwise}: {subject}"
        subtitle = f"Usual is the middle half of your {samples} in the four weeks before."
        figures += [Figure("Usual", dollars(why.usual_usd), f"for {count_of(why.count, why.unit)}")]
        if why.excess_usd is not None and (is_above_usual or not why.has_unpriced):
            at_least = "at least" if why.has_unpriced else ""
            figures += [Figure("Excess", signed_dollars(why.excess_usd), at_least)]

    def table(title: str, names: list[str], rows: Rows) -> Table:
        shown = rows[:_MAX_ROWS]
        if rest := rows[_MAX_ROWS:]:
            shown = [
                *shown,
                {names[0]: f"({len(rest)} more)", **sums(rest, "cost_usd", "excess_usd")},
            ]
        return Table(title, [*names, *dict.fromkeys(["cost_usd", amount])], shown, amount)

    sessions = [
        {**row, "session": f"{row['session_id'][:8]} {row['title'] or ''}".strip()}
        for row in why.by_session
    ]
    blocks: list[Block] = [
        table("By project", ["project"], why.by_project),
        table("By session", ["session"], sessions),
        table("By agent", ["agent_type"], why.by_agent),
        table("By model", ["model"], why.by_model),
        Notes("The prompts behind it", _prompts(why.by_prompt, amount)),
        *([findings(why.findings)] if why.findings else []),
    ]
    return Page(title, subtitle, figures, blocks, why.caveats)


def _prompts(prompts: Rows, amount: str) -> list[Note]:
    notes = []
    for row in prompts[:_MAX_ROWS]:
        if (row[amount] or 0) >= 0.005:
            gone = f"/{row['command']}" if row["command"] else "A prompt whose transcript is gone"
            headline = (
                f"“{row['excerpt']}”" if row["excerpt"] else gone if row["at"] else "No prompt"
            )
            when = f"{local_time(row['at'])}, " if row["at"] else ""
            line = f"{when}session {row['session_id'][:8]}, {dollars(row['cost_usd'])} in all"
            shown = signed_dollars(row[amount]) if amount == "excess_usd" else dollars(row[amount])
            notes.append(Note(headline, shown, [line], row["resume"]))
    return notes
