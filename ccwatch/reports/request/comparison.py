"""What changed from one request to another, and what that comes to in a month."""

from dataclasses import dataclass, replace

from ccwatch.metrics.attribution.shares import apportion
from ccwatch.parse.requests import TOOL, Part, Request
from ccwatch.reports.request.analysis import Analysis, Component, Rows, analyse
from ccwatch.reports.request.prices import Prices
from ccwatch.reports.request.sizes import Ratio, sized


@dataclass
class Comparison:
    """The data of `ccwatch request compare`."""

    a: Analysis
    b: Analysis
    change_tokens: int
    change_usd_cold: float | None
    change_usd_cached: float | None
    monthly_requests: int
    monthly_usd_cold: float | None
    monthly_usd_cached: float | None
    #: Those that differ, the largest change first.
    components: Rows
    caveats: list[str]


def _key(part: Part | Component) -> tuple[bool, str]:
    """Identify a part across requests. The kind can change: a current message becomes history."""
    return part.kind == TOOL, part.name


def _is_same(one: Part, other: Part) -> bool:
    """Tell whether a part is unchanged. A recorded turn has no hashes, so sizes are compared."""
    if one.hash and other.hash:
        return one.hash == other.hash
    return one.is_floor and other.is_floor and one.bytes == other.bytes


def _aligned(request: Request, billed: Request, ratio: Ratio) -> Request:
    """Give the unchanged parts of `request` the token counts that they have in `billed`.

    Each request is scaled to its own bill, so these parts would otherwise seem to have changed.
    """
    counted = list(
        zip(billed.parts, sized(billed.parts, billed.turn.context_tokens, ratio), strict=True)
    )
    texts = [(p.bytes, n) for p, n in counted if p.bytes and n and not (p.pictures or p.is_unsized)]
    total, caveats = request.turn.context_tokens, list(request.caveats)
    if texts and not total:
        ratio = Ratio(sum(s for s, _ in texts) / sum(n for _, n in texts), f"as in {billed.source}")
    if not total:
        caveats.append(f"{request.source} has no usage. {ratio.caveat()}")
    own = sized(request.parts, total, ratio)
    theirs = {_key(part): (part, tokens) for part, tokens in counted}
    twins = (theirs.get(_key(part)) for part in request.parts)
    kept = [
        twin[1] if twin and _is_same(part, twin[0]) else None
        for part, twin in zip(request.parts, twins, strict=True)
    ]
    rest = [tokens if same is None else 0 for tokens, same in zip(own, kept, strict=True)]
    left = total - sum(tokens or 0 for tokens in kept)
    if total and (left < 0 or not any(rest)):
        return request
    shares = apportion(left, rest) if total else rest
    parts = [
        replace(part, tokens=share if same is None else same)
        for part, same, share in zip(request.parts, kept, shares, strict=True)
    ]
    return replace(request, parts=parts, caveats=caveats)


def _change(old: float | None, new: float | None, times: int = 1) -> float | None:
    return None if old is None or new is None else (new - old) * times


def compare(a: Request, b: Request, prices: Prices, ratio: Ratio, monthly: int) -> Comparison:
    """Compare two requests part by part, and project the change over `monthly` requests."""
    billed = [each for each in (a, b) if each.turn.context_tokens]
    if billed and a.turn.model == b.turn.model:
        # The larger follows the smaller, so that the difference of the bills goes to what it adds.
        if min(billed, key=lambda each: each.turn.context_tokens) is a:
            b = _aligned(b, a, ratio)
        else:
            a = _aligned(a, b, ratio)
    first, second = (analyse(each, prices, ratio, set(each.calls.values())) for each in (a, b))
    olds, news = ({_key(each): each for each in side.components} for side in (first, second))
    rows: Rows = []
    for key, component in (olds | news).items():
        old, new = olds.get(key), news.get(key)
        before, after = (side.tokens if side else 0 for side in (old, new))
        usd = _change(old.usd_cold if old else 0, new.usd_cold if new else 0)
        if before != after or usd:
            rows.append(
                {
                    "name": component.name,
                    "kind": component.kind,
                    "status": "changed" if old and new else "added" if new else "removed",
                    "a_tokens": before,
                    "b_tokens": after,
                    "change_tokens": after - before,
                    "change_usd_cold": usd,
                }
            )
    cold = first.total_usd_cold, second.total_usd_cold
    cached = first.total_usd_cached, second.total_usd_cached
    return Comparison(
        first,
        second,
        second.total_tokens - first.total_tokens,
        _change(*cold),
        _change(*cached),
        monthly,
        _change(*cold, monthly),
        _change(*cached, monthly),
        sorted(rows, key=lambda row: -abs(row["change_tokens"])),
        list(dict.fromkeys(first.caveats + second.caveats)),
    )
