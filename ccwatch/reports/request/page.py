"""Lays out the pages of `ccwatch request`."""

from dataclasses import asdict
from typing import Any

from ccwatch.render.cells import count_of, last_part, signed_dollars
from ccwatch.render.page import Block, Figure, Note, Notes, Page, Table
from ccwatch.reports.request.analysis import Analysis, Rows, total
from ccwatch.reports.request.comparison import Comparison
from ccwatch.reports.request.manager import Offers
from ccwatch.reports.request.series import BUILT_IN

_MAX_ROWS = 25
_MAX_NAMES = 20
_AMOUNTS = {"cold": "usd_cold", "cached": "usd_cached", "paid": "usd_effective"}


def _usd(amount: float | None, sign: str = "") -> str:
    """Format small amounts with five decimals. A cached tool costs a fraction of a cent."""
    if amount is None:
        return "unknown"
    return f"{'-' if amount < 0 else sign}${abs(amount):,.{2 if abs(amount) >= 10 else 5}f}"


def _prices(row: dict[str, Any], names: dict[str, str]) -> dict[str, str | None]:
    return {name: None if row[key] is None else _usd(row[key]) for name, key in names.items()}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more or "none"


def _components(title: str, analysis: Analysis, limit: int | None) -> Table:
    rows = [asdict(each) for each in analysis.components]
    if limit and len(rest := rows[limit:]) > 1:
        sums = {key: total(row[key] for row in rest) for key in (*_AMOUNTS.values(), "pct")}
        tokens = sum(row["tokens"] for row in rest)
        rows[limit:] = [{"name": f"({len(rest)} more)", "kind": "", "tokens": tokens, **sums}]
    shown = [
        {
            "component": row["name"],
            "kind": row["kind"],
            "size": row["tokens"],
            "share": row["pct"] / 100,
            **_prices(row, _AMOUNTS),
            "prose": row.get("prose_tokens"),
            "schema": row.get("schema_tokens"),
            "estimate": row.get("estimated_tokens"),
            "note": " ".join(mark for mark in ("unused", "exact") if row.get(mark)) or None,
        }
        for row in rows
    ]
    columns = "component kind size share cold cached paid note prose schema estimate".split()
    filled = [name for name in columns if any(row[name] is not None for row in shown)]
    return Table(f"{title}, in tokens", filled, [{**r, "note": r["note"] or ""} for r in shown])


def _counted(analysis: Analysis) -> list[Figure]:
    if analysis.estimate_error is None:
        return []
    calls = count_of(analysis.measured_calls, "call")
    return [
        Figure("Estimate's error", f"{analysis.estimate_error:.1%}", f"against {calls} to the API")
    ]


def _per_request(rows: Rows) -> Rows:
    names = {"cold": "usd_per_request_cold", "cached": "usd_per_request_cached"}
    return [
        {
            **row,
            "tools": row["tool_count"],
            "size": row["tokens_per_request"],
            **_prices(row, names),
        }
        for row in rows
    ]


def analysis(found: Analysis, *, show_all: bool = False) -> Page:
    """Lay out a request's components, unused tools, servers and cache rebuilds."""
    how = "as billed" if found.reconciled else "" if found.measured_calls else "estimated"
    figures = [
        Figure("Input tokens", f"{found.total_tokens:,}", how),
        Figure("Cold", _usd(found.total_usd_cold), "with no cache"),
        Figure("Cached", _usd(found.total_usd_cached), "with all of it read from the cache"),
    ]
    if found.reconciled:
        whole = f"for the input; {_usd(found.billed_usd)} with the output"
        figures.append(Figure("Paid", _usd(found.total_usd_effective), whole))
    blocks: list[Block] = [_components("Components", found, None if show_all else _MAX_ROWS)]
    window = count_of(found.window_api_calls, "request")
    if found.dead_tools:
        prices = f"{_usd(found.wasted_usd_cold)} cold and {_usd(found.wasted_usd_cached)} cached"
        headline = f"{count_of(len(found.dead_tools), 'tool')}, {prices} in each request"
        advice = f"That is judged by {window}: a tool that is seldom needed can look dead."
        note = Note(headline, lines=[_listed(found.dead_tools), advice])
        blocks.append(Notes("Never called", [note]))
    if found.requests or any(row["server"] != BUILT_IN for row in found.servers):
        rows = [{**r, "uncalled": len(r["uncalled_tools"])} for r in _per_request(found.servers)]
        columns = ["server", "tools", "uncalled", "calls", "requests", "size", "cold", "cached"]
        blocks.append(Table(f"Servers, per request, over {window}", columns, rows))
    subtitle = found.model
    if found.requests:
        subtitle += f", the largest of {window}"
        rebuilds = [{**row, "source": last_part(row["source"])} for row in found.rebuilds]
        excess = _usd(total(row["excess_usd"] for row in rebuilds))
        figures.append(
            Figure("Cache rebuilds", excess, f"of excess, in {len(rebuilds)} of {window}")
        )
        columns = ["at", "cause", "changed", "rebuilt_tokens", "excess_usd", "source"]
        blocks.append(Table("Cache rebuilds", columns, rebuilds))
    title = f"Request {last_part(found.source)}"
    return Page(title, subtitle, figures + _counted(found), blocks, found.caveats)


def comparison(found: Comparison) -> Page:
    """Lay out what differs between two requests."""
    a, b = found.a, found.b

    def from_to(old: float | None, new: float | None) -> str:
        return f"from {_usd(old)} to {_usd(new)}"

    def monthly(usd: float | None) -> str:
        return "unknown" if usd is None else signed_dollars(usd)

    month = f"for {count_of(found.monthly_requests, 'request')}"
    figures = [
        Figure(
            "Input tokens",
            f"{found.change_tokens:+,}",
            f"from {a.total_tokens:,} to {b.total_tokens:,}",
        ),
        Figure(
            "Cold", _usd(found.change_usd_cold, "+"), from_to(a.total_usd_cold, b.total_usd_cold)
        ),
        Figure(
            "Cached",
            _usd(found.change_usd_cached, "+"),
            from_to(a.total_usd_cached, b.total_usd_cached),
        ),
        Figure("A month, cold", monthly(found.monthly_usd_cold), month),
        Figure("A month, cached", monthly(found.monthly_usd_cached), month),
    ]
    rows = [
        {
            **row,
            "component": row["name"],
            "A": row["a_tokens"],
            "B": row["b_tokens"],
            "change": row["change_tokens"],
            "cold": _usd(row["change_usd_cold"], "+"),
        }
        for row in found.components
    ]
    columns = ["component", "kind", "status", "A", "B", "change", "cold"]
    dead = [
        Note(f"In {name}", lines=[_listed(side.dead_tools)]) for name, side in (("A", a), ("B", b))
    ]
    blocks: list[Block] = [
        Table("What differs, in tokens", columns, rows, if_empty="Nothing."),
        Notes("Never called", dead if a.dead_tools or b.dead_tools else []),
    ]
    subtitle = f"A is {a.source} ({a.model}); B is {b.source} ({b.model})."
    return Page("Requests compared", subtitle, figures, blocks, found.caveats)


def offers(found: Offers, *, show_all: bool = False) -> Page:
    """Lay out what each MCP server adds to a request."""
    rows = [
        {
            **row,
            "prose": row["prose_tokens"],
            "if deferred": row["deferred_tokens"],
            "note": "failed" if row["error"] else "",
        }
        for row in _per_request(found.servers)
    ]
    columns = ["server", "tools", "size", "cold", "cached", "prose", "if deferred"]
    columns += ["note"] if any(row["error"] for row in rows) else []
    blocks = [
        Table("Servers, in tokens", columns, rows),
        _components("Tools", found.tools, None if show_all else _MAX_ROWS),
    ]
    subtitle = (
        f"At the prices of {found.model}. Where Claude Code defers tools, a server takes only its "
        "instructions and its tools' names until one is needed."
    )
    return Page(
        "What each server adds to a request", subtitle, _counted(found.tools), blocks, found.caveats
    )
