"""Findings about the context.

They cover only the main conversations, because the findings about agents already count whole runs.
The excess of a rebuild is counted only by the finding about its cause.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ccwatch.metrics.attribution import rebuilds
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.query.run import Scope, open_scope
from ccwatch.render.cells import compact, count_of, duration, short_path
from ccwatch.reports.finding import MIN_TURNS, MIN_USD, Finding

#: About 200 lines, which is what Claude Code's manual advises an instruction file to stay under.
_MAX_INSTRUCTION_TOKENS = 2500
_MIN_REPEATS = 3
_UNUSED_FOR = timedelta(days=28)

_CANDIDATES = """
SELECT iif(server = '', kind, 'mcp server') AS kind, iif(server = '', name, server) AS name,
    sum(loads) AS loads, sum(turns) AS turns, sum(carried_tokens) AS carried_tokens,
    total(cost_usd - rebuild_usd) AS usd
FROM context_sources
WHERE server != '' OR kind IN ('claude.md', 'rule', 'memory', 'repeated read')
GROUP BY 1, 2 HAVING usd >= ? ORDER BY usd DESC"""
_REBUILDS = """
SELECT cause, count(*) AS count, total(excess_usd) AS usd, avg(rebuilt_tokens) AS tokens, min(pause_ms) AS ms
FROM rebuilds GROUP BY cause HAVING count(*) >= ?"""
#: Title, what to count, and advice. The other causes are the client's own doing, or save more than
#: they cost.
_REBUILD_ADVICE = {
    rebuilds.EXPIRY: (
        "Pauses let the cache expire",
        "pause",
        "Use /compact or /clear before a break.",
    ),
    rebuilds.THINKING_SWITCH: (
        "Skills and accepted plans switch thinking off, which rebuilds the cache",
        "change",
        "Upgrade Claude Code: 2.1.42 keeps thinking on during a skill.",
    ),
    rebuilds.RESUME: (
        "Resuming a session rebuilds its cache",
        "resume",
        "Keep a long session open, or use /compact before you leave it.",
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
    if scope.selection.agent not in (None, "main"):
        return []
    with open_scope(scope.home, scope.selection._replace(agent="main")) as main:
        return [*_sources(main), *_rebuilds(main)]


def _sources(main: Scope) -> Iterator[Finding]:
    candidates = main.rows(_CANDIDATES, [MIN_USD])
    servers = [row["name"] for row in candidates if row["kind"] == "mcp server"]
    used = _servers_in_use(main) if servers else set()
    for row in candidates:
        name, size = row["name"], row["carried_tokens"] / row["turns"]
        if row["kind"] == "mcp server":
            if name not in used and row["turns"] >= MIN_TURNS:
                yield Finding(
                    f"The MCP server {name} is not used",
                    f"It took {compact(row['carried_tokens'])} tokens over all turns, and nothing "
                    "called it then or in the four weeks before.",
                    "Disable it with /mcp. `ccwatch query extensions` shows its last use.",
                    row["usd"],
                )
        elif row["kind"] == "repeated read":
            if row["loads"] >= _MIN_REPEATS:
                yield Finding(
                    f"{short_path(name)} is read again and again",
                    f"{count_of(row['loads'], 'read')} brought in text that the context held already.",
                    "Split the file, or say in CLAUDE.md what Claude keeps looking for in it.",
                    row["usd"],
                )
        elif size > _MAX_INSTRUCTION_TOKENS:
            yield Finding(
                f"{short_path(name)} is large",
                f"Its {compact(size)} tokens were sent {count_of(row['turns'], 'time')}; "
                f"this is the price of all past the first {compact(_MAX_INSTRUCTION_TOKENS)}.",
                "Move what is seldom needed into path rules or skills, which load on demand.",
                row["usd"] * (1 - _MAX_INSTRUCTION_TOKENS / size),
            )


def _servers_in_use(main: Scope) -> set[str]:
    """Return the MCP servers that any session used in the period or the four weeks before."""
    first_at = main.row("SELECT min(at) AS at FROM spend_totals")["at"]
    since = datetime.fromisoformat(first_at) - _UNUSED_FOR
    wider = main.selection._replace(since=since, session=None, agent=None, model=None)
    with open_scope(main.home, wider) as scope:
        query = "SELECT DISTINCT program FROM tool_calls WHERE bucket = 'mcp'"
        commands = scope.result("SELECT DISTINCT command FROM prompts WHERE command GLOB 'mcp__*'")
        return {server for (server,) in scope.result(query).rows} | {
            server_of(command) for (command,) in commands.rows
        }


def _rebuilds(main: Scope) -> Iterator[Finding]:
    for row in main.rows(_REBUILDS, [_MIN_REPEATS]):
        if row["cause"] in _REBUILD_ADVICE:
            title, noun, advice = _REBUILD_ADVICE[row["cause"]]
            events = count_of(row["count"], noun)
            if row["cause"] == rebuilds.EXPIRY:
                events += f" of {duration(row['ms'])} or more"
            yield Finding(
                title,
                f"After {events}, {compact(row['tokens'])} tokens on average were written again.",
                f"{advice} `ccwatch query cache-rebuilds` lists each.",
                row["usd"],
            )
