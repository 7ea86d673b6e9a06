"""Ties the calls that start agents, the agents' own threads and their endings into invocations."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ccwatch import clock
from ccwatch.facts import DENIED, INTERRUPTED, MAIN, MODEL_CALLS, OK, PENDING
from ccwatch.store import stale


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


_CLOCK_SLACK_MS = 1000

_CALLS = """
SELECT a.session_id, c.id, c.tool_use_id, c.at, c.status, c.wall_ms, a.agent_type, a.description,
    a.task_hash, a.task_id, a.workflow_run_id, a.is_background, a.is_resume, t.thread_id, t.place_id,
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

_OWN_TURNS = "FROM turns t WHERE t.thread_id = run.thread_id AND t.invocation_id = run.id"
_ADD_UP = f"""
UPDATE agent_invocations AS run SET
    (turns, unpriced_turns, cost_usd) = (
        SELECT count(*), count(*) - count(cost_usd), iif(count(*), sum(cost_usd), 0) {_OWN_TURNS}
    ),
    (model, effort) = (SELECT model, effort {_OWN_TURNS} ORDER BY at, position DESC LIMIT 1),
    (tool_calls, tool_successes, tool_errors) = (
        SELECT count(*), total(status = 'ok'), total(status = 'error') FROM tool_calls
        WHERE turn_id IN (SELECT id {_OWN_TURNS})
    )
WHERE thread_id IN (SELECT thread_id FROM stale_quarters)"""


def link(db: sqlite3.Connection) -> None:
    """Work out the runs of every stale session, and write those that have changed."""
    calls: dict[str, list[Call]] = defaultdict(list)
    threads: dict[str, list[Thread]] = defaultdict(list)
    for call in map(Call._make, db.execute(_CALLS)):
        calls[call.session_id].append(call)
    for thread in map(Thread._make, db.execute(_THREADS)):
        threads[thread.session_id].append(thread)
    runs = {
        run
        for session_id in {*calls, *threads}
        for run in _Session(db, calls[session_id], threads[session_id]).runs()
    }

    columns = ", ".join(Run._fields)
    query = f"SELECT {columns} FROM stale_agents CROSS JOIN agent_invocations USING (session_id)"
    stored = set(map(Run._make, db.execute(query)))
    db.executemany("DELETE FROM agent_invocations WHERE id = ?", [run[:1] for run in stored - runs])
    db.executemany(
        f"INSERT INTO agent_invocations ({columns}) VALUES ({', '.join('?' * len(Run._fields))})",
        sorted(runs - stored, key=lambda run: (run.at, run.id)),
    )
    stale.mark_turns(db, "thread_id = ?", {(run.thread_id,) for run in runs ^ stored})


def add_up(db: sqlite3.Connection) -> None:
    db.execute(_ADD_UP)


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
            elif call.agent_type or call.is_resume:
                self._add_called(call, thread_by_call.get(call.id))
        for runs in self._runs_by_thread.values():
            yield from runs

    def _match(self) -> dict[int, Thread]:
        """Each call's thread: by id where one is recorded, else by the task that it was given."""
        by_agent = {thread.agent_id: thread for thread in self._threads}
        by_call = defaultdict(list)  # a gateway can give many calls one id
        named = {call.task_id for call in self._calls if not call.is_resume}
        for thread in self._threads:
            if thread.agent_id not in named:
                by_call[thread.tool_use_id].append(thread)
        matched = {}
        for call in self._calls:
            own = by_agent.get(call.task_id or "")
            if call.task_id is None and call.status != DENIED and by_call[call.tool_use_id]:
                own = by_call[call.tool_use_id].pop(0)
            if own and own.id != call.caller_thread_id:
                matched[call.id] = own

        taken = {thread.id for thread in matched.values()}
        waiting = defaultdict(list)
        for call in self._calls:
            if call.id not in matched and not call.task_id and call.status != DENIED:
                waiting[call.task_hash].append(call)
        for thread in self._threads:
            if (
                thread.id in taken
                or thread.tool_use_id
                or thread.workflow_run_id
                or not thread.task_hash
            ):
                continue
            for call in waiting[thread.task_hash]:
                delay_ms = clock.ms_between(call.at, thread.started_at)
                if call.id not in matched and -_CLOCK_SLACK_MS <= delay_ms <= self._open_for_ms(
                    call
                ):
                    matched[call.id] = thread
                    break
        return matched

    @staticmethod
    def _open_for_ms(call: Call) -> float:
        return float("inf") if call.is_background or call.wall_ms is None else call.wall_ms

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
        run = Run(
            call.id,
            call.session_id,
            call.tool_use_id,
            call.at,
            agent_type or (thread.agent_type if thread else None) or "unknown",
            call.description or (earlier[0].description if earlier else None),
            "resumed" if call.is_resume else kind,
            status,
            duration_ms,
            thread.prompt_hash if thread else None,
            call.id,
            thread_id,
            call.place_id,
            *self._origin(call),
        )
        self._runs_by_thread[thread_id].append(run)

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
                self._runs_by_thread[thread.id].append(run)

    def _add_uncalled(self, thread: Thread) -> None:
        if thread.place_id is not None:
            kind = "internal" if thread.role else "unlinked"
            status = thread.reported_status or thread.ending
            self._runs_by_thread[thread.id].append(
                _thread_run(thread, kind, status, thread.place_id)
            )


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
