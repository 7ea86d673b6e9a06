"""Builds the agent runs of one session from its calls, its threads and their endings."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch.facts import DENIED, ERROR, INTERRUPTED, MAIN, OK, PENDING
from ccwatch.metrics.working_time import MAX_BLOCK_MS
from ccwatch.store.derive.agent_matching import CLOCK_SLACK_MS, Call, Thread, match_threads
from ccwatch.utils import clock

# The client's own steps before an agent's first message, hooks included, take less than this.
_MAX_START_MS = 10_000
_CALLERS_MISTAKES = ("bad_call", "unknown_agent")

_ENDING = """
SELECT at, status FROM task_endings WHERE task_id = ? AND at >= ? AND tool_use_id IN ('', ?)
ORDER BY is_printed, at, status LIMIT 1"""

_FAILURE = """
SELECT error_class FROM api_failures WHERE thread_id = ? AND is_final AND at BETWEEN ? AND ?
ORDER BY at DESC, id LIMIT 1"""


class Run(NamedTuple):
    """The columns of agent_invocations that do not come from its turns."""

    id: int
    session_id: str
    tool_use_id: str | None
    at: str
    agent_type: str
    description: str | None
    kind: str
    status: str
    duration_ms: int | None
    prompt_hash: str | None
    tool_call_id: int | None
    thread_id: int | None
    place_id: int
    prompt_id: int | None = None
    parent_id: int | None = None
    caller: str | None = None
    cause: str | None = None
    start_delay_ms: int = 0
    answer_ms: int = 0
    reported_tool_calls: int | None = None


class RunBuilder:
    """Builds one session's runs. Its calls and threads must be in order of time."""

    def __init__(self, db: sqlite3.Connection, calls: list[Call], threads: list[Thread]) -> None:
        self._db = db
        self._calls = calls
        self._threads = threads
        self._runs_by_thread: dict[int | None, list[Run]] = defaultdict(list)

    def runs(self) -> Iterator[Run]:
        """Yield every run, including those whose call or thread was never seen."""
        thread_by_call = match_threads(self._calls, self._threads)
        workflows = {call.workflow_run_id for call in self._calls if call.workflow_run_id}
        started = {
            thread_by_call[call.id].id
            for call in self._calls
            if call.id in thread_by_call
            and (not call.is_resume or call.at <= thread_by_call[call.id].started_at)
        }
        for thread in self._threads:
            if thread.id not in started and thread.workflow_run_id not in workflows:
                self._add_uncalled(thread)
        for call in self._calls:
            if call.workflow_run_id in workflows:
                workflows.remove(call.workflow_run_id)
                self._add_workflow(call, started)
            elif call.agent_type or call.is_resume or call.tool == "Skill":
                self._add_called(call, thread_by_call.get(call.id))
        for runs in self._runs_by_thread.values():
            yield from runs

    def _ending(self, call: Call, task_id: str | None) -> tuple[str, int | None]:
        """The call's status and duration: for a background launch, those of its task."""
        if not (call.is_background and call.status == OK):
            return call.status, None if call.status == DENIED else call.wall_ms
        ending = self._db.execute(_ENDING, [task_id, call.at, call.tool_use_id]).fetchone()
        return (ending[1], clock.ms_between(call.at, ending[0])) if ending else (PENDING, None)

    def _origin(self, call: Call) -> tuple[int | None, int | None, str]:
        """The prompt behind a call, and the id and agent type of the run that made it."""
        callers = [run for run in self._runs_by_thread[call.caller_thread_id] if run.at <= call.at]
        if not callers:
            return call.prompt_id, None, MAIN
        return callers[-1].prompt_id, callers[-1].id, callers[-1].agent_type

    def _add_called(self, call: Call, thread: Thread | None) -> None:
        thread_id = thread.id if thread else None
        earlier = self._runs_by_thread[thread_id] if thread else []
        agent_type = call.agent_type or (earlier[0].agent_type if earlier else None)
        kind = "background" if call.is_background else "foreground"
        status, duration_ms = self._ending(
            call, call.task_id or (thread.agent_id if thread else None)
        )
        prompt_id, parent_id, caller = self._origin(call)
        untyped = "general-purpose" if call.tool == "Skill" else "unknown"
        run = Run(
            id=call.id,
            session_id=call.session_id,
            tool_use_id=call.tool_use_id,
            at=call.at,
            agent_type=agent_type or (thread.agent_type if thread else None) or untyped,
            description=call.description or (earlier[0].description if earlier else None),
            kind="resumed" if call.is_resume else kind,
            status=status,
            duration_ms=duration_ms,
            prompt_hash=thread.prompt_hash if thread else None,
            tool_call_id=call.id,
            thread_id=thread_id,
            place_id=call.place_id,
            prompt_id=prompt_id,
            parent_id=parent_id,
            caller=caller,
            reported_tool_calls=call.reported_tool_calls,
        )
        if thread is None and _is_callers_mistake(call):
            run = run._replace(kind="unstarted")
        elif thread and status == DENIED:
            # Esc during a run leaves the same text as a refusal.
            run = run._replace(status=INTERRUPTED, duration_ms=call.wall_ms)
        elif status == OK and call.reported_cause:
            run = run._replace(status=ERROR)
        self._append(run, thread, call.reported_cause or call.error_class)

    def _append(self, run: Run, thread: Thread | None, cause: str | None = None) -> None:
        """Keep the run, with its cause and with what its thread shows of its start and end."""
        if thread and (duration_ms := run.duration_ms) is not None:
            ended_at = clock.after(run.at, duration_ms)
            tail_ms = clock.ms_between(thread.ended_at, ended_at)
            is_last_run = tail_ms >= -CLOCK_SLACK_MS
            if (
                run.status == OK
                and thread.ending == ERROR
                and is_last_run
                and not thread.reported_status
            ):
                run = run._replace(status=ERROR)  # older clients return the error as an answer
            if run.status == OK and thread.ending == PENDING and 0 < tail_ms <= MAX_BLOCK_MS:
                run = run._replace(answer_ms=tail_ms if thread.ended_at >= run.at else 0)
            if (delay_ms := clock.ms_between(run.at, thread.started_at)) > _MAX_START_MS:
                run = run._replace(start_delay_ms=min(delay_ms, duration_ms))
            if run.status == ERROR:
                bounds = [thread.id, run.at, clock.after(ended_at, CLOCK_SLACK_MS)]
                if failure := self._db.execute(_FAILURE, bounds).fetchone():
                    cause = "usage_limit" if failure[0] == "usage_limit" else "api_error"
        if run.status not in (OK, PENDING):
            run = run._replace(cause=cause or ("stopped" if run.status == INTERRUPTED else "other"))
        self._runs_by_thread[run.thread_id].append(run)

    def _add_workflow(self, call: Call, started: set[int]) -> None:
        """Add a run for each of a workflow's agents, except the threads that a call `started`."""
        workflow_status = self._ending(call, call.task_id)[0]
        prompt_id, parent_id, caller = self._origin(call)
        for thread in self._threads:
            if thread.workflow_run_id == call.workflow_run_id and thread.id not in started:
                status = thread.reported_status or thread.ending
                if status == PENDING and workflow_status != PENDING:
                    status = OK if workflow_status == OK else INTERRUPTED
                run = _thread_run(thread, "workflow", status, call.place_id)._replace(
                    tool_use_id=call.tool_use_id,
                    tool_call_id=call.id,
                    prompt_id=prompt_id,
                    parent_id=parent_id,
                    caller=caller,
                )
                self._append(run, thread)

    def _add_uncalled(self, thread: Thread) -> None:
        if thread.place_id is not None:
            kind = "internal" if thread.role else "unlinked"
            status = thread.reported_status or thread.ending
            self._append(_thread_run(thread, kind, status, thread.place_id), thread)


def _is_callers_mistake(call: Call) -> bool:
    """Whether the call itself was wrong, as with an unknown agent type.

    Format 1 has no error class for that, but such a call fails at once.
    """
    failed_at_once = call.error_class == "other" and (call.wall_ms or 0) < CLOCK_SLACK_MS
    return call.status == ERROR and (call.error_class in _CALLERS_MISTAKES or failed_at_once)


def _thread_run(thread: Thread, kind: str, status: str, place_id: int) -> Run:
    """A run that lasts from its thread's first message to its last."""
    untyped = "workflow-subagent" if thread.workflow_run_id else "unknown"
    return Run(
        thread.id,
        thread.session_id,
        thread.tool_use_id,
        thread.started_at,
        thread.role or thread.agent_type or untyped,
        thread.description,
        kind,
        status,
        None if status == PENDING else clock.ms_between(thread.started_at, thread.ended_at),
        thread.prompt_hash,
        None,
        thread.id,
        place_id,
    )
