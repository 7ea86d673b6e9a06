"""What the parser hands to the store: one record type per table, one field per column.

The columns are described in migrations/. A fact is one sighting. When two sightings of one thing
are merged, a field takes its value from the better one, as store/merge.py ranks them, unless its
type is marked `Largest`, `Least` or `InputCount`.
"""

from typing import Annotated, TypeVar

from msgspec import Struct
from xxhash import xxh3_64_intdigest

T = TypeVar("T")
Largest = Annotated[T, "largest"]
Least = Annotated[T, "least"]
#: The largest, unless only one sighting has final counts: a gateway's first ones can be too high.
InputCount = Annotated[int, "input count"]

OK, ERROR, DENIED, INTERRUPTED, PENDING = "ok", "error", "denied", "interrupted", "pending"
MAIN = "main"
MODEL_CALLS = "model-calls"
#: In place of a total's origin turn: the file is a fork that copied a summary and no turn.
COPIED_SUMMARY = 0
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
    """The id for a natural key. Stored ids depend on this function: it can never change."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogateescape")) >> 1


def content_hash(content: bytes | memoryview) -> int:
    """Six bytes in SQLite: enough to tell versions of one thing apart."""
    return xxh3_64_intdigest(content) >> 17


def key_in_session(session_id: str, text: str) -> int:
    """Such ids sort as their sessions do, so one session's rows lie together in every index."""
    digits = session_id[:3]
    leading = int(digits, 16) if digits and not digits.strip("0123456789abcdef") else 0
    return leading << 51 | key(f"{session_id}/{text}") >> 12


def thread_key(session_id: str, agent_id: str | None) -> int:
    return key_in_session(session_id, agent_id or "")


class Fact(Struct, array_like=True, gc=False):
    """Encodes as an array, which the store binds as it comes."""


class Session(Fact):
    session_id: str
    title: str | None = None
    title_rank: int = 0
    route: Largest[str | None] = None


class Place(Fact):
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
    kind: str
    command: str | None
    bytes: int
    uuid: str | None
    answered_at: str | None = None
    copy_rank: int = 0


class Turn(Fact):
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
    id: int
    thread_id: int


class ToolCall(Fact):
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


class ToolResult(Fact):
    id: int
    session_id: str
    at: str | None
    status: str
    error_class: str | None
    result_bytes: int


class ToolTiming(Fact):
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
    session_id: str
    at: str
    input_hash: int
    agent_id: str | None
    tool: str | None


class Stop(Fact):
    session_id: str
    agent_id: str
    at: str


class LimitReading(Fact):
    root_id: int
    hours: int
    resets_at: str
    used_rate: float
    at: Least[str]


class AgentCall(Fact):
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
    task_id: str
    at: str
    tool_use_id: str
    status: str


class PullRequest(Fact):
    session_id: str
    repository: str
    number: int
    at: Least[str]


class Compaction(Event):
    cause: str | None
    pre_tokens: int | None
    post_tokens: int | None
    duration_ms: int | None


class ApiFailure(Event):
    model: str | None
    error_class: str
    http_status: int | None = None
    is_final: int = 0
    retry_wait_ms: int | None = None
    usage_limit: str | None = None
    resets_at: str | None = None


class HookRun(Event):
    event: str
    program: str
    status: str | None
    duration_ms: int | None


class ClientTotal(Fact):
    id: int
    session_id: str
    thread_id: int
    place_id: int
    started_at: str
    at: str
    origin_turn_id: int | None
    total_usd: float
    api_ms: Largest[int | None]
    tool_ms: Largest[int | None]
    resumed_at: Least[str | None] = None


class ClientUsage(Fact):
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
    thread_id: int
    position: int
    id: int
    kind_code: int
    name: str
    bytes: int
    hash: int = 0


class ContextPart(Fact):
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
    """Everything read in one go. Each field is named after its table."""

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
