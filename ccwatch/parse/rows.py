"""The fields of a transcript record that ccwatch reads. All others are skipped unparsed.

Text that is only measured stays `Raw`, which costs no decoding. Any field can be absent or null.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

Count = Annotated[int, Meta(ge=0, le=10**12)] | None
Amount = Annotated[float, Meta(ge=0, le=1e14)] | None
ABSENT = Raw()


class ApiObject(Struct, gc=False):
    """Base for objects that the API writes, with snake_case fields."""


class ClientObject(Struct, gc=False, rename="camel"):
    """Base for objects that the client writes, with camelCase fields."""


class Block(ApiObject):
    """One content block of a message."""

    type: str | None = None
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    tool_use_id: str | None = None
    content: Raw = ABSENT
    tool_name: str | None = None  # of a tool that a search has loaded
    is_error: bool | None = None
    source: Raw = ABSENT


class CacheCreation(ApiObject):
    """Cache writes, split by lifetime."""

    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class ServerToolUse(ApiObject):
    """Counts of the tools that the API ran itself."""

    web_search_requests: Count = None
    web_fetch_requests: Count = None


class OutputDetails(ApiObject):
    """A breakdown of the output tokens."""

    thinking_tokens: Count = None


class Usage(ApiObject):
    """The token counts of a response, or of one iteration in it."""

    input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation: CacheCreation | None = None
    output_tokens: Count = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: "list[Usage] | None" = None
    speed: str | None = None
    type: str | None = None  # of an iteration
    model: str | None = None  # of an iteration


class Message(ApiObject):
    """A user or assistant message."""

    model: str | None = None
    id: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Origin(ClientObject):
    """Who or what sent a user message."""

    kind: str | None = None


class ModelCallHalf(ClientObject):
    """The request or the response of a model call. `sent` has the model, `came` the rest."""

    model: str | None = None
    request_id: str | None = None
    usage: Usage | None = None


class Attachment(ClientObject):
    """Something that the client adds to the conversation. The fields used depend on `type`."""

    type: str | None = None
    content: Raw = ABSENT
    files: Raw = ABSENT
    names: Raw = ABSENT
    skill_count: Count = None
    added_names: Raw = ABSENT
    added_types: Raw = ABSENT
    added_lines: Raw = ABSENT
    added_blocks: Raw = ABSENT
    removed_names: Raw = ABSENT
    removed_types: Raw = ABSENT
    filename: str | None = None
    system_prompt: list[Raw] | None = None
    tools: Raw = ABSENT
    prompt: Raw = ABSENT
    command_mode: str | None = None
    origin: Origin | None = None
    is_meta: bool | None = None
    hook_event: str | None = None
    hook_name: str | None = None
    command: str | None = None
    prompt_text: Raw = ABSENT
    duration_ms: Amount = None
    source: Any = None
    sent: ModelCallHalf | None = None
    came: ModelCallHalf | None = None


class CompactMetadata(ClientObject):
    """The sizes and duration of a compaction."""

    trigger: str | None = None
    pre_tokens: Count = None
    post_tokens: Count = None
    tokens_saved: Count = None
    duration_ms: Amount = None


class HookInfo(ClientObject):
    """One hook in a Stop summary."""

    command: str | None = None
    prompt_text: Raw = ABSENT
    duration_ms: Amount = None


class PermissionDecision(ClientObject):
    """Whether a tool call was allowed, and by whom."""

    decision: str | None = None
    source: str | None = None


class Progress(ClientObject):
    """A progress report from a hook, tool or subagent."""

    type: str | None = None
    hook_event: str | None = None
    hook_name: str | None = None
    elapsed_time_seconds: Amount = None
    elapsed_time_ms: Amount = None
    agent_id: str | None = None
    message: Raw = ABSENT


class RequestParams(ClientObject):
    """The parameters of a recorded API request."""

    model: str | None = None


class Row(ClientObject):
    """One record of a transcript. The fields used depend on `type`."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None
    git_branch: str | None = None
    agent_id: str | None = None
    type: str | None = None
    message: Message | None = None
    uuid: str | None = None
    timestamp: str | None = None
    forked_from: Raw = ABSENT
    entrypoint: str | None = None
    session_kind: str | None = None
    team_name: str | None = None
    agent_name: str | None = None
    # assistant
    request_ref: str | None = None
    request_session_id: str | None = None
    requested_model: str | None = None
    effort: str | int | None = None
    attribution_agent: str | None = None
    attribution_skill: str | None = None
    is_api_error_message: bool | None = None
    api_error_status: Count = None
    error: Any = None
    # user
    tool_use_result: Raw = ABSENT
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    origin: Origin | None = None
    permission_mode: str | None = None
    prompt_source: str | None = None
    permission_decision: PermissionDecision | None = None
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    # attachment, progress, system
    attachment: Attachment | None = None
    rendered: Raw = ABSENT
    data: Progress | None = None
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
    subtype: str | None = None
    content: Raw = ABSENT
    compact_metadata: CompactMetadata | None = None
    microcompact_metadata: CompactMetadata | None = None
    retry_in_ms: Amount = None
    hook_infos: list[HookInfo] | None = None
    hook_errors: list[Raw] | None = None
    trigger: str | None = None
    source: Any = None
    # api-request and its companions
    id: str | None = None
    query_source: str | None = None
    params: RequestParams | None = None
    shape_hash: str | None = None
    shape: Raw = ABSENT
    tool_use_id: str | None = None  # of call-started
    provider: str | None = None
    credential: str | None = None
    # titles
    ai_title: str | None = None
    custom_title: str | None = None
    # pr-link
    pr_number: Count = None
    pr_repository: str | None = None
    # cost-state
    start_time: Amount = None
    model_usage: Raw = ABSENT
    total_cost_usd: Amount = field(default=None, name="totalCostUSD")
    total_api_duration: Amount = field(default=None, name="totalAPIDuration")
    total_tool_duration: Amount = None
