"""Findings about settings: what the same work would have cost with another, net of its downside."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ccwatch.metrics import replay
from ccwatch.metrics.attribution.rebuilds import EXPIRY
from ccwatch.metrics.cost_parts import COUNTS, PRICE_KEY, price_with
from ccwatch.query.run import Scope
from ccwatch.render.cells import compact, count_of, dollars
from ccwatch.reports.drivers import Rows, Usage
from ccwatch.reports.finding import Finding, command

#: A replay is an estimate, so a smaller share of the cost is not worth changing a setting for.
_MIN_SHARE = 0.02
_MIN_MODEL_MIX_SHARE = 0.1
_MIN_RUNS = 3
#: The better cache lifetime depends on pauses, which differ much from day to day.
_MIN_DAYS = 3
#: Claude Code accepts no window below the first.
_WINDOWS = (100_000, 130_000, 160_000, 200_000, 300_000, 500_000)

_TURNS = f"""
SELECT thread_id, model, substr(at, 1, 10), region, is_fast, is_batch,
    context_tokens, input_tokens, output_tokens, cache_write_tokens, cache_write_1h_tokens,
    cache_read_tokens, julianday(at) * 86400000, coalesce(expired, 0)
FROM turns t LEFT JOIN (
    SELECT turn_id, sum(rebuilt_tokens) AS expired FROM main.rebuilds
    WHERE cause = '{EXPIRY}' AND thread_id IN (SELECT thread_id FROM spend_totals) GROUP BY turn_id
) ON turn_id = t.id
WHERE agent_type = 'main' AND cost_usd NOT NULL AND NOT iterations ORDER BY thread_id, at"""
_FIRST_CONTEXT = "SELECT context_tokens FROM main.turns WHERE thread_id = ? ORDER BY at LIMIT 1"
_PRICE = "SELECT total({}) AS usd FROM (SELECT {} FROM json_each(?)) r".format(
    price_with(),
    ", ".join(
        f"json_extract(value, '$[{nth}]') AS {name}" for nth, name in enumerate(PRICE_KEY + COUNTS)
    ),
)
_LAST_SONNET = """
SELECT model FROM main.turn_totals WHERE model GLOB 'claude-sonnet-*' AND cost_usd NOT NULL
ORDER BY at DESC LIMIT 1"""
_AGENTS_ON_SONNET = f"""
SELECT agent_type, count(DISTINCT invocation_id) AS runs, sum(cost_usd) AS usd,
    sum({price_with(model=":sonnet")}) AS sonnet_usd
FROM turns r
WHERE cost_usd NOT NULL AND model NOT GLOB '*sonnet*' AND model NOT GLOB '*haiku*'
    AND invocation_id IN (
        SELECT id FROM main.agent_invocations
        WHERE kind NOT IN ('internal', 'unlinked') AND agent_type NOT IN ('unknown', 'fork'))
GROUP BY agent_type HAVING runs >= {_MIN_RUNS} ORDER BY usd - sonnet_usd DESC LIMIT 1"""


class _Outcome(NamedTuple):
    saved_usd: float
    events: int


def findings(scope: Scope, used: Usage, changes: Rows) -> list[Finding]:
    """Find the settings that would have lowered the cost. `changes` is from `why_changed`."""
    total_usd = scope.row("SELECT total(cost_usd) AS usd FROM spend_totals")["usd"]
    replays = _Replays(scope)
    estimates = [*_compaction(replays), *_cache_lifetime(replays), *_agent_models(scope)]
    return [
        *(each for each in estimates if (each.cost_usd or 0) >= _MIN_SHARE * total_usd),
        *_premiums(used),
        *_model_mix(scope, changes, total_usd),
    ]


class _Replays:
    """The selection's main conversations, ready to be replayed."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.threads: dict[int, list[replay.Turn]] = defaultdict(list)
        last_ms: dict[int, float] = {}
        for row in scope.db.execute(_TURNS):
            thread_id, (ms, expired) = row[0], row[12:]
            pause_ms, last_ms[thread_id] = ms - last_ms.get(thread_id, ms), ms
            self.threads[thread_id].append(
                replay.Turn._make((row[1:6], *row[6:12], pause_ms, expired))
            )
        tiers = scope.db.execute("SELECT min_tokens FROM price_periods UNION SELECT 0 ORDER BY 1")
        self._tiers = [tokens for (tokens,) in tiers]

    def run(self, step: Callable[[int, list[replay.Turn], replay.Difference], Any]) -> _Outcome:
        """Call `step` for each thread, and price the difference."""
        found = replay.Difference(self._tiers)
        for thread_id, turns in self.threads.items():
            step(thread_id, turns, found)
        return _Outcome(-self.scope.row(_PRICE, [json.dumps(found.rows())])["usd"], found.events)


def _compaction(replays: _Replays) -> Iterator[Finding]:
    peaks = {id: max(turn.context for turn in turns) for id, turns in replays.threads.items()}

    def with_window(window: int) -> _Outcome:
        def step(thread_id: int, turns: list[replay.Turn], found: replay.Difference) -> None:
            if peaks[thread_id] > window - replay.COMPACTION_BUFFER_TOKENS:
                (start,) = replays.scope.db.execute(_FIRST_CONTEXT, [thread_id]).fetchone()
                replay.compact_earlier(turns, start, window, found)

        return replays.run(step)

    outcome, window = max((with_window(window), window) for window in _WINDOWS)
    if outcome.saved_usd > 0:
        limit = compact(window - replay.COMPACTION_BUFFER_TOKENS)
        yield Finding(
            "Compacting earlier would cost less",
            f"Contexts grew to {compact(max(peaks.values()))} tokens, and every turn reads its "
            f"context again. This is what a replay that compacts at {limit} saves, after paying "
            f"for {count_of(outcome.events, 'compaction')}.",
            f"Run /autocompact {window // 1000}k, or set CLAUDE_CODE_AUTO_COMPACT_WINDOW={window}. "
            "A summary loses detail, so /clear between tasks is better still.",
            outcome.saved_usd,
            command=command(replays.scope, "context"),
        )


def _cache_lifetime(replays: _Replays) -> Iterator[Finding]:
    query = "SELECT count(DISTINCT date(at, 'localtime')) AS days FROM spend_totals"
    if replays.scope.row(query)["days"] < _MIN_DAYS:
        return
    longer = replays.run(lambda _, turns, found: replay.cache_for_an_hour(turns, found))
    shorter = replays.run(lambda _, turns, found: replay.cache_for_five_minutes(turns, found))
    if longer.saved_usd > max(shorter.saved_usd, 0):
        yield Finding(
            "A one-hour cache would cost less",
            f"It would have outlasted {count_of(longer.events, 'pause')}. This is what a replay "
            "saves, after paying the higher price for every cache write.",
            'Set "promptCacheTtl": "1h" in settings.json.',
            longer.saved_usd,
            command=command(replays.scope, "query cache-rebuilds"),
        )
    elif shorter.saved_usd > 0:
        yield Finding(
            "A five-minute cache would cost less",
            "One-hour cache writes cost more. This is what a replay saves, after rebuilding the "
            f"cache for {count_of(shorter.events, 'pause')} of over five minutes.",
            'Set "promptCacheTtl": "5m" in settings.json.',
            shorter.saved_usd,
        )


def _agent_models(scope: Scope) -> Iterator[Finding]:
    """Price the subagents on larger models at the rates of the Sonnet that was last used."""
    for (sonnet,) in scope.result(_LAST_SONNET).rows:
        for row in scope.rows(_AGENTS_ON_SONNET, {"sonnet": sonnet}):
            if row["sonnet_usd"] is not None:
                yield Finding(
                    f"{row['agent_type']} runs on an expensive model",
                    f"{count_of(row['runs'], 'run')} cost {dollars(row['usd'])}. The same tokens "
                    f"cost {dollars(row['sonnet_usd'])} on {sonnet}, which may need more turns.",
                    "Try `model: sonnet` in its definition, or CLAUDE_CODE_SUBAGENT_MODEL=sonnet.",
                    row["usd"] - row["sonnet_usd"],
                    command=command(scope, "show", row["agent_type"]),
                )


def _premiums(used: Usage) -> Iterator[Finding]:
    yield Finding(
        "Fast mode costs extra",
        "This is the premium over the same turns at standard speed.",
        'Turn it off with /fast when you are not waiting. With "fastModePerSessionOptIn": true '
        "in settings.json, each session starts without it.",
        used["fast_mode_usd"],
    )
    yield Finding(
        "Keeping requests in one region costs extra",
        "This is the premium over the same turns on a global endpoint.",
        "If your data may leave the region, use a `global.` model id on Bedrock, "
        "CLOUD_ML_REGION=global on Vertex, or global inference in your Anthropic workspace.",
        used["region_usd"],
    )


def _model_mix(scope: Scope, changes: Rows, total_usd: float) -> Iterator[Finding]:
    """Report a move to higher prices, less what it may have saved in turns per prompt."""
    change = {row["driver"]: row["change_usd"] for row in changes}
    usd, saved_usd = change.get("model_mix", 0), max(-change.get("turns_per_prompt", 0), 0)
    if usd - saved_usd >= _MIN_MODEL_MIX_SHARE * total_usd:
        offset = f", and fewer turns per prompt saved {dollars(saved_usd)}" if saved_usd else ""
        yield Finding(
            "Work moved to more expensive models",
            f"The model mix added {dollars(usd)}{offset}.",
            "Choose a smaller model for routine work with /model, at the start of a session.",
            usd - saved_usd,
            command=command(scope, "query models"),
        )
