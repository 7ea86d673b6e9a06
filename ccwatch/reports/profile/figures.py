"""A profile's figures, under the keys of claude-code-profiler's profile.json."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from ccwatch import config
from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.metrics.pricing import cost_sql
from ccwatch.query.filters import Selection
from ccwatch.query.run import Scope, open_scope
from ccwatch.query.shadows import literal
from ccwatch.reports.profile import time_figures
from ccwatch.reports.profile.timeline import Timeline, to_ms
from ccwatch.reports.profile.window import Window
from ccwatch.utils.models import canonical

Json = dict[str, Any]

_BYTES_PER_TOKEN = 4
_TOKENS = (
    "input_tokens, output_tokens, cache_write_tokens, cache_write_1h_tokens, cache_read_tokens"
)
_TURNS = f"""
SELECT id, at, model, agent_type, thread_id, invocation_id, stop_reason, is_fast, is_batch, web_searches,
    web_fetches, thinking_blocks, thinking_bytes, {_TOKENS}, {cost_sql("turns")} AS cost_usd
FROM turns ORDER BY at"""
_UNLOGGED = f"""
SELECT NULL AS id, at, model, 'unlogged' AS agent_type, NULL AS thread_id, NULL AS invocation_id,
    {_TOKENS}, {cost_sql("u", is_one_request=False)} AS cost_usd
FROM unlogged_spend u"""


@dataclass
class Profile:
    """The report on one profile window."""

    window: Window
    #: The JSON.
    figures: Json
    timeline: Timeline
    #: What happened in the window, for an export.
    events: list[Json]
    hook_events: list[Json]
    transcripts: list[str]
    caveats: list[str]


def profile(
    home: Home,
    window: Window,
    until: str,
    idle_after_ms: int,
    prices: Sequence[Mapping[str, Any]] = (),
) -> Profile:
    """Compute a window's report. `until` is its end, or now. `prices` are as in config.toml."""
    since = datetime.fromisoformat(window.started_at)
    selection = Selection(since, datetime.fromisoformat(until), None, window.session_id, None, None)
    with open_scope(home, selection) as scope:
        if prices:
            _override_prices(scope, home, prices)
        timeline = Timeline(scope.db, window.session_id, window.started_at, until, idle_after_ms)
        turns, unlogged = scope.rows(_TURNS), scope.rows(_UNLOGGED)
        calls = scope.rows("SELECT * FROM tool_calls ORDER BY at")
        prompts = scope.rows("SELECT at, kind, command FROM prompts ORDER BY at")
        compactions = scope.rows(
            "SELECT at, cause, pre_tokens, post_tokens, duration_ms FROM compactions"
        )
        files = scope.rows(
            """SELECT path, agent_id FROM threads CROSS JOIN files ON files.thread_id = threads.id
            WHERE session_id = ? ORDER BY agent_id, mtime_ns DESC""",
            [window.session_id],
        )
        figures = {
            **_identity(window, until, turns, files),
            **time_figures.wall_and_api(timeline),
            **time_figures.tools(timeline, calls),
            **_money(timeline, turns, unlogged),
            **_counts(scope, turns, calls, compactions),
            "user_prompts": len(prompts),
            "subagent_files": len({turn["thread_id"] for turn in turns if turn["invocation_id"]}),
            "stretches": _phases(window, until, timeline, turns + unlogged),
        }
        events = [
            *_events("turn_end", turns, "at model agent_type input_tokens output_tokens cost_usd"),
            *_events(
                "tool_end",
                calls,
                "at tool_use_id tool program bucket status wall_ms run_ms wait_ms",
            ),
            *_events("user_prompt", prompts, "at kind command"),
            *_events("compaction", compactions, "at cause pre_tokens post_tokens duration_ms"),
            *_events("mark", window.marks, "at label"),
        ]
        uncovered = figures["cost_uncovered_models"]
        caveats = [c for c in scope.cost_caveats() if uncovered or not c.startswith("No price")]
        return Profile(
            window,
            figures,
            timeline,
            sorted(events, key=lambda event: event["at"]),
            scope.rows(
                "SELECT at, ended_at, tool, program, agent_type, run_ms FROM tool_timings ORDER BY at"
            ),
            [file["path"] for file in files],
            caveats,
        )


def _override_prices(scope: Scope, home: Home, prices: Sequence[Mapping[str, Any]]) -> None:
    """Apply --prices to this scope. A partial name such as `opus` matches every such model."""
    from ccwatch.config.prices import in_force

    known = {
        row[0]
        for row in scope.db.execute("SELECT model FROM spend UNION SELECT model FROM price_periods")
    }
    entries = []
    for entry in prices:
        name = canonical(entry["model"])[0]
        models = [name] if name in known else [model for model in known if name in model]
        if not models:
            raise UsageError(f"--prices: no model is called {name!r}")
        entries.append({**entry, "model": models})
    settings = config.load(home)
    rows = in_force(settings._replace(prices=[*settings.prices, *entries]), known)
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    select = f"SELECT * FROM main.price_periods WHERE false UNION ALL VALUES {values}"
    scope.db.create_temporary_views({"price_periods": select})


def _events(kind: str, rows: Iterable[Mapping[str, Any]], names: str) -> list[Json]:
    return [{"event": kind, **{name: row[name] for name in names.split()}} for row in rows]


def _identity(window: Window, until: str, turns: list[Json], files: list[Json]) -> Json:
    return {
        "version": 1,
        "id": window.id,
        "name": window.name,
        "tags": window.tags,
        "note": window.note,
        "marks": window.marks,
        "session_id": window.session_id,
        "transcript_path": next((file["path"] for file in files if not file["agent_id"]), None),
        "cwd": window.cwd,
        "git": window.git,
        "env": window.env,
        "started_at": window.started_at,
        "stopped_at": until,
        "model_at_start": window.model,
        "models": sorted({turn["model"] for turn in turns}),
    }


def _total(rows: Iterable[Json], column: str) -> Any:
    return sum(row[column] or 0 for row in rows)


def _money(timeline: Timeline, turns: list[Json], unlogged: list[Json]) -> Json:
    spend = turns + unlogged

    def source(row: Json) -> str:
        return timeline.lanes[row["thread_id"]].source if row["thread_id"] else "auxiliary"

    def by(name: Callable[[Json], str], *, count_agents: bool = False) -> Json:
        groups = defaultdict(list)
        for row in spend:
            groups[name(row)].append(row)
        return {
            key: {
                "input": _total(rows, "input_tokens"),
                "output": _total(rows, "output_tokens"),
                "cache_creation": _total(rows, "cache_write_tokens"),
                "cache_read": _total(rows, "cache_read_tokens"),
                "calls": sum(row["id"] is not None for row in rows),
                "cost": None
                if all(row["cost_usd"] is None for row in rows)
                else _total(rows, "cost_usd"),
                **(
                    {"agents": len({row["invocation_id"] for row in rows} - {None})}
                    if count_agents
                    else {}
                ),
            }
            for key, rows in sorted(groups.items(), key=lambda group: -_total(group[1], "cost_usd"))
        }

    fresh, written, read, for_an_hour = (
        _total(spend, f"{kind}_tokens")
        for kind in ("input", "cache_write", "cache_read", "cache_write_1h")
    )
    return {
        "api_call_count": len(turns),
        "api_call_count_by_source": dict(Counter(map(source, turns))),
        "total_input_tokens": fresh,
        "total_output_tokens": _total(spend, "output_tokens"),
        "cache_read_tokens": read,
        "cache_creation_tokens": written,
        "cache_creation_5m_tokens": written - for_an_hour,
        "cache_creation_1h_tokens": for_an_hour,
        "cache_hit_ratio": read / (fresh + written + read) if fresh + written + read else None,
        "estimated_token_cost_usd": _total(spend, "cost_usd"),
        "unlogged_cost_usd": _total(unlogged, "cost_usd"),
        "cost_uncovered_models": sorted({row["model"] for row in spend if row["cost_usd"] is None}),
        "cost_disclaimer": "API list prices, not a subscription's bill.",
        "tokens_cost_by_model": by(lambda row: row["model"]),
        "tokens_cost_by_query_source": by(source),
        "tokens_cost_by_agent_type": by(lambda row: row["agent_type"], count_agents=True),
    }


def _counts(scope: Scope, turns: list[Json], calls: list[Json], compactions: list[Json]) -> Json:
    failures = scope.row(
        "SELECT count(*) AS n, count(*) FILTER (WHERE NOT is_final) AS retried FROM api_failures"
    )
    runs = scope.row("SELECT count(*) AS n FROM agent_invocations WHERE tool_call_id IS NOT NULL")
    return {
        "api_error_count": failures["n"],
        "retry_count": failures["retried"],
        "tool_result_tokens_est": _total(calls, "result_bytes") // _BYTES_PER_TOKEN,
        "thinking_blocks": _total(turns, "thinking_blocks"),
        "thinking_text_chars": _total(turns, "thinking_bytes"),
        "turns": len(turns),
        "debug_turns": len({call["turn_id"] for call in calls}),
        "sidechain_turns": sum(turn["agent_type"] != "main" for turn in turns),
        "tool_calls": len(calls),
        "subagent_calls": runs["n"],
        "stop_reason_counts": dict(
            Counter(turn["stop_reason"] for turn in turns if turn["stop_reason"])
        ),
        "server_tool_use_counts": {
            "web_search_requests": _total(turns, "web_searches"),
            "web_fetch_requests": _total(turns, "web_fetches"),
        },
        "service_tier_counts": dict(
            Counter("batch" if t["is_batch"] else "standard" for t in turns)
        ),
        "speed_counts": dict(Counter("fast" if turn["is_fast"] else "standard" for turn in turns)),
        "compaction_count": len(compactions),
        "compaction_time_s": _total(compactions, "duration_ms") / 1000,
        "pre_compaction_tokens": _total(compactions, "pre_tokens"),
        "post_compaction_tokens": _total(compactions, "post_tokens"),
        "lines_added": _total(calls, "lines_added"),
        "lines_removed": _total(calls, "lines_removed"),
    }


def _phases(window: Window, until: str, timeline: Timeline, spend: list[Json]) -> list[Json]:
    """Split the window at its marks. Each phase is named after the mark that opens it."""
    marks = [mark for mark in window.marks if window.started_at <= mark["at"] <= until]
    points = [{"at": window.started_at, "label": "(start)"}, *marks, {"at": until}] if marks else []
    phases = []
    for first, last in pairwise(points):
        start, end = to_ms(first["at"]), to_ms(last["at"])
        own = [row for row in spend if first["at"] <= row["at"] < last["at"]]
        phases.append(
            {
                "label": first["label"],
                "started_at": first["at"],
                "wall_time_s": (end - start) / 1000,
                "wall_breakdown_s": {
                    p: ms / 1000 for p, ms in timeline.breakdown_ms(start, end).items()
                },
                "turns": sum(row["id"] is not None for row in own),
                "cost_usd": _total(own, "cost_usd"),
            }
        )
    return phases
