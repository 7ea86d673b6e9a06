"""What is worth changing, each with its evidence and its price. No dollar is in two findings."""

from collections.abc import Iterator
from dataclasses import dataclass

from ccwatch.query.run import Scope
from ccwatch.render.cells import count_of, dollars, duration

#: With fewer turns than this, any pattern could be chance.
LEAST_TURNS = 50
LEAST_USD = 0.10

_LEAST_MS = 120_000
_LEAST_FAILURES = 3
_MOST = 6
# Only to put findings in dollars and in minutes into one order.
_USD_PER_MS = 1 / 600_000


@dataclass
class Finding:
    title: str
    evidence: str
    advice: str
    cost_usd: float | None = None
    time_ms: int | None = None


def findings(view: Scope) -> list[Finding]:
    from ccwatch.reports.context import waste

    searches = (
        _failing_agents,
        _dearer_agents,
        _waits,
        _failing_tools,
        _slow_hooks,
        waste.findings,
    )
    return worth_telling([finding for search in searches for finding in search(view)])


def worth_telling(found: list[Finding]) -> list[Finding]:
    """The largest first."""
    found = [f for f in found if (f.cost_usd or 0) >= LEAST_USD or (f.time_ms or 0) >= _LEAST_MS]
    found.sort(key=lambda f: (f.cost_usd or 0) + (f.time_ms or 0) * _USD_PER_MS, reverse=True)
    return found[:_MOST]


def tool_name(row: dict[str, str | None]) -> str:
    return f"{row['tool']} ({row['program']})" if row["program"] else str(row["tool"])


def _failing_agents(view: Scope) -> Iterator[Finding]:
    query = """SELECT agent_type, errors, error_rate, total(cost_usd) AS usd, sum(duration_ms) AS ms
        FROM agent_errors JOIN agent_invocations USING (agent_type)
        WHERE status = 'error' AND tool_call_id IS NOT NULL AND errors >= ? AND error_rate >= 0.15
        GROUP BY agent_type"""
    for row in view.rows(query, [_LEAST_FAILURES]):
        yield Finding(
            f"{row['agent_type']} often fails",
            f"{count_of(row['errors'], 'run')} failed, {row['error_rate']:.0%} of those that ended.",
            "Look at the failed runs in `ccwatch query agent-runs`, and narrow its task or its tools.",
            row["usd"],
            row["ms"],
        )


def _dearer_agents(view: Scope) -> Iterator[Finding]:
    """Counts the runs that succeeded: the failed ones have a finding of their own."""
    if view.selection.since is None:
        return
    query = """SELECT v.agent_type, v.avg_cost_usd, v.change_usd, count(*) AS runs
        FROM main.agent_versions v JOIN agent_invocations run
            ON (run.agent_type, run.prompt_hash, run.model, run.effort)
                IS (v.agent_type, v.prompt_hash, v.model, v.effort)
        WHERE verdict LIKE '%dearer' AND status = 'ok'
            AND julianday(run.at) - julianday(v.first_at) < 30
        GROUP BY v.agent_type, v.first_at"""
    for row in view.rows(query):
        before = row["avg_cost_usd"] - row["change_usd"]
        yield Finding(
            f"{row['agent_type']} is dearer since it was changed",
            f"A run costs {dollars(row['avg_cost_usd'])}, up from {dollars(before)}; "
            f"{count_of(row['runs'], 'run')} in this period.",
            "Compare with `ccwatch query agent-versions`, and undo the change unless it is worth that.",
            row["change_usd"] * row["runs"],
        )


def _waits(view: Scope) -> Iterator[Finding]:
    query = """SELECT * FROM permission_waits
        WHERE tool NOT IN ('AskUserQuestion', 'ExitPlanMode') AND waits >= 5 AND denied = 0 LIMIT 2"""
    for row in view.rows(query):
        yield Finding(
            f"Claude waits for permission to use {tool_name(row)}",
            f"You were asked {count_of(row['waits'], 'time')} and never said no.",
            "If that is safe to run unasked, allow it with /permissions.",
            time_ms=row["total_ms"],
        )


def _failing_tools(view: Scope) -> Iterator[Finding]:
    """A failing test is the tool doing its job."""
    query = """SELECT tool, program, count(*) AS calls, sum(status = 'error') AS errors,
            sum(coalesce(run_ms, wall_ms - coalesce(wait_ms, 0))) FILTER (WHERE status = 'error') AS ms
        FROM tool_calls WHERE bucket NOT IN ('test', 'agent_dispatch') AND status IN ('ok', 'error')
        GROUP BY 1, 2 HAVING errors >= ? AND errors >= 0.25 * calls"""
    for row in view.rows(query, [_LEAST_FAILURES]):
        yield Finding(
            f"{tool_name(row)} often fails",
            f"{row['errors']:,} of {count_of(row['calls'], 'call')} failed.",
            "Mend it, or say in CLAUDE.md how to call it.",
            time_ms=row["ms"],
        )


def _slow_hooks(view: Scope) -> Iterator[Finding]:
    if view.selection.model is None:  # a hook has no model
        for row in view.rows("SELECT * FROM hook_overhead WHERE avg_ms >= 500 LIMIT 1"):
            yield Finding(
                f"The {row['event']} hook {row['program'] or ''}".strip() + " is slow",
                f"{count_of(row['runs'], 'run')} of {duration(row['avg_ms'])} each.",
                'Narrow its matcher, or give it "async": true so that Claude does not wait.',
                time_ms=row["total_ms"],
            )
