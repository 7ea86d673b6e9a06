"""The record of one finding, and the choice of those that are large enough to show."""

from dataclasses import dataclass

#: With fewer turns than this, any pattern could be chance.
MIN_TURNS = 50
MIN_USD = 0.10

_MIN_MS = 120_000
_MAX_FINDINGS = 6
# Only to put findings in dollars and in minutes into one order.
_USD_PER_MS = 1 / 600_000


@dataclass
class Finding:
    """Something worth changing, with its evidence, advice, and cost in dollars or time."""

    title: str
    evidence: str
    advice: str
    cost_usd: float | None = None
    time_ms: int | None = None


def largest_findings(found: list[Finding]) -> list[Finding]:
    """Return the largest findings, in order, without those too small to act on."""
    found = [f for f in found if (f.cost_usd or 0) >= MIN_USD or (f.time_ms or 0) >= _MIN_MS]
    found.sort(key=lambda f: (f.cost_usd or 0) + (f.time_ms or 0) * _USD_PER_MS, reverse=True)
    return found[:_MAX_FINDINGS]
