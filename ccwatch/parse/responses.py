"""Builds turns from assistant rows. One response is written as one row per content block."""

import re

from msgspec import structs

from ccwatch.facts import ERROR, MAIN, OK, PENDING, Turn, key
from ccwatch.metrics.working_time import MAX_BLOCK_MS
from ccwatch.parse import failures, gateways, marks, token_counts, tools
from ccwatch.parse.reading import COPIED, ORIGINAL, Reading
from ccwatch.parse.rows import Attachment, Block, Message, Row, Usage
from ccwatch.parse.state import Request, ThreadState, remember
from ccwatch.parse.values import elapsed_ms, name_or_none
from ccwatch.utils.models import canonical

# A turn's copy_rank adds up the signs that it is a copy. The store keeps the lowest rank.
_FORKED, _IN_SUBAGENT, _ECHOED = 1, 2, 4

_PROVIDER_ID = re.compile(r"msg_(vrtx_|bdrk_)?[A-Za-z0-9]{20,}")
_ROUTE_BY_ID = {"vrtx_": "vertex", "bdrk_": "bedrock", None: None}
_NO_USAGE = Usage()
_MAX_ROW_UUIDS = 64


def read_assistant(reading: Reading, row: Row, is_echo: bool = False) -> None:
    """Add an assistant row to its turn. An echo is a subagent's row repeated in its parent's file."""
    message = row.message
    if message is None:
        return
    thread = reading.enter(row)
    if message.model == "<synthetic>":
        if row.is_api_error_message:
            failures.read_final_failure(reading, row, thread, message)
            reading.note_message(row, thread, ERROR)
        return

    usage = message.usage or _NO_USAGE
    turn = thread.response
    if turn is None or turn.message_id != message.id or thread.relayed:
        turn = _find_turn(reading, row, thread, message, usage, is_echo)
    if message.model != thread.response_model:  # a fallback model takes over in mid-response
        thread.response_model = message.model
        turn.model = canonical(message.model)[0] if message.model else turn.model
    token_counts.read_counts(turn, usage, is_final=message.stop_reason is not None)
    if usage.iterations and (len(usage.iterations) > 1 or usage.iterations[0].type != "message"):
        token_counts.read_iterations(reading, turn, usage.iterations)
    if message.stop_reason and message.stop_reason != turn.stop_reason:
        turn.stop_reason = name_or_none(message.stop_reason)

    calls_tool = False
    if row.uuid not in thread.response_uuids:  # the client repeats rows now and then
        if row.uuid and len(thread.response_uuids) < _MAX_ROW_UUIDS:
            thread.response_uuids.append(row.uuid)
        if reading.at > turn.at:
            _extend(turn, elapsed_ms(turn.at, reading.at) or 0)
        calls_tool = _read_blocks(reading, row, thread, turn, message.content, is_echo)
    # Clients before 2.1.98 leave stop_reason null on a final answer too.
    is_final = not calls_tool and message.stop_reason != "tool_use" and turn.output_bytes > 0
    reading.note_message(row, thread, OK if is_final else PENDING)


def _find_turn(
    reading: Reading, row: Row, thread: ThreadState, message: Message, usage: Usage, is_echo: bool
) -> Turn:
    message_id = message.id or ""
    if issued := _PROVIDER_ID.fullmatch(message_id):
        turn_id, route = key(message_id), _ROUTE_BY_ID[issued[1]]
    else:
        turn_id, route = gateways.find_turn_id(reading, row, thread, message, usage), "gateway"
    if thread.response:
        if thread.response.id == turn_id:
            return thread.response
        reading.facts.turns.append(thread.response)
    turn = _start_turn(reading, row, thread, turn_id, message_id, message.model, route)
    if is_echo:
        turn.copy_rank += _ECHOED
    else:
        marks.read_turn(reading, row, thread)
    if not row.forked_from:
        _time_request(reading, row, thread, turn)
    if thread.unanswered:
        _answer_prompt(reading, thread, turn)
    if reading.state.opening_prompts:
        _settle_opening_prompts(reading, turn)
    if reading.state.origin_turn_id is None or turn.doubt == COPIED:
        reading.state.origin_turn_id = turn_id
    thread.response, thread.response_uuids, thread.invoked = turn, [], None
    thread.response_model = message.model
    return turn


def _start_turn(
    reading: Reading,
    row: Row,
    thread: ThreadState,
    turn_id: int,
    message_id: str,
    spelling: str | None,
    route: str | None,
) -> Turn:
    session_id = row.request_session_id or row.session_id or thread.session_id
    model, region = canonical(spelling or "")
    turn = Turn(
        turn_id,
        message_id,
        session_id,
        reading.thread_fact(thread, session_id).id,
        reading.place_id(thread, session_id, route),
        reading.at,
        model,
        region,
        reading.state.position if session_id == thread.session_id else 0,
        0,
        reading.doubt(row, thread, session_id),
    )
    if thread.agent_id:
        # A forked agent's file opens with its parent's response, before any input of its own.
        turn.copy_rank = _IN_SUBAGENT if thread.inputs else _IN_SUBAGENT + _FORKED
        if row.attribution_agent:
            reading.thread_fact(thread).agent_type = row.attribution_agent
    else:
        turn.prompt_id, turn.agent_type = thread.prompt_id, MAIN
        if row.forked_from and session_id == row.session_id:
            turn.copy_rank = _FORKED
    if row.effort is not None:
        turn.effort = name_or_none(str(row.effort))
    if row.attribution_skill:
        turn.skill = name_or_none(row.attribution_skill)
    return turn


def _time_request(reading: Reading, row: Row, thread: ThreadState, turn: Turn) -> None:
    request = failures.take_answered_request(reading, row, thread) if thread.requests else None
    if request:
        turn.api_ms, turn.api_measured = elapsed_ms(request.at, turn.at), 1
    elif thread.last_at and thread.last_session_id == row.session_id:
        # A 1.0 resume gives its copies new timestamps and its own session, so they have no latency.
        turn.api_ms = elapsed_ms(thread.last_at, turn.at)
        previous = thread.response
        if previous and previous.api_ms is None and thread.last_at < previous.at:
            turn.api_ms = None  # the input is older than the reply before it: this is a copy too
    if (turn.api_ms or 0) > MAX_BLOCK_MS:
        turn.api_ms, turn.api_measured = None, 0


def _extend(turn: Turn, stream_ms: int) -> None:
    """Extend the response's duration to include a later block."""
    block_ms = stream_ms - turn.stream_ms
    if block_ms > 0:
        if turn.api_ms is not None:
            turn.api_ms = turn.api_ms + block_ms if block_ms <= MAX_BLOCK_MS else None
        turn.stream_ms = stream_ms


def _answer_prompt(reading: Reading, thread: ThreadState, turn: Turn) -> None:
    """Record the open prompt as answered, in the same session as the turn that answers it."""
    prompt, thread.unanswered = thread.unanswered, None
    assert prompt is not None
    if prompt.session_id != turn.session_id:
        prompt.session_id, prompt.thread_id = turn.session_id, turn.thread_id
        prompt.place_id = turn.place_id
    prompt.answered_at, prompt.copy_rank, prompt.doubt = turn.at, turn.copy_rank, turn.doubt
    reading.facts.prompts.append(prompt)


def _settle_opening_prompts(reading: Reading, turn: Turn) -> None:
    """Mark the prompts before the file's first turn as original if that turn is."""
    prompts, reading.state.opening_prompts = reading.state.opening_prompts, []
    if turn.doubt == ORIGINAL:
        reading.facts.prompts += (structs.replace(prompt, doubt=ORIGINAL) for prompt in prompts)


def _read_blocks(
    reading: Reading,
    row: Row,
    thread: ThreadState,
    turn: Turn,
    content: str | list[Block] | None,
    is_echo: bool,
) -> bool:
    """Measure the row's content, and return whether it calls a tool."""
    calls_tool = False
    size = 0
    if isinstance(content, list):
        for block in content:
            if block.type == "tool_use":
                tools.open_call(reading, thread, turn, block)
                calls_tool = True
                size += len(block.input)
            elif block.type == "text":
                size += len(block.text)
            elif block.type in ("thinking", "redacted_thinking"):
                turn.thinking_blocks += 1
                turn.thinking_bytes += max(len(block.thinking) - len('""'), 0)
    elif content:
        size = len(content.encode())
    turn.output_bytes += size
    if turn.doubt == COPIED and not is_echo:
        # Another thread owns the turn, yet its output fills this thread's context too.
        reading.add_item(thread, reading.row_key(row, thread), "output", "sent back", size)
        if turn.context_tokens and len(thread.response_uuids) <= 1:
            reading.add_item(thread, turn.id, "copied turn", "", turn.context_tokens)
    return calls_tool


def read_model_call(reading: Reading, row: Row, thread: ThreadState, call: Attachment) -> None:
    """Read a request made outside the conversation, such as a compaction.

    It has two rows: `sent`, then `came`.
    """
    purpose = "compaction" if call.source == "compact" else name_or_none(call.source) or "client"
    if call.sent:
        remember(thread.requests, purpose, Request(reading.at, call.sent.model, purpose), 8)
    if call.came and call.came.usage:
        request = thread.requests.get(purpose)
        request_id = call.came.request_id or ""
        model = call.came.model or (request.model if request else None)
        turn = _start_turn(
            reading, row, thread, reading.row_key(row, thread), request_id, model, None
        )
        turn.agent_type, turn.position = purpose, 0
        if request:
            turn.api_ms, turn.api_measured = elapsed_ms(request.at, turn.at), 1
        token_counts.update_max_counts(turn, call.came.usage)
        reading.facts.turns.append(turn)
