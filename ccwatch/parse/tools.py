"""Tool calls and their results."""

import re

from msgspec import Raw

from ccwatch.attribution.shares import server_of
from ccwatch.facts import DENIED, ERROR, INTERRUPTED, OK, ToolCall, Turn, content_hash, key
from ccwatch.parse import agents, shell
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ApiObject, Block, Row
from ccwatch.parse.state import OpenCall, Outcome, ThreadState, remember
from ccwatch.parse.values import absolute, as_in_tool_names, elapsed_ms, name_or_none, stored_time

#: Matches the ids that a provider issues, which no two calls share.
is_unique = re.compile(r"(?:srv)?toolu_(?:vrtx_|bdrk_)?[A-Za-z0-9]{20,}").fullmatch
_MOST_OPEN_CALLS = 500
_MOST_EARLY_OUTCOMES = 50
_LIST_START = ord("[")

_EDITORS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
_QUESTIONS = frozenset({"AskUserQuestion", "ExitPlanMode"})  # all their time is a person's
_RESOURCE_TOOLS = frozenset({"ReadMcpResourceTool", "ListMcpResourcesTool"})
_SHELLS = frozenset({"Bash", "PowerShell"})
_BUCKETS = {
    **dict.fromkeys([*_EDITORS, "Read", "NotebookRead", "Glob", "Grep", "LS", "LSP"], "coding"),
    **dict.fromkeys(["WebFetch", "WebSearch"], "web"),
    **dict.fromkeys(agents.LAUNCHERS, "agent_dispatch"),
}

# Older clients mark none of this on the row. Each pattern is matched at the start of the text, so
# that a command which merely prints such words has still failed.
_FAILURES = [
    (re.compile(f"(?:<tool_use_error>)?(?:Error: )?(?:{pattern})"), status, error_class)
    for pattern, status, error_class in [
        (r"Exit code \d+|Command failed", ERROR, "exit_code"),
        (r"The user doesn.t want to|User rejected|Tool use was rejected", DENIED, "person"),
        (r"Permission prompt was aborted", DENIED, "person"),
        (r"Sibling tool call errored|Cancelled: parallel tool call", INTERRUPTED, "sibling"),
        (r"\[(?:Request|Tool call) interrupted|Interrupted by user", INTERRUPTED, "person"),
        (r"(?:PreToolUse\S* hook|Hook PreToolUse|\w+ operation blocked by hook)", DENIED, "hook"),
        (r"Permission (?:to|for) .*(?:been|was) (?:auto-)?denied", DENIED, "rule"),
        (
            r"Claude requested permissions|This (?:Bash )?command .*requires? approval",
            DENIED,
            "rule",
        ),
        (r".{1,500} (?:was blocked\. For security|needs approval\.)", DENIED, "rule"),
        (r"Command timed out", ERROR, "timeout"),
        (r"InputValidationError|No such tool available", ERROR, "bad_call"),
        (r"File has (?:not been read|been modified since)", ERROR, "stale_file"),
        (r"String to replace not found|Found \d+ matches", ERROR, "edit_mismatch"),
        (r"File does not exist|ENOENT|EISDIR", ERROR, "not_found"),
        (r"Agent terminated early due to an API error", ERROR, "api_error"),
    ]
]


class _Input(ApiObject):
    command: str | None = None
    file_path: str | None = None
    skill: str | None = None
    server: str | None = None
    old_string: str | None = None
    new_string: str | None = None
    content: str | None = None
    new_source: str | None = None
    edits: "list[_Input] | None" = None


_read_input = reader(_Input)
_read_blocks = reader(list[Block])


def open_call(reading: Reading, turn: Turn, block: Block) -> None:
    tool_use_id = block.id or ""
    has_own_id = is_unique(tool_use_id)
    call_id = key(tool_use_id if has_own_id else f"{turn.id}:{tool_use_id}")
    opened = describe(
        ToolCall(call_id, tool_use_id, turn.id, reading.at, ""), block.name, block.input
    )
    if opened.call.tool in agents.LAUNCHERS:
        opened.agent = agents.read_call(turn, opened.call, block.input)

    state = reading.state
    # Parallel results are at times written before their calls.
    if has_own_id and state.early_outcomes and tool_use_id in state.early_outcomes:
        _finish(reading, opened, state.early_outcomes.pop(tool_use_id), turn.prompt_id)
        return
    displaced = state.open_calls.pop(tool_use_id, None)
    displaced = remember(state.open_calls, tool_use_id, opened, _MOST_OPEN_CALLS) or displaced
    if displaced:
        reading.emit_call(displaced)


def describe(call: ToolCall, name: str | None, arguments: Raw) -> OpenCall:
    """Fill in what the call is and does, from its tool's name and input."""
    tool = call.tool = name if name in _BUCKETS else name_or_none(name) or "unknown"
    call.bucket = _BUCKETS.get(tool, "other")
    opened = OpenCall(call)
    if tool in _SHELLS:
        call.program, call.bucket = shell.classify(_read_input(arguments).command or "")
    elif tool == "Read":
        opened.path = _read_input(arguments).file_path
    elif tool in _EDITORS:
        change = _read_input(arguments)
        for edit in change.edits or [change]:
            new = edit.new_string or edit.content or edit.new_source or ""
            added, removed = _changed_lines(edit.old_string or "", new)
            opened.lines_added += added
            opened.lines_removed += removed
    elif tool == "Skill":
        skill = _read_input(arguments)
        call.program = name_or_none(skill.skill or skill.command) or ""
    elif tool in _RESOURCE_TOOLS and (named := name_or_none(_read_input(arguments).server)):
        call.program, call.bucket = as_in_tool_names(named), "mcp"
    elif server := server_of(tool):
        call.program, call.bucket = server, "mcp"
    return opened


def _changed_lines(old: str, new: str) -> tuple[int, int]:
    """Lines added and removed, less the unchanged ones that frame an edit."""
    if not old:
        return new.count("\n") + (new[-1:] not in "\n"), 0
    before, after = old.splitlines(), new.splitlines()
    for _end in ("last", "first"):
        while before and after and before[-1] == after[-1]:
            del before[-1], after[-1]
        before.reverse()
        after.reverse()
    return len(after), len(before)


def read_result(
    reading: Reading, row: Row, thread: ThreadState, block: Block, item_id: int | None
) -> None:
    """`item_id` is None for a row that only echoes another thread's."""
    tool_use_id = block.tool_use_id or ""
    opened = reading.state.open_calls.pop(tool_use_id, None)
    size = _measure(reading, thread, block, opened, item_id)
    outcome = Outcome(reading.at, OK, None, size)
    if block.is_error:
        outcome.status, outcome.error_class = classify_failure(row, text_of(block.content))
        if row.tool_call_ended == "end_unknown":
            outcome.at = None  # stamped when the killed session was resumed
    if reading.state.call_starts or block.is_error or (opened and opened.call.tool in _QUESTIONS):
        outcome.answered_at = _answered_at(reading, row, tool_use_id, opened, outcome)
    if opened is None or opened.agent:
        text = text_of(block.content)
        if text.startswith("Fork started"):  # a forked agent's stand-in for its own result
            return
        outcome.launch = agents.read_launch(row, text)
    elif opened.call.tool in agents.POLLERS:
        agents.read_polled_task(reading, row)
    if opened:
        _finish(reading, opened, outcome, thread.prompt_id)
    else:
        remember(reading.state.early_outcomes, tool_use_id, outcome, _MOST_EARLY_OUTCOMES)


def read_start(reading: Reading, row: Row) -> None:
    if row.tool_use_id and (at := stored_time(row.timestamp or "")):
        remember(reading.state.call_starts, row.tool_use_id, at, _MOST_EARLY_OUTCOMES)


def _answered_at(
    reading: Reading, row: Row, tool_use_id: str, opened: OpenCall | None, outcome: Outcome
) -> str | None:
    started_at = reading.state.call_starts.pop(tool_use_id, None)
    if outcome.status == DENIED:
        return outcome.at if outcome.error_class == "person" else None
    if opened and opened.call.tool in _QUESTIONS:
        return outcome.at
    source = row.permission_decision.source if row.permission_decision else None
    return started_at if source and source.startswith("user") else None


def _measure(
    reading: Reading,
    thread: ThreadState,
    block: Block,
    opened: OpenCall | None,
    item_id: int | None,
) -> int:
    """Record the result as context, and return the size of its text."""
    content = block.content
    parts = _read_blocks(content) if content and memoryview(content)[0] == _LIST_START else ()
    images = [part.source for part in parts if part.source] if parts else ()
    size = len(content) - sum(map(len, images)) if images else len(content)
    if item_id is not None:
        name = "unknown" if opened is None else opened.call.tool
        if opened and opened.path:
            name = absolute(opened.path, thread.cwd)
            reading.add_item(thread, item_id, "file read", name, size, content_hash(content))
        elif opened and opened.agent and opened.agent.agent_type:
            reading.add_item(thread, item_id, "agent result", opened.agent.agent_type, size)
        else:
            reading.add_item(thread, item_id, "tool result", name, size)
        if name == "Skill" and opened and not block.is_error:
            thread.invoked = opened.call.program
        for number, part in enumerate(parts, 1):
            if part.source:
                reading.add_item(
                    thread, key(f"{item_id}:{number}"), "image", name, len(part.source)
                )
            elif loaded := name_or_none(part.tool_name):
                reading.add_item(thread, key(f"{item_id}:{number}"), "tool definition", loaded, 0)
    return size


def classify_failure(row: Row, text: str) -> tuple[str, str]:
    """The status and error class of a result that is marked as an error."""
    decision = row.permission_decision
    if row.tool_denial_kind == "interrupted":
        return INTERRUPTED, "killed" if row.tool_call_ended == "end_unknown" else "person"
    if decision and decision.decision == "reject":
        return DENIED, {"hook": "hook", "config": "rule"}.get(decision.source or "", "person")
    was_allowed = decision is not None and decision.decision == "accept"
    for pattern, status, error_class in _FAILURES:
        if pattern.match(text) and not (was_allowed and status == DENIED):
            return status, error_class
    if row.tool_denial_kind:
        return DENIED, "person" if row.tool_denial_kind == "user-rejected" else "rule"
    return ERROR, "other"


def _finish(reading: Reading, opened: OpenCall, outcome: Outcome, prompt_id: int | None) -> None:
    call = opened.call
    call.status, call.error_class = outcome.status, outcome.error_class
    call.result_bytes = outcome.result_bytes
    if outcome.at:
        call.wall_ms = elapsed_ms(call.at, outcome.at)
    if outcome.answered_at:
        call.inferred_wait_ms = elapsed_ms(call.at, outcome.answered_at)
    if outcome.status == OK:
        call.lines_added, call.lines_removed = opened.lines_added, opened.lines_removed
    if opened.agent and outcome.launch:
        agents.apply_launch(reading, opened.agent, outcome.launch, prompt_id)
    reading.emit_call(opened)
