"""Collects evidence of when a tool ran. metrics/working_time.py turns it into durations."""

import re

from ccwatch.metrics import working_time
from ccwatch.metrics.working_time import QUICK_PROGRAMS, Evidence, Limit
from ccwatch.parse.decode import reader
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Amount, ClientObject, Progress, Row
from ccwatch.parse.state import OpenCall, Outcome, ThreadState, remember
from ccwatch.parse.values import elapsed_ms, round_or_none, stored_time
from ccwatch.utils.tool_names import SHELLS

_MAX_CALL_STARTS = 50
_MAX_TURNS_WITH_SIBLINGS = 16
# The clients that are known to log a command's progress whenever they log any.
_LOGS_COMMAND_PROGRESS = re.compile(r"2\.1\.(?:[123]\d|4[0-2])").fullmatch
_TOOLS_THAT_REPORT = frozenset({"Glob", "WebFetch", "WebSearch"})
_COMMAND_START = re.compile(
    r"(?:^|(?<!\\)\||[;\n`]|(?<![<>])&|\$\()[\s&|]*(git(?: -C \S+)? [\w-]+|[^\s&|;]+)"
)
_QUICK_GIT = frozenset("status diff log show add branch rev-parse ls-files blame stash".split())
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_MAX_QUICK_COMMAND_CHARACTERS = 1000


class _Result(ClientObject):
    duration_ms: Amount = None
    duration_seconds: Amount = None


_read_result = reader(_Result)


def is_quick_command(program: str, command: str) -> bool:
    """Return whether every program in a shell command finishes immediately."""
    if not (program in QUICK_PROGRAMS or program == "git"):
        return False
    return len(command) <= _MAX_QUICK_COMMAND_CHARACTERS and all(
        start in QUICK_PROGRAMS or (start[:4] == "git " and start.split()[-1] in _QUICK_GIT)
        for start in _COMMAND_START.findall(_QUOTED.sub("''", command))
    )


def read_start(reading: Reading, row: Row) -> None:
    """Read a `call-started` row, which is written after any wait for permission."""
    if row.tool_use_id and (at := stored_time(row.timestamp or "")):
        remember(reading.state.call_starts, row.tool_use_id, at, _MAX_CALL_STARTS)


def read_progress(reading: Reading, row: Row, progress: Progress) -> None:
    """Read the progress of a hook, a shell command or an MCP call."""
    state = reading.state
    is_command = progress.elapsed_time_seconds is not None
    if row.version != state.progress_version and (
        is_command or _LOGS_COMMAND_PROGRESS(row.version or "")
    ):
        state.progress_version = row.version
    if opened := state.open_calls.get(row.parent_tool_use_id or ""):
        opened.is_at_hook = progress.hook_event == "PreToolUse"
        if progress.elapsed_time_ms is not None:
            opened.reported_ms = round_or_none(progress.elapsed_time_ms)
        elif is_command and opened.ticked_at is None:
            opened.ticked_at = stored_time(row.timestamp or "")
            opened.tick_ms = round((progress.elapsed_time_seconds or 0) * 1000)


def note_outcome(reading: Reading, row: Row, tool_use_id: str, outcome: Outcome) -> None:
    """Add what the result's row says about permission and the run's start."""
    if decision := row.permission_decision:
        outcome.was_asked = (decision.source or "").startswith("user")
    elif reading.state.permission_mode in ("bypassPermissions", "dontAsk"):
        outcome.was_asked = False
    if reading.state.call_starts:
        started_at = reading.state.call_starts.pop(tool_use_id, None)
        if started_at and outcome.at:
            outcome.reported_ms = elapsed_ms(started_at, outcome.at)


def note_reported_duration(row: Row, opened: OpenCall, outcome: Outcome) -> None:
    """Take the run time from the result, for the tools that report one."""
    if opened.call.tool in _TOOLS_THAT_REPORT:
        result = _read_result(row.tool_use_result)
        if result.duration_seconds is not None:
            outcome.reported_ms = round(result.duration_seconds * 1000)
        elif result.duration_ms is not None:
            outcome.reported_ms = round(result.duration_ms)


def split_time(reading: Reading, thread: ThreadState, opened: OpenCall, outcome: Outcome) -> None:
    """Set all the times of a call that has ended."""
    call, ended_at = opened.call, outcome.at
    call.wall_ms = elapsed_ms(call.at, ended_at) if ended_at else None
    if ended_at is None or call.wall_ms is None:
        return
    evidence = Evidence(outcome.reported_ms, None, outcome.was_asked)
    if opened.reported_ms is not None:
        evidence.reported_ms = opened.reported_ms
    elif opened.ticked_at and evidence.reported_ms is None:
        evidence.reported_ms = opened.tick_ms + (elapsed_ms(opened.ticked_at, ended_at) or 0)
    if call.tool in SHELLS:
        evidence.limit = _command_limit(reading, thread, opened, evidence)
    elif opened.agent and opened.agent.is_background:
        evidence.limit = working_time.LAUNCH
    elif opened.agent and not evidence.was_asked:
        evidence.reported_ms = None  # it would include the agent's own waits
    if thread.response and thread.response.id == call.turn_id:
        evidence.response = thread.response

    by_turn = reading.state.finished_calls
    siblings = by_turn.get(call.turn_id, [])
    working_time.split(call, ended_at, siblings, evidence)
    sibling = (call.at, ended_at, working_time.runs_alone(call))
    remember(
        by_turn,
        call.turn_id,
        [*siblings[-working_time.MAX_SIBLINGS :], sibling],
        _MAX_TURNS_WITH_SIBLINGS,
    )


def _command_limit(
    reading: Reading, thread: ThreadState, opened: OpenCall, evidence: Evidence
) -> Limit:
    if evidence.reported_ms is None:
        # An agent's progress rows are not among those that its parent's file repeats.
        is_own_file = thread.agent_id == reading.source.agent_id
        if is_own_file and (reading.state.progress_version or "-") == thread.client_version:
            return working_time.COMMAND_WITHOUT_PROGRESS
        if opened.is_quick and evidence.was_asked is not False:
            return working_time.QUICK_COMMAND
    # The default timeout is a setting, so it is trusted only where a prompt could explain the rest.
    is_unattended = evidence.was_asked is False
    default_ms = working_time.MAX_TIMEOUT_MS if is_unattended else working_time.DEFAULT_TIMEOUT_MS
    return working_time.timeout_limit(opened.timeout_ms or default_ms)
