"""Tokens and dollars for each part of one request, under the keys of ctxprofile's JSON."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from msgspec.structs import replace

from ccwatch.errors import UsageError
from ccwatch.facts import Turn
from ccwatch.metrics.attribution.shares import prefix_usd
from ccwatch.parse.requests import TOOL, Part, Request
from ccwatch.reports.request.prices import Bill, Prices
from ccwatch.reports.request.sizes import Ratio, sized

Rows = list[dict[str, Any]]


@dataclass
class Component:
    """The tokens and cost of one part of a request."""

    name: str
    kind: str
    tokens: int
    pct: float
    usd_cold: float | None
    usd_cached: float | None
    #: What it paid, at its place in the prompt. None without usage.
    usd_effective: float | None
    unused: bool
    server: str
    #: Of a tool: its descriptions, and the rest.
    prose_tokens: int | None
    schema_tokens: int | None
    #: Counted by the API. `estimated_tokens` is then what the estimate was.
    exact: bool = False
    estimated_tokens: int | None = None


@dataclass
class Analysis:
    """The data of `ccwatch request analyze`."""

    source: str
    model: str
    total_tokens: int
    #: Whether the components add up to billed usage.
    reconciled: bool
    cached: bool
    total_usd_cold: float | None
    total_usd_cached: float | None
    total_usd_effective: float | None
    output_tokens: int | None
    #: Output and fees included.
    billed_usd: float | None
    dead_tools: list[str]
    wasted_usd_cold: float | None
    wasted_usd_cached: float | None
    wasted_usd_effective: float | None
    components: list[Component]
    measured_calls: int = 0
    #: Over the counted components: the estimates' distance from the counts, as a share of those.
    estimate_error: float | None = None
    #: The requests that `dead_tools`, `servers` and `rebuilds` are judged over.
    window_api_calls: int = 1
    servers: Rows = field(default_factory=list)
    rebuilds: Rows = field(default_factory=list)
    requests: Rows = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def total(amounts: Iterable[float | None]) -> float | None:
    """Sum the amounts. Returns None if any is unknown."""
    listed = list(amounts)
    return None if None in listed else sum(amount or 0.0 for amount in listed)


def fresh_rate(turn: Turn, bill: Bill) -> float:
    """Return the average price of an input token that was not read from the cache."""
    prompt_usd = bill.total_usd - bill.fee_usd - turn.output_tokens * bill.output_rate
    fresh = turn.context_tokens - turn.cache_read_tokens
    return (prompt_usd - turn.cache_read_tokens * bill.read_rate) / fresh if fresh else 0.0


def _paid(turn: Turn, bill: Bill | None, tokens: list[int]) -> list[float | None]:
    if not (bill and turn.context_tokens):
        return [None] * len(tokens)
    rates = bill.read_rate, fresh_rate(turn, bill)
    ends = (prefix_usd(end, turn.cache_read_tokens, *rates) for end in accumulate([0, *tokens]))
    return [end - start for start, end in pairwise(ends)]


def analyse(request: Request, prices: Prices, ratio: Ratio, called: Container[str]) -> Analysis:
    """Size and price each part of a request. `called` names the tools that count as used."""
    turn = request.turn
    if not turn.model:
        raise UsageError(f"{request.source} names no model: give one with --model")
    is_billed = turn.context_tokens > 0
    tokens = sized(request.parts, turn.context_tokens, ratio)
    whole = sum(tokens)
    bill = prices.bill(replace(turn, context_tokens=whole))

    def component(part: Part, count: int, paid: float | None) -> Component:
        prose = round(count * part.prose_bytes / part.bytes) if part.kind == TOOL else None
        return Component(
            part.name,
            part.kind,
            count,
            100 * count / (whole or 1),
            count * bill.input_rate if bill else None,
            count * bill.read_rate if bill else None,
            paid,
            part.kind == TOOL and part.name not in called,
            part.server,
            prose,
            None if prose is None else count - prose,
        )

    components = list(map(component, request.parts, tokens, _paid(turn, bill, tokens)))
    components.sort(key=lambda each: -each.tokens)
    dead = [each for each in components if each.unused]

    def sums(these: list[Component]) -> list[float | None]:
        """Cold, cached and effective."""
        cold, cached, paid = (
            total(getattr(each, name) for each in these) if bill else None
            for name in ("usd_cold", "usd_cached", "usd_effective")
        )
        return [cold, cached, paid if is_billed else None]

    (cold, cached, paid), wasted = sums(components), sums(dead)
    return Analysis(
        request.source,
        turn.model,
        whole,
        is_billed,
        bool(turn.cache_read_tokens or turn.cache_write_tokens),
        cold,
        cached,
        paid,
        turn.output_tokens if is_billed else None,
        bill.total_usd if bill and is_billed else None,
        [each.name for each in dead],
        wasted[0],
        wasted[1],
        wasted[2],
        components,
        caveats=[*request.caveats, *_caveats(request, bill, prices, ratio)],
    )


def _caveats(request: Request, bill: Bill | None, prices: Prices, ratio: Ratio) -> list[str]:
    caveats = []
    guessed = [part for part in request.parts if part.tokens is None]
    if guessed and not request.turn.context_tokens:
        caveats.append(f"There is no usage to measure by. {ratio.caveat()}")
        if any(part.is_unsized for part in guessed):
            caveats.append("The total is a lower bound: an attached document counts as one page.")
    elif any(part.is_unsized for part in guessed):
        caveats.append(f"What the request does not size takes the rest. {ratio.caveat()}")
    elif guessed:
        caveats.append("The total is as billed, and is shared among the components by their size.")
    if not bill:
        caveats.append(
            f"No price for {request.turn.model}. Choose another with --model, "
            f"or add its [[prices]] to {prices.config}."
        )
    return caveats
