"""Places a timeline's spans: parallel ones on separate rows, and long pauses folded."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ccwatch.render.page import Span, Timeline

_MIN_FOLDED_MS = 30_000
#: The width of one fold, and of all folds together, as a share of the time that is not folded.
_FOLD_SHARE, _ALL_FOLDS_SHARE = 0.03, 0.2


class Fold(NamedTuple):
    """A pause in which nothing worked, and where it is drawn."""

    start_ms: int
    end_ms: int
    left: float
    right: float


class Bar(NamedTuple):
    """A span and where it is drawn. `left` and `right` are milliseconds on the folded axis."""

    span: Span
    lane: int
    row: int
    left: float
    right: float


class Placed(NamedTuple):
    """A timeline, ready to draw."""

    bars: list[Bar]
    folds: list[Fold]
    #: The first row of each lane, and then the number of rows.
    lane_rows: list[int]
    length: float


def tracks(spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    """Give each span the first track on which it overlaps no other. `spans` are sorted by start."""
    ends: list[int] = []
    for span in spans:
        track = next((nth for nth, end in enumerate(ends) if end <= span.start_ms), len(ends))
        ends[track : track + 1] = [span.end_ms]
        yield track, span


def place(timeline: Timeline) -> Placed:
    """Give every span its row and its position on an axis on which pauses are short."""
    folds = _folds(timeline)
    starts = [fold.start_ms for fold in folds]

    def position(ms: int) -> float:
        if not (passed := bisect_right(starts, ms)):
            return ms
        start, end, left, right = folds[passed - 1]
        return (
            right + ms - end if ms >= end else left + (right - left) * (ms - start) / (end - start)
        )

    bars, lane_rows = [], [0]
    for lane, (_, spans) in enumerate(timeline.lanes):
        own = [
            Bar(span, lane, lane_rows[-1] + track, position(span.start_ms), position(span.end_ms))
            for track, span in tracks(spans)
        ]
        bars += own
        lane_rows.append(max((bar.row for bar in own), default=lane_rows[-1]) + 1)
    return Placed(bars, folds, lane_rows, max([1, *(bar.right for bar in bars)]))


def _folds(timeline: Timeline) -> list[Fold]:
    spans = [span for _, own in timeline.lanes for span in own]
    last = max((span.end_ms for span in spans), default=0)
    work = [(span.start_ms, span.end_ms) for span in spans if span.kind != timeline.kinds[-1]]
    pauses, busy_until = [], 0
    for start, end in [*sorted(work), (last, last)]:
        if start - busy_until >= _MIN_FOLDED_MS:
            pauses.append((busy_until, start))
        busy_until = max(busy_until, end)
    unfolded_ms = max(last - sum(end - start for start, end in pauses), 1000)
    share = min(_FOLD_SHARE, _ALL_FOLDS_SHARE / max(len(pauses), 1))
    width = min(unfolded_ms * share, _MIN_FOLDED_MS)
    folds, saved = [], 0.0
    for start, end in pauses:
        folds.append(Fold(start, end, start - saved, start - saved + width))
        saved += end - start - width
    return folds
