"""SQL for the intervals during which a thread was at work, or waited for a person."""

from ccwatch.metrics.wall_clock import API, PERMISSION, PROMPT, TOOL
from ccwatch.utils.tool_names import LAUNCHERS, sql_list

HOUR_MS = 3_600_000
#: These limit how far back a new row can change the past.
MAX_REQUEST_MS = HOUR_MS
#: A call that stays open for longer is found through the index tool_calls_long.
LONG_CALL_MS = HOUR_MS
_MAX_CALL_MS = 7 * 24 * HOUR_MS


def epoch_ms(time: str) -> str:
    """Return SQL that converts a stored time to epoch milliseconds."""
    return f"CAST((julianday({time}) - 2440587.5) * 86400000 + 0.5 AS INTEGER)"


def of_sessions(ranges: str, *, with_details: bool = False) -> str:
    """Select rows of session_id, start, end, kind and place_id, unsorted.

    `ranges` is a relation of session_id, since and until, which select by each row's own time.
    The details are thread_id, label, bucket, is_measured and the id of the turn or call.
    """
    details = ", e.thread_id, {label}, {is_measured}, {id}" if with_details else ""
    columns = "r.session_id, {start} AS start, {end} AS end, {kind}, e.place_id" + details
    threads = f"{ranges} r CROSS JOIN main.threads ON threads.session_id = r.session_id"
    from_before = _calls(
        columns,
        f"""main.tool_calls c CROSS JOIN main.turns e ON e.id = c.turn_id
            CROSS JOIN {ranges} r ON r.session_id = e.session_id""",
        f"c.wall_ms > {LONG_CALL_MS} AND e.at < r.since",
    )
    return " UNION ALL ".join([*_selects(columns, threads), from_before])


def of_threads(ranges: str) -> str:
    """Select rows of thread_id, start, end, kind and is_measured. `ranges` has a thread_id."""
    threads = f"{ranges} r CROSS JOIN main.threads ON threads.id = r.thread_id"
    return " UNION ALL ".join(
        _selects("r.thread_id, {start}, {end}, {kind}, {is_measured}", threads)
    )


def _selects(columns: str, threads: str) -> list[str]:
    at = epoch_ms("e.at")

    def events(table: str, time: str = "e.at") -> tuple[str, str]:
        source = f"{threads} CROSS JOIN main.{table} e ON e.thread_id = threads.id"
        return source, f"{time} >= r.since AND {time} < r.until"

    def select(source: tuple[str, str], where: str = "true", **values: object) -> str:
        values = {"kind": API, "is_measured": 1, "id": "NULL"} | values
        return f"SELECT {columns.format(**values)} FROM {source[0]} WHERE {source[1]} AND {where}"

    turns, in_range = events("turns")
    last_message = epoch_ms("threads.ended_at")
    return [
        select(
            events("turns"),
            "e.api_ms NOT NULL",
            start=f"{at} - min(e.api_ms - e.stream_ms, {MAX_REQUEST_MS})",
            end=f"{at} + min(e.stream_ms, {MAX_REQUEST_MS})",
            label="e.model, NULL",
            is_measured="e.api_measured",
            id="e.id",
        ),
        _calls(columns, f"{turns} CROSS JOIN main.tool_calls c ON c.turn_id = e.id", in_range),
        select(
            events("agent_invocations", "threads.ended_at"),
            "e.answer_ms",
            start=last_message,
            end=f"{last_message} + e.answer_ms",
            label="coalesce(e.model, '(answer)'), 'answer'",
            is_measured=0,
        ),
        select(
            events("api_failures"),
            start=at,
            end=f"{at} + min(coalesce(e.retry_wait_ms, 0), {MAX_REQUEST_MS})",
            label="'(retry)', 'retry'",
        ),
        select(
            events("compactions"),
            "e.duration_ms NOT NULL",
            start=f"{at} - min(e.duration_ms, {MAX_REQUEST_MS})",
            end=at,
            label="'(compaction)', 'compaction'",
        ),
        select(
            events("prompts"),
            kind=PROMPT,
            start=at,
            end=at,
            label="coalesce('/' || e.command, ''), NULL",
            id="e.id",
        ),
    ]


def _calls(columns: str, source: str, where: str) -> str:
    """Select each call's run, which ends at its result, and the wait just before that run.

    A call that waits for an agent has neither, since that agent's own rows show its time.
    """
    called = epoch_ms("c.at")
    has_agent = f"""(c.tool IN {sql_list(LAUNCHERS | {"Skill"})} AND EXISTS (
        SELECT 1 FROM main.agent_invocations run
        WHERE run.id = c.id AND run.thread_id NOT NULL AND run.duration_ms = c.wall_ms))"""
    run_start = f"max(c.wall_ms - coalesce(iif({has_agent}, c.run_ms, c.work_ms), 0), 0)"
    wait_ms = "coalesce(c.measured_wait_ms, c.wait_ms)"
    is_run = f"kinds.kind = {TOOL}"

    def after_call(offset: str) -> str:
        return f"{called} + min({offset}, {_MAX_CALL_MS})"

    values = columns.format(
        start=after_call(f"iif({is_run}, {run_start}, max({run_start} - {wait_ms}, 0))"),
        end=after_call(f"iif({is_run}, c.wall_ms, {run_start})"),
        kind="kinds.kind",
        label="c.tool || iif(c.program = '', '', ' (' || c.program || ')'), c.bucket",
        is_measured=f"iif({is_run}, c.is_measured, c.measured_wait_ms NOT NULL)",
        id="c.id",
    )
    return f"""SELECT {values}
        FROM {source} CROSS JOIN (SELECT {TOOL} AS kind UNION ALL SELECT {PERMISSION}) kinds
        WHERE {where} AND c.wall_ms NOT NULL AND iif(
            {has_agent},
            NOT {is_run} AND c.measured_wait_ms > 0,
            iif({is_run}, c.work_ms NOT NULL, c.wait_ms > 0)
        )"""
