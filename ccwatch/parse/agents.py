"""Reads how agents start and end. The store later links these facts into runs."""

import re

from msgspec import Raw, field

from ccwatch.facts import ERROR, INTERRUPTED, OK, AgentCall, TaskEnding, ToolCall, Turn, key
from ccwatch.parse import failures
from ccwatch.parse.decode import reader
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ApiObject, ClientObject, Count, Row
from ccwatch.parse.state import Launch, OpenCall, ThreadState, remember
from ccwatch.parse.values import description, name_or_none, stored_time
from ccwatch.utils.tool_names import AGENT_TOOLS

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
_TEAMMATE_ID_LINE = re.compile(r"^agent_id: ([\w.-]{1,50}@[\w.-]{1,49})$", re.MULTILINE)
_TEAMMATE_NOTICE = re.compile(
    r'<teammate-message teammate_id="([^"]{1,100})"[^>]*>\s*(\{.*?\})\s*</'
)
_MAX_TASK_PROMPTS = 50
_MAX_TEAMMATES = 50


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
    teammate_id: str | None = field(default=None, name="teammate_id")
    total_tool_use_count: Count = None


class _Notice(ClientObject):
    type: str | None = None
    timestamp: str | None = None
    idle_reason: str | None = None


_read_input = reader(_Input)
_read_result = reader(_Result)
_read_notice = reader(_Notice)


def task_hash(task: str) -> int:
    """Hash an agent's task, so that its call and its transcript can be matched."""
    return key(task.strip())


def read_call(turn: Turn, call: ToolCall, arguments: Raw) -> AgentCall:
    """Read a call that may start an agent.

    Without an agent type, only its result can make it a run.
    """
    agent = AgentCall(turn.session_id, call.id)
    if call.tool in AGENT_TOOLS:
        given = _read_input(arguments)
        agent.agent_type = description(given.subagent_type) or "general-purpose"
        agent.description = description(given.description)
        agent.task_hash = task_hash(given.prompt) if given.prompt else None
        agent.task_id = name_or_none(given.resume)
        agent.is_resume = int(agent.task_id is not None)
    return agent


def read_launch(row: Row, text: str) -> Launch:
    """Read what a tool result says about the agent or workflow that was started."""
    result = _read_result(row.tool_use_result)
    # In a subagent's file a result has no toolUseResult, so fall back on the text.
    resumed_id = result.resumed_agent_id or _last(_RESUMED_ID, text if text[:1] == "{" else "")
    teammate_id = result.teammate_id or _last(
        _TEAMMATE_ID_LINE, text if text[:7] == "Spawned" else ""
    )
    task_id = resumed_id or teammate_id or result.agent_id or result.task_id
    is_background = (
        result.status in ("async_launched", "teammate_spawned")
        or text.startswith("Async agent launched")
        or (resumed_id or teammate_id) is not None
    )
    return Launch(
        name_or_none(task_id or _last(_AGENT_ID_LINE, text)),
        name_or_none(result.run_id),
        is_background,
        resumed_id is not None,
        result.status == "forked" or "(forked execution" in text[:200],
        result.total_tool_use_count,
        failures.cause_in_answer(text),
    )


def _last(pattern: re.Pattern[str], text: str) -> str | None:
    found: list[str] = pattern.findall(text)
    return found[-1] if found else None


def apply_launch(reading: Reading, thread: ThreadState, opened: OpenCall, launch: Launch) -> None:
    """Add what a call's result says about its agent. A skill has an agent only if it forked."""
    call, state = opened.call, reading.state
    if call.tool == "Skill" and (launch.is_forked_skill or launch.is_background):
        session_id = thread.response.session_id if thread.response else thread.session_id
        opened.agent = AgentCall(session_id, call.id, description=f"/{call.program}")
        call.bucket = "agent_dispatch"
    if not (agent := opened.agent):
        return
    agent.task_id = launch.task_id or agent.task_id
    agent.workflow_run_id = launch.workflow_run_id
    agent.is_background = int(launch.is_background)
    agent.is_resume |= launch.is_resume
    agent.reported_tool_calls, agent.reported_cause = launch.tool_calls, launch.cause
    if launch.is_background and agent.task_id:
        if thread.prompt_id:
            remember(state.task_prompts, agent.task_id, thread.prompt_id, _MAX_TASK_PROMPTS)
        if "@" in agent.task_id:
            remember(
                state.teammates, agent.task_id.partition("@")[0], agent.task_id, _MAX_TEAMMATES
            )


def stop_task(reading: Reading, task_id: str) -> None:
    """Record a successful TaskStop, after which some clients write no notification."""
    end_task(reading, reading.state.teammates.get(task_id, task_id), "", "stopped")


def read_teammate_notices(reading: Reading, text: str) -> None:
    """Record the end of each teammate's run: its first notice that it is idle, or shutting down."""
    for name, body in _TEAMMATE_NOTICE.findall(text):
        notice = _read_notice(body.encode())
        task_id = reading.state.teammates.get(name.partition("@")[0])
        if task_id and notice.type in ("idle_notification", "shutdown_approved"):
            status = {"failed": ERROR, "interrupted": INTERRUPTED}.get(notice.idle_reason or "", OK)
            # The lead may read the notice long after it was sent.
            at = min(stored_time(notice.timestamp or "") or reading.at, reading.at)
            reading.facts.task_endings.append(TaskEnding(task_id, at, "", status))


def read_notifications(reading: Reading, text: str) -> int | None:
    """Record each task's end, and return the prompt that started the last of them, if known."""
    prompt_id = None
    for body in _NOTIFICATION.findall(text):
        # Reversed, so that the header wins over an answer that quotes such tags.
        fields = dict(reversed(_NOTIFICATION_FIELD.findall(body)))
        task_id = fields.get("task-id")
        end_task(reading, task_id, fields.get("tool-use-id", ""), fields.get("status"))
        prompt_id = reading.state.task_prompts.get(task_id or "", prompt_id)
    return prompt_id


def read_polled_task(reading: Reading, row: Row) -> None:
    """The client sends no notification for a task whose output Claude has already fetched."""
    if task := _read_result(row.tool_use_result).task:
        end_task(reading, name_or_none(task.task_id), "", task.status)


def end_task(reading: Reading, task_id: str | None, tool_use_id: str, status: str | None) -> None:
    """Record that a background task ended now, if `status` is a final one."""
    if task_id and status in _TASK_STATUS:
        ending = TaskEnding(task_id, reading.at, tool_use_id, _TASK_STATUS[status])
        reading.facts.task_endings.append(ending)
