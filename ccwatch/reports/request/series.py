"""Figures over several requests: cache rebuilds, and how much each server is used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

from ccwatch.metrics.attribution import rebuilds
from ccwatch.parse.requests import SYSTEM, TOOL, Part, Request
from ccwatch.reports.request.analysis import Analysis, Component, Rows, fresh_rate, total
from ccwatch.reports.request.prices import Prices
from ccwatch.reports.request.sizes import Ratio, sized

BUILT_IN = "(local)"
CHANGED_MESSAGE = "changed message"


def servers(analyses: Sequence[Analysis], calls: Counter[str]) -> Rows:
    """Return a row for each server, uncalled ones first.

    A figure per request is the mean over the requests that held the server.
    """
    tools: dict[str, list[Component]] = defaultdict(list)
    loads: Counter[str] = Counter()
    for analysis in analyses:
        own = [each for each in analysis.components if each.kind == TOOL or each.server]
        loads.update({each.server for each in own})
        for each in own:
            tools[each.server].append(each)

    def row(server: str, parts: list[Component]) -> dict[str, Any]:
        names = sorted({each.name for each in parts if each.kind == TOOL})
        cold, cached = total(each.usd_cold for each in parts), total(e.usd_cached for e in parts)
        return {
            "server": f"mcp__{server}" if server else BUILT_IN,
            "tool_count": len(names),
            "tokens_per_request": round(sum(each.tokens for each in parts) / loads[server]),
            "requests": loads[server],
            "calls": sum(calls[name] for name in names),
            "usd_per_request_cold": cold and cold / loads[server],
            "usd_per_request_cached": cached and cached / loads[server],
            "usd_effective": total(each.usd_effective for each in parts),
            "uncalled_tools": [name for name in names if not calls[name]],
        }

    rows = [row(server, parts) for server, parts in tools.items()]
    return sorted(rows, key=lambda row: (row["calls"] > 0, -row["tokens_per_request"]))


def summary(request: Request, analysis: Analysis) -> dict[str, Any]:
    """Return one request's row in the list of requests."""
    return {
        "at": request.turn.at if analysis.reconciled else None,
        "source": request.source,
        "model": analysis.model,
        "total_tokens": analysis.total_tokens,
        "cache_read_tokens": request.turn.cache_read_tokens,
        "cache_write_tokens": request.turn.cache_write_tokens,
        "billed_usd": analysis.billed_usd,
    }


def _floor(request: Request) -> list[Part]:
    return [part for part in request.parts if part.is_floor]


def _messages(request: Request) -> list[Part]:
    return [part for part in request.parts if part.kind not in (SYSTEM, TOOL) and part.bytes]


def _first_change(old: list[Part], new: list[Part]) -> str | None:
    """Name the first part that was added, removed or changed, else the first that moved."""
    old_hashes, new_hashes = ({part.hash for part in parts} for parts in (old, new))
    changed = [part for part in new if part.hash not in old_hashes]
    changed += [part for part in old if part.hash not in new_hashes]
    changed += [a or b for a, b in zip_longest(new, old) if not (a and b and a.hash == b.hash)]
    return changed[0].name if changed else None


def _with_predecessors(requests: Sequence[Request]) -> Iterator[tuple[Request | None, Request]]:
    """Pair each request with the previous one in its own conversation.

    A proxy sees a session's agents and side requests mixed, and each has its own cache.
    """
    by_opening: dict[tuple[str, int], Request] = {}
    by_user: dict[str, Request] = {}
    for request in requests:
        opening = request.user, sum(part.hash for part in _messages(request)[:1])
        before = by_opening.get(opening)
        # Elsewhere than in Claude Code, new conversations share the tools and the system prompt.
        if before is None and "session" not in request.user:
            before = by_user.get(request.user)
        yield before, request
        if request.turn.cache_read_tokens or request.turn.cache_write_tokens:
            by_opening[opening] = by_user[request.user] = request


def _rebuild(
    before: Request, request: Request, ratio: Ratio, lasts_an_hour: bool
) -> dict[str, Any] | None:
    turn, earlier = request.turn, before.turn
    old, new = _messages(before), _messages(request)
    continues = bool(old and new) and old[0].hash == new[0].hash
    added = {part.name for part in new[len(old) if continues else 0 :]}
    tokens = sized(request.parts, turn.context_tokens, ratio)
    carried = sum(
        n for part, n in zip(request.parts, tokens, strict=True) if part.name not in added
    )
    cached = earlier.cache_read_tokens + earlier.cache_write_tokens
    lost = rebuilds.rebuilt_tokens(cached, carried, turn.cache_read_tokens)

    pause = datetime.fromisoformat(turn.at) - datetime.fromisoformat(earlier.at)
    changed = _first_change(_floor(before), _floor(request))
    cause = rebuilds.cause(
        is_new_model=(turn.model, turn.is_fast) != (earlier.model, earlier.is_fast),
        pause_ms=pause.total_seconds() * 1000,
        lasts_an_hour=lasts_an_hour,
        is_new_preamble=changed is not None,
    )
    if cause == rebuilds.UNEXPLAINED and continues:
        changed = _first_change(old[: len(new)], new[: len(old)])
        cause = CHANGED_MESSAGE if changed else cause
    elif cause == rebuilds.UNEXPLAINED and turn.cache_read_tokens:
        return None  # it read what the two share, and `carried` is only an estimate of that
    return {"cause": cause, "changed": changed, "rebuilt_tokens": lost} if lost else None


def cache_rebuilds(requests: Sequence[Request], prices: Prices, ratio: Ratio) -> Rows:
    """Find the cache rebuilds among `requests`, which must be in time order."""
    rows = [
        {"at": request.turn.at, "source": request.source, **rebuild}
        for request in requests
        for rebuild in request.stored_rebuilds or ()
    ]
    captures = [
        each for each in requests if each.turn.context_tokens and each.stored_rebuilds is None
    ]
    lasts_an_hour: dict[str, bool] = {}
    for before, request in _with_predecessors(captures):
        turn, written = request.turn, request.turn.cache_write_tokens
        inherited = before is not None and lasts_an_hour[before.source]
        lasts_an_hour[request.source] = turn.cache_write_1h_tokens > 0 if written else inherited
        found = _rebuild(before, request, ratio, inherited) if before else None
        if not before and request.follows_compaction and written >= rebuilds.MIN_TOKENS:
            found = {"cause": rebuilds.COMPACTION, "changed": None, "rebuilt_tokens": written}
        if found:
            bill = prices.bill(turn)
            excess = bill and found["rebuilt_tokens"] * (fresh_rate(turn, bill) - bill.read_rate)
            rows.append({"at": turn.at, "source": request.source, **found, "excess_usd": excess})
    return sorted(rows, key=lambda row: row["at"])
