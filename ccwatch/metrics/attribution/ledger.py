"""What each source cost over a segment, at the rates that its turns paid.

A prompt is the preamble, then the history, then what is new, and its first part comes from the
cache. All of the history pays one rate in a turn, so a running sum of those rates prices any stay
with one multiplication.
"""

from collections import defaultdict
from collections.abc import Container
from operator import sub
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ccwatch.metrics.attribution import causes, rebuilds
from ccwatch.metrics.attribution.growth import Growth
from ccwatch.metrics.attribution.records import (
    ESTIMATED,
    SPLIT,
    UNRECORDED_PREAMBLE,
    Change,
    Segment,
    Source,
    Turn,
)
from ccwatch.metrics.attribution.shares import prefix_usd

_WRITTEN_OUTPUT: Source = ("output", "generated", 0)
_WRITTEN_THINKING: Source = ("thinking", "generated", 0)
_FEES: Source = ("fee", "web search", 0)


class Total(Struct, gc=False):
    """The figures in a row of context_totals."""

    loads: int = 0
    entered_tokens: int = 0
    split_tokens: int = 0
    estimated_tokens: int = 0
    turns: int = 0
    carried_tokens: int = 0
    cost_usd: float = 0.0
    rebuild_usd: float = 0.0


class Rebuild(Struct, gc=False):
    """A row of rebuilds."""

    turn_id: int
    cause: str
    pause_ms: int | None
    tokens: int
    excess_usd: float | None = None


class _Rates(Struct, gc=False):
    """Dollars for one token in each part of a prompt."""

    preamble: float = 0.0
    history: float = 0.0
    new: float = 0.0


_FREE = _Rates()


class Ledger:
    """The totals by source, and the cache rebuilds, of one segment.

    With `chosen`, only the turns with those ids are charged. The others still shape the context.
    """

    def __init__(self, segment: Segment, chosen: Container[int] | None = None) -> None:
        self.totals: defaultdict[Source, Total] = defaultdict(Total)
        self.rebuilds: list[Rebuild] = []
        self._segment = segment
        self._growth = growth = Growth(segment)
        self._lasts_an_hour = False
        #: The sources that a turn with a price carried or wrote.
        self._priced: set[Source] = set()
        steps: list[tuple[list[Change], _Rates | None, _Rates]] = []
        preamble = growth.preamble
        has_every_price = self._has_every_price = all(t.cost_usd is not None for t in segment.turns)
        for nth, (turn, changes) in enumerate(growth):
            if chosen is None or turn.id in chosen:
                steps.append(self._charge(nth, turn, changes, preamble))
                if not has_every_price and turn.cost_usd is not None:
                    self._note_price(turn)
            else:
                steps.append((changes, None, _FREE))
            if turn.write_tokens:
                self._lasts_an_hour = turn.write_1h_tokens > 0
            preamble = growth.preamble
        self._add_to_totals(steps)

    def rows(self, thread_id: int) -> list[tuple[Any, ...]]:
        """Return the totals as rows of the table context_totals."""
        position = self._segment.position
        return [
            (thread_id, position, *source, *astuple(total))
            if self._has_every_price or source in self._priced
            else (thread_id, position, *source, *astuple(total)[:-2], None, 0.0)
            for source, total in self.totals.items()
            if total.turns
        ]

    def _note_price(self, turn: Turn) -> None:
        self._priced.update(source for source, tokens in self._growth.sizes.items() if tokens)
        self._priced.update((_WRITTEN_OUTPUT, _FEES))
        if turn.thinking_blocks:
            self._priced.add(_WRITTEN_THINKING)

    def _charge(
        self, nth: int, turn: Turn, changes: list[Change], old_preamble: Source
    ) -> tuple[list[Change], _Rates, _Rates]:
        """Return the changes, the rates that the turn paid, and the part caused by a rebuild."""
        preamble = self._growth.preamble
        first = self._growth.sizes.get(preamble, 0)
        context = carried = turn.context_tokens
        for source, tokens, _ in changes:
            if tokens > 0 and source != preamble:
                carried -= tokens
        prompt_usd = self._charge_output(turn)
        read, read_rate = turn.read_tokens, turn.read_rate
        if turn.iterations or read >= context:  # the counts can be those of several requests
            rate = prompt_usd / (context or 1)
            return changes, _Rates(rate, rate, rate), _FREE
        fresh_rate = (prompt_usd - read * read_rate) / (context - read)
        paid = _by_part(first, carried, context, read, read_rate, fresh_rate)

        if carried - read >= rebuilds.MIN_TOKENS or not nth:
            is_new_preamble = preamble != old_preamble
            if rebuild := self._rebuild(nth, changes, carried, is_new_preamble):
                rate = fresh_rate - read_rate
                rebuild.excess_usd = None if turn.cost_usd is None else rebuild.tokens * rate
                self.rebuilds.append(rebuild)
                return changes, paid, _excess(first, carried, context, read, rebuild.tokens, rate)
        return changes, paid, _FREE

    def _charge_output(self, turn: Turn) -> float:
        """Charge the turn's output and fees, and return the cost of its prompt."""
        tokens = turn.output_tokens
        written = self.totals[_WRITTEN_OUTPUT]
        if turn.thinking_blocks and (thinking := self._growth.thinking_tokens(turn)):
            _add_written(self.totals[_WRITTEN_THINKING], turn, thinking, is_split=True)
            _add_written(written, turn, tokens - thinking, is_split=True)
        else:
            _add_written(written, turn, tokens, is_split=False)
        if turn.fee_usd:
            self.totals[_FEES].turns += 1
            self.totals[_FEES].cost_usd += turn.fee_usd
        return (turn.cost_usd or 0) - tokens * turn.output_rate - turn.fee_usd

    def _rebuild(
        self, nth: int, changes: list[Change], carried: int, is_new_preamble: bool
    ) -> Rebuild | None:
        turns = self._segment.turns
        before, turn = turns[nth - 1], turns[nth]
        if not nth:
            if self._segment.follows_compaction and turn.write_tokens >= rebuilds.MIN_TOKENS:
                return Rebuild(turn.id, rebuilds.COMPACTION, None, turn.write_tokens)
            return None
        cached = 0 if before.iterations else before.read_tokens + before.write_tokens
        if not (tokens := rebuilds.rebuilt_tokens(cached, carried, turn.read_tokens)):
            return None
        pause_ms = causes.pause_ms(before, turn)
        cause = rebuilds.cause(
            is_new_model=(turn.model, turn.is_fast) != (before.model, before.is_fast),
            pause_ms=pause_ms,
            lasts_an_hour=self._lasts_an_hour,
            is_new_preamble=is_new_preamble,
        )
        if cause == rebuilds.UNEXPLAINED:
            cause = causes.from_events(turns, self._growth.gaps, nth, changes)
        return Rebuild(turn.id, cause, pause_ms, tokens)

    def _add_to_totals(self, steps: list[tuple[list[Change], _Rates | None, _Rates]]) -> None:
        """Add each change to its source's total.

        Going from the last turn to the first, the running sums of rates give what a token costs
        from the current turn to the end.
        """
        totals, sizes = self.totals, self._growth.sizes
        turns = 0
        preamble_usd = history_usd = preamble_excess = history_excess = 0.0
        for changes, paid, excess in reversed(steps):
            turns += paid is not None
            rates = paid or _FREE
            new_usd, new_excess = history_usd + rates.new, history_excess + excess.new
            preamble_usd += rates.preamble
            history_usd += rates.history
            preamble_excess += excess.preamble
            history_excess += excess.history
            for source, tokens, how in reversed(changes) if turns else ():
                total = totals[source]
                if source[0] == "preamble" or source == UNRECORDED_PREAMBLE:
                    total.cost_usd += tokens * preamble_usd
                    total.rebuild_usd += tokens * preamble_excess
                else:
                    total.cost_usd += tokens * (new_usd if tokens > 0 else history_usd)
                    total.rebuild_usd += tokens * (new_excess if tokens > 0 else history_excess)
                total.carried_tokens += tokens * turns
                if paid and tokens > 0:
                    total.loads += 1
                    total.entered_tokens += tokens
                    if how == SPLIT:
                        total.split_tokens += tokens
                    elif how == ESTIMATED:
                        total.estimated_tokens += tokens
            for source, tokens, _ in reversed(changes):
                size = sizes[source]
                sizes[source] = size - tokens
                if turns and tokens and (size == tokens or not size):  # it arrives, or leaves
                    totals[source].turns += turns if size else -turns


def _add_written(total: Total, turn: Turn, tokens: int, *, is_split: bool) -> None:
    total.loads += 1
    total.turns += 1
    total.entered_tokens += tokens
    total.cost_usd += tokens * turn.output_rate
    if not turn.has_final_count:
        total.estimated_tokens += tokens
    elif is_split:
        total.split_tokens += tokens


def _by_part(
    first: int, carried: int, context: int, read: int, read_rate: float, fresh_rate: float
) -> _Rates:
    """Return the average rate of each part of a prompt.

    The preamble ends at `first` tokens, the history at `carried` and the prompt at `context`.
    """
    first_usd = prefix_usd(first, read, read_rate, fresh_rate)
    carried_usd = prefix_usd(carried, read, read_rate, fresh_rate)
    return _Rates(
        first_usd / (first or 1),
        (carried_usd - first_usd) / (carried - first or 1),
        (prefix_usd(context, read, read_rate, fresh_rate) - carried_usd) / (context - carried or 1),
    )


def _excess(first: int, carried: int, context: int, read: int, rebuilt: int, rate: float) -> _Rates:
    """Return the extra rate that a rebuild adds to each part. Rebuilt tokens follow those read."""
    after_read = _by_part(first, carried, context, read, 0, rate)
    after_rebuilt = _by_part(first, carried, context, read + rebuilt, 0, rate)
    return _Rates(*map(sub, astuple(after_read), astuple(after_rebuilt)))
