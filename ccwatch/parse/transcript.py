"""Sends each row of a transcript to the handler for its type."""

import re
from collections.abc import Callable, Iterable

from ccwatch.facts import COPIED_SUMMARY, Compaction, PullRequest
from ccwatch.parse import (
    agents,
    attachments,
    failures,
    hook_runs,
    marks,
    preambles,
    prompts,
    responses,
    tool_times,
    totals,
)
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import CompactMetadata, Progress, Row
from ccwatch.parse.values import description, name_or_none, round_or_none

_MAX_UNKNOWN_TYPES = 20
_CUSTOM_TITLE_RANK = 1 << 40  # more than any position, so that a custom title beats the client's

# Row types that are skipped. They repeat other rows, or hold only content or the client's own state.
_IGNORED = frozenset(
    (
        "agent-color agent-name agent-setting api-request-blob atis-latch declined-call "
        "file-history-snapshot fork-context-ref last-prompt mode "
        "relocated summary tag tools-used worktree-state"
    ).split()
)


_CONVERSATION = frozenset({"user", "assistant", "attachment", "system", "progress"})
# The client makes these titles from what a person typed: /branch from the first prompt, and /fork
# by adding its argument to the session's title.
_BRANCH_TITLE = re.compile(r"\((?:Branch|Fork)(?: \d+)?\)\s*$")
_FORK_MARK = "⑂"
_read_row = reader(Row)


def read_rows(reading: Reading, rows: Iterable[Row]) -> None:
    """Read transcript rows into facts, and count the rows of unknown types."""
    state = reading.state
    for row in rows:
        state.position += 1
        if not state.has_begun and row.uuid and row.type in _CONVERSATION:
            state.has_begun = True
            marks.read_first_row(reading, row, reading.enter(row))
        if handler := _HANDLERS.get(row.type):
            handler(reading, row)
        elif row.type not in _IGNORED:
            unknown = reading.unknown_rows
            name = name_or_none(row.type) or "(none)"
            if name not in unknown and len(unknown) >= _MAX_UNKNOWN_TYPES:
                name = "(other)"
            unknown[name] = unknown.get(name, 0) + 1


def is_known(row: Row) -> bool:
    """Return whether the row shows that its file is a transcript."""
    if row.type in _HANDLERS:
        return bool(row.session_id or (row.message and (row.uuid or row.timestamp)))
    return row.type in ("summary", "file-history-snapshot") or (
        row.type in _IGNORED and row.session_id is not None
    )


def _progress(reading: Reading, row: Row) -> None:
    progress = row.data
    if progress is None:
        return
    if not (progress.agent_id and progress.message):
        tool_times.read_progress(reading, row, progress)
        if progress.hook_event == "SessionStart":
            marks.read_session_start(reading, reading.enter(row), progress.hook_name)
    elif not reading.source.agent_id:
        _echo(reading, row, progress)


def _echo(reading: Reading, row: Row, progress: Progress) -> None:
    """Read a subagent's message from its parent's file, in case the subagent's own file is gone."""
    echo = _read_row(progress.message)
    echo.agent_id, echo.is_sidechain, echo.session_id = progress.agent_id, True, row.session_id
    echo.cwd, echo.git_branch, echo.version = row.cwd, row.git_branch, row.version
    echo.timestamp, echo.entrypoint = echo.timestamp or row.timestamp, row.entrypoint
    if progress.agent_id not in reading.state.threads:
        opened = reading.state.open_calls.get(row.parent_tool_use_id or "")
        if opened and not (opened.agent and opened.agent.is_resume):
            reading.thread_fact(reading.enter(echo)).tool_use_id = row.parent_tool_use_id
    if echo.type == "assistant":
        responses.read_assistant(reading, echo, is_echo=True)
    elif echo.type == "user":
        prompts.read_user(reading, echo, is_echo=True)


def _attachment(reading: Reading, row: Row) -> None:
    attachment = row.attachment
    if attachment is None:
        return
    thread = reading.enter(row)
    if thread.last_at and reading.at > thread.last_at:
        thread.last_at = reading.at
    kind = None
    if attachment.hook_event == "SessionStart":
        marks.read_session_start(reading, thread, attachment.hook_name)
    if attachment.type == "prompt_snapshot":
        preambles.read_snapshot(reading, row, thread, attachment)
    elif attachment.type == "queued_command":
        kind = prompts.read_queued(reading, row, thread, attachment)
    elif attachment.type == "model_call":
        responses.read_model_call(reading, row, thread, attachment)
    elif attachment.type in hook_runs.STATUS_BY_ATTACHMENT:
        hook_runs.read_hook(reading, row, thread, attachment)
    attachments.read_attachment(reading, row, thread, attachment, kind)


def read_system(reading: Reading, row: Row) -> None:
    """Read a system row: a failure, a hook, a local command or a compaction."""
    thread = reading.enter(row)
    marks.read_system(reading, row, thread)
    if row.subtype == "api_error":
        failures.read_retry(reading, row, thread)
    elif row.subtype == "model_fallback":
        failures.read_fallback(reading, row, thread)
    elif row.subtype == "stop_hook_summary":
        hook_runs.read_stop_hooks(reading, row, thread)
    elif row.subtype == "local_command":
        prompts.read_local_command(reading, row, thread)
    elif row.subtype == "compact_boundary":
        row_id = reading.row_key(row, thread)
        if reading.state.origin_turn_id is None and not thread.agent_id:
            reading.state.origin_turn_id = COPIED_SUMMARY  # nothing here can have been compacted
        given = row.compact_metadata or CompactMetadata()
        compaction = Compaction(
            *reading.event(row_id, row, thread),
            name_or_none(given.trigger),
            given.pre_tokens,
            given.post_tokens,
            round_or_none(given.duration_ms),
        )
        reading.facts.compactions.append(compaction)
        preambles.reset_context(reading, thread, row_id)


def _request(reading: Reading, row: Row) -> None:
    thread = reading.enter(row)
    failures.read_request(reading, row, thread)
    preambles.read_request_shape(reading, row, thread)


def _total(reading: Reading, row: Row) -> None:
    totals.read_total(reading, row)
    marks.read_exit(reading, reading.enter(row))


def _route(reading: Reading, row: Row) -> None:
    route = name_or_none(f"{row.provider}/{row.credential}" if row.credential else row.provider)
    reading.state.route = route
    session = reading.session(row.session_id or reading.file_session(row))
    session.route = max(session.route or "", route or "") or None


def _title(reading: Reading, row: Row) -> None:
    title = (row.custom_title or row.ai_title or "").partition(_FORK_MARK)[0].rstrip()
    if title and not _BRANCH_TITLE.search(title):
        session = reading.session(row.session_id or reading.file_session(row))
        rank = reading.state.position + (_CUSTOM_TITLE_RANK if row.custom_title else 0)
        if rank > session.title_rank:
            session.title, session.title_rank = description(title), rank


def _permission_mode(reading: Reading, row: Row) -> None:
    reading.state.permission_mode = name_or_none(row.permission_mode)


def _pull_request(reading: Reading, row: Row) -> None:
    if row.pr_number:
        reading.enter(row)
        session = reading.session(row.session_id or reading.file_session(row))
        repository = name_or_none(row.pr_repository) or ""
        reading.facts.pull_requests.append(
            PullRequest(session.session_id, repository, row.pr_number, reading.at)
        )


def _queue_operation(reading: Reading, row: Row) -> None:
    """Read a notification when it is queued, which can be long before Claude receives it."""
    if row.content and (text := text_of(row.content)).startswith("<task-notification>"):
        reading.enter(row)
        agents.read_notifications(reading, text)


_HANDLERS: dict[str | None, Callable[[Reading, Row], None]] = {
    "assistant": responses.read_assistant,
    "user": prompts.read_user,
    "progress": _progress,
    "attachment": _attachment,
    "system": read_system,
    "api-request": _request,
    "api-request-shape": preambles.read_shape,
    "api-request-route": _route,
    "call-started": tool_times.read_start,
    "cost-state": _total,
    "ai-title": _title,
    "custom-title": _title,
    "permission-mode": _permission_mode,
    "pr-link": _pull_request,
    "queue-operation": _queue_operation,
}
