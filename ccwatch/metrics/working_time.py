"""Splits the time from a tool call to its result into work, queueing and waiting for a person.

A transcript has timestamps only for the call and the result, and a permission prompt can stay open
between them all night. So the client's reported run time is used where there is one. Otherwise the
time counts as work if the tool could plausibly have needed it.
"""

from collections.abc import Iterable

from msgspec import Struct

from ccwatch.facts import DENIED, ToolCall, Turn
from ccwatch.utils import clock
from ccwatch.utils.tool_names import (
    BOOKKEEPERS,
    EDITORS,
    LAUNCHERS,
    QUESTIONS,
    READERS,
    SEARCHERS,
    SHELLS,
    WEB_TOOLS,
)

#: No block of a response takes longer. Beyond it, the machine slept or the times are false.
MAX_BLOCK_MS = 1_800_000
#: The client's default limit for a shell command, and the highest that a call may ask for.
DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS = 120_000, 600_000
#: Programs that return at once, whatever their arguments.
QUICK_PROGRAMS = frozenset(
    (
        "ls cat head tail wc pwd cd mkdir touch echo printf which grep rg sed awk sort uniq cut tr "
        "diff stat file chmod test true date basename dirname mv ln jq"
    ).split()
)


class Limit(Struct, frozen=True, array_like=True, gc=False):
    """How long a run can plausibly take."""

    max_ms: int
    #: The run time to assume when a wait hides the real one. None for slow tools.
    typical_ms: int | None = None


QUICK_COMMAND = Limit(10_000, 250)
#: A command with no progress row, in a client that writes one after three seconds.
COMMAND_WITHOUT_PROGRESS = Limit(3_500, 250)
#: The call that launches background work, hooks included.
LAUNCH = Limit(10_000, 50)

_TIMEOUT_SLACK_MS = 10_000
_UNKNOWN_TOOL = Limit(MAX_TIMEOUT_MS + _TIMEOUT_SLACK_MS)
_MAX_UNATTENDED_MS = 3_600_000
_LIMITS = {
    **dict.fromkeys(EDITORS | READERS | BOOKKEEPERS, Limit(2_000, 50)),
    **dict.fromkeys(SEARCHERS, Limit(20_000, 300)),
    **dict.fromkeys(WEB_TOOLS, Limit(120_000)),
}
# Less than this is the client's own delay: nobody answers a prompt so quickly.
_MIN_WAIT_MS = 1_000
_RUN_IN_PARALLEL = READERS | SEARCHERS | WEB_TOOLS | LAUNCHERS | {"ToolSearch"}

#: How many recently finished calls to check when looking for what a call queued behind.
MAX_SIBLINGS = 12
#: A finished call of the same turn: when it was made, when it ended, and whether it ran alone.
Sibling = tuple[str, str, bool]


class Evidence(Struct, gc=False):
    """What the transcript shows about a call's run, beyond its two timestamps."""

    #: The run time, as the client reports it.
    reported_ms: int | None = None
    #: Overrides the tool's usual limit.
    limit: Limit | None = None
    #: Whether a person was asked for permission. None if the transcript does not say.
    was_asked: bool | None = None
    #: The response that made the call. Older clients start no tool before it is complete.
    response: Turn | None = None


def timeout_limit(timeout_ms: int) -> Limit:
    """Return the limit for a command with this timeout."""
    return Limit(timeout_ms + _TIMEOUT_SLACK_MS)


def runs_alone(call: ToolCall) -> bool:
    """Return whether the client runs the call on its own, never in parallel with others."""
    return call.tool not in _RUN_IN_PARALLEL and call.bucket != "mcp"


def split(call: ToolCall, ended_at: str, siblings: Iterable[Sibling], evidence: Evidence) -> None:
    """Set the queueing, working and waiting time of a call that has a `wall_ms`."""
    assert call.wall_ms is not None
    # It was certainly queued until `queued_until`. It may have waited until `held_until`, since
    # permission prompts come one at a time even for tools that run in parallel.
    queued_until = held_until = call.at
    for called_at, sibling_end, was_alone in siblings:
        if called_at <= call.at and sibling_end <= ended_at:
            held_until = max(held_until, sibling_end)
            if was_alone or runs_alone(call):
                queued_until = max(queued_until, sibling_end)

    queue_ms = _ms_after(call, queued_until)
    limit = _limit(call, evidence)
    was_asked = evidence.was_asked
    work_ms: int | None = call.wall_ms - queue_ms
    if call.status == DENIED:
        work_ms, was_asked = None, call.error_class == "person"
    elif call.tool in QUESTIONS:
        work_ms, was_asked = 0, True
    elif evidence.reported_ms is not None:
        work_ms = min(evidence.reported_ms, call.wall_ms)
    elif was_asked:
        work_ms = limit.typical_ms
    elif call.wall_ms - queue_ms <= limit.max_ms:
        call.queue_ms, call.transcript_work_ms = queue_ms, work_ms
        return
    else:
        work_ms = call.wall_ms - _held_ms(call, held_until, evidence.response)
        work_ms = work_ms if work_ms <= limit.max_ms else limit.typical_ms

    work_ms = work_ms and min(work_ms, call.wall_ms)
    before_ms = call.wall_ms - (work_ms or 0)
    call.queue_ms = min(_held_ms(call, held_until, evidence.response), before_ms)
    wait_ms = before_ms - call.queue_ms
    # A slow agent is no sign of a prompt: its own calls show what it waited for.
    may_have_asked = was_asked is None and not (call.bucket == "agent_dispatch" and work_ms is None)
    if was_asked or (may_have_asked and wait_ms >= _MIN_WAIT_MS):
        call.inferred_wait_ms = wait_ms
    if evidence.reported_ms is None:
        call.transcript_work_ms = work_ms
    elif work_ms is not None and work_ms <= max(limit.max_ms, _UNKNOWN_TOOL.max_ms):
        call.transcript_work_ms, call.is_reported = work_ms, 1  # else it ran across a sleep


def _held_ms(call: ToolCall, siblings_end: str, response: Turn | None) -> int:
    """Return how long the call may have waited for its siblings, or for the rest of its response."""
    held_ms = _ms_after(call, siblings_end)
    if response and response.stream_ms:
        rest_ms = response.stream_ms - clock.ms_between(response.at, call.at)
        if held_ms < rest_ms <= (call.wall_ms or 0):
            return rest_ms
    return held_ms


def _ms_after(call: ToolCall, time: str) -> int:
    return clock.ms_between(call.at, time) if time > call.at else 0


def _limit(call: ToolCall, evidence: Evidence) -> Limit:
    if evidence.limit:
        return evidence.limit
    if call.bucket != "agent_dispatch" and call.tool in _LIMITS:
        return _LIMITS[call.tool]
    # An MCP tool has no timeout. If no prompt explains its time, only a sleep can.
    is_unattended = evidence.was_asked is False or evidence.reported_ms is not None
    return Limit(_MAX_UNATTENDED_MS) if is_unattended and call.tool not in SHELLS else _UNKNOWN_TOOL
