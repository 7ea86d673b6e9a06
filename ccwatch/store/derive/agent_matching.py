"""Matches each call that starts an agent to the thread in which that agent ran."""

from collections import defaultdict
from typing import NamedTuple

from ccwatch.facts import DENIED
from ccwatch.utils import clock

#: Timestamps that are this close can be in either order.
CLOCK_SLACK_MS = 1000
_MAX_TEAMMATE_START_MS = 600_000


class Call(NamedTuple):
    """A tool call that starts or resumes an agent."""

    session_id: str
    id: int
    tool_use_id: str
    at: str
    status: str
    wall_ms: int | None
    agent_type: str | None
    description: str | None
    task_hash: int | None
    task_id: str | None
    workflow_run_id: str | None
    is_background: int
    is_resume: int
    reported_tool_calls: int | None
    reported_cause: str | None
    tool: str
    error_class: str | None
    caller_thread_id: int
    place_id: int
    prompt_id: int | None


class Thread(NamedTuple):
    """An agent's own conversation."""

    session_id: str
    id: int
    agent_id: str
    role: str | None
    agent_type: str | None
    description: str | None
    tool_use_id: str | None
    workflow_run_id: str | None
    task_hash: int | None
    prompt_hash: str | None
    reported_status: str | None
    started_at: str
    ended_at: str
    ending: str
    teammate: str | None
    #: Of its first turn. None if it has made none.
    place_id: int | None


def match_threads(calls: list[Call], threads: list[Thread]) -> dict[int, Thread]:
    """Find each call's thread: by id where one is recorded, else by the task that it was given.

    Both lists are of one session, in order of time. The result is keyed by call id.
    """
    by_agent = {thread.agent_id: thread for thread in threads}
    by_call = defaultdict(list)  # a gateway can give many calls one id
    named = {call.task_id for call in calls if not call.is_resume}
    for thread in threads:
        if thread.agent_id not in named or thread.teammate:
            by_call[thread.tool_use_id].append(thread)
    matched = {}
    for call in calls:
        is_teammate = "@" in (call.task_id or "")
        own = None if is_teammate else by_agent.get(call.task_id or "")
        claimants = by_call[call.tool_use_id] if call.task_id is None or is_teammate else []
        if claimants and (call.status != DENIED or _began_during(claimants[0], call)):
            own = claimants.pop(0)
        if own and own.id != call.caller_thread_id:
            matched[call.id] = own

    taken = {thread.id for thread in matched.values()}
    waiting = defaultdict(list)
    for call in calls:
        if call.id not in matched and not call.task_id and _may_have_run(call):
            waiting[call.task_hash].append(call)
    for thread in threads:
        if (
            thread.id in taken
            or thread.tool_use_id
            or thread.workflow_run_id
            or thread.role
            or not thread.task_hash
        ):
            continue
        # A skill's call does not hold its agent's task, so only the time is left to go by.
        skills = (call for call in waiting[None] if call.tool == "Skill")
        for call in (*waiting[thread.task_hash], *skills):
            if call.id not in matched and _began_during(thread, call):
                matched[call.id] = thread
                break
    return matched


def find_spawn(thread: Thread, spawns: list[Call]) -> Call | None:
    """Find the call that started a teammate. Teams reuse names, so it is the latest one before it."""
    fitting = [
        call
        for call in spawns
        if call.task_id == thread.teammate
        and -CLOCK_SLACK_MS
        <= clock.ms_between(call.at, thread.started_at)
        <= _MAX_TEAMMATE_START_MS
    ]
    return max(fitting, key=lambda call: (call.at, call.id), default=None)


def _began_during(thread: Thread, call: Call) -> bool:
    open_ms = float("inf") if call.is_background or call.wall_ms is None else call.wall_ms
    return -CLOCK_SLACK_MS <= clock.ms_between(call.at, thread.started_at) <= open_ms


def _may_have_run(call: Call) -> bool:
    return call.status != DENIED or call.error_class == "person"
