"""Groups the context's sources into six buckets, for all selected turns and for the fullest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ccwatch.errors import UsageError
from ccwatch.metrics.attribution.records import BEFORE_FILE
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.query.run import Scope
from ccwatch.reports.context.parts import Part, Parts
from ccwatch.reports.context.window import Window, window_at

SCHEMA_VERSION = "allocation/v1"
BUCKETS = ("system", "skill", "mcp", "file", "reasoning", "output")

_BUCKET_BY_KIND = {
    **dict.fromkeys(["skill", "skill listing"], "skill"),
    **dict.fromkeys(["file read", "repeated read", "tool result", "agent result", "image"], "file"),
    "thinking": "reasoning",
    **dict.fromkeys(["output", "prompt", "summary", "fee"], "output"),
}
_FILES = ("file read", "repeated read", "claude.md", "rule", "path rule", "memory")
# Kinds that the user cannot remove by any setting or habit.
_NOT_REMOVABLE = (
    "summary",
    "unattributed",
    "system prompt",
    "attachment",
    "prompt",
    "output",
    "thinking",
)

_TOTALS = """
SELECT {0}, kind, name, hash, sum(cost_usd),
    sum(carried_tokens + iif(name = 'generated' AND kind IN ('output', 'thinking'), entered_tokens, 0))
FROM context_totals {1} GROUP BY 1, name, kind, hash"""
# With one max(), SQLite takes the bare columns from the same row. A subagent has a window of its own.
_PEAKS = """
SELECT name, id, model, context_tokens, started_at, turns
FROM (
    SELECT {0} AS name, id, model, context_tokens, max((agent_type = 'main') * 1e12 + context_tokens)
    FROM turns GROUP BY 1
)
JOIN (SELECT {0} AS name, min(at) AS started_at, count(*) AS turns FROM turns GROUP BY 1) USING (name)
ORDER BY started_at, name"""


@dataclass
class Share:
    """One source's tokens and cost."""

    bucket: str
    kind: str
    name: str
    #: In every turn that carried it, added up, and what was generated.
    tokens: int = 0
    cost_usd: float = 0.0
    #: In the fullest turn.
    peak_tokens: int = 0
    #: False if only turns without a price carried it.
    has_price: bool = False

    @property
    def label(self) -> str:
        """The source's name as it is shown."""
        is_bare = self.name and (self.bucket in ("skill", "mcp") or self.kind in _FILES)
        return self.name if is_bare else f"{self.kind}: {self.name}".removesuffix(": ")


@dataclass
class Allocation:
    """The sources of a session or a selection, by bucket."""

    #: Empty for a selection of several.
    session_id: str
    #: The model of the fullest turn.
    model: str
    peak_tokens: int
    window_tokens: int | None
    started_at: str
    turns: int
    shares: list[Share]
    caveats: list[str] = field(default_factory=list)
    #: How the window's size is known.
    window_basis: str = ""
    is_window_assumed: bool = False

    @property
    def tokens(self) -> int:
        """The tokens of all sources over all turns."""
        return sum(share.tokens for share in self.shares)

    @property
    def cost_usd(self) -> float:
        """The cost of the turns that have a price."""
        return sum(share.cost_usd for share in self.shares)

    @property
    def has_price(self) -> bool:
        """Whether any turn has a price."""
        return any(share.has_price for share in self.shares)

    def items(self) -> list[Share]:
        """Return the shares merged by label, largest first."""
        return _by_label(self.shares)

    def window(self) -> int:
        """Return the window's size, or raise UsageError if it is unknown."""
        if self.window_tokens is None:
            raise UsageError(
                f"the window size of {self.model} is unknown: give it with --window-max, "
                "or as window_tokens under [[prices]] in config.toml"
            )
        return self.window_tokens

    def window_caveats(self) -> list[str]:
        """Return a caveat if the window's size is only assumed."""
        if not self.is_window_assumed:
            return []
        return [
            f"Nothing recorded shows the window's size on {self.model}, so "
            f"{self.window():,} tokens is assumed. --window-max sets another."
        ]

    def tokens_by_bucket(self) -> dict[str, int]:
        """Return each bucket's tokens over all turns."""
        tokens = dict.fromkeys(BUCKETS, 0)
        for share in self.shares:
            tokens[share.bucket] += share.tokens
        return tokens

    def cut_candidates(self, count: int) -> list[Share]:
        """Return the largest items that the user could remove."""
        items = _by_label(share for share in self.shares if share.kind not in _NOT_REMOVABLE)
        return items[:count]

    def as_json(self, cut_candidates: int = 0) -> dict[str, Any]:
        """Return the document that docs/allocation-v1.schema.json describes."""
        items: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for item in self.items():
            reference = {"source_ref": item.name} if item.kind in _FILES else {}
            items[item.bucket].append({"name": item.label, "tokens": item.tokens, **reference})
        document = {
            "schema_version": SCHEMA_VERSION,
            "session_id": self.session_id,
            "cumulative_tokens": self.tokens,
            "window_occupancy": self.peak_tokens,
            "window_max": self.window(),
            "estimated": True,
            "buckets": {
                bucket: {"tokens": tokens, "items": items[bucket]}
                for bucket, tokens in self.tokens_by_bucket().items()
            },
        }
        if cut_candidates:
            document["cut_candidates"] = [
                {
                    "bucket": item.bucket,
                    "name": item.label,
                    "tokens": item.tokens,
                    "window_share": item.peak_tokens / (self.peak_tokens or 1),
                }
                for item in self.cut_candidates(cut_candidates)
            ]
        return document


def placed(part: Part) -> tuple[str, str, str]:
    """Return a part's bucket, kind and name. Everything from an MCP server gets the server's name."""
    if part.server:
        return "mcp", "mcp server", part.server
    if server := server_of(part.name):
        return "mcp", part.kind, server
    if part[:2] == BEFORE_FILE[:2]:
        return "output", part.kind, part.name
    return _BUCKET_BY_KIND.get(part.kind, "system"), part.kind, part.name


def _by_label(shares: Iterable[Share]) -> list[Share]:
    items: dict[tuple[str, str], Share] = {}
    for share in shares:
        item = items.setdefault(
            (share.bucket, share.label), Share(share.bucket, share.kind, share.name)
        )
        item.tokens += share.tokens
        item.cost_usd += share.cost_usd
        item.has_price |= share.has_price
        item.peak_tokens += share.peak_tokens
    found = [item for item in items.values() if item.tokens]
    return sorted(found, key=lambda item: (-item.tokens, item.bucket, item.label))


def allocation(scope: Scope, window_tokens: int | None = None) -> Allocation:
    """Return one allocation for the whole selection."""
    from ccwatch.reports.context.steps import at_turn

    for found, turn_id in _allocations(scope, window_tokens, "''", ""):
        shares = {(share.bucket, share.kind, share.name): share for share in found.shares}
        for part, tokens, _ in at_turn(scope, turn_id):
            shares[placed(part)].peak_tokens += tokens
        query = "SELECT min(session_id), max(session_id) FROM spend_totals WHERE turns"
        first, last = scope.result(query).rows[0]
        found.session_id = first if first == last else ""
        found.caveats += scope.cost_caveats()
        return found
    raise UsageError(" ".join(["no turn is selected.", *scope.name_caveats()]))


def by_session(scope: Scope, window_tokens: int | None = None) -> list[Allocation]:
    """Return an allocation for each session. The shares' `peak_tokens` are not filled in."""
    join = "CROSS JOIN thread_projects USING (thread_id)"
    return [found for found, _ in _allocations(scope, window_tokens, "session_id", join)]


def _allocations(
    scope: Scope, window_tokens: int | None, group: str, join: str
) -> Iterator[tuple[Allocation, int]]:
    """Yield each group's allocation, with the id of its fullest turn."""
    parts = Parts(scope.db)
    tokens: dict[str, Counter[tuple[str, str, str]]] = defaultdict(Counter)
    dollars: dict[tuple[str, tuple[str, str, str]], float] = defaultdict(float)
    for session_id, kind, name, item_hash, usd, count in scope.db.execute(
        _TOTALS.format(group, join)
    ):
        for part, part_tokens, share in parts.of((kind, name, item_hash), count):
            where = placed(part)
            tokens[session_id][where] += part_tokens
            if usd is not None:
                dollars[session_id, where] += usd * share
    for session_id, turn_id, model, peak, started_at, turns in scope.result(
        _PEAKS.format(group)
    ).rows:
        shares = [
            Share(*where, count, usd or 0.0, has_price=usd is not None)
            for where, count in tokens[session_id].most_common()
            for usd in [dollars.get((session_id, where))]
        ]
        window = Window(window_tokens) if window_tokens else window_at(scope.db, turn_id)
        found = Allocation(session_id, model, peak, window.tokens, started_at, turns, shares)
        found.window_basis, found.is_window_assumed = window.basis, window.is_assumed
        yield found, turn_id


def compare(old: Allocation, new: Allocation, top_items: int) -> dict[str, Any]:
    """Return the change in each bucket's tokens, and the items that changed most."""
    before, after = (
        Counter({(item.bucket, item.label): item.tokens for item in side.items()})
        for side in (old, new)
    )
    items = [
        {"bucket": bucket, "name": name, **_delta(before[bucket, name], after[bucket, name])}
        for bucket, name in sorted(before | after)
        if before[bucket, name] != after[bucket, name]
    ]
    olds, news = old.tokens_by_bucket(), new.tokens_by_bucket()
    return {
        "bucket_deltas": [{"bucket": name, **_delta(olds[name], news[name])} for name in BUCKETS],
        "item_deltas": sorted(items, key=lambda row: -abs(row["delta"]))[:top_items],
    }


def _delta(old: int, new: int) -> dict[str, Any]:
    return {"old": old, "new": new, "delta": new - old}
