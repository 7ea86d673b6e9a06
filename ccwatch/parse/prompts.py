"""Reads user rows. Most are tool results or the client's notes; the rest are typed prompts."""

import re

from ccwatch.facts import INTERRUPTED, PENDING, Prompt, Turn, key
from ccwatch.parse import agents, tools
from ccwatch.parse.decode import text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Attachment, Row
from ccwatch.parse.state import ThreadState, remember
from ccwatch.parse.values import name_or_none
from ccwatch.utils.clock import ms_between

_MAX_OPENING_PROMPTS = 20
_MAX_REWOUND_PROMPTS = 50
_REWIND = 1 << 20  # keeps a rewind's id apart from the ids of the row's blocks
_INTERRUPT = "[Request interrupted"
_NOTIFICATION = "<task-notification>"
_COMMAND_TAGS = ("<command-name>", "<command-message>")
_COMMAND_NAME = re.compile(r"<command-name>/?([^<]*)</")
_SKILL_BODY = re.compile(r"Base directory for this skill: .*?([^/\\\n]+)[/\\]?$", re.MULTILINE)
_CLIENT_PREFIX = re.compile(
    r"(?:\s*<(ide_opened_file|ide_selection|ide_diagnostics|system-reminder)>.*?</\1>)*\s*",
    re.DOTALL,
)
# Newer clients put one line of their own before the tag.
_FROM_ANOTHER_AGENT = re.compile(
    r"(?:[^\n<]{1,200}:\s+)?<(?:teammate|cross-session|agent)-message[ >]"
).match
_MAX_CLOCK_SKEW_MS = 1000
_CLIENT_TAGS = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<bash-notification>",
    "<agent-notification>",
    "Operation stopped by hook",
    "UserPromptSubmit operation blocked by hook",
    "Stop hook feedback:",
    "<user-prompt-submit-hook>",
    "<session-start-hook>",
)


def read_user(reading: Reading, row: Row, is_echo: bool = False) -> None:
    """Read a user row. An echo is a subagent's row repeated in its parent's file."""
    if row.message is None:
        return
    content = row.message.content
    if row.team_name and not (reading.state.has_user_row or reading.source.agent_id):
        _note_teammate(reading, row, text_of(content))
    reading.state.has_user_row = True
    thread = reading.enter(row)
    if row.permission_mode:
        reading.state.permission_mode = name_or_none(row.permission_mode)
    if thread.response and reading.at < thread.response.at:
        _forget_false_latency(thread.response, reading.at)
    row_id = reading.row_key(row, thread)
    has_result = has_image = False
    has_text = isinstance(content, str)
    if isinstance(content, list):
        for number, block in enumerate(content, 1):
            item_id = None if is_echo else row_id ^ number
            if block.type == "tool_result":
                tools.read_result(reading, row, thread, block, item_id)
                has_result = True
            elif block.source:
                has_image = True
                if item_id is not None:
                    reading.add_item(thread, item_id, "image", "pasted", len(block.source))
            else:
                has_text = True

    ending = PENDING
    if has_text or has_image:
        text = text_of(content)
        if has_result:
            kind, name = "attachment", "note"
        else:
            kind, name = _read_text(reading, row, thread, text, has_image)
        if name == "interrupt":
            ending = INTERRUPTED
        if text and not is_echo:
            reading.add_item(thread, row_id, kind, name, len(text.encode()))
    thread.inputs += 1
    reading.note_message(row, thread, ending)


def _note_teammate(reading: Reading, row: Row, text: str) -> None:
    """Treat the file as an agent's if its first task came from a team's lead, not a person."""
    if row.agent_name and not row.is_sidechain and _FROM_ANOTHER_AGENT(text):
        reading.state.teammate = name_or_none(f"{row.agent_name}@{row.team_name}")


def _forget_false_latency(turn: Turn, next_input_at: str) -> None:
    """Drop the latency of a reply that is newer than the next input.

    It is a copy with a new timestamp.
    """
    if not turn.api_measured and ms_between(next_input_at, turn.at) > _MAX_CLOCK_SKEW_MS:
        turn.api_ms = None


def _read_text(
    reading: Reading, row: Row, thread: ThreadState, text: str, has_image: bool
) -> tuple[str, str]:
    """Handle a row that is not a tool result. Return the kind and name of its context item."""
    if row.is_compact_summary:
        return "summary", ""
    body = without_client_prefix(text)
    if row.origin and row.origin.kind == "human" and not (row.is_meta or thread.agent_id):
        return _read_typed(reading, row, thread, body)
    if body.startswith(_NOTIFICATION):
        thread.prompt_id = agents.read_notifications(reading, body) or thread.prompt_id
        _start_exchange(reading, thread)
        return "attachment", "notification"
    if body.startswith(_INTERRUPT):
        _start_exchange(reading, thread)
        return "attachment", "interrupt"
    if body.startswith("<local-command-std"):  # the client has answered the command itself
        thread.invoked = None
    if _FROM_ANOTHER_AGENT(body) and (thread.inputs or not thread.agent_id):
        agents.read_teammate_notices(reading, body)
        _start_exchange(reading, thread)
        return "attachment", "agent message"
    if row.is_meta:
        skill = _skill_named(thread, body)
        return ("skill", skill) if skill else ("attachment", "note")
    if thread.agent_id:
        _start_exchange(reading, thread)
        if not thread.inputs:
            fact = reading.thread_fact(thread)
            fact.task_hash = agents.task_hash(text)
            fact.role = "warmup" if text == "Warmup" else fact.role
        return "prompt", "task"
    if not _is_human(row) or body.startswith(_CLIENT_TAGS) or not (body or has_image):
        return "attachment", "note"
    return _read_typed(reading, row, thread, body)


def _skill_named(thread: ThreadState, body: str) -> str | None:
    """Return the skill or command that `body` is the text of.

    A skill's folder name lacks the plugin prefix.
    """
    if not body or body.startswith(_CLIENT_TAGS):
        return None
    invoked, thread.invoked = thread.invoked, None
    folder = _SKILL_BODY.match(body)
    if folder and folder[1] != (invoked or "").rpartition(":")[2]:
        return name_or_none(folder[1])
    return invoked


def _read_typed(reading: Reading, row: Row, thread: ThreadState, body: str) -> tuple[str, str]:
    if reading.row_key(row, thread) != thread.prompt_id:  # else the row is only repeated
        _start_exchange(reading, thread)
        reading.forget_inline_agents()
    prompt = _add_prompt(reading, row, thread, body, "text")
    _note_rewind(reading, row, thread, prompt.id)
    thread.invoked = prompt.command
    return "prompt", prompt.command or ""


def _note_rewind(reading: Reading, row: Row, thread: ThreadState, prompt_id: int) -> None:
    """Record a /rewind, which shows as a prompt with the same parent as an earlier one."""
    parent = key(row.parent_uuid or "")
    replaced, position = thread.prompt_parents.get(parent, (prompt_id, reading.state.position))
    if replaced != prompt_id:
        reading.add_item(thread, prompt_id ^ _REWIND, "rewind", "", position)
    remember(thread.prompt_parents, parent, (prompt_id, position), _MAX_REWOUND_PROMPTS)


def without_client_prefix(text: str) -> str:
    """Remove the IDE notes and reminders that the client puts before typed text."""
    prefix = _CLIENT_PREFIX.match(text)
    return text[prefix.end() :] if prefix else text


def _is_human(row: Row) -> bool:
    kind = row.origin.kind if row.origin else None
    return kind in (None, "human") and row.prompt_source != "system"


def _start_exchange(reading: Reading, thread: ThreadState) -> None:
    if thread.relayed:
        thread.relayed = {}
        if thread.response:
            reading.facts.turns.append(thread.response)
            thread.response = None
    if thread.requests:
        # Esc or a kill cut these off; the API did not fail them.
        thread.requests = {
            name: request for name, request in thread.requests.items() if request.at >= reading.at
        }


def _new_prompt(reading: Reading, row: Row, thread: ThreadState, text: str, kind: str) -> Prompt:
    command = None
    if text.startswith(_COMMAND_TAGS):
        named = _COMMAND_NAME.search(text)
        kind, command = "command", name_or_none(named[1]) if named else None
    elif text.startswith("<bash-input>"):
        kind = "shell"
    event = reading.event(reading.row_key(row, thread), row, thread)
    return Prompt(*event, kind, command, len(text.encode()), row.uuid)


def _add_unanswered(reading: Reading, prompt: Prompt) -> None:
    reading.facts.prompts.append(prompt)
    state = reading.state
    if state.origin_turn_id is None and len(state.opening_prompts) < _MAX_OPENING_PROMPTS:
        state.opening_prompts.append(prompt)


def _add_prompt(reading: Reading, row: Row, thread: ThreadState, text: str, kind: str) -> Prompt:
    if thread.unanswered:
        _add_unanswered(reading, thread.unanswered)
    prompt = thread.unanswered = _new_prompt(reading, row, thread, text, kind)
    thread.prompt_id = prompt.id
    return prompt


def read_queued(reading: Reading, row: Row, thread: ThreadState, queued: Attachment) -> str | None:
    """Read a message that arrived while Claude was working. Return "prompt" if a person typed it."""
    text = text_of(queued.prompt)
    if text.lstrip().startswith(_NOTIFICATION):
        agents.read_notifications(reading, text)
        return None
    if _FROM_ANOTHER_AGENT(text) and not (queued.origin and queued.origin.kind == "human"):
        agents.read_teammate_notices(reading, text)
        return None
    is_typed = queued.command_mode in (None, "prompt") and not queued.is_meta
    if thread.agent_id or not is_typed or (queued.origin and queued.origin.kind != "human"):
        return None
    _start_exchange(reading, thread)
    _add_prompt(reading, row, thread, text, "queued")
    return "prompt"


def read_local_command(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Read a slash command that the client answers itself, so that no turn follows."""
    text, thread.invoked = text_of(row.content), None
    if text.startswith(_COMMAND_TAGS) and not thread.agent_id:
        _add_unanswered(reading, _new_prompt(reading, row, thread, text, "command"))
