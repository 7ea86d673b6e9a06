"""The record of one finding, and the choice of those that are large enough to show."""

import shlex
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from ccwatch.query.run import Scope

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
    #: A command that shows the details, under the same filters.
    command: str | None = None


def command(scope: Scope, subcommand: str, *arguments: str) -> str:
    """Return a ccwatch command line that selects the same rows as `scope`."""
    words = ["ccwatch", *subcommand.split(), *arguments]
    for name in scope.selection.given():
        value = getattr(scope.selection, name)
        if isinstance(value, datetime):
            value = _as_typed(value, is_end=name == "until")
        words += [f"--{name.replace('_', '-')}", value]
    return shlex.join(words)


def with_zone(found: list[Finding], tz: str | None) -> list[Finding]:
    """Add --tz to each command, so that its dates mean the same days as the report's."""
    for finding in found:
        if tz and finding.command:
            finding.command += f" --tz {shlex.quote(tz)}"
    return found


def _as_typed(moment: datetime, *, is_end: bool) -> str:
    local = moment.astimezone()
    if local.time() == time():
        return str(local.date() - timedelta(days=is_end))
    return local.replace(tzinfo=None).isoformat(timespec="seconds")


def largest_findings(found: list[Finding]) -> list[Finding]:
    """Return the largest findings, in order, without those too small to act on."""
    found = [f for f in found if (f.cost_usd or 0) >= MIN_USD or (f.time_ms or 0) >= _MIN_MS]
    found.sort(key=lambda f: (f.cost_usd or 0) + (f.time_ms or 0) * _USD_PER_MS, reverse=True)
    return found[:_MAX_FINDINGS]
