"""Reads tool calls and matches them with their results."""

import re
from collections.abc import Callable

from msgspec import Raw

from ccwatch.facts import OK, ToolCall, ToolResult, Turn, content_hash, key
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.parse import agents, shell, tool_errors, tool_times
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ABSENT, Amount, ApiObject, Block, Row
from ccwatch.parse.state import OpenCall, Outcome, ThreadState, remember
from ccwatch.parse.values import absolute, as_in_tool_names, name_or_none, round_or_none
from ccwatch.utils.tool_names import EDITORS, LAUNCHERS, READERS, SEARCHERS, SHELLS, WEB_TOOLS

#: Matches the ids that a provider issues, which no two calls share.
is_unique = re.compile(r"(?:srv)?toolu_(?:vrtx_|bdrk_)?[A-Za-z0-9]{20,}").fullmatch
_MAX_OPEN_CALLS = 500
_MAX_EARLY_OUTCOMES = 50
_LIST_START = ord("[")
_RESOURCE_TOOLS = frozenset({"ReadMcpResourceTool", "ListMcpResourcesTool"})
_BUCKETS = {
    **dict.fromkeys(EDITORS | READERS | SEARCHERS, "coding"),
    **dict.fromkeys(WEB_TOOLS, "web"),
    **dict.fromkeys(LAUNCHERS, "agent_dispatch"),
}


class _Input(ApiObject):
    command: str | None = None
    timeout: Raw = ABSENT
    task_id: str | None = None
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
_read_amount: Callable[[Raw], float | None] = reader(lambda: None, Amount)


def open_call(reading: Reading, thread: ThreadState, turn: Turn, block: Block) -> None:
    """Read a tool call, and keep it open until its result appears."""
    tool_use_id = block.id or ""
    has_own_id = is_unique(tool_use_id)
    call_id = key(tool_use_id if has_own_id else f"{turn.id}:{tool_use_id}")
    opened = describe(
        ToolCall(call_id, tool_use_id, turn.id, reading.at, ""), block.name, block.input
    )
    if opened.call.tool in LAUNCHERS:
        opened.agent = agents.read_call(turn, opened.call, block.input)

    state = reading.state
    # Parallel results are sometimes written before their calls.
    if has_own_id and state.early_outcomes and tool_use_id in state.early_outcomes:
        _finish(reading, thread, opened, state.early_outcomes.pop(tool_use_id))
        return
    displaced = state.open_calls.pop(tool_use_id, None)
    state.open_calls[tool_use_id] = opened
    if not displaced and len(state.open_calls) > _MAX_OPEN_CALLS:
        oldest_id, oldest = next(iter(state.open_calls.items()))
        if oldest.call.turn_id != turn.id:  # the results of this turn's calls are still to come
            displaced = state.open_calls.pop(oldest_id)
    if displaced:
        reading.emit_call(displaced)


def describe(call: ToolCall, name: str | None, arguments: Raw) -> OpenCall:
    """Fill in what the call is and does, from its tool's name and input."""
    tool = call.tool = name if name in _BUCKETS else name_or_none(name) or "unknown"
    call.bucket = _BUCKETS.get(tool, "other")
    opened = OpenCall(call)
    if tool in SHELLS:
        given = _read_input(arguments)
        call.program, call.bucket = shell.classify(given.command or "")
        opened.is_quick = tool_times.is_quick_command(call.program, given.command or "")
        opened.timeout_ms = round_or_none(_read_amount(given.timeout))
    elif tool == "TaskStop":
        opened.stopped_task = name_or_none(_read_input(arguments).task_id)
    elif tool == "Read":
        opened.path = _read_input(arguments).file_path
    elif tool in EDITORS:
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
    """Count the lines added and removed, ignoring unchanged lines at either end."""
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
    """Read a tool result and finish its call.

    `item_id` is None for an echo of another thread's row.
    """
    tool_use_id = block.tool_use_id or ""
    opened = reading.state.open_calls.pop(tool_use_id, None)
    size = _measure(reading, thread, block, opened, item_id)
    outcome = Outcome(reading.at, OK, None, size)
    if block.is_error:
        text = text_of(block.content)
        outcome.status, outcome.error_class = tool_errors.classify(row, text, opened)
        if row.tool_call_ended == "end_unknown":
            outcome.at = None  # stamped when the killed session was resumed
    tool_times.note_outcome(reading, row, tool_use_id, outcome)
    if opened is None or opened.agent or opened.call.tool == "Skill":
        text = text_of(block.content)
        if text.startswith("Fork started"):  # a forked agent's stand-in for its own result
            return
        outcome.launch = agents.read_launch(row, text)
    elif opened.call.tool in agents.POLLERS:
        agents.read_polled_task(reading, row)
    if opened:
        tool_times.note_reported_duration(row, opened, outcome)
        _finish(reading, thread, opened, outcome)
        return
    remember(reading.state.early_outcomes, tool_use_id, outcome, _MAX_EARLY_OUTCOMES)
    if is_unique(tool_use_id):  # its call may be in another file, or one that was rewritten
        session_id = reading.thread_fact(thread).session_id
        reading.facts.tool_results.append(
            ToolResult(
                key(tool_use_id), session_id, outcome.at, outcome.status, outcome.error_class, size
            )
        )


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


def _finish(reading: Reading, thread: ThreadState, opened: OpenCall, outcome: Outcome) -> None:
    call = opened.call
    call.status, call.error_class = outcome.status, outcome.error_class
    call.result_bytes = outcome.result_bytes
    if outcome.status == OK:
        call.lines_added, call.lines_removed = opened.lines_added, opened.lines_removed
        if opened.stopped_task:
            agents.stop_task(reading, opened.stopped_task)
    if outcome.launch:
        agents.apply_launch(reading, thread, opened, outcome.launch)
    tool_times.split_time(reading, thread, opened, outcome)
    reading.emit_call(opened)
