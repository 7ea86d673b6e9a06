"""What entered the context before each turn, and how many tokens of it.

Recorded usage says how much the context grew; the transcript only says what came in. A lone source
takes the growth (measured) and several share it by size (split). Beside something of unknown size,
text is estimated from the bytes per token that the same stretch shows elsewhere.
"""

from bisect import bisect_left
from collections.abc import Iterator

from ccwatch.attribution.records import (
    ESTIMATED,
    INHERITED,
    MEASURED,
    OUTPUT,
    SPLIT,
    THINKING,
    UNRECORDED_PREAMBLE,
    UNRECORDED_TEXT,
    Change,
    Item,
    Source,
    Stretch,
    Turn,
)
from ccwatch.attribution.shares import apportion

#: The markup around a block, so that a result of two bytes still weighs something.
FRAME_BYTES = 50
# Text never has more tokens than bytes. Past that and a few reminders, something else came in too.
_SLACK_TOKENS = 300
# The API scales a picture down to about this.
IMAGE_TOKENS = 1600
_LEAST_SAMPLE_BYTES = 250
_AMPLE_SAMPLE_TOKENS = 500
_OPENING_TOLERANCE = 1.3
# Its result only names the tools that it loads.
_TOOL_SEARCH: Source = ("tool result", "ToolSearch", 0)
_LOADED_TOOLS: Source = ("tool definition", "loaded by ToolSearch", 0)


class _Gap:
    """What lies between two turns."""

    __slots__ = ("images", "preamble", "sizes", "texts", "unsized")

    def __init__(self) -> None:
        self.texts: list[Source] = []
        self.sizes: list[int] = []
        self.images: list[Source] = []
        #: Something other than a picture whose size the transcript does not show.
        self.unsized: Source | None = None
        self.preamble: tuple[Source, int] | None = None


class Growth:
    """Iterating gives each turn with the changes that turn the context before it into its own."""

    def __init__(self, stretch: Stretch) -> None:
        self._turns = stretch.turns
        self._has_history = stretch.position > 0
        self._gaps = _gaps(stretch.turns, stretch.items)
        sampled_bytes, self._sampled_tokens = _sample(self._turns, self._gaps)
        self.bytes_per_token = sampled_bytes / self._sampled_tokens if sampled_bytes else None
        #: Each source's tokens in the turn last given.
        self.sizes: dict[Source, int] = {}
        #: The source that stands for the system prompt and the tools.
        self.preamble = UNRECORDED_PREAMBLE
        self._preamble_bytes = 0

    def __iter__(self) -> Iterator[tuple[Turn, list[Change]]]:
        sizes = self.sizes
        before = None
        for turn, gap in zip(self._turns, self._gaps, strict=True):
            if not self._has_history:
                changes = self._apart(turn)
            else:
                changes = self._step(before, turn, gap) if before else self._opening(turn, gap)
            for source, tokens, _ in changes:
                sizes[source] = sizes.get(source, 0) + tokens
            yield turn, changes
            before = turn

    def thinking_tokens(self, turn: Turn) -> int:
        """The text of thinking is a summary or missing, so it is what the rest does not explain."""
        if turn.thinking_tokens or not turn.thinking_blocks:
            return min(turn.thinking_tokens, turn.output_tokens)
        if turn.has_final_count and self.bytes_per_token:
            return max(turn.output_tokens - self._estimate(turn.output_bytes + FRAME_BYTES), 0)
        return apportion(turn.output_tokens, [turn.thinking_bytes, turn.output_bytes])[0]

    def _estimate(self, size_bytes: int) -> int:
        """Nothing, rather than a guess, while no ratio is known."""
        return round(size_bytes / self.bytes_per_token) if self.bytes_per_token else 0

    def _apart(self, turn: Turn) -> list[Change]:
        name = "compaction request" if turn.agent_type == "compaction" else "side request"
        gone = [(source, -tokens, MEASURED) for source, tokens in self.sizes.items() if tokens]
        return [*gone, (("unattributed", name, 0), turn.context_tokens, MEASURED)]

    def _opening(self, turn: Turn, gap: _Gap) -> list[Change]:
        tokens = turn.context_tokens
        if gap.preamble is None:
            gap.unsized = INHERITED if turn.agent_type == "fork" else UNRECORDED_PREAMBLE
            return self._shared(tokens, gap)
        self.preamble, self._preamble_bytes = gap.preamble
        gap.texts.insert(0, self.preamble)
        gap.sizes.insert(0, self._preamble_bytes)
        pictures = _pictures(tokens, gap)
        tokens -= sum(change[1] for change in pictures)
        size = sum(gap.sizes)
        is_sampled = self._sampled_tokens >= _AMPLE_SAMPLE_TOKENS
        most = self._estimate(size) * _OPENING_TOLERANCE if is_sampled else size
        if tokens > most + _SLACK_TOKENS:  # a compaction can keep messages that it does not repeat
            gap.unsized = UNRECORDED_TEXT
        elif not is_sampled:
            self.bytes_per_token = size / tokens
        return self._shared(tokens, gap) + pictures

    def _step(self, before: Turn, turn: Turn, gap: _Gap) -> list[Change]:
        changes: list[Change] = []
        left = turn.context_tokens - before.context_tokens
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
            return self._refitted(turn, gap, changes, is_new_model=turn.model != before.model)
        if not (gap.images or gap.unsized) and (left > size + _SLACK_TOKENS or not size):
            if turn.model != before.model:
                return self._refitted(turn, gap, changes, is_new_model=True)
            gap.unsized = _LOADED_TOOLS if _TOOL_SEARCH in gap.texts else UNRECORDED_TEXT
        return changes + self._shared(left, gap)

    def _swap_preamble(self, new: Source, size_bytes: int) -> list[Change]:
        old, tokens = self.preamble, self.sizes.get(self.preamble, 0)
        new_tokens = round(tokens * size_bytes / self._preamble_bytes)
        self.preamble, self._preamble_bytes = new, size_bytes
        return [(old, -tokens, SPLIT), (new, new_tokens, SPLIT)]

    def _shared(self, tokens: int, gap: _Gap) -> list[Change]:
        if not (gap.images or gap.unsized):
            if len(gap.texts) == 1:
                return [(gap.texts[0], tokens, MEASURED)]
            return _divided(tokens, gap.texts, gap.sizes, SPLIT)
        changes = _pictures(tokens, gap) if gap.unsized else []
        tokens -= sum(change[1] for change in changes)
        text_tokens = min(self._estimate(sum(gap.sizes)), tokens)
        rest = [gap.unsized] if gap.unsized else gap.images
        changes += _divided(tokens - text_tokens, rest, [1] * len(rest), ESTIMATED)
        return changes + _divided(text_tokens, gap.texts, gap.sizes, ESTIMATED)

    def _refitted(
        self, turn: Turn, gap: _Gap, known: list[Change], *, is_new_model: bool
    ) -> list[Change]:
        """The growth says nothing of what came in: something left, or tokens are cut another way."""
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


def _divided(tokens: int, sources: list[Source], weights: list[int], how: int) -> list[Change]:
    shares = apportion(tokens, weights)
    return [(source, share, how) for source, share in zip(sources, shares, strict=True) if share]


def _pictures(tokens: int, gap: _Gap) -> list[Change]:
    """Take the pictures out of a gap in which the remainder does not measure them."""
    if not gap.images:
        return []
    images, gap.images = gap.images, []
    share = min(IMAGE_TOKENS * len(images), tokens // 2)
    return _divided(share, images, [1] * len(images), ESTIMATED)


def _gaps(turns: list[Turn], items: list[Item]) -> list[_Gap]:
    gaps = []
    seen: set[object] = set()
    start = 0
    before = None
    for turn in turns:
        gap = _Gap()
        if before and not before.has_final_count:
            _add_uncounted_output(gap, before)
        end = bisect_left(items, (turn.position,), start)
        for _, item_id, kind, name, size, content_hash in items[start:end]:
            if item_id in seen:  # the client repeats rows now and then
                continue
            seen.add(item_id)
            if kind == "file read":
                if (name, content_hash) in seen:
                    kind = "repeated read"
                seen.add((name, content_hash))
                content_hash = 0
            elif kind == "image":
                gap.images.append((kind, name, 0))
                continue
            elif kind == "preamble":
                gap.preamble = (kind, name, content_hash), size
                continue
            elif kind == "compaction" or (kind == "output" and before):
                continue  # output after a turn of the thread's own is that turn's
            gap.texts.append((kind, name, content_hash))
            gap.sizes.append(size + FRAME_BYTES)
        gaps.append(gap)
        start, before = end, turn
    return gaps


def _add_uncounted_output(gap: _Gap, turn: Turn) -> None:
    """Taking a placeholder for the count would charge the output to whatever follows it."""
    gap.texts.append(OUTPUT)
    gap.sizes.append(turn.output_bytes + 2 * FRAME_BYTES)
    if turn.thinking_bytes:
        gap.texts.append(THINKING)
        gap.sizes.append(turn.thinking_bytes)
    elif turn.thinking_blocks:
        gap.unsized = THINKING


def _sample(turns: list[Turn], gaps: list[_Gap]) -> tuple[int, int]:
    """The bytes and tokens of the answers and gaps that hold nothing but text of a useful size."""
    size_bytes = tokens = 0
    for before, gap, turn in zip(turns, [*gaps[1:], None], [*turns[1:], None], strict=True):
        counted = before.output_tokens if before.has_final_count else 0
        if before.thinking_blocks and not (counted and gap):
            continue
        if counted and before.output_bytes >= _LEAST_SAMPLE_BYTES and not before.thinking_blocks:
            size_bytes += before.output_bytes + FRAME_BYTES
            tokens += counted
        if gap and turn and (size := sum(gap.sizes)) >= _LEAST_SAMPLE_BYTES:
            growth = turn.context_tokens - before.context_tokens - counted
            if size // 8 < growth <= size and not (gap.images or gap.preamble):
                size_bytes += size
                tokens += growth
    return size_bytes, tokens
