"""Ties the calls that start agents, the agents' own threads and their endings into invocations."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch.facts import DENIED, ERROR, INTERRUPTED, MAIN, MODEL_CALLS, OK, PENDING
from ccwatch.metrics.working_time import MAX_BLOCK_MS
from ccwatch.store.derive import stale
from ccwatch.utils import clock


class Call(NamedTuple):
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


_CLOCK_SLACK_MS = 1000
# The client's own steps before an agent's first message, hooks included, take less than this.
_MAX_START_MS = 10_000
_MAX_TEAMMATE_START_MS = 600_000
_CALLERS_MISTAKES = ("bad_call", "unknown_agent")

_CALLS = """
SELECT a.session_id, c.id, c.tool_use_id, c.at, c.status, c.wall_ms, a.agent_type, a.description,
    a.task_hash, a.task_id, a.workflow_run_id, a.is_background, a.is_resume, a.reported_tool_calls,
    a.reported_cause, c.tool, c.error_class, t.thread_id, t.place_id,
    (SELECT t.prompt_id FROM threads WHERE id = t.thread_id AND agent_id IS NULL)
FROM stale_agents CROSS JOIN agent_calls a USING (session_id)
CROSS JOIN tool_calls c ON c.id = a.tool_call_id
CROSS JOIN turns t ON t.id = c.turn_id AND t.session_id = a.session_id
ORDER BY c.at, c.id"""

_THREADS = f"""
SELECT {", ".join(Thread._fields[:-1])},
    (SELECT place_id FROM turns WHERE thread_id = threads.id ORDER BY at, id LIMIT 1)
FROM stale_agents CROSS JOIN threads USING (session_id)
WHERE started_at IS NOT NULL AND role IS NOT '{MODEL_CALLS}'
ORDER BY started_at, id"""

_ENDING = """
SELECT at, status FROM task_endings WHERE task_id = ? AND at >= ? AND tool_use_id IN ('', ?)
ORDER BY at, status LIMIT 1"""

_FAILURE = """
SELECT error_class FROM api_failures WHERE thread_id = ? AND is_final AND at BETWEEN ? AND ?
ORDER BY at DESC, id LIMIT 1"""

# A teammate can have a session of its own. Its run is worked out together with its lead's.
_TEAM_SESSIONS = """
WITH pairs AS (
    SELECT a.session_id AS lead, threads.session_id AS member
    FROM threads CROSS JOIN agent_calls a ON a.task_id = teammate
    WHERE teammate NOT NULL AND lead != member
)
INSERT OR IGNORE INTO stale_agents
SELECT lead FROM pairs WHERE member IN stale_agents
UNION SELECT member FROM pairs WHERE lead IN stale_agents"""


def link(db: sqlite3.Connection) -> None:
    """Work out the runs of every stale session, and write those that have changed."""
    changes = None
    while changes != db.total_changes:
        changes = db.total_changes
        db.execute(_TEAM_SESSIONS)
    calls: dict[str, list[Call]] = defaultdict(list)
    threads: dict[str, list[Thread]] = defaultdict(list)
    for call in map(Call._make, db.execute(_CALLS)):
        calls[call.session_id].append(call)
    spawns = [call for own in calls.values() for call in own if "@" in (call.task_id or "")]
    for thread in map(Thread._make, db.execute(_THREADS)):
        spawn = _spawn_of(thread, spawns) if thread.teammate else None
        if spawn:
            thread = thread._replace(tool_use_id=spawn.tool_use_id)
        threads[(spawn or thread).session_id].append(thread)
    runs = {
        run
        for session_id in {*calls, *threads}
        for run in _Session(db, calls[session_id], threads[session_id]).runs()
    }

    columns = ", ".join(Run._fields)
    query = f"SELECT {columns} FROM stale_agents CROSS JOIN agent_invocations USING (session_id)"
    stored = set(map(Run._make, db.execute(query)))
    gone = [(run.id,) for run in stored - runs]
    db.executemany("DELETE FROM agent_invocations WHERE id = ?", gone)
    db.executemany(
        "UPDATE tool_calls SET agent_work_ms = NULL, agent_wait_ms = NULL WHERE id = ?", gone
    )
    db.executemany(
        f"INSERT INTO agent_invocations ({columns}) VALUES ({', '.join('?' * len(Run._fields))})",
        sorted(runs - stored, key=lambda run: (run.at, run.id)),
    )
    stale.mark_turns(db, "thread_id = ?", {(run.thread_id,) for run in runs ^ stored})
    stale.mark_sessions(db, {(run.session_id, run.at) for run in runs ^ stored})


def _spawn_of(thread: Thread, spawns: list[Call]) -> Call | None:
    """The call that started a teammate. Teams reuse names, so it is the latest one before it."""
    fitting = [
        call
        for call in spawns
        if call.task_id == thread.teammate
        and -_CLOCK_SLACK_MS
        <= clock.ms_between(call.at, thread.started_at)
        <= _MAX_TEAMMATE_START_MS
    ]
    return max(fitting, key=lambda call: (call.at, call.id), default=None)


class _Session:
    """Calls and threads come in order of time."""

    def __init__(self, db: sqlite3.Connection, calls: list[Call], threads: list[Thread]) -> None:
        self._db = db
        self._calls = calls
        self._threads = threads
        self._runs_by_thread: dict[int | None, list[Run]] = defaultdict(list)

    def runs(self) -> Iterator[Run]:
        thread_by_call = self._match()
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

    def _match(self) -> dict[int, Thread]:
        """Each call's thread: by id where one is recorded, else by the task that it was given."""
        by_agent = {thread.agent_id: thread for thread in self._threads}
        by_call = defaultdict(list)  # a gateway can give many calls one id
        named = {call.task_id for call in self._calls if not call.is_resume}
        for thread in self._threads:
            if thread.agent_id not in named or thread.teammate:
                by_call[thread.tool_use_id].append(thread)
        matched = {}
        for call in self._calls:
            is_teammate = "@" in (call.task_id or "")
            own = None if is_teammate else by_agent.get(call.task_id or "")
            claimants = by_call[call.tool_use_id] if call.task_id is None or is_teammate else []
            if claimants and (call.status != DENIED or self._began_during(claimants[0], call)):
                own = claimants.pop(0)
            if own and own.id != call.caller_thread_id:
                matched[call.id] = own

        taken = {thread.id for thread in matched.values()}
        waiting = defaultdict(list)
        for call in self._calls:
            if call.id not in matched and not call.task_id and _may_have_run(call):
                waiting[call.task_hash].append(call)
        for thread in self._threads:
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
                if call.id not in matched and self._began_during(thread, call):
                    matched[call.id] = thread
                    break
        return matched

    @staticmethod
    def _began_during(thread: Thread, call: Call) -> bool:
        open_ms = float("inf") if call.is_background or call.wall_ms is None else call.wall_ms
        return -_CLOCK_SLACK_MS <= clock.ms_between(call.at, thread.started_at) <= open_ms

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
            is_last_run = tail_ms >= -_CLOCK_SLACK_MS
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
                bounds = [thread.id, run.at, clock.after(ended_at, _CLOCK_SLACK_MS)]
                if failure := self._db.execute(_FAILURE, bounds).fetchone():
                    cause = "usage_limit" if failure[0] == "usage_limit" else "api_error"
        if run.status not in (OK, PENDING):
            run = run._replace(cause=cause or ("stopped" if run.status == INTERRUPTED else "other"))
        self._runs_by_thread[run.thread_id].append(run)

    def _add_workflow(self, call: Call, started: set[int]) -> None:
        """Its folder also holds the threads that its agents `started`."""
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


def _may_have_run(call: Call) -> bool:
    return call.status != DENIED or call.error_class == "person"


def _is_callers_mistake(call: Call) -> bool:
    """Format 1 has no class for an unknown agent type, but such a call fails at once."""
    failed_at_once = call.error_class == "other" and (call.wall_ms or 0) < _CLOCK_SLACK_MS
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
