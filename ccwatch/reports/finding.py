"""The record of one finding, and the choice of those that are large enough to show."""

import shlex
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from ccwatch.query.dimensions import option_name
from ccwatch.query.run import Scope
from ccwatch.query.shadows import REFUSAL
from ccwatch.utils import zones

#: With fewer turns than this, any pattern could be chance.
MIN_TURNS = 50
MIN_USD = 0.10

_MIN_MS = 120_000
_MAX_FINDINGS = 6
#: Places that are kept for findings about time.
_TIME_PLACES = 2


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


def can_filter(scope: Scope, relation: str) -> bool:
    """Whether a relation supports all of the scope's filters. A hook has no model, for example."""
    return REFUSAL not in scope.filtered.get(relation, "")


def command(scope: Scope, subcommand: str, *arguments: str) -> str:
    """Return a ccwatch command line that selects the same rows as `scope`."""
    words = ["ccwatch", *subcommand.split(), *arguments]
    for name in scope.selection.given():
        value = getattr(scope.selection, name)
        if isinstance(value, datetime):
            value = _as_typed(value, is_end=name == "until")
        words += [option_name(name), value]
    return shlex.join(words)


def with_zone(found: list[Finding], tz: str | None) -> list[Finding]:
    """Add --tz to each command, so that its dates mean the same days as the report's."""
    for finding in found:
        if tz and finding.command:
            finding.command += f" --tz {shlex.quote(tz)}"
    return found


def _as_typed(moment: datetime, *, is_end: bool) -> str:
    local = zones.local(moment)
    if local.time() == time():
        return str(local.date() - timedelta(days=is_end))
    return local.replace(tzinfo=None).isoformat(timespec="seconds")


def largest_findings(found: list[Finding]) -> list[Finding]:
    """Return the largest findings in dollars, then in time, without those too small to act on."""
    in_usd = [f for f in found if (f.cost_usd or 0) >= MIN_USD]
    in_time = [f for f in found if (f.cost_usd or 0) < MIN_USD and (f.time_ms or 0) >= _MIN_MS]
    in_usd.sort(key=lambda f: -(f.cost_usd or 0))
    in_time.sort(key=lambda f: -(f.time_ms or 0))
    usd_places = _MAX_FINDINGS - min(len(in_time), _TIME_PLACES)
    return (in_usd[:usd_places] + in_time)[:_MAX_FINDINGS]
