"""What is worth changing, each with its evidence and its price."""

from collections.abc import Iterator

from ccwatch.query.run import Scope
from ccwatch.render.cells import count_of, dollars, duration
from ccwatch.reports import savings
from ccwatch.reports.context import waste
from ccwatch.reports.drivers import Rows, Usage
from ccwatch.reports.finding import Finding, can_filter, command, largest_findings, with_zone
from ccwatch.utils.tool_names import EDITORS, QUESTIONS, sql_list

_MIN_FAILURES = 3
_LONG_WAIT_MS = 600_000
_IS_PERMISSION_WAIT = (
    f"wait_ms NOT NULL AND agent_work_ms IS NULL AND tool NOT IN {sql_list(QUESTIONS)}"
)
#: Cause to its words in a sentence, and what to do about it.
_CAUSES = {
    "api_error": (
        "an API error",
        "The agent is not at fault. See `ccwatch query api-errors`; --fallback-model helps in an outage.",
    ),
    "usage_limit": (
        "a usage limit",
        "Give it a smaller `model` in its definition, or run it after the reset: `ccwatch query limits`.",
    ),
    "timeout": (
        "a timeout",
        "Run it in the background, or raise BASH_DEFAULT_TIMEOUT_MS or MCP_TOOL_TIMEOUT.",
    ),
    "exit_code": ("a non-zero exit code", "Say in CLAUDE.md how to run it in this project."),
    "bad_call": ("bad input", "Say in CLAUDE.md, or in the tool's description, how to call it."),
    "not_found": (
        "something that does not exist",
        "Check CLAUDE.md for paths and names that are out of date.",
    ),
    "too_large": (
        "a result that is too large",
        "Split the file, or tell Claude to read parts of it.",
    ),
    "stale_file": (
        "a file that had changed or was not read",
        "Look for a formatter or hook that rewrites files.",
    ),
    "edit_mismatch": (
        "text that did not match",
        "Look for a formatter or hook that rewrites files.",
    ),
    "missing_program": (
        "a missing program",
        "Reinstall Claude Code, or restart it after an update.",
    ),
    "no_access": ("missing access", "Log in again (/mcp), or fix the permissions."),
    "connection": ("a lost connection", "Check that the server is running: /mcp."),
    "http_error": (
        "an HTTP error",
        "Give Claude a tool that can log in to that site, such as `gh`.",
    ),
}
_UNKNOWN_CAUSE = ("a cause that the transcript does not show", "Read the failures to find it.")


def findings(scope: Scope, used: Usage, changes: Rows, tz: str | None) -> list[Finding]:
    """Return the largest findings for the selection, given its usage and why that changed."""
    searches = (
        _failing_agents,
        _more_expensive_agents,
        _waits,
        _long_waits,
        _failing_tools,
        _blocking_hooks,
        _slow_hooks,
        waste.findings,
    )
    found = savings.findings(scope, used, changes)
    found += [finding for search in searches for finding in search(scope)]
    return with_zone(largest_findings(found), tz)


def _main_cause(causes: str) -> tuple[str, str]:
    """A sentence on the commonest of the `causes` that a query lists, and the advice for it."""
    listed = [each.split() for each in causes.split(", ") if not each.startswith("blocked_by_hook")]
    cause, count = listed[0]
    words, advice = _CAUSES.get(cause, _UNKNOWN_CAUSE)
    return f"{int(count):,} of them had {words}.", advice


def tool_name(row: dict[str, str | None]) -> str:
    """Return a tool's name, followed by its program or server if it has one."""
    return f"{row['tool']} ({row['program']})" if row["program"] else str(row["tool"])


def _failing_agents(scope: Scope) -> Iterator[Finding]:
    query = """SELECT agent_type, errors, error_rate, causes, sum(cost_usd) AS usd, sum(work_ms) AS ms
        FROM agent_errors JOIN agent_invocations USING (agent_type)
        WHERE status = 'error' AND tool_call_id IS NOT NULL AND kind != 'unstarted'
            AND errors >= ? AND error_rate >= 0.15
        GROUP BY agent_type"""
    for row in scope.rows(query, [_MIN_FAILURES]):
        cause, advice = _main_cause(row["causes"])
        yield Finding(
            f"{row['agent_type']} often fails",
            f"{count_of(row['errors'], 'run')} failed, {row['error_rate']:.0%} of those that ended. {cause}",
            advice,
            row["usd"],
            row["ms"],
            command(scope, "show", row["agent_type"]),
        )


def _more_expensive_agents(scope: Scope) -> Iterator[Finding]:
    """Counts the runs that succeeded: the failed ones have a finding of their own."""
    if scope.selection.since is None:
        return
    query = """SELECT v.agent_type, v.avg_cost_usd, v.change_usd, count(*) AS runs
        FROM main.agent_versions v JOIN agent_invocations run
            ON (run.agent_type, run.prompt_hash, run.model, run.effort)
                IS (v.agent_type, v.prompt_hash, v.model, v.effort)
        WHERE verdict LIKE '%more expensive' AND status = 'ok'
            AND julianday(run.at) - julianday(v.first_at) < 30
        GROUP BY v.agent_type, v.first_at"""
    for row in scope.rows(query):
        before = row["avg_cost_usd"] - row["change_usd"]
        yield Finding(
            f"{row['agent_type']} is more expensive since it was changed",
            f"A run costs {dollars(row['avg_cost_usd'])}, up from {dollars(before)}; "
            f"{count_of(row['runs'], 'run')} in this period.",
            "Undo the change to its prompt, model or effort, unless it is worth that.",
            row["change_usd"] * row["runs"],
            command="ccwatch query agent-versions",
        )


def _waits(scope: Scope) -> Iterator[Finding]:
    """Counts the short waits: the long ones have a finding of their own."""
    query = f"""SELECT iif(bucket = 'mcp', 'MCP', tool) AS tool, program, count(*) AS waits,
            sum(status = 'denied') AS denied, sum(wait_ms) FILTER (WHERE wait_ms < ?) AS ms
        FROM tool_calls WHERE {_IS_PERMISSION_WAIT}
        GROUP BY 1, 2 HAVING waits >= 5 AND denied <= 0.05 * waits ORDER BY ms DESC LIMIT 2"""
    for row in scope.rows(query, [_LONG_WAIT_MS]):
        refusals = (
            f"said no {count_of(row['denied'], 'time')}" if row["denied"] else "never said no"
        )
        yield Finding(
            f"Claude waits for permission to use {tool_name(row)}",
            f"You were asked {count_of(row['waits'], 'time')} and {refusals}.",
            "Accept edits with Shift+Tab, or set permissions.defaultMode to acceptEdits."
            if row["tool"] in EDITORS
            else "If that is safe to run unasked, allow it with /permissions.",
            time_ms=row["ms"],
            command=command(scope, "query permission-waits"),
        )


def _long_waits(scope: Scope) -> Iterator[Finding]:
    query = f"""SELECT count(*) AS waits, sum(wait_ms) AS ms, max(wait_ms) AS max_ms
        FROM tool_calls WHERE {_IS_PERMISSION_WAIT} AND wait_ms >= ?"""
    if (row := scope.row(query, [_LONG_WAIT_MS]))["waits"]:
        yield Finding(
            "Work stood still at permission prompts",
            f"{count_of(row['waits'], 'prompt')} stayed open for over ten minutes, "
            f"the longest for {duration(row['max_ms'])}.",
            "Before you leave, allow what the task needs with /permissions.",
            time_ms=row["ms"],
            command=command(scope, "query permission-waits"),
        )


def _failing_tools(scope: Scope) -> Iterator[Finding]:
    """Find tools that often fail. Tests are left out: a failing test is no fault of the tool."""
    query = """SELECT e.*, ms FROM (
            SELECT iif(bucket = 'mcp', 'MCP', tool) AS tool, program, sum(work_ms) AS ms FROM tool_calls
            WHERE bucket NOT IN ('test', 'agent_dispatch') AND status = 'error'
            GROUP BY 1, 2 HAVING count(*) >= ?
        ) failed JOIN tool_errors e ON e.tool = failed.tool AND coalesce(e.program, '') = failed.program
        WHERE error_rate >= 0.25"""
    for row in scope.rows(query, [_MIN_FAILURES]):
        cause, advice = _main_cause(row["causes"])
        yield Finding(
            f"{tool_name(row)} often fails",
            f"{row['errors']:,} of {count_of(row['calls'], 'call')} failed. {cause}",
            advice,
            time_ms=row["ms"],
            command=command(scope, "show", row["program"] or row["tool"]),
        )


def _blocking_hooks(scope: Scope) -> Iterator[Finding]:
    query = """SELECT tool, program, count(*) AS calls, sum(wall_ms - queue_ms) AS ms FROM tool_calls
        WHERE error_class = 'hook' GROUP BY 1, 2 HAVING calls >= ?"""
    for row in scope.rows(query, [_MIN_FAILURES]):
        yield Finding(
            f"A hook keeps blocking {tool_name(row)}",
            f"It refused {count_of(row['calls'], 'call')}.",
            "Say in CLAUDE.md what the hook checks, so that Claude does that first.",
            time_ms=row["ms"],
            command=command(scope, "show", row["program"] or row["tool"]),
        )


def _slow_hooks(scope: Scope) -> Iterator[Finding]:
    if can_filter(scope, "hook_runs"):
        for row in scope.rows("SELECT * FROM hook_overhead WHERE avg_ms >= 500 LIMIT 1"):
            yield Finding(
                f"The {row['event']} hook {row['program'] or ''}".strip() + " is slow",
                f"{count_of(row['runs'], 'run')} of {duration(row['avg_ms'])} each.",
                'Narrow its matcher, or give it "async": true so that Claude does not wait.',
                time_ms=row["total_ms"],
                command=command(scope, "query hook-overhead"),
            )
