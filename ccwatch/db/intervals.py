"""SQL for the intervals during which a session was at work."""

from ccwatch.wall_clock import API, PERMISSION, PROMPT, TOOL

HOUR_MS = 3_600_000
# Beyond these, the machine was asleep or the person away. They also bound how far back a new row
# can change the past.
LONGEST_REQUEST_MS = HOUR_MS
LONGEST_CALL_MS = 4 * HOUR_MS


def epoch_ms(time: str) -> str:
    return f"CAST((julianday({time}) - 2440587.5) * 86400000 + 0.5 AS INTEGER)"


def intervals(ranges: str, *, with_details: bool = False) -> str:
    """Rows of session_id, start, end, kind and place_id, unsorted.

    `ranges` is a relation of session_id, since and until, which select by each row's own time.
    The details are thread_id, label, bucket, is_measured and the id of the turn or call.
    """

    def select(
        kind: int | str, start: str, end: str, source: str, details: str, where: str = "true"
    ) -> str:
        return f"""SELECT r.session_id, {start} AS start, {end} AS end, {kind} AS kind, e.place_id
                {f", e.thread_id, {details}" if with_details else ""}
            FROM {ranges} r CROSS JOIN main.threads ON threads.session_id = r.session_id
            CROSS JOIN main.{source} WHERE e.thread_id = threads.id AND e.at >= r.since AND e.at < r.until
                AND {where}"""

    at, called = epoch_ms("e.at"), epoch_ms("c.at")
    calls = "turns e CROSS JOIN main.tool_calls c ON c.turn_id = e.id"
    # Offsets from the call. The run ends with the result, and the wait ends where the run begins.
    run_start = "max(coalesce(c.wall_ms - c.run_ms, c.wait_ms, 0), 0)"
    wait_start = f"max({run_start} - c.wait_ms, 0)"

    def after_call(offset: str) -> str:
        return f"{called} + min({offset}, c.wall_ms, {LONGEST_CALL_MS})"

    call = "c.tool || iif(c.program = '', '', ' (' || c.program || ')'), c.bucket"
    parts = [
        select(
            API,
            f"{at} - min(e.api_ms - e.stream_ms, {LONGEST_REQUEST_MS})",
            f"{at} + min(e.stream_ms, {LONGEST_REQUEST_MS})",
            "turns e",
            "e.model, NULL, e.api_measured, e.id",
            "e.api_ms IS NOT NULL",
        ),
        select(
            "kind",
            after_call(f"iif(kind = {TOOL}, {run_start}, {wait_start})"),
            after_call(f"iif(kind = {TOOL}, c.wall_ms, {run_start})"),
            f"{calls} CROSS JOIN (SELECT {TOOL} AS kind UNION ALL SELECT {PERMISSION})",
            f"{call}, iif(kind = {TOOL}, c.run_ms, c.measured_wait_ms) IS NOT NULL, c.id",
            f"c.wall_ms IS NOT NULL AND (kind = {TOOL} OR c.wait_ms > 0)",
        ),
        select(
            API,
            at,
            f"{at} + min(coalesce(e.retry_wait_ms, 0), {LONGEST_REQUEST_MS})",
            "api_failures e",
            "'(retry)', 'retry', 1, NULL",
        ),
        select(
            API,
            f"{at} - min(e.duration_ms, {LONGEST_REQUEST_MS})",
            at,
            "compactions e",
            "'(compaction)', 'compaction', 1, NULL",
            "e.duration_ms IS NOT NULL",
        ),
        select(PROMPT, at, at, "prompts e", "coalesce('/' || e.command, ''), NULL, 1, e.id"),
    ]
    return " UNION ALL ".join(parts)
