"""Turns the steps of a session into a timeline chart, with a lane for each thread."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ccwatch.metrics.wall_clock import PARTS
from ccwatch.render.page import Span, Timeline
from ccwatch.reports.blocks import PART_NAMES
from ccwatch.reports.profile.timeline import Lane, Step

_KINDS = [PART_NAMES[part] for part in ("api", "tool", "permission")]


def chart(
    steps: Sequence[Step], lanes: Mapping[int, Lane], owners: Mapping[int | None, str] | None = None
) -> Timeline:
    """Build the chart from the first step to the last. `owners` gives a step's prompt or run."""
    origin = min((step.start for step in steps), default=0)
    spans = defaultdict(list)
    for step in steps:
        kind, owner = PART_NAMES[PARTS[step.kind]], (owners or {}).get(step.id)
        span = Span(step.start - origin, step.end - origin, kind, step.label, owner)
        spans[step.thread_id].append(span)
    return Timeline(
        "Timeline", _KINDS, [(lanes[id].name, own) for id, own in spans.items()], origin
    )
