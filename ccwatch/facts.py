"""What the parser hands to the store: one record type per table, one field per column.

The columns are described in migrations/. The same thing can appear in several files. When two facts
about it are merged, each field comes from the one that store/merge.py ranks higher, unless its type
is marked `Largest`, `Least` or `InputCount`.
"""

from typing import Annotated, TypeVar

from msgspec import Struct
from xxhash import xxh3_64_intdigest

T = TypeVar("T")
Largest = Annotated[T, "largest"]
Least = Annotated[T, "least"]
#: The largest, unless only one fact has final counts: a gateway's first ones can be too high.
InputCount = Annotated[int, "input count"]

OK, ERROR, DENIED, INTERRUPTED, PENDING = "ok", "error", "denied", "interrupted", "pending"
MAIN = "main"
MODEL_CALLS = "model-calls"
#: Used as a total's origin turn when the file is a fork that copied a summary and no turn.
COPIED_SUMMARY = 0
#: The copy_rank and doubt of what only the output of `claude -p` shows. Any transcript beats them.
PRINTED_RANK, PRINTED_DOUBT = 8, 4
#: The values of client_totals.source.
TRANSCRIPT, RESULT, LAST_RESULT = "transcript", "result", "last-result"
#: The started_at of a printed result that does not say when its process started.
UNKNOWN_START = "1970-01-01T00:00:00.000Z"
#: In the order of context_items.kind_code.
ITEM_KINDS = (
    "tool result",
    "attachment",
    "prompt",
    "file read",
    "preamble",
    "agent result",
    "skill",
    "image",
    "summary",
    "output",
    "tool definition",
    "compaction",
    "rewind",
    "copied turn",
    "mark",
)


def key(text: str) -> int:
    """Return the id for a natural key. Stored ids depend on this function, so it can never change."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogateescape")) >> 1


def content_hash(content: bytes | memoryview) -> int:
    """Return a short hash that tells versions of one thing apart. It takes six bytes in SQLite."""
    return xxh3_64_intdigest(content) >> 17


def key_in_session(session_id: str, text: str) -> int:
    """Return an id that sorts by session, so that a session's rows stay together in indexes."""
    digits = session_id[:3]
    leading = int(digits, 16) if digits and not digits.strip("0123456789abcdef") else 0
    return leading << 51 | key(f"{session_id}/{text}") >> 12


def thread_key(session_id: str, agent_id: str | None) -> int:
    """Return the id of an agent's thread, or of the main thread if there is no agent."""
    return key_in_session(session_id, agent_id or "")


class Fact(Struct, array_like=True, gc=False):
    """Base for all facts. A fact encodes as an array, which the store binds directly to SQL."""


class Session(Fact):
    """One Claude Code session."""

    session_id: str
    title: str | None = None
    title_rank: int = 0
    route: Largest[str | None] = None


class Place(Fact):
    """Where part of a session ran: its directory, branch, client version and route."""

    id: int
    session_id: str
    root_id: int
    cwd: str
    branch: str | None
    client_version: str | None
    route: str | None
    at: Least[str]
    entrypoint: str | None = None


class Thread(Fact):
    """One conversation in a session: the main one or an agent's."""

    id: int
    session_id: str
    agent_id: str | None
    role: Largest[str | None] = None
    agent_type: Largest[str | None] = None
    description: Largest[str | None] = None
    tool_use_id: Largest[str | None] = None
    workflow_run_id: Largest[str | None] = None
    task_hash: Largest[int | None] = None
    prompt_hash: Largest[str | None] = None
    reported_status: Largest[str | None] = None
    started_at: Least[str | None] = None
    ended_at: str | None = None
    end_position: int = 0
    ending: str | None = None
    teammate: Largest[str | None] = None


class Event(Fact):
    """Something that happened once in a thread, and that a fork may copy."""

    id: int
    session_id: str
    thread_id: int
    place_id: int
    at: str
    doubt: int


class Prompt(Event):
    """Something that the user typed."""

    kind: str
    command: str | None
    bytes: int
    uuid: str | None
    answered_at: str | None = None
    copy_rank: int = 0


class Turn(Fact):
    """One API response and its token counts."""

    id: int
    message_id: str
    session_id: str
    thread_id: int
    place_id: int
    at: str
    model: str
    region: Largest[str]
    position: int
    copy_rank: int
    doubt: int
    prompt_id: int | None = None
    agent_type: str | None = None
    effort: str | None = None
    skill: str | None = None
    stop_reason: Largest[str | None] = None
    api_ms: int | None = None
    api_measured: int = 0
    stream_ms: int = 0
    context_tokens: int = 0
    iterations: int = 0
    input_tokens: InputCount = 0
    output_tokens: Largest[int] = 0
    cache_write_tokens: InputCount = 0
    cache_write_1h_tokens: InputCount = 0
    cache_read_tokens: InputCount = 0
    thinking_tokens: Largest[int] = 0
    web_searches: Largest[int] = 0
    web_fetches: Largest[int] = 0
    is_fast: Largest[int] = 0
    is_batch: Largest[int] = 0
    output_bytes: Largest[int] = 0
    thinking_bytes: Largest[int] = 0
    thinking_blocks: Largest[int] = 0
    has_final_input: Largest[int] = 0


class LaterRow(Fact):
    """A row that continues a gateway's response, and so must not count as a turn of its own."""

    id: int
    thread_id: int


class ToolCall(Fact):
    """A tool call and, once known, its outcome."""

    id: int
    tool_use_id: str
    turn_id: int
    at: str
    tool: str
    program: str = ""
    bucket: str = "other"
    status: str = PENDING
    error_class: str | None = None
    wall_ms: int | None = None
    lines_added: int = 0
    lines_removed: int = 0
    result_bytes: int = 0
    inferred_wait_ms: int | None = None
    queue_ms: int | None = None
    transcript_work_ms: int | None = None
    is_reported: int = 0
    is_printed: int = 0


class ToolResult(Fact):
    """A tool result whose call was not found before it in the same file."""

    id: int
    session_id: str
    at: str | None
    status: str
    error_class: str | None
    result_bytes: int


class ToolTiming(Fact):
    """The start or end of a tool call, as a hook reported it."""

    id: int
    session_id: str
    agent_id: str | None
    agent_type: str | None
    tool: str | None
    program: str | None
    input_hash: int | None
    at: Least[str | None] = None
    ended_at: Least[str | None] = None
    run_ms: int | None = None


class PermissionRequest(Fact):
    """A permission prompt, as a hook reported it."""

    session_id: str
    at: str
    input_hash: int
    agent_id: str | None
    tool: str | None


class Stop(Fact):
    """The time that a thread stopped, as a hook reported it."""

    session_id: str
    agent_id: str
    at: str


class LimitReading(Fact):
    """How much of a usage limit was used, as the status line reported it."""

    root_id: int
    hours: int
    resets_at: str
    used_rate: float
    at: Least[str]


class AgentCall(Fact):
    """A tool call that may start or resume an agent."""

    session_id: str
    tool_call_id: int
    agent_type: str | None = None
    description: str | None = None
    task_hash: int | None = None
    task_id: str | None = None
    workflow_run_id: str | None = None
    is_background: int = 0
    is_resume: int = 0
    reported_tool_calls: int | None = None
    reported_cause: str | None = None


class TaskEnding(Fact):
    """The end of a background task."""

    task_id: str
    at: str
    tool_use_id: str
    status: str
    is_printed: Least[int] = 0


class PullRequest(Fact):
    """A pull request linked to a session."""

    session_id: str
    repository: str
    number: int
    at: Least[str]


class Compaction(Event):
    """One compaction of a thread's context."""

    cause: str | None
    pre_tokens: int | None
    post_tokens: int | None
    duration_ms: int | None


class ApiFailure(Event):
    """One failed API attempt."""

    model: str | None
    error_class: str
    http_status: int | None = None
    is_final: int = 0
    retry_wait_ms: int | None = None
    usage_limit: str | None = None
    resets_at: str | None = None


class HookRun(Event):
    """One run of a hook."""

    event: str
    program: str
    status: str | None
    duration_ms: int | None


class ClientTotal(Fact):
    """The client's own running total for a session."""

    id: int
    session_id: str
    thread_id: int
    place_id: int
    started_at: Least[str]
    at: str
    origin_turn_id: int | None
    total_usd: float
    api_ms: Largest[int | None]
    tool_ms: Largest[int | None]
    resumed_at: Least[str | None] = None
    source: str = TRANSCRIPT
    printed_usd: float | None = None
    is_fast: int = 0


class ClientUsage(Fact):
    """One model's tokens within a `ClientTotal`."""

    total_id: int
    model: str
    region: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    cache_read_tokens: int = 0
    web_searches: int = 0


class ContextItem(Fact):
    """Something that entered a thread's context."""

    thread_id: int
    position: int
    id: int
    kind_code: int
    name: str
    bytes: int
    hash: int = 0


class ContextPart(Fact):
    """A named part of a context item, such as one tool definition."""

    item_hash: int
    ordinal: int
    kind: str
    name: str
    server: str
    bytes: int
    prose_bytes: int
    share: float
    hash: int


class Cursor(Fact):
    """How far a file has been read: a row of `files`."""

    id: int
    path: str
    size_bytes: int = -1
    mtime_ns: int = 0
    parser_version: int = 0
    thread_id: int | None = None
    read_bytes: int = 0
    fingerprint: int = 0
    was_rewritten: int = 0
    damaged_lines: int = 0
    oversized_lines: int = 0
    unknown_rows: str | None = None
    state: bytes | None = None


class Facts(Struct):
    """Everything found in one read. Each field is named after its table."""

    sessions: list[Session] = []
    places: list[Place] = []
    threads: list[Thread] = []
    prompts: list[Prompt] = []
    turns: list[Turn] = []
    later_rows: list[LaterRow] = []
    tool_calls: list[ToolCall] = []
    tool_results: list[ToolResult] = []
    tool_timings: list[ToolTiming] = []
    permission_requests: list[PermissionRequest] = []
    stops: list[Stop] = []
    limit_readings: list[LimitReading] = []
    agent_calls: list[AgentCall] = []
    task_endings: list[TaskEnding] = []
    pull_requests: list[PullRequest] = []
    compactions: list[Compaction] = []
    api_failures: list[ApiFailure] = []
    hook_runs: list[HookRun] = []
    client_totals: list[ClientTotal] = []
    client_usage: list[ClientUsage] = []
    context_items: list[ContextItem] = []
    context_parts: list[ContextPart] = []
