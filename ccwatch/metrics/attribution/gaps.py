"""Sorts a segment's items into the gaps between its turns."""

from bisect import bisect_left

from ccwatch.metrics.attribution.records import OUTPUT, THINKING, Item, Source, Turn

#: The markup around a block, so that a result of two bytes still weighs something.
FRAME_BYTES = 50
#: The highest ratio seen in real text.
MAX_BYTES_PER_TOKEN = 8


class Gap:
    """The items that entered the context between one turn and the next."""

    #: Tools that a search has named. Their definitions are not in the transcript.
    loaded: tuple[Source, ...] = ()
    #: The system prompt and tools, and their size, if they are stated anew.
    preamble: tuple[Source, int] | None = None
    #: In a fork: the bytes before the first copied turn, and the tokens of that turn's context.
    inherited: tuple[int, int] | None = None
    is_after_rewind = False
    #: The names of the events in it.
    marks: tuple[str, ...] = ()

    def __init__(self, before: Turn | None) -> None:
        #: The turn that the conversation goes on from.
        self.before = before
        self.texts: list[Source] = []
        self.sizes: list[int] = []
        self.images: tuple[Source, ...] = ()
        #: Other things whose size the transcript does not show.
        self.unsized: tuple[Source, ...] = ()
        if before and not before.has_final_count:
            self._add_uncounted_output(before)

    def _add_uncounted_output(self, turn: Turn) -> None:
        """Add the output of a turn whose output count is only a placeholder.

        Trusting the placeholder would charge the output to whatever follows it.
        """
        self.texts.append(OUTPUT)
        self.sizes.append(turn.output_bytes + 2 * FRAME_BYTES)
        if turn.thinking_bytes:
            self.texts.append(THINKING)
            self.sizes.append(turn.thinking_bytes)
        elif turn.thinking_blocks:
            self.unsized = (THINKING,)

    def add(self, items: list[Item], reads: dict[tuple[str, int], int]) -> None:
        """Add items. `reads` maps each file and content hash in the context to its position."""
        for position, _, kind, name, size, content_hash in items:
            if kind == "file read":
                if reads.setdefault((name, content_hash), position) != position and self.before:
                    kind = "repeated read"
                content_hash = 0
            elif kind in _NO_TEXT:
                self._add_other(kind, name, size, content_hash)
                continue
            elif kind == "output" and self.before:
                continue  # the thread owns that turn after all
            self.texts.append((kind, name, content_hash))
            self.sizes.append(size + FRAME_BYTES)

    def _add_other(self, kind: str, name: str, size: int, content_hash: int) -> None:
        if kind == "image":
            self.images += ((kind, name, 0),)
        elif kind == "tool definition":
            self.loaded += ((kind, name, 0),)
        elif kind == "mark":
            self.marks += (name,)
        elif kind == "preamble":
            self.preamble = (kind, name, content_hash), size
        elif kind == "copied turn" and not (self.before or self.inherited):
            self.inherited = sum(self.sizes), size


_NO_TEXT = frozenset(
    {"image", "tool definition", "preamble", "copied turn", "compaction", "rewind", "mark"}
)


def gaps(turns: list[Turn], items: list[Item]) -> list[Gap]:
    """Return the gap before each turn."""
    if len({item[1] for item in items}) < len(items):  # the client repeats rows now and then
        items = sorted({item[1]: item for item in reversed(items)}.values())
    has_rewind = any(item[2] == "rewind" for item in items)
    reads: dict[tuple[str, int], int] = {}
    found = []
    kept: list[Turn] = []
    start = 0
    for turn in turns:
        end = bisect_left(items, (turn.position,), start)
        entering = items[start:end]
        if has_rewind and kept and (back := _rewound(kept[-1], turn, entering)):
            while len(kept) > 1 and kept[-1].position >= back:
                kept.pop()
            reads = {text: position for text, position in reads.items() if position < back}
            stays = items[bisect_left(items, (kept[-1].position,)) : bisect_left(items, (back,))]
            latest = max(item[0] for item in entering if item[2] == "rewind")
            entering = stays + [item for item in entering if item[0] >= latest]
            gap = Gap(kept[-1])
            gap.is_after_rewind = True
        else:
            gap = Gap(kept[-1] if kept else None)
        gap.add(entering, reads)
        found.append(gap)
        kept.append(turn)
        start = end
    return found


def _rewound(before: Turn, turn: Turn, entering: list[Item]) -> int | None:
    """Return the position that a rewind went back to, if the context's size confirms it."""
    back = min((item[4] for item in entering if item[2] == "rewind"), default=None)
    min_growth = sum(item[4] for item in entering if item[2] == "prompt") // MAX_BYTES_PER_TOKEN
    return back if turn.context_tokens < before.context_tokens + min_growth else None
