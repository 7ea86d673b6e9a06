"""What entered the context before each turn, and how many tokens of it.

Recorded usage says how much the context grew; the transcript only says what came in. A lone source
takes the growth (measured) and several share it by size (split). Beside something of unknown size,
text is estimated from the bytes per token that the same segment shows elsewhere.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from ccwatch.metrics.attribution.gaps import FRAME_BYTES, MAX_BYTES_PER_TOKEN, Gap, gaps
from ccwatch.metrics.attribution.records import (
    BEFORE_FILE,
    ESTIMATED,
    INHERITED,
    MEASURED,
    MISSING_START_MARK,
    OUTPUT,
    RESTORED,
    SPLIT,
    THINKING,
    UNRECORDED_PREAMBLE,
    UNRECORDED_TEXT,
    Change,
    Segment,
    Source,
    Turn,
)
from ccwatch.metrics.attribution.shares import apportion

# Text never has more tokens than bytes. Past that and a few reminders, something else came in too.
_SLACK_TOKENS = 300
# The API scales a picture down to about this.
IMAGE_TOKENS = 1600
_MIN_SAMPLE_BYTES = 250
_MIN_RELIABLE_SAMPLE_TOKENS = 500
_OPENING_TOLERANCE = 1.3
_RESULT_KINDS = ("tool result", "agent result")


class Growth:
    """Iterates over a segment, yielding each turn with the changes to the context before it."""

    def __init__(self, segment: Segment) -> None:
        self._turns = segment.turns
        self._has_history = segment.position > 0
        self._is_thread_start = segment.position == 1
        self._thread_opening = segment.thread_opening
        #: One for each turn.
        self.gaps = gaps(segment.turns, segment.items)
        sampled_bytes, self._sampled_tokens = _sample(self._turns, self.gaps)
        self.bytes_per_token = sampled_bytes / self._sampled_tokens if sampled_bytes else None
        #: Each source's tokens in the turn last given.
        self.sizes: dict[Source, int] = {}
        #: The source that stands for the system prompt and the tools.
        self.preamble = UNRECORDED_PREAMBLE
        self._preamble_bytes = 0

    def __iter__(self) -> Iterator[tuple[Turn, list[Change]]]:
        sizes = self.sizes
        taken: list[tuple[Turn, list[Change]]] = []
        for turn, gap in zip(self._turns, self.gaps, strict=True):
            undone = self._undo(taken, gap.before) if gap.is_after_rewind else None
            if not self._has_history:
                changes = self._side_request(turn)
            elif gap.before:
                held = sum(sizes.values()) if gap.is_after_rewind else gap.before.context_tokens
                changes = self._step(gap.before, held, turn, gap)
            else:
                changes = self._opening(turn, gap)
            for source, tokens, _ in changes:
                sizes[source] = sizes.get(source, 0) + tokens
            taken.append((turn, changes))
            yield turn, undone + changes if undone else changes

    def _undo(self, taken: list[tuple[Turn, list[Change]]], last_kept: Turn | None) -> list[Change]:
        """Remove what a rewind abandoned. The preamble stays as it is now."""
        net: Counter[Source] = Counter()
        while taken[-1][0] is not last_kept:
            for source, tokens, _ in taken.pop()[1]:
                if source[0] != "preamble":
                    net[source] -= tokens
        for source, tokens in net.items():
            self.sizes[source] += tokens
        return [(source, tokens, MEASURED) for source, tokens in net.items() if tokens]

    def thinking_tokens(self, turn: Turn) -> int:
        """Return how many of a turn's output tokens were thinking.

        The thinking text is a summary or missing. So without a recorded count, this is the part of
        the output that the visible text does not explain.
        """
        if turn.thinking_tokens or not turn.thinking_blocks:
            return min(turn.thinking_tokens, turn.output_tokens)
        if turn.has_final_count and self.bytes_per_token:
            return max(turn.output_tokens - self._estimate(turn.output_bytes + FRAME_BYTES), 0)
        return apportion(turn.output_tokens, [turn.thinking_bytes, turn.output_bytes])[0]

    def _estimate(self, size_bytes: int) -> int:
        """Estimate the tokens of a text. Returns 0 while no ratio is known."""
        return round(size_bytes / self.bytes_per_token) if self.bytes_per_token else 0

    def _side_request(self, turn: Turn) -> list[Change]:
        name = "compaction request" if turn.agent_type == "compaction" else "side request"
        gone = [(source, -tokens, MEASURED) for source, tokens in self.sizes.items() if tokens]
        return [*gone, (("unattributed", name, 0), turn.context_tokens, MEASURED)]

    def _opening(self, turn: Turn, gap: Gap) -> list[Change]:
        tokens = turn.context_tokens
        lacks_start = turn.agent_type != "fork" and self._lacks_start(gap)
        if gap.preamble is None:
            if turn.agent_type != "fork" and not lacks_start:
                return self._with_unrecorded_preamble(tokens, gap)
            gap.unsized = (BEFORE_FILE if lacks_start else INHERITED,)
            return self._shared(tokens, gap)
        self.preamble, self._preamble_bytes = gap.preamble
        gap.texts.insert(0, self.preamble)
        gap.sizes.insert(0, self._preamble_bytes)
        pictures = _pictures(tokens, gap)
        tokens -= sum(change[1] for change in pictures)
        size = sum(gap.sizes)
        if gap.inherited:  # with thinking, perhaps, of which the copies show little or nothing
            size_then, tokens_then = gap.inherited
            self.bytes_per_token = (self._preamble_bytes + size_then) / tokens_then
            gap.unsized = (INHERITED,) if tokens > self._estimate(size) + _SLACK_TOKENS else ()
        elif lacks_start:
            gap.unsized = (BEFORE_FILE,)
        elif self._sampled_tokens >= _MIN_RELIABLE_SAMPLE_TOKENS:
            # A compaction can keep messages that it does not repeat.
            if tokens > self._estimate(size) * _OPENING_TOLERANCE + _SLACK_TOKENS:
                gap.unsized = (UNRECORDED_TEXT,)
        elif tokens > size + _SLACK_TOKENS:
            gap.unsized = (UNRECORDED_TEXT,)
        else:
            self.bytes_per_token = size / tokens
        return self._shared(tokens, gap) + pictures

    def _lacks_start(self, gap: Gap) -> bool:
        """Tell whether the conversation began before its file: a result may answer no turn here."""
        if not self._is_thread_start or gap.inherited:
            return False
        return MISSING_START_MARK in gap.marks or any(s[0] in _RESULT_KINDS for s in gap.texts)

    def _with_unrecorded_preamble(self, tokens: int, gap: Gap) -> list[Change]:
        """Give the preamble what the text does not explain, up to its size in the first turn."""
        gap.unsized = (UNRECORDED_PREAMBLE,)
        changes = self._shared(tokens, gap)
        if not (first := self._thread_opening or gap.inherited):
            return changes
        size_then, tokens_then = first
        limit = max(tokens_then - self._estimate(size_then), 0)
        for nth, (source, share, how) in enumerate(changes):
            if source == UNRECORDED_PREAMBLE and limit and share > limit + _SLACK_TOKENS:
                changes[nth] = source, limit, how
                rest = RESTORED if self._thread_opening else INHERITED
                return [*changes, (rest, share - limit, how)]
        return changes

    def _step(self, before: Turn, held: int, turn: Turn, gap: Gap) -> list[Change]:
        changes: list[Change] = []
        left = turn.context_tokens - held
        if before.has_final_count:
            thinking = self.thinking_tokens(before) if before.thinking_blocks else 0
            if thinking:
                changes.append((THINKING, thinking, SPLIT))
            changes.append(
                (OUTPUT, before.output_tokens - thinking, SPLIT if thinking else MEASURED)
            )
            left -= before.output_tokens
        if gap.preamble and self._preamble_bytes and gap.preamble[0] != self.preamble:
            swap = self._swap_preamble(*gap.preamble)
            changes += swap
            left -= swap[0][1] + swap[1][1]

        size = sum(gap.sizes)
        if left < 0 or (
            self.sizes.get(THINKING) and left + FRAME_BYTES < self._estimate(size) // 2
        ):
            return self._refit(turn, gap, changes, is_new_model=turn.model != before.model)
        if not (gap.images or gap.unsized) and (left > size + _SLACK_TOKENS or not size):
            if turn.model != before.model:
                return self._refit(turn, gap, changes, is_new_model=True)
            gap.unsized = gap.loaded or (UNRECORDED_TEXT,)
        return changes + self._shared(left, gap)

    def _swap_preamble(self, new: Source, size_bytes: int) -> list[Change]:
        old, tokens = self.preamble, self.sizes.get(self.preamble, 0)
        new_tokens = round(tokens * size_bytes / self._preamble_bytes)
        self.preamble, self._preamble_bytes = new, size_bytes
        return [(old, -tokens, SPLIT), (new, new_tokens, SPLIT)]

    def _shared(self, tokens: int, gap: Gap) -> list[Change]:
        if not (gap.images or gap.unsized):
            if len(gap.texts) == 1:
                return [(gap.texts[0], tokens, MEASURED)]
            return _divided(tokens, gap.texts, gap.sizes, SPLIT)
        changes = _pictures(tokens, gap) if gap.unsized else []
        tokens -= sum(change[1] for change in changes)
        text_tokens = min(self._estimate(sum(gap.sizes)), tokens)
        rest = gap.unsized or gap.images
        changes += _divided(tokens - text_tokens, rest, [1] * len(rest), ESTIMATED)
        return changes + _divided(text_tokens, gap.texts, gap.sizes, ESTIMATED)

    def _refit(
        self, turn: Turn, gap: Gap, known: list[Change], *, is_new_model: bool
    ) -> list[Change]:
        """Estimate the changes when the growth does not measure what entered.

        That happens when something left the context, or a new model counts tokens differently.
        """
        known += _divided(self._estimate(sum(gap.sizes)), gap.texts, gap.sizes, ESTIMATED)
        known += [(image, IMAGE_TOKENS, ESTIMATED) for image in gap.images]
        sizes = dict(self.sizes)
        for source, tokens, _ in known:
            sizes[source] = sizes.get(source, 0) + tokens
        excess = sum(sizes.values()) - turn.context_tokens

        # Many models drop their earlier thinking at a new prompt.
        dropped = max(min(excess, sizes.get(THINKING, 0)), 0)
        sizes[THINKING] = sizes.get(THINKING, 0) - dropped
        excess -= dropped
        old = [
            source for source, tokens in self.sizes.items() if tokens and source != self.preamble
        ]
        if is_new_model or excess > sum(sizes[source] for source in old):
            old = list(sizes)
        elif excess <= min(_SLACK_TOKENS, sizes.get(OUTPUT, 0)):
            old = [OUTPUT]  # an answer is a few tokens shorter when it is sent back
        weights = [sizes.get(source, 0) for source in old]
        sizes.update(zip(old, apportion(sum(weights) - excess, weights), strict=True))
        return [
            (source, change, ESTIMATED)
            for source, tokens in sizes.items()
            if (change := tokens - self.sizes.get(source, 0))
        ]


def _divided(tokens: int, sources: Sequence[Source], weights: list[int], how: int) -> list[Change]:
    shares = apportion(tokens, weights)
    return [(source, share, how) for source, share in zip(sources, shares, strict=True) if share]


def _pictures(tokens: int, gap: Gap) -> list[Change]:
    """Take the pictures out of a gap in which the remainder does not measure them."""
    if not gap.images:
        return []
    images, gap.images = gap.images, ()
    share = min(IMAGE_TOKENS * len(images), tokens // 2)
    return _divided(share, images, [1] * len(images), ESTIMATED)


def _sample(turns: list[Turn], between: list[Gap]) -> tuple[int, int]:
    """Sum the bytes and tokens of the answers and gaps that are plain text and large enough."""
    size_bytes = tokens = 0
    for before, gap, turn in zip(turns, [*between[1:], None], [*turns[1:], None], strict=True):
        counted = before.output_tokens if before.has_final_count else 0
        if before.thinking_blocks and not (counted and gap):
            continue
        if counted and before.output_bytes >= _MIN_SAMPLE_BYTES and not before.thinking_blocks:
            size_bytes += before.output_bytes + FRAME_BYTES
            tokens += counted
        if gap and turn and (size := sum(gap.sizes)) >= _MIN_SAMPLE_BYTES:
            growth = turn.context_tokens - before.context_tokens - counted
            if size // MAX_BYTES_PER_TOKEN < growth <= size and not (
                gap.images or gap.preamble or gap.is_after_rewind
            ):
                size_bytes += size
                tokens += growth
    return size_bytes, tokens
