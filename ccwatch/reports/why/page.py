"""Lays out the page of `ccwatch why`."""

from ccwatch.render.cells import count_of, dollars, local_time, signed_dollars
from ccwatch.render.page import Block, Figure, Note, Notes, Page, Table
from ccwatch.reports import blocks
from ccwatch.reports.why.explanation import Explanation, Rows

_MAX_ROWS = 5


def layout(subject: str, why: Explanation) -> Page:
    """Lay out the excess, or the whole cost if there is none, by each dimension."""
    subject = ", ".join(filter(None, [subject, why.filter]))
    figures = [blocks.cost_figure("Cost", why.cost_usd, why.undercount_usd, why.has_unpriced)]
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

    splits = (
        ("user", "user", why.by_user),
        ("project", "project", why.by_project),
        ("session", "session_id", why.by_session),
        ("agent", "agent_type", why.by_agent),
        ("model", "model", why.by_model),
    )
    only = blocks.only_values(
        **{
            kind: [row[name] for row in rows]
            for kind, name, rows in splits
            if kind not in ("session", "user")
        }
    )
    shown: list[Block] = [
        *([blocks.findings(why.findings)] if why.findings else []),
        blocks.why_changed("Why it differs from the usual", "usual", why.why_changed),
        blocks.paid_for(why.paid_for),
        *(_split(f"By {kind}", name, amount, rows) for kind, name, rows in splits if len(rows) > 1),
        Notes("The prompts behind it", _prompts(why.by_prompt, amount)),
    ]
    return Page(title, f"{subtitle} {only}".strip(), figures, shown, why.caveats)


def _split(title: str, column: str, amount: str, rows: Rows) -> Table:
    shown, rest = rows[:_MAX_ROWS], rows[_MAX_ROWS:]
    titles = ["title"] if any(row.get("title") for row in shown) else []
    if rest:
        shown.append({column: "(others)", **blocks.sums(rest, "cost_usd", "excess_usd")})
    return Table(title, [column, *dict.fromkeys(["cost_usd", amount]), *titles], shown, amount)


def _prompts(prompts: Rows, amount: str) -> list[Note]:
    notes = []
    for row in prompts[:_MAX_ROWS]:
        if (row[amount] or 0) >= 0.005:
            gone = f"/{row['command']}" if row["command"] else "A prompt whose transcript is gone"
            headline = (
                f"“{row['excerpt']}”" if row["excerpt"] else gone if row["at"] else "No prompt"
            )
            when = f"{local_time(row['at'])}, " if row["at"] else ""
            details = blocks.show_command(row["prompt_id"] or row["session_id"])
            line = f"{when}{dollars(row['cost_usd'])} in all: `{details}`"
            shown = signed_dollars(row[amount]) if amount == "excess_usd" else dollars(row[amount])
            notes.append(Note(headline, shown, [line], row["resume"]))
    return notes
