"""What ran when in a window: its wall-time split, and its critical path."""

import sqlite3
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from ccwatch.metrics import intervals, wall_clock
from ccwatch.metrics.intervals import epoch_ms
from ccwatch.metrics.wall_clock import PARTS, PROMPT
from ccwatch.utils.clock import stored
from ccwatch.utils.tool_names import AGENT_TOOLS, CLIENT_AGENTS, sql_list

# Rows outside the window can reach into it, or end a gap in it.
_MARGIN = timedelta(hours=8)

# A run whose call was never seen is taken for background work of the main thread.
_RUNS = f"""
SELECT run.thread_id, t.thread_id, {epoch_ms("run.at")},
    coalesce({epoch_ms("run.at")} + run.duration_ms, {epoch_ms("threads.ended_at")}),
    coalesce(run.kind = 'foreground' OR c.wall_ms = run.duration_ms, false), run.tool_call_id
FROM main.agent_invocations run JOIN threads ON threads.id = run.thread_id
LEFT JOIN main.tool_calls c ON c.id = run.tool_call_id LEFT JOIN main.turns t ON t.id = c.turn_id
WHERE run.session_id = ? AND run.turns > 0 AND run.kind != 'internal'"""
_RUNNING = f"""
SELECT {epoch_ms("at")}, elapsed_ms, state = 'waiting', tool || coalesce(' (' || program || ')', '')
FROM main.running WHERE session_id = ? AND tool NOT IN {sql_list(AGENT_TOOLS)}"""
_THREADS = """
SELECT id, agent_id, (SELECT agent_type FROM main.turns WHERE thread_id = threads.id),
    (SELECT description FROM main.agent_invocations WHERE thread_id = threads.id ORDER BY at)
FROM threads WHERE session_id = ?"""


class Step(NamedTuple):
    """A request, tool run, wait or prompt. Times are epoch milliseconds."""

    start: int
    end: int
    kind: int
    place_id: int
    thread_id: int
    label: str
    bucket: str | None
    is_measured: int
    #: Of its turn, call or prompt.
    id: int | None


class Run(NamedTuple):
    """One run of a subagent. Times are epoch milliseconds."""

    thread_id: int
    caller_thread_id: int | None
    start: int
    end: int
    is_awaited: int
    call_id: int | None


class Lane(NamedTuple):
    """How one thread is shown in the timeline."""

    #: main, subagent or auxiliary.
    source: str
    name: str


def to_ms(at: str) -> int:
    """Convert an ISO time to epoch milliseconds."""
    return round(datetime.fromisoformat(at).timestamp() * 1000)


class Timeline:
    """The steps of one session between two times."""

    def __init__(
        self, db: sqlite3.Connection, session_id: str, since: str, until: str, idle_after_ms: int
    ) -> None:
        self.start, self.end = to_ms(since), to_ms(until)
        bounds = (datetime.fromisoformat(since) - _MARGIN, datetime.fromisoformat(until) + _MARGIN)
        ranges = "(SELECT ?1 AS session_id, ?2 AS since, ?3 AS until)"
        rows = db.execute(
            intervals.of_sessions(ranges, with_details=True), [session_id, *map(stored, bounds)]
        )
        self.lanes = {row[0]: _lane(*row[1:]) for row in db.execute(_THREADS, [session_id])}
        self._main = next((id for id, lane in self.lanes.items() if lane.source == "main"), 0)
        self.lanes.setdefault(self._main, _lane(None, None, None))
        everything = [Step._make(row[1:]) for row in rows]
        for at, elapsed_ms, is_waiting, label in db.execute(_RUNNING, [session_id]):
            kind = wall_clock.PERMISSION if is_waiting else wall_clock.TOOL
            everything.append(
                Step(at, at + elapsed_ms, kind, 0, self._main, label, "running", 0, 0)
            )
        everything.sort(key=lambda step: step[:4])
        self._runs = [Run._make(row) for row in db.execute(_RUNS, [session_id])]

        # As if a prompt had come long before and at the very end, so that the slices cover the window.
        before, after = self.start - idle_after_ms - _MARGIN // timedelta(milliseconds=1), self.end
        edges = [(before, before, PROMPT, 0)]
        if not everything or everything[-1].start < after:
            edges.append((after, after, PROMPT, 0))
        found = sorted([*edges, *(step[:4] for step in everything)])
        self._slices = list(wall_clock.slices(found, idle_after_ms))

        #: Cut to the window.
        self.steps = [
            step._replace(start=max(step.start, self.start), end=min(step.end, self.end))
            for step in everything
            if step.start < self.end and (step.end > self.start or step.start == self.start)
        ]
        delegated = {run.call_id for run in self._runs}
        #: Less the calls that only wait for an agent whose own steps are here.
        self.work = [
            step
            for step in self.steps
            if step.kind != PROMPT and not (step.kind == wall_clock.TOOL and step.id in delegated)
        ]

    def breakdown_ms(self, start: int, end: int) -> dict[str, int]:
        """Split a span of wall time into parts, which add up to end - start."""
        parts = dict.fromkeys(PARTS, 0)
        for first, last, part, _ in self._slices:
            parts[PARTS[part]] += max(min(last, end) - max(first, start), 0)
        return parts

    def critical_path_ms(self) -> Counter[str]:
        """Return the critical path's time by part.

        The path runs backwards from the end, through each step that the next had to wait for.
        """
        steps = defaultdict(list)
        for step in self.work:
            steps[step.thread_id].append(step)
        prompts = [step.start for step in self.steps if step.kind == PROMPT]
        path: Counter[str] = Counter()
        spans = [(self._main, self.start, self.end)]
        while spans:
            thread_id, start, now = spans.pop()
            runs = [run for run in self._runs if (run.caller_thread_id or self._main) == thread_id]
            blockers = _Blockers(steps[thread_id], runs, prompts)
            while now > start and (blocker := blockers.last_before(now)):
                began, ended = max(blocker.start, start), min(blocker.end, now)
                if ended <= start:
                    break
                if isinstance(blocker, Run):
                    spans.append((blocker.thread_id, began, ended))
                else:
                    path[PARTS[blocker.kind]] += ended - began
                now = began
        return path


def _lane(agent_id: str | None, agent_type: str | None, description: str | None) -> Lane:
    if agent_id is None:
        return Lane("main", "main")
    name = ": ".join(filter(None, [agent_type or "agent", description]))
    return Lane("auxiliary" if agent_type in CLIENT_AGENTS else "subagent", name)


def _later(a: Step | Run, b: Step | Run) -> Step | Run:
    return b if b.end >= a.end else a


class _Blockers:
    """What one thread can have been waiting for."""

    def __init__(self, steps: list[Step], runs: list[Run], prompts: list[int]) -> None:
        awaited: list[Step | Run] = [*steps, *(run for run in runs if run.is_awaited)]
        awaited.sort(key=lambda each: each.start)
        self._starts = [each.start for each in awaited]
        self._last_to_end = list(accumulate(awaited, _later))
        self._background = sorted(
            (run for run in runs if not run.is_awaited), key=lambda run: run.end
        )
        self._prompts = prompts

    def last_before(self, now: int) -> Step | Run | None:
        started = bisect_left(self._starts, now)
        blocker = self._last_to_end[started - 1] if started else None
        # A background agent held the thread up only if its end, and not a person, woke it.
        if ended := bisect_right(self._background, now, key=lambda run: run.end):
            run = self._background[ended - 1]
            was_prompted = bisect_right(self._prompts, now) > bisect_left(self._prompts, run.end)
            if run.start < now and not was_prompted and (blocker is None or run.end > blocker.end):
                return run
        return blocker
