"""Lays out the details of one thing. Each page ends with the commands that go one level deeper."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby

from ccwatch.query.cost import known_sum
from ccwatch.render.cells import count_of, dollars, duration, last_part, local_time, short_path
from ccwatch.render.page import Block, Figure, Note, Notes, Page, Table
from ccwatch.reports import limits
from ccwatch.reports.blocks import cost_figure, wall_time
from ccwatch.reports.show.details import Details
from ccwatch.reports.show.exchanges import Exchange
from ccwatch.reports.show.groups import Group
from ccwatch.reports.show.session import Session
from ccwatch.reports.show.steps import Row
from ccwatch.reports.show.window import Window
from ccwatch.utils import clock, zones

_ID_LENGTH = 8
_MAX_ROWS = 5
_MAX_PROMPTS = 10
_MAX_PERIODS = 14
_MAX_UNFOLDED_STEPS = 40
_MAX_ERRORS = 10
_RUN_COLUMNS = ["run_id", "agent_type", "cost_usd", "work_ms", "wait_ms", "status", "description"]
#: What the label of each kind of use holds.
_LABELS = {"run": "description", "call": "calling", "use": "called_by", "prompt": "command"}


def layout(details: Details, *, is_whole: bool = False) -> Page:
    """With `is_whole`, no step is folded and no list is cut short."""
    if isinstance(details, Exchange):
        return _exchange(details, is_whole)
    if isinstance(details, Session):
        return _session(details, is_whole)
    if isinstance(details, Window):
        return _window(details, is_whole)
    return _group(details, is_whole)


def _deeper(*commands: tuple[str, str | None]) -> Notes:
    """The commands that apply, each after the words for what it shows."""
    labels = {command: label for label, command in reversed(commands) if command}
    ordered = dict.fromkeys(command for _, command in commands if command)
    return Notes("Go deeper", [Note(labels[command], command=command) for command in ordered])


def _show(id: str | None) -> str | None:
    return id and f"ccwatch show {shlex.quote(id[:_ID_LENGTH])}"


def _show_use(rows: Sequence[Row]) -> str | None:
    """The command for the first row's run, or else its prompt or session."""
    first = rows[0] if rows else {}
    return _show(first.get("run_id") or first.get("prompt_id") or first.get("session_id"))


def _table(
    title: str,
    columns: Sequence[str],
    rows: Sequence[Row],
    limit: int | None,
    bar: str | None = None,
) -> Table:
    """The first rows, without the columns that are empty in all of them."""
    shown = rows[:limit]
    title += f" ({len(shown)} of {len(rows):,})" if len(shown) < len(rows) else ""
    filled = [name for name in columns if any(row.get(name) not in (None, "") for row in shown)]
    return Table(title, filled, shown, bar if bar in filled else None, is_wide=True)


def _time_figure(label: str, ms: float | None, note: str = "") -> Figure:
    return Figure(label, "unknown" if ms is None else duration(ms), note)


def _exchange(one: Exchange, is_whole: bool) -> Page:
    is_run = one.kind == "run"
    name = (
        f"{one.agent_type} run" if is_run else f"/{one.command} prompt" if one.command else "Prompt"
    )
    title = f"{name} {one.id[:_ID_LENGTH]}" + (f": {one.description}" if one.description else "")
    where = [
        local_time(one.at),
        f"session {one.session_id[:_ID_LENGTH]}",
        last_part(one.project or ""),
        one.model,
    ]
    subtitle = ", ".join(filter(None, where)) + (f". “{one.excerpt}”" if one.excerpt else "")

    counts = [
        count_of(n, noun)
        for n, noun in ((one.turns, "turn"), (one.tool_calls, "tool call"))
        if n is not None
    ]
    others_usd = known_sum(run["cost_usd"] for run in one.runs)
    if others_usd:
        counts.append(f"{dollars(others_usd)} {'more ' if is_run else ''}in its agents")
    cost = cost_figure(
        "Cost", one.cost_usd, one.undercount_usd, one.unpriced_turns, ", ".join(counts)
    )
    if one.turns is None:
        cost.value = "unknown"
    split = ""
    if one.model_ms is not None and one.tool_ms is not None:
        split = f"model {duration(one.model_ms)}, tools {duration(one.tool_ms)}"
        split += (
            f"; {one.measured_rate:.0%} measured" if one.measured_rate else "; inferred" * is_run
        )
    figures = [
        Figure("Outcome", one.status, one.cause or ""),
        cost,
        _time_figure("Working", one.work_ms, split),
    ]
    if one.wait_ms != 0:
        figures.append(_time_figure("Waiting", one.wait_ms, "for a person"))
    if one.duration_ms is not None and one.duration_ms > 1.05 * (one.work_ms or 0):
        figures.append(_time_figure("In all", one.duration_ms))

    rows = [_step_row(step) for step in one.steps]
    is_folded = not is_whole and len(rows) > _MAX_UNFOLDED_STEPS
    columns = [
        "time",
        "step",
        "model_ms",
        "tool_ms",
        "wait_ms",
        "cost_usd",
        "marks",
        "run_id",
        "context_tokens",
    ]
    errors = [Note("The run failed", lines=[one.error])] if one.error else []
    errors += [
        Note(f"{_clock(step['at'])} {step['step']}: {step['cause']}", lines=[step["error"]])
        for step in one.steps
        if step["error"]
    ]
    blocks: list[Block] = [
        _table("Steps", columns, _folded(rows) if is_folded else rows, None),
        Notes("Errors", errors if is_whole else errors[:_MAX_ERRORS]),
        _table("Agents", _RUN_COLUMNS, one.runs, None if is_whole else _MAX_ROWS),
        _deeper(
            ("Every step", f"{_show(one.id)} --all" if is_folded else None),
            ("Its most expensive agent", _show_use(one.runs)),
            ("The run that started it", _show(one.parent_run_id)),
            ("The prompt that led to it", _show(one.prompt_id)),
            (
                f"All runs of {one.agent_type}",
                one.agent_type and f"ccwatch show {shlex.quote(f'agent:{one.agent_type}')}",
            ),
            ("Its session", _show(one.session_id)),
            ("Resume the session", one.resume),
        ),
    ]
    return Page(title, subtitle, figures, blocks, one.caveats, zoomables=one.charts)


def _clock(at: str) -> str:
    return f"{zones.local(datetime.fromisoformat(at)):%H:%M:%S}"


def _step_row(step: Row) -> Row:
    return step | {"time": _clock(step["at"]), "tool_ms": step["work_ms"]}


def _folded(rows: list[Row]) -> list[Row]:
    """Replace each series of unmarked steps by one row with their sums."""
    folded: list[Row] = []
    for is_plain, group in groupby(rows, lambda row: not (row["marks"] or row["run_id"])):
        series = list(group)
        if is_plain and len(series) > 1:
            names = ("model_ms", "tool_ms", "wait_ms", "cost_usd")
            sums = {name: known_sum(row[name] for row in series) for name in names}
            series = [
                {"time": series[0]["time"], "step": f"({len(series)} steps)", "marks": "", **sums}
            ]
        folded += series
    return folded


def _session(session: Session, is_whole: bool) -> Page:
    short_id = session.id[:_ID_LENGTH]
    span = " to ".join(local_time(at) for at in (session.started_at, session.ended_at) if at)
    counts = f"{count_of(len(session.prompts), 'prompt')}, {count_of(session.turns, 'turn')}"
    figures = [
        cost_figure(
            "Cost", session.cost_usd, session.undercount_usd, session.unpriced_turns, counts
        ),
        _time_figure("Working", session.work_ms),
    ]
    if waited_ms := session.time_ms["permission"]:
        figures.append(
            _time_figure("Waiting", waited_ms, "for a person, at permission prompts and questions")
        )
    prompts = [
        row | {"prompt": row["excerpt"] or (row["command"] and f"/{row['command']}")}
        for row in session.prompts
    ]
    sources = [row | {"name": short_path(row["name"])} for row in session.context_sources]
    jumps = [row | {"name": last_part(row["name"])} for row in session.context_jumps]
    limit = None if is_whole else _MAX_ROWS
    blocks: list[Block] = [
        _table(
            "Prompts by cost",
            ["prompt_id", "at", "cost_usd", "work_ms", "turns", "prompt"],
            prompts,
            None if is_whole else _MAX_PROMPTS,
        ),
        _table("Agent runs by cost", _RUN_COLUMNS, session.runs, limit),
        replace(
            wall_time(session.time_ms), title="Where the time went, without breaks of over 2 hours"
        ),
        _table(
            "What filled the context",
            ["kind", "cost_usd", "cost_share", "name"],
            sources[:limit],
            None,
        ),
        _table(
            "Largest context jumps",
            ["prompt_id", "change_tokens", "context_tokens", "kind", "name", "at"],
            jumps,
            None,
        ),
        _deeper(
            ("The most expensive prompt", _show(prompts[0]["prompt_id"]) if prompts else None),
            ("The most expensive run", _show_use(session.runs)),
            ("Every source of its context", f"ccwatch context {shlex.quote(short_id)}"),
            ("Resume it", session.resume),
        ),
    ]
    title = f"Session {short_id}" + (f": {session.title}" if session.title else "")
    return Page(
        title,
        ", ".join(filter(None, [span, short_path(session.project or "")])),
        figures,
        blocks,
        session.caveats,
        zoomables=session.charts,
    )


def _window(window: Window, is_whole: bool) -> Page:
    row, limit = window.limit, None if is_whole else _MAX_ROWS
    span = f"{local_time(row['started_at'])} to {local_time(row['resets_at'])}"
    source = (
        "as the status line showed it"
        if row["source"] == "measured"
        else "inferred from your turns"
    )
    words = limits.usage(row) + (
        f"; it {limits.outlook(row)}" if row["resets_at"] > clock.now() else ""
    )
    figures = [
        cost_figure(
            "Cost",
            row["cost_usd"],
            row["undercount_usd"],
            row["unpriced_turns"],
            count_of(row["turns"], "turn"),
        )
    ]
    shares = ["cost_usd", "cost_share", "turns"]
    blocks: list[Block] = [
        _table(
            "Limit hits", ["at", "kind", "resets_at", "session_id", "model"], window.hits, limit
        ),
        _table("By session", ["session_id", *shares, "project", "title"], window.by_session, limit),
        _table("By model", ["model", *shares], window.by_model, limit, "cost_usd"),
        _table("By agent", ["agent_type", *shares], window.by_agent, limit, "cost_usd"),
        _deeper(
            ("The session that used most", _show_use(window.by_session)),
            ("Other windows", "ccwatch query limits"),
        ),
    ]
    title = f"{limits.SPANS[row['span']]} {window.id}: {words}"
    return Page(
        title, f"{span}, {source}, on {short_path(row['account'])}", figures, blocks, window.caveats
    )


def _group(group: Group, is_whole: bool) -> Page:
    noun = group.unit
    name = {"skill": f"/{group.id}", "project": short_path(group.id)}.get(group.kind, group.id)
    title = f"{group.kind.capitalize()} {name}" + (f", {group.filters}" if group.filters else "")
    if not (group.uses or group.cost_usd):
        return Page(title, "It was not used.", caveats=group.caveats)
    failed = f"{group.failures:,} failed" if group.failures else ""
    figures = [Figure(f"{noun.capitalize()}s", f"{group.uses:,}", failed)]
    if group.cost_usd is not None or group.unpriced_turns:
        note = "for its definition and results in the context" if group.kind == "tool" else ""
        figures.append(
            cost_figure("Cost", group.cost_usd, group.undercount_usd, group.unpriced_turns, note)
        )
    figures += _summary_figures(group.summary[0], noun) if len(group.summary) == 1 else []

    limit = None if is_whole else _MAX_ROWS
    size = "result_bytes" if group.kind == "tool" else "cost_usd"
    ids = ["run_id"] if noun == "run" else ["prompt_id", "run_id"]
    use_columns = [*ids, "work_ms", "wait_ms", size, "at", "cause", _LABELS[noun]]
    trend = [
        row | {f"{noun}s": row["uses"]}
        for row in group.trend[None if is_whole else -_MAX_PERIODS :]
    ]
    trend_columns = [
        group.trend_unit,
        f"{noun}s",
        *["errors"] * bool(group.failures),
        "avg_ms",
        "cost_usd",
    ]

    def labelled(uses: list[Row]) -> list[Row]:
        return [
            use | {_LABELS[noun]: use["label"] if use["label"] != group.id else None}
            for use in uses[:limit]
        ]

    programs = group.summary if len(group.summary) > 1 else []
    blocks: list[Block] = [
        _table(
            "Trend",
            trend_columns,
            trend if len(trend) > 1 else [],
            None,
            "calls" if group.kind == "tool" else "cost_usd",
        ),
        _table(
            "By program",
            ["program", "calls", "total_ms", "p50_ms", "p95_ms", "wait_ms"],
            programs,
            limit,
            "total_ms",
        ),
        _table("Causes of failure", ["cause", "errors", "last_at", *ids], group.causes, limit),
        _table(
            "Failed tool calls",
            ["tool", "program", "cause", "errors", *ids],
            group.tool_causes[:limit],
            None,
        ),
        _table(
            "Most expensive sessions",
            ["session_id", "cost_usd", "turns", "started_at", "title"],
            group.sessions[:limit],
            None,
        ),
        _table(f"Slowest {noun}s", use_columns, labelled(group.slowest), None),
        _table(
            "Largest results" if group.kind == "tool" else f"Most expensive {noun}s",
            use_columns,
            labelled(group.most_expensive),
            None,
        ),
        _deeper(
            ("The most expensive session", _show_use(group.sessions)),
            (f"The slowest {noun}", _show_use(group.slowest)),
            (f"The most expensive {noun}", _show_use(group.most_expensive)),
            ("The latest failure", _show_use(group.causes or group.tool_causes)),
        ),
    ]
    return Page(title, "", figures, blocks, group.caveats)


def _summary_figures(row: Row, noun: str) -> list[Figure]:
    """The figures of a row of agent-latency, tool-latency or `commands`."""
    parts = [
        f"{name} {duration(row[f'{name}_ms'])}"
        for name in ("p50", "p95", "max")
        if row.get(f"{name}_ms") is not None
    ]
    if row.get("model_share") is not None:
        parts.append(f"{row['model_share']:.0%} in the model")
    if row["avg_ms"] is None:
        return []
    figures = [_time_figure("Working", row["avg_ms"], ", ".join([f"per {noun}", *parts]))]
    if row.get("avg_wait_ms"):
        figures.append(
            _time_figure("Waiting", row["avg_wait_ms"], f"per {noun}: prompts, queueing and sleep")
        )
    elif row.get("wait_ms"):
        figures.append(_time_figure("Waiting", row["wait_ms"], "in all, for a person"))
    return figures
