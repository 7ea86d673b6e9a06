"""What made a day, a range or a session more expensive than usual, in parts that add up."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ccwatch.config import Home
from ccwatch.query import times
from ccwatch.query.cost import is_comparable, known_sum
from ccwatch.query.filters import Filters
from ccwatch.query.run import Scope, open_scope
from ccwatch.reports import drivers
from ccwatch.reports.finding import MIN_TURNS, Finding
from ccwatch.reports.findings import findings
from ccwatch.reports.transcripts import Transcripts
from ccwatch.utils import clock, zones

Rows = list[dict[str, Any]]

_LOOK_BACK = timedelta(days=28)
_MIN_SAMPLES = 3
_MAX_EXCERPTS = 5
_PARTS = ("project", "session_id", "prompt_id", "agent_type", "model", "user")


@dataclass
class Explanation:
    """The data of `ccwatch why`."""

    #: The filters other than time and session, in words. Empty without any.
    filter: str
    #: What is compared: day or session.
    unit: str
    #: How many of them had any spend.
    count: int
    #: None if nothing that was used has a price.
    cost_usd: float | None
    #: An estimate of the output that was never counted. It is not part of the cost.
    undercount_usd: float | None
    #: If so, the cost is a lower bound, and cannot be called ordinary.
    has_unpriced: bool
    #: None with too little earlier history; the parts then add up to the whole cost.
    usual_usd: float | None
    excess_usd: float | None
    #: How many earlier days or sessions there were to go by. Those without a price are left out.
    samples: int
    #: How far the cost is below the usual. If it is above, each list's excess adds up to the whole.
    shortfall_usd: float | None
    #: The parts of the cost. They add up to it.
    paid_for: Rows
    #: The drivers of the excess. They add up to it. Empty if there is no usual cost.
    why_changed: Rows
    by_project: Rows
    by_session: Rows
    by_prompt: Rows
    by_agent: Rows
    by_model: Rows
    by_user: Rows
    findings: list[Finding]
    caveats: list[str]


def explain(home: Home, filters: Filters) -> Explanation:
    """Compare the selection with the four weeks before, and break down the excess."""
    is_session = filters.session is not None
    with open_scope(home, filters) as scope:
        columns = ", ".join(_PARTS)
        leaves = scope.rows(
            f"SELECT {columns}, sum(cost_usd) AS cost_usd, sum(undercount_usd) AS undercount_usd "
            f"FROM spend GROUP BY {columns}"
        )
        first_at = scope.row("SELECT min(at) AS at FROM spend_totals")["at"]
        start = scope.selection.since or times.day_start(
            zones.local(times.moment(first_at or "now")).date()
        )
        unit = (
            "session_id" if is_session else _day(start, scope.selection.until or datetime.now(UTC))
        )
        facts = scope.row(
            f"SELECT count(DISTINCT {unit}) AS units, total(turns) AS turns, "
            "total(unpriced_turns) AS unpriced_turns, max(cost_usd IS NULL) AS unpriced FROM spend"
        )
        count = facts["units"]
        earlier = replace(filters, since=start - _LOOK_BACK, until=start, session=None)
        usual, usual_usage, samples = _usual(home, earlier, unit)

        expected = {project: usd * count for project, usd in usual.items()}
        shortfall_usd = _share_out(leaves, expected)
        cost_usd = _cost(leaves)
        usual_usd = sum(expected.values())
        used = drivers.usage(scope)
        changes = drivers.why_changed(drivers.scaled_sum([usual_usage], count), used)
        changes = changes if count and is_comparable([facts]) else []
        return Explanation(
            filter=replace(filters, session=None).describe(with_period=False),
            unit="session" if is_session else "day",
            count=count,
            cost_usd=cost_usd,
            undercount_usd=known_sum(leaf["undercount_usd"] for leaf in leaves),
            has_unpriced=bool(facts["unpriced"]),
            usual_usd=usual_usd if samples >= _MIN_SAMPLES else None,
            excess_usd=None if cost_usd is None else cost_usd - usual_usd,
            samples=samples,
            shortfall_usd=None if cost_usd is None else round(shortfall_usd, 9),
            paid_for=drivers.paid_for(used),
            why_changed=changes,
            by_project=_grouped(leaves, "project"),
            by_session=_with_titles(scope, _grouped(leaves, "session_id")),
            by_prompt=_with_excerpts(scope, _grouped(leaves, "prompt_id", "session_id")),
            by_agent=_grouped(leaves, "agent_type"),
            by_model=_grouped(leaves, "model"),
            by_user=_grouped(leaves, "user"),
            findings=findings(scope, used, changes, filters.tz)
            if facts["turns"] >= MIN_TURNS
            else [],
            caveats=scope.cost_caveats() + scope.name_caveats(),
        )


def _day(start: datetime, end: datetime) -> str:
    """SQL for a row's day. For a range such as 24h or 2h, days run from its start, and only as long."""
    if start == times.day_start(zones.local(start).date()):
        return "date(at, 'localtime')"
    days = f"(julianday(at) - julianday('{clock.stored(start)}') + {_LOOK_BACK.days + 1})"
    share = (end - start) / timedelta(days=1)
    return f"iif({days} - CAST({days} AS INTEGER) <= {share}, CAST({days} AS INTEGER), NULL)"


def _usual(home: Home, earlier: Filters, unit: str) -> tuple[dict[str, float], drivers.Usage, int]:
    """Return the usual cost by project, the usual usage, and the number of samples.

    Usual is the mean over the middle half of the earlier days or sessions.
    A median would ignore outliers too, but medians of parts do not add up.
    """
    by_unit: dict[str, Rows] = defaultdict(list)
    with open_scope(home, earlier) as scope:
        query = f"""SELECT {unit} AS unit, project, total(cost_usd) AS cost_usd,
                sum(turns) AS turns, sum(unpriced_turns) AS unpriced_turns
            FROM spend WHERE {unit} IS NOT NULL GROUP BY 1, 2"""
        for row in scope.rows(query):
            by_unit[row["unit"]].append(row)
        usages = drivers.usage_by(scope, unit)
    ordered = sorted(
        (key for key, rows in by_unit.items() if is_comparable(rows)),
        key=lambda key: sum(row["cost_usd"] for row in by_unit[key]),
    )
    if len(ordered) < _MIN_SAMPLES:
        return {}, defaultdict(float), len(ordered)
    trim = (len(ordered) + 1) // 4
    typical = ordered[trim:-trim]
    usual: dict[str, float] = defaultdict(float)
    for key in typical:
        for row in by_unit[key]:
            usual[row["project"]] += row["cost_usd"] / len(typical)
    usage = drivers.scaled_sum((usages[key] for key in typical), 1 / len(typical))
    return usual, usage, len(ordered)


def _share_out(leaves: Rows, expected: dict[str, float]) -> float:
    """Give each leaf its excess, and return how far the whole falls short of the usual.

    Each project's usual spend goes to its own prompts first, and what it did not need to all.
    """
    prompts: dict[tuple[str, str, int], Rows] = defaultdict(list)
    for leaf in leaves:
        leaf["excess_usd"] = leaf["cost_usd"] or 0.0
        prompts[leaf["project"], leaf["session_id"], leaf["prompt_id"]].append(leaf)
    spare = sum(
        _cover([parts for name, parts in prompts.items() if name[0] == project], usd)
        for project, usd in expected.items()
    )
    return _cover(list(prompts.values()), spare)


def _cover(prompts: list[Rows], usd: float) -> float:
    """Share `usd` evenly among the prompts, and return what is left over.

    No prompt gets more than it cost, so the excess stays with the most expensive ones.
    """
    for nth, parts in enumerate(sorted(prompts, key=_excess)):
        if needed := _excess(parts):
            covered = min(needed, usd / (len(prompts) - nth))
            usd -= covered
            for leaf in parts:
                leaf["excess_usd"] *= 1 - covered / needed
    return usd


def _excess(leaves: Rows) -> float:
    return float(sum(leaf["excess_usd"] for leaf in leaves))


def _cost(leaves: Rows) -> float | None:
    return known_sum(leaf["cost_usd"] for leaf in leaves)


def _grouped(leaves: Rows, *names: str) -> Rows:
    groups: dict[tuple[Any, ...], Rows] = defaultdict(list)
    for leaf in leaves:
        groups[tuple(leaf[name] for name in names)].append(leaf)
    rows = [
        {
            **dict(zip(names, values, strict=True)),
            "cost_usd": _cost(group),
            "excess_usd": None if _cost(group) is None else _excess(group),
        }
        for values, group in groups.items()
    ]
    return sorted(rows, key=lambda row: (-(row["excess_usd"] or 0), -(row["cost_usd"] or 0)))


def _with_titles(scope: Scope, sessions: Rows) -> Rows:
    for row in sessions:
        query = "SELECT title, project FROM main.sessions WHERE session_id = ?"
        row |= scope.row(query, [row["session_id"]])
    return sessions


def _with_excerpts(scope: Scope, prompts: Rows) -> Rows:
    query = "SELECT at, uuid, command, thread_id FROM main.prompts WHERE id = ?"
    transcripts = Transcripts(scope)
    for nth, row in enumerate(prompts):
        found = scope.rows(query, [row["prompt_id"]])
        prompt = found[0] if found else defaultdict(lambda: None)
        row |= {"at": prompt["at"], "command": prompt["command"], "excerpt": None, "resume": None}
        row["prompt_id"] = row["prompt_id"] and str(row["prompt_id"])
        if nth < _MAX_EXCERPTS and prompt["uuid"]:
            row["excerpt"] = transcripts.prompt_text(prompt["thread_id"], prompt["uuid"])
            row["resume"] = transcripts.resume_command(row["session_id"])
    return prompts
