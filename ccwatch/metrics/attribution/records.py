"""The types and constants that attribution works on."""

from msgspec import Struct

#: Kind, name, and the hash under which context_parts lists its parts, or 0.
Source = tuple[str, str, int]
#: A row of context_items: position, id, kind, name, bytes and hash.
Item = tuple[int, int, str, str, int, int]

MEASURED, SPLIT, ESTIMATED = range(3)
HOW = ("measured", "split", "estimated")
#: A source, the tokens that it gains or loses, and how that is known.
Change = tuple[Source, int, int]

OUTPUT: Source = ("output", "sent back", 0)
THINKING: Source = ("thinking", "sent back", 0)
UNRECORDED_PREAMBLE: Source = ("unattributed", "system prompt and tools", 0)
INHERITED: Source = ("unattributed", "inherited by a fork", 0)
UNRECORDED_TEXT: Source = ("unattributed", "not in the transcript", 0)
BEFORE_FILE: Source = ("unattributed", "from before the transcript starts", 0)
RESTORED: Source = ("unattributed", "restored after a compaction", 0)

#: The names of the items of kind `mark`, which record an event and add no text.
MICRO_COMPACTION_MARK = "micro-compaction"
RESUME_MARK = "resume"
MISSING_START_MARK = "missing start"
WINDOW_MARK = "window"
#: The window that a model's name asks for with `[1m]`.
LARGE_WINDOW_TOKENS = 1_000_000


class Turn(Struct, gc=False):
    """One API request, with its usage and rates."""

    position: int
    id: int
    at: str
    model: str
    agent_type: str | None
    is_fast: bool
    iterations: int
    context_tokens: int
    write_tokens: int
    write_1h_tokens: int
    read_tokens: int
    output_tokens: int
    thinking_tokens: int
    output_bytes: int
    thinking_bytes: int
    thinking_blocks: int
    #: False where the output count is the placeholder from the start of the stream.
    has_final_count: bool
    cost_usd: float | None
    fee_usd: float
    #: Dollars for one token.
    read_rate: float
    output_rate: float
    effort: str | None
    client_version: str | None
    #: From the request to `at`. 0 unless the client recorded when it sent the request.
    lead_ms: int


class Segment(Struct, gc=False):
    """A thread from its start, or a compaction, to the next compaction. No later row affects it."""

    #: 0 for the turns that have no place in the thread's file, and so no history.
    position: int
    turns: list[Turn]
    items: list[Item]
    follows_compaction: bool = False
    #: After a compaction: the bytes before the thread's first turn, and that turn's context tokens.
    thread_opening: tuple[int, int] | None = None
