"""Findings about the context. Each price comes from the query that the finding points to."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ccwatch.metrics import replay
from ccwatch.metrics.attribution import rebuilds
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.metrics.cost_parts import COUNTS, price_with
from ccwatch.query.run import Scope, open_scope
from ccwatch.render.cells import compact, count_of, dollars, duration, short_path
from ccwatch.reports.finding import MIN_TURNS, MIN_USD, Finding, command

#: About 200 lines, which is what Claude Code's manual advises an instruction file to stay under.
_MAX_INSTRUCTION_TOKENS = 2500
_MIN_REPEATS = 3
_UNUSED_FOR = timedelta(days=28)

_CANDIDATES = """
SELECT iif(server = '', kind, 'mcp server') AS kind, iif(server = '', name, server) AS name,
    sum(loads) AS loads, sum(turns) AS turns, sum(carried_tokens) AS carried_tokens,
    total(cost_usd) AS usd
FROM context_sources
WHERE server != '' OR kind IN ('claude.md', 'rule', 'memory', 'repeated read')
GROUP BY 1, 2 HAVING usd >= ? ORDER BY usd DESC"""
_REBUILDS = """
SELECT cause, count(*) AS count, total(excess_usd) AS usd, avg(rebuilt_tokens) AS tokens
FROM rebuilds GROUP BY cause HAVING count(*) >= ?"""
# Compacting before a pause reads the context and generates a summary, and the smaller context
# must still be written afterwards. Only the pauses at which that would have paid are counted.
_COMPACTION_USD = price_with(
    **dict.fromkeys(COUNTS, "0")
    | {"cache_read_tokens": "r.context_tokens", "output_tokens": str(replay.SUMMARY_TOKENS)}
)
_PAUSES = f"""
SELECT count(*) AS count, total(excess_usd) AS usd, total(excess_usd - compacted_usd) AS saved_usd,
    min(pause_ms) AS ms, min(context_tokens) AS tokens
FROM (
    SELECT excess_usd, pause_ms, context_tokens,
        {_COMPACTION_USD} + excess_usd / rebuilt_tokens * ({replay.RESTORED_TOKENS} + (
            SELECT context_tokens FROM main.turns WHERE thread_id = r.thread_id ORDER BY at LIMIT 1
        ) - cache_read_tokens) AS compacted_usd
    FROM rebuilds CROSS JOIN main.turns r ON r.id = turn_id
    WHERE cause = '{rebuilds.EXPIRY}' AND agent_type = 'main'
)
WHERE excess_usd > compacted_usd"""
#: Title, what to count, and advice. The other causes are the client's own doing, or save more than
#: they cost.
_REBUILD_ADVICE = {
    rebuilds.THINKING_SWITCH: (
        "Skills and accepted plans switch thinking off, which rebuilds the cache",
        "change",
        "Upgrade Claude Code: 2.1.42 keeps thinking on during a skill.",
    ),
    rebuilds.RESUME: (
        "Resuming a session rebuilds its cache",
        "resume",
        "Keep a long session open, or start a new one for a new task.",
    ),
    rebuilds.CLIENT_UPGRADE: (
        "Upgrading Claude Code in mid-session rebuilds the cache",
        "upgrade",
        "Finish a long session before you restart into a new version.",
    ),
    rebuilds.MODEL_SWITCH: (
        "Switching models rebuilds the cache",
        "model change",
        "Choose the model and fast mode at the start, or give the other model's work to a subagent.",
    ),
    rebuilds.EFFORT: (
        "Changing the effort rebuilds the cache",
        "change",
        "Set the effort at the start of a session.",
    ),
    rebuilds.NEW_PREAMBLE: (
        "Changing the tools or the system prompt rebuilds the cache",
        "change",
        "Connect MCP servers and enable plugins before a session starts.",
    ),
    rebuilds.LOADED_TOOLS: (
        "Loading deferred tools rebuilds the cache",
        "load",
        "Ask for the tools that a task needs early, while the context is small.",
    ),
}


def findings(scope: Scope) -> list[Finding]:
    """Find unused servers, large or repeatedly read files, and avoidable cache rebuilds."""
    return [*_sources(scope), *_rebuilds(scope), *_pauses(scope)]


def _sources(scope: Scope) -> Iterator[Finding]:
    candidates = scope.rows(_CANDIDATES, [MIN_USD])
    servers = [row["name"] for row in candidates if row["kind"] == "mcp server"]
    used = _servers_in_use(scope) if servers else set()
    for row in candidates:
        name, size = row["name"], row["carried_tokens"] / row["turns"]
        if row["kind"] == "mcp server":
            if name not in used and row["turns"] >= MIN_TURNS:
                yield Finding(
                    f"The MCP server {name} is not used",
                    f"It took {compact(row['carried_tokens'])} tokens over all turns, and nothing "
                    "called it then or in the four weeks before.",
                    "Disable it with /mcp.",
                    row["usd"],
                    command=command(scope, "query extensions"),
                )
        elif row["kind"] == "repeated read":
            if row["loads"] >= _MIN_REPEATS:
                yield Finding(
                    f"{short_path(name)} is read again and again",
                    f"{count_of(row['loads'], 'read')} brought in text that the context held already.",
                    "Split the file, or say in CLAUDE.md what Claude keeps looking for in it.",
                    row["usd"],
                    command=command(scope, "query context-cost"),
                )
        elif size > _MAX_INSTRUCTION_TOKENS:
            yield Finding(
                f"{short_path(name)} is large",
                f"Its {compact(size)} tokens were sent {count_of(row['turns'], 'time')}, for "
                f"{dollars(row['usd'])}; "
                f"this is the price of all past the first {compact(_MAX_INSTRUCTION_TOKENS)}.",
                "Move what is seldom needed into path rules or skills, which load on demand.",
                row["usd"] * (1 - _MAX_INSTRUCTION_TOKENS / size),
                command=command(scope, "query context-cost"),
            )


def _servers_in_use(scope: Scope) -> set[str]:
    """Return the MCP servers that any session used in the period or the four weeks before."""
    first_at = scope.row("SELECT min(at) AS at FROM spend_totals")["at"]
    since = datetime.fromisoformat(first_at) - _UNUSED_FOR
    wider = scope.selection._replace(
        since=since, session=None, agent=None, model=None, prompt=None, skill=None, command=None
    )
    with open_scope(scope.home, wider) as recent:
        query = "SELECT DISTINCT program FROM tool_calls WHERE bucket = 'mcp'"
        commands = recent.result("SELECT DISTINCT command FROM prompts WHERE command GLOB 'mcp__*'")
        return {server for (server,) in recent.result(query).rows} | {
            server_of(name) for (name,) in commands.rows
        }


def _rebuilds(scope: Scope) -> Iterator[Finding]:
    for row in scope.rows(_REBUILDS, [_MIN_REPEATS]):
        if row["cause"] in _REBUILD_ADVICE:
            title, noun, advice = _REBUILD_ADVICE[row["cause"]]
            yield Finding(
                title,
                f"After {count_of(row['count'], noun)}, {compact(row['tokens'])} tokens on average "
                "were written again.",
                advice,
                row["usd"],
                command=command(scope, "query cache-rebuilds"),
            )


def _pauses(scope: Scope) -> Iterator[Finding]:
    if (row := scope.row(_PAUSES))["count"] >= _MIN_REPEATS:
        yield Finding(
            "Pauses let the cache expire",
            f"Rebuilding it after {count_of(row['count'], 'pause')} of {duration(row['ms'])} or "
            f"more cost {dollars(row['usd'])}. Compacting first would have cost "
            f"{dollars(row['usd'] - row['saved_usd'])}.",
            f"Use /compact before a break when the context is over {compact(row['tokens'])} "
            "tokens, or /clear if the task is done.",
            row["saved_usd"],
            command=command(scope, "query cache-rebuilds"),
        )
