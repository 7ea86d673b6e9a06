"""What a transcript says about starting and ending agents. store/agents.py ties it together."""

import re

from msgspec import Raw

from ccwatch.facts import (
    ERROR,
    INTERRUPTED,
    OK,
    AgentCall,
    TaskEnding,
    ToolCall,
    Turn,
    key,
)
from ccwatch.parse.decode import reader
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ApiObject, ClientObject, Row
from ccwatch.parse.state import Launch, remember
from ccwatch.parse.values import description, name_or_none

_AGENT_TOOLS = ("Agent", "Task")
LAUNCHERS = frozenset({*_AGENT_TOOLS, "Workflow", "SendMessage"})
POLLERS = frozenset({"TaskOutput", "AgentOutputTool"})

_TASK_STATUS = {
    "completed": OK,
    "failed": ERROR,
    "error": ERROR,
    "killed": INTERRUPTED,
    "stopped": INTERRUPTED,
    "cancelled": INTERRUPTED,
}
_AGENT_ID_LINE = re.compile(r"^agentId: ([\w-]{1,64})", re.MULTILINE)
_RESUMED_ID = re.compile(r'"resumedAgentId": ?"([\w-]{1,64})"')
_NOTIFICATION = re.compile(r"<task-notification>(.*?)(?:</task-notification>|\Z)", re.DOTALL)
_NOTIFICATION_FIELD = re.compile(r"<(task-id|tool-use-id|status)>([\w.:-]{1,100})</")
_MOST_TASK_PROMPTS = 50


class _Input(ApiObject):
    subagent_type: str | None = None
    description: str | None = None
    prompt: str | None = None
    resume: str | None = None


class _PolledTask(ApiObject):
    task_id: str | None = None
    status: str | None = None


class _Result(ClientObject):
    status: str | None = None
    agent_id: str | None = None
    resumed_agent_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    task: _PolledTask | None = None


_read_input = reader(_Input)
_read_result = reader(_Result)


def task_hash(task: str) -> int:
    return key(task.strip())


def read_call(turn: Turn, call: ToolCall, arguments: Raw) -> AgentCall:
    """Only a call with an agent type is a run as such; the others become runs by their results."""
    agent = AgentCall(turn.session_id, call.id)
    if call.tool in _AGENT_TOOLS:
        given = _read_input(arguments)
        agent.agent_type = description(given.subagent_type) or "general-purpose"
        agent.description = description(given.description)
        agent.task_hash = task_hash(given.prompt) if given.prompt else None
        agent.task_id = name_or_none(given.resume)
        agent.is_resume = int(agent.task_id is not None)
    return agent


def read_launch(row: Row, text: str) -> Launch:
    result = _read_result(row.tool_use_result)
    # In a subagent's file a result has no toolUseResult, so the text has to do.
    resumed_id = result.resumed_agent_id or _last(_RESUMED_ID, text if text[:1] == "{" else "")
    task_id = resumed_id or result.agent_id or result.task_id or _last(_AGENT_ID_LINE, text)
    is_background = (
        result.status in ("async_launched", "teammate_spawned")
        or text.startswith("Async agent launched")
        or resumed_id is not None
    )
    return Launch(
        name_or_none(task_id), name_or_none(result.run_id), is_background, resumed_id is not None
    )


def _last(pattern: re.Pattern[str], text: str) -> str | None:
    found: list[str] = pattern.findall(text)
    return found[-1] if found else None


def apply_launch(reading: Reading, agent: AgentCall, launch: Launch, prompt_id: int | None) -> None:
    agent.task_id = launch.task_id or agent.task_id
    agent.workflow_run_id = launch.workflow_run_id
    agent.is_background = int(launch.is_background)
    agent.is_resume |= launch.is_resume
    if launch.is_background and agent.task_id and prompt_id:
        remember(reading.state.task_prompts, agent.task_id, prompt_id, _MOST_TASK_PROMPTS)


def read_notifications(reading: Reading, text: str) -> int | None:
    """Record each task's end, and return the prompt that started the last of them, if known."""
    prompt_id = None
    for body in _NOTIFICATION.findall(text):
        # Reversed, so that the header wins over an answer that quotes such tags.
        fields = dict(reversed(_NOTIFICATION_FIELD.findall(body)))
        task_id = fields.get("task-id")
        _end_task(reading, task_id, fields.get("tool-use-id", ""), fields.get("status"))
        prompt_id = reading.state.task_prompts.get(task_id or "", prompt_id)
    return prompt_id


def read_polled_task(reading: Reading, row: Row) -> None:
    """The client sends no notification for a task whose output Claude has already fetched."""
    if task := _read_result(row.tool_use_result).task:
        _end_task(reading, name_or_none(task.task_id), "", task.status)


def _end_task(reading: Reading, task_id: str | None, tool_use_id: str, status: str | None) -> None:
    if task_id and status in _TASK_STATUS:
        ending = TaskEnding(task_id, reading.at, tool_use_id, _TASK_STATUS[status])
        reading.facts.task_endings.append(ending)
