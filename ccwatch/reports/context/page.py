"""Lays out the pages of `ccwatch context`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any

from ccwatch.render.cells import (
    compact,
    count_of,
    dollars,
    last_part,
    local_time,
    short_path,
    signed_compact,
)
from ccwatch.render.page import Block, Branch, Chart, Figure, Flame, Page, Table
from ccwatch.reports.blocks import findings
from ccwatch.reports.context.allocation import BUCKETS, Allocation, Share, compare
from ccwatch.reports.context.sources import Rows, Sources

_MAX_NAME = 44
_MAX_BUCKET_ITEMS = 5
# More would be narrower than a pixel, and a long session would make a page of many megabytes.
_MAX_BARS = 1000
_MAX_LEAVES = 40
_COLUMNS = [
    "kind",
    "name",
    "cost_usd",
    "cost_share",
    "entered_tokens",
    "turns",
    "carried_tokens",
    "how",
]


def ranking(found: Sources, subject: str, limit: int | None) -> Page:
    """Lay out the sources by cost, with cache rebuilds and findings."""
    title = f"What fills the context: {subject}"
    if not found.turns:
        return Page(title, "No turn is selected.", caveats=found.caveats)
    excess = sum(row["excess_usd"] or 0 for row in found.rebuilds)
    is_unpriced = not excess and any(row["excess_usd"] is None for row in found.rebuilds)
    rebuilds = sum(row["rebuilds"] for row in found.rebuilds)
    figures = [
        Figure(
            "Cost",
            "unknown" if found.cost_usd is None else dollars(found.cost_usd),
            f"for {count_of(found.turns, 'turn')}"
            + (f" in {found.sessions:,} sessions" if found.sessions > 1 else ""),
        ),
        Figure(
            "Context", compact(found.carried_tokens / found.turns), "tokens in the average turn"
        ),
        Figure(
            "Cache rebuilds",
            "unknown" if is_unpriced else dollars(excess),
            count_of(rebuilds, "time"),
        ),
    ]
    rows = [{**row, "name": _short(row["name"])} for row in found.sources]
    shown, rest = rows[:limit], rows[len(rows) if limit is None else limit :]
    if rest:
        shown.append({"kind": f"({len(rest):,} more)", "name": "", **_sums(rest)})
    bar = "carried_tokens" if found.cost_usd is None else "cost_usd"
    blocks: list[Block] = [
        Table("Sources", _COLUMNS, shown, bar, is_wide=True),
        Table("By kind", ["kind", "cost_usd", "cost_share", "carried_tokens"], _by_kind(rows), bar),
        Table(
            "Cache rebuilds", ["cause", "rebuilds", "rebuilt_tokens", "excess_usd"], found.rebuilds
        ),
        *([findings(found.findings)] if found.findings else []),
    ]
    return Page(title, found.title or "", figures, blocks, found.caveats)


def _short(name: str) -> str:
    """Shorten a name from the left, because the end of a path says the most."""
    name = short_path(name)
    return name if len(name) <= _MAX_NAME else f"…{name[1 - _MAX_NAME :]}"


def _sums(rows: Rows) -> dict[str, float | None]:
    return {
        name: sum(known)
        if (known := [row[name] for row in rows if row[name] is not None])
        else None
        for name in ("cost_usd", "cost_share", "entered_tokens", "carried_tokens")
    }


def _by_kind(rows: Rows) -> Rows:
    kinds: dict[str, Rows] = defaultdict(list)
    for row in rows:
        kinds[row["kind"]].append(row)
    sums: Rows = [{"kind": kind, **_sums(group)} for kind, group in kinds.items()]
    return sorted(sums, key=lambda row: (-(row["cost_usd"] or 0), -row["carried_tokens"]))


def with_pictures(page: Page, whole: Allocation, growth: list[tuple[str, Counter[str]]]) -> Page:
    """Add the flame graphs and the growth chart to the ranking, for HTML."""
    fullest = f"The fullest turn: {compact(whole.peak_tokens)} tokens"
    if whole.window_tokens:
        fullest += (
            f", {whole.peak_tokens / whole.window_tokens:.0%} of {compact(whole.window_tokens)}"
        ) + _basis(whole)
    page.flames = [
        Flame("Where the money went", _branches(whole, lambda share: share.cost_usd), "cost_usd"),
        Flame(fullest, _branches(whole, lambda share: share.peak_tokens), "peak_tokens"),
    ]
    if len(growth) > 1:
        title = "The context, turn by turn" + (
            "" if whole.session_id else ", in the longest session"
        )
        if (step := ceil(len(growth) / _MAX_BARS)) > 1:
            title += f". Each bar is the fullest of {step} turns"
            groups = (growth[start : start + step] for start in range(0, len(growth), step))
            growth = [max(group, key=lambda point: point[1].total()) for group in groups]
        series = {bucket: [max(tokens[bucket], 0) for _, tokens in growth] for bucket in BUCKETS}
        labels = [local_time(at)[5:] for at, _ in growth]
        page.blocks = [Chart(title, labels, series, column="tokens", is_wide=True), *page.blocks]
    return page


def _basis(whole: Allocation) -> str:
    return f" ({whole.window_basis})" if whole.window_basis else ""


def _branches(whole: Allocation, size: Callable[[Share], float]) -> Branch:
    def joined(name: str, children: list[Branch], colour: int | None = None) -> Branch:
        children = sorted((c for c in children if c.size > 0), key=lambda child: -child.size)
        if rest := children[_MAX_LEAVES:]:
            children[_MAX_LEAVES:] = [Branch(f"{len(rest):,} more", sum(c.size for c in rest))]
        total = sum(child.size for child in children)
        return Branch(name, total, children if any(c.name for c in children) else (), colour)

    leaves: dict[str, dict[str, list[Branch]]] = {bucket: defaultdict(list) for bucket in BUCKETS}
    for share in whole.shares:
        name = last_part(share.name)  # first, since a narrow part shows little
        label = name if name == share.name else f"{name} ({short_path(share.name)})"
        leaves[share.bucket][share.kind].append(Branch(label, size(share)))
    buckets = [
        joined(bucket, [joined(*kind) for kind in kinds.items()], colour)
        for colour, (bucket, kinds) in enumerate(leaves.items())
    ]
    return joined("all", buckets)


def tree(whole: Allocation, subject: str, cut_candidates: int) -> Page:
    """Lay out the buckets against the window, and the largest items to remove."""
    window = whole.window()

    def row(name: str, shares: Sequence[Share]) -> dict[str, Any]:
        peak = sum(share.peak_tokens for share in shares)
        has_price = any(share.has_price for share in shares) if shares else whole.has_price
        return {
            "": name,
            "fullest_turn_tokens": peak,
            "window_share": peak / window,
            "all_turns_tokens": sum(share.tokens for share in shares),
            "cost_usd": sum(share.cost_usd for share in shares) if has_price else None,
        }

    def rows() -> Iterator[dict[str, Any]]:
        for bucket in BUCKETS:
            items = [item for item in whole.items() if item.bucket == bucket]
            items.sort(key=lambda item: -item.peak_tokens)
            yield row(bucket, items)
            children = [(_short(item.label), [item]) for item in items[:_MAX_BUCKET_ITEMS]]
            if rest := items[_MAX_BUCKET_ITEMS:]:
                children.append((f"({len(rest):,} more)", rest))
            for nth, (name, shares) in enumerate(children, 1):
                yield row(f"{'└' if nth == len(children) else '├'}─ {name}", shares)

    columns = list(row("", []))
    cuts = [row(_short(item.label), [item]) for item in whole.cut_candidates(cut_candidates)]
    note = f"{whole.peak_tokens / window:.0%} of a window of {compact(window)}, on {whole.model}"
    note += _basis(whole)
    return Page(
        f"The context window: {subject}",
        figures=[
            Figure("Fullest turn", compact(whole.peak_tokens), note),
            Figure("Free", compact(max(window - whole.peak_tokens, 0))),
        ],
        blocks=[
            Table("Buckets", columns, list(rows()), "fullest_turn_tokens", is_wide=True),
            Table("Cut candidates", columns, cuts, "all_turns_tokens", is_wide=True),
        ],
        caveats=whole.caveats,
    )


def _headline(whole: Allocation) -> str:
    usd = dollars(whole.cost_usd) if whole.has_price else "no price"
    return f"tokens in {count_of(whole.turns, 'turn')}, fullest {compact(whole.peak_tokens)}, {usd}"


def comparison(names: Sequence[str], old: Allocation, new: Allocation, top_items: int) -> Page:
    """Lay out the differences between two allocations."""
    deltas = compare(old, new, top_items)

    def table(title: str, columns: list[str], rows: Rows) -> Table:
        shown = [
            {
                **row,
                "name": _short(row.get("name", "")),
                "old_tokens": row["old"],
                "new_tokens": row["new"],
                "change_tokens": row["delta"],
            }
            for row in rows
        ]
        return Table(title, [*columns, "old_tokens", "new_tokens", "change_tokens"], shown)

    return Page(
        f"Context: {names[0]} against {names[1]}",
        "Tokens are added up over all turns.",
        [
            Figure(label, compact(side.tokens), _headline(side))
            for label, side in (("Old", old), ("New", new))
        ],
        [
            table("Buckets", ["bucket"], deltas["bucket_deltas"]),
            table("Largest changes", ["bucket", "name"], deltas["item_deltas"]),
        ],
        list(dict.fromkeys(old.caveats + new.caveats)),
    )


TREND_COLUMNS = ["started_at", "session_id", "turns", "cost_usd", "fullest_tokens"]
TREND_COLUMNS += [f"{bucket}_tokens" for bucket in BUCKETS]


def trend_rows(sessions: Sequence[Allocation]) -> Rows:
    """Return a row for each session. Tokens are per turn, so sessions of any length compare."""
    return [
        {
            "started_at": session.started_at,
            "session_id": session.session_id,
            "turns": session.turns,
            "cost_usd": session.cost_usd if session.has_price else None,
            "fullest_tokens": session.peak_tokens,
            **{
                f"{bucket}_tokens": round(tokens / session.turns)
                for bucket, tokens in session.tokens_by_bucket().items()
            },
        }
        for session in sessions
    ]


def trend(sessions: Sequence[Allocation]) -> Page:
    """Lay out each session's buckets, and the change from the first session to the last."""
    rows = trend_rows(sessions)
    figures = [
        Figure(
            bucket,
            signed_compact(rows[-1][f"{bucket}_tokens"] - rows[0][f"{bucket}_tokens"]),
            "from the first session to the last" if bucket == BUCKETS[0] else "",
        )
        for bucket in (BUCKETS if len(rows) > 1 else ())
    ]
    caveats = list(dict.fromkeys(caveat for session in sessions for caveat in session.caveats))
    table = Table("Sessions", TREND_COLUMNS, rows, if_empty="None.", is_wide=True)
    return Page(
        "The context, session by session", "Tokens in the average turn.", figures, [table], caveats
    )
