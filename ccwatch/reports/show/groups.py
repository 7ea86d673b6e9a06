"""Many uses of one thing: an agent type, a tool, a skill or command, a project or a model."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter
from typing import Any, NamedTuple

from ccwatch.db import schema
from ccwatch.query.cost import cost_sql, known_sum
from ccwatch.query.run import Scope
from ccwatch.reports.periods import Period
from ccwatch.reports.show.steps import Row

_MAX_USES = 10
_MAX_DAYS_BY_DAY = 21


class Use(NamedTuple):
    """One run, call or prompt."""

    day: str
    at: str
    #: Why it failed; None if it did not.
    cause: str | None
    work_ms: int | None
    wait_ms: int | None
    cost_usd: float | None
    result_bytes: int | None
    #: What tells it from the others: a description, a program or a command.
    label: str | None
    session_id: str | None
    prompt_id: str | None
    run_id: str | None
    #: For a call. Its three ids are looked up from this, and only if it is shown.
    turn_id: int | None


@dataclass
class Group:
    #: agent, tool, skill, project or model.
    kind: str
    id: str
    #: The filters, in words.
    filters: str
    #: What one use is: a run, call, use or prompt.
    unit: str
    uses: int
    failures: int
    #: As in `cost --agent`, `extensions`, `commands`, cost-by-project and cost-by-model.
    cost_usd: float | None
    undercount_usd: float | None = None
    unpriced_turns: int = 0
    #: Its rows in agent-latency, tool-latency or `commands`.
    summary: list[Row] = field(default_factory=list)
    #: day or week.
    trend_unit: str = "day"
    trend: list[Row] = field(default_factory=list)
    #: Of its own failures. Each has the ids of the latest one.
    causes: list[Row] = field(default_factory=list)
    #: Of the failed tool calls that it made.
    tool_causes: list[Row] = field(default_factory=list)
    slowest: list[Row] = field(default_factory=list)
    #: For a tool, those with the largest results, which every later turn pays to read.
    most_expensive: list[Row] = field(default_factory=list)
    sessions: list[Row] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


_DAY = "date(at, 'localtime'), at"
_IDS = "session_id, CAST(prompt_id AS TEXT)"
_RUNS = f"""
SELECT {_DAY}, iif(status = 'error', cause, NULL), iif(status IN ('ok', 'error'), work_ms, NULL),
    wait_ms, cost_usd, NULL, description, {_IDS}, CAST(id AS TEXT), NULL
FROM agent_invocations"""
#: Whether a row of tool_calls is a use of the tool, program or MCP server :name.
_IS_TOOL = (
    "(tool = :name OR program = :name AND tool != 'Skill' OR bucket = 'mcp' AND :name = 'MCP')"
)
_CALLS = f"""
SELECT {_DAY},
    CASE WHEN error_class = 'hook' THEN 'blocked_by_hook' WHEN status = 'error' THEN error_class END,
    iif(status IN ('ok', 'error'), work_ms, NULL), wait_ms, NULL, result_bytes,
    iif(bucket = 'mcp', tool, nullif(program, '')), NULL, NULL, NULL, turn_id
FROM tool_calls WHERE {_IS_TOOL}"""
_IDS_OF_TURN = f"SELECT {_IDS}, CAST(invocation_id AS TEXT) FROM main.turns WHERE id = ?"
_COMMANDS = f"""
SELECT {_DAY}, cause, work_ms, wait_ms, cost_usd, NULL, called_by, {_IDS}, run_id, NULL
FROM command_uses WHERE command = :name"""
# Hides the calls from a view's own SQL, where the columns that count them are not needed.
_NO_CALLS = "tool_calls AS (SELECT * FROM main.tool_calls WHERE false)"
_PROMPTS = f"""WITH {_NO_CALLS}
SELECT {_DAY}, NULL, work_ms, wait_ms, cost_usd, NULL, '/' || command, {_IDS}, NULL, NULL
FROM ({schema.views()["prompt_totals"]}) WHERE turns"""
_TOOL_COST = f"""WITH {_NO_CALLS},
    context_parts AS (SELECT * FROM main.context_parts WHERE :name IN (name, server))
SELECT cost_usd FROM ({schema.views()["extensions"]})
WHERE name = :name AND kind IN ('tool', 'mcp server')"""
_UNITS = {_RUNS: "run", _CALLS: "call", _COMMANDS: "use", _PROMPTS: "prompt"}
# With max(), SQLite takes the bare columns from the same row.
_TOOL_CAUSES = """
SELECT tool, nullif(program, '') AS program, error_class AS cause, count(*) AS errors, max(c.at) AS last_at,
    CAST(prompt_id AS TEXT) AS prompt_id, CAST(invocation_id AS TEXT) AS run_id
FROM main.tool_calls c CROSS JOIN turns t ON t.id = c.turn_id WHERE status = 'error' AND {}
GROUP BY 1, 2, 3 ORDER BY errors DESC, 1, 2, 3 LIMIT 10"""
_IN_COMMAND = """EXISTS (SELECT 1 FROM uses
    WHERE uses.prompt_id = t.prompt_id AND t.at > uses.since AND t.at <= uses.until)"""
_COMMAND_SPANS = """WITH uses AS MATERIALIZED (
    SELECT CAST(prompt_id AS INTEGER) AS prompt_id, since, until FROM command_uses WHERE command = :name)"""
_SPEND = """
SELECT sum(cost_usd) AS cost_usd, sum(undercount_usd) AS undercount_usd,
    coalesce(sum(unpriced_turns), 0) AS unpriced_turns FROM spend_totals"""


def agent(scope: Scope, name: str, filters: str) -> Group:
    """Describe the agent type that `scope` is filtered to."""
    group = _group(scope, "agent", name, filters, _RUNS, has_spend=True)
    group.summary = scope.rows("SELECT * FROM agent_latency")
    group.tool_causes = scope.rows(_TOOL_CAUSES.format("true"))
    return group


def tool(scope: Scope, name: str, filters: str) -> Group:
    """Describe a tool, a program that Bash runs, or an MCP server."""
    group = _group(scope, "tool", name, filters, _CALLS)
    # The saved query, over just these calls.
    source = "temp" if scope.filtered else "main"
    own_calls = f"tool_calls AS (SELECT * FROM {source}.tool_calls WHERE {_IS_TOOL})"
    query = f"WITH {own_calls} SELECT * FROM ({schema.views()['tool_latency']})"
    group.summary = scope.rows(query, {"name": name})
    if name != "MCP" and all(row["tool"] in (name, "MCP") for row in group.summary):
        costs = scope.rows(_TOOL_COST, {"name": name})
        group.cost_usd = known_sum(row["cost_usd"] for row in costs)
    return group


def skill(scope: Scope, name: str, filters: str) -> Group:
    """Describe a skill or slash command, with the work that it set off."""
    group = _group(scope, "skill", name, filters, _COMMANDS)
    group.summary = scope.rows("SELECT * FROM commands WHERE command = ?", [name])
    for row in group.summary:
        group.cost_usd, group.undercount_usd = row["cost_usd"], row["undercount_usd"]
    group.tool_causes = scope.rows(
        _COMMAND_SPANS + _TOOL_CAUSES.format(_IN_COMMAND), {"name": name}
    )
    return group


def spender(scope: Scope, kind: str, name: str, filters: str) -> Group:
    """Describe the project, model or main conversation that `scope` is filtered to. Its uses are prompts."""
    group = _group(scope, kind, name, filters, _PROMPTS, has_spend=True)
    group.tool_causes = scope.rows(_TOOL_CAUSES.format("true"))
    group.sessions = scope.rows(
        f"SELECT session_id, started_at, title, turns, cost_usd FROM cost_by_session LIMIT {_MAX_USES}"
    )
    return group


def _group(
    scope: Scope, kind: str, name: str, filters: str, query: str, *, has_spend: bool = False
) -> Group:
    """Summarize the uses that `query` selects. With `has_spend`, all of the scope's spend is theirs."""
    uses = [*map(Use._make, scope.db.execute(query, {"name": name}))]
    failed = [use for use in uses if use.cause]
    group = Group(kind, name, filters, _UNITS[query], len(uses), len(failed), None)
    usd_by_day = [(use.day, use.cost_usd) for use in uses]
    if has_spend:
        total = scope.row(_SPEND)
        group.cost_usd, group.undercount_usd = total["cost_usd"], total["undercount_usd"]
        group.unpriced_turns, group.caveats = total["unpriced_turns"], scope.cost_caveats()
        usd_by_day = [(row["day"], row["cost_usd"]) for row in scope.rows(cost_sql(["day"]))]
    group.trend_unit, group.trend = _trend(uses, usd_by_day)
    latest = {use.cause: use for use in sorted(failed, key=attrgetter("at"))}
    group.causes = [
        {"cause": cause, "errors": count, "last_at": latest[cause].at, **_ids(scope, latest[cause])}
        for cause, count in Counter(use.cause for use in failed).most_common()
    ]
    group.slowest = _largest(scope, uses, attrgetter("work_ms"))
    group.most_expensive = _largest(
        scope, uses, attrgetter("result_bytes" if kind == "tool" else "cost_usd")
    )
    return group


def _ids(scope: Scope, use: Use) -> Row:
    ids = (use.session_id, use.prompt_id, use.run_id)
    if use.turn_id is not None:
        ids = scope.db.execute(_IDS_OF_TURN, [use.turn_id]).fetchone() or ids
    return dict(zip(("session_id", "prompt_id", "run_id"), ids, strict=True))


def _largest(scope: Scope, uses: list[Use], size: Callable[[Use], Any]) -> list[Row]:
    largest = heapq.nlargest(_MAX_USES, filter(size, uses), key=size)
    return [
        {name: value for name, value in use._asdict().items() if name != "turn_id"}
        | _ids(scope, use)
        for use in largest
    ]


def _trend(
    uses: list[Use], usd_by_day: Iterable[tuple[str, float | None]]
) -> tuple[str, list[Row]]:
    """Add up by day or, over more than three weeks, by week."""
    costs = defaultdict(list)
    for day, usd in usd_by_day:
        costs[day].append(usd)
    days = sorted({*costs, *(use.day for use in uses)})
    is_long = (
        days
        and (date.fromisoformat(days[-1]) - date.fromisoformat(days[0])).days > _MAX_DAYS_BY_DAY
    )
    unit = "week" if is_long else "day"
    period_of = {day: str(Period.around(unit, date.fromisoformat(day)).first_day) for day in days}
    uses_in: dict[str, list[Use]] = {period: [] for period in period_of.values()}
    for use in uses:
        uses_in[period_of[use.day]].append(use)
    usd_in: dict[str, list[float | None]] = defaultdict(list)
    for day, amounts in costs.items():
        usd_in[period_of[day]] += amounts
    rows = []
    for period, own in uses_in.items():
        timed = [use.work_ms for use in own if use.work_ms is not None]
        rows.append(
            {
                unit: period,
                "uses": len(own),
                "errors": sum(use.cause is not None for use in own),
                "avg_ms": sum(timed) / len(timed) if timed else None,
                "cost_usd": known_sum(usd_in[period]),
            }
        )
    return unit, rows
