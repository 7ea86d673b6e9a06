"""Replays a conversation's turns under another setting, and counts the tokens that would differ."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

#: Claude Code compacts this far below its auto-compact window.
COMPACTION_BUFFER_TOKENS = 33_000
#: The output of one compaction.
SUMMARY_TOKENS = 6_000
#: What a context holds after a compaction, beyond what its session started with: the summary, and
#: the files that are attached or read again. Measured on real sessions, five turns later.
RESTORED_TOKENS = 20_000

_FIVE_MINUTES_MS, _HOUR_MS = 300_000, 3_600_000


class Turn(NamedTuple):
    """One request of a conversation."""

    #: The model, day, region, speed and service tier, which choose its prices.
    price_key: tuple[Any, ...]
    context: int
    input: int
    output: int
    written: int
    written_1h: int
    read: int
    #: Since the turn before.
    pause_ms: float
    #: Tokens that were written again because the cache had expired.
    expired: int


class Difference:
    """The tokens that a replay adds, or with a minus sign saves, grouped by their prices."""

    def __init__(self, tiers: Sequence[int]) -> None:
        """`tiers` are the context sizes at which any price changes, in order, from 0."""
        self._tiers = tiers
        self._counts: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0] * 5)
        #: How many compactions, or cache expiries, the replay added or avoided.
        self.events = 0

    def tier(self, context: int) -> int:
        """Return the smallest context that has the same prices."""
        return self._tiers[bisect_right(self._tiers, context) - 1]

    def add(
        self,
        turn: Turn,
        context: int,
        *,
        input: int = 0,
        output: int = 0,
        written: int = 0,
        written_1h: int = 0,
        read: int = 0,
    ) -> None:
        """Add tokens at the prices of `turn` with a context of that size."""
        counts = self._counts[*turn.price_key, self.tier(context)]
        counts[0] += input
        counts[1] += output
        counts[2] += written
        counts[3] += written_1h
        counts[4] += read

    def rows(self) -> list[list[Any]]:
        """Return rows with the columns `cost_parts.PRICE_KEY` and `cost_parts.COUNTS`."""
        return [[*key, *counts, 0] for key, counts in self._counts.items()]


def compact_earlier(turns: Sequence[Turn], start: int, window: int, found: Difference) -> None:
    """Replay with a smaller auto-compact window. `start` is the size of the first context.

    A compaction reads the context, generates a summary and writes a new context. Later turns
    then read less, and may fall into a cheaper price tier.
    """
    limit, restored = window - COMPACTION_BUFFER_TOKENS, start + RESTORED_TOKENS
    removed = previous = 0
    for turn in turns:
        if turn.context < previous:  # it really was compacted, or rewound
            removed = max(removed - (previous - turn.context), 0)
        previous = turn.context
        context = turn.context - removed
        if context > max(limit, restored):
            found.events += 1
            found.add(turn, context, read=context, output=SUMMARY_TOKENS)
            written_1h = restored if turn.written_1h else 0
            found.add(turn, restored, written=restored, written_1h=written_1h, read=-restored)
            removed, context = turn.context - restored, restored
        if removed:
            found.add(turn, context, read=-min(removed, turn.read))
            if found.tier(context) != found.tier(turn.context):
                _add_whole(found, turn, turn.context, -1)
                _add_whole(found, turn, context, 1)


def _add_whole(found: Difference, turn: Turn, context: int, sign: int) -> None:
    found.add(
        turn,
        context,
        input=sign * turn.input,
        output=sign * turn.output,
        written=sign * turn.written,
        written_1h=sign * turn.written_1h,
        read=sign * turn.read,
    )


def cache_for_an_hour(turns: Sequence[Turn], found: Difference) -> None:
    """Replay with a one-hour cache: every write costs more, and short pauses lose nothing."""
    for turn in turns:
        short_writes = turn.written - turn.written_1h
        kept = min(turn.expired, short_writes) if turn.pause_ms <= _HOUR_MS else 0
        found.events += kept > 0
        found.add(turn, turn.context, written=-kept, written_1h=short_writes - kept, read=kept)


def cache_for_five_minutes(turns: Sequence[Turn], found: Difference) -> None:
    """Replay with a five-minute cache: every write costs less, and short pauses lose the cache."""
    for turn in turns:
        lost = turn.read if turn.pause_ms > _FIVE_MINUTES_MS else 0
        found.events += lost > 0
        found.add(turn, turn.context, written=lost, written_1h=-turn.written_1h, read=-lost)
