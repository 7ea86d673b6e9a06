"""Splits a session's time so that every moment counts once, however much ran in parallel.

A moment is API time if any request was running. Otherwise it is tool time if any tool was running,
or a wait if a person was being asked. Each remaining gap is classified by what ends it. Working
time is API time, tool time and the short gaps between them.
"""

from collections.abc import Iterable, Iterator

PARTS = ("api", "permission", "tool", "overhead", "user", "idle")
API, PERMISSION, TOOL, OVERHEAD, USER, IDLE = range(len(PARTS))
#: The kind of the zero-length interval that stands for a prompt.
PROMPT = USER
WORKING_PARTS = (API, TOOL, OVERHEAD)
_BY_PRECEDENCE = (API, TOOL, PERMISSION)
IDLE_AFTER_MS = 300_000

#: Start and end in epoch milliseconds, the kind or part, and the place.
Interval = tuple[int, int, int, int]


def slices(
    intervals: Iterable[Interval],
    idle_after_ms: int = IDLE_AFTER_MS,
    max_gap_ms: float = float("inf"),
) -> Iterator[Interval]:
    """Turn intervals, sorted by start, into slices that do not overlap.

    Gaps longer than `max_gap_ms` are left out.
    """
    busy_until = [0, 0, 0]
    now = place = 0
    for start, end, kind, next_place in intervals:
        now = now or start
        if now < start:
            for part in _BY_PRECEDENCE:
                until = busy_until[part]
                if until > now and now < start:
                    until = until if until < start else start
                    yield now, until, part, place
                    now = until
            if 0 < start - now <= max_gap_ms:
                if kind != PROMPT:
                    yield now, start, OVERHEAD if start - now <= idle_after_ms else IDLE, place
                else:
                    thinking_until = min(now + idle_after_ms, start)
                    yield now, thinking_until, USER, place
                    if thinking_until < start:
                        yield thinking_until, start, IDLE, place
            now = start
        if kind != PROMPT and end > busy_until[kind]:
            busy_until[kind] = end
        place = next_place
    for part in _BY_PRECEDENCE:
        if (until := busy_until[part]) > now:
            yield now, until, part, place
            now = until
